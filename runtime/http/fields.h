/* What HTTP says about particular headers and statuses. Pure: safe on any thread. */
#pragma once

#include "base/slice.h"

/* The wait that a Retry-After value asks for: seconds, or a date in any of HTTP's three forms.
 * A date before `now_ms` gives 0. False if it is neither. */
bool http_parse_retry_after(slice value, int64_t now_ms, int64_t *wait_ms);

/* Whether HTTP itself, or common servers and proxies, give this name a meaning. In any case. */
bool http_header_is_standard(slice name);

/* Whether it frames the message or steers the connection (Host, Content-Length, Transfer-Encoding,
 * Connection and the like), so that only this folder may write it. In any case. */
bool http_header_is_reserved(slice name);

/* "Not Found" for 404; "" for a status with no name. */
const char *http_status_reason(int status);
