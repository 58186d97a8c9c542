/* The rig's scripted HTTP client. */
#pragma once

#include "rig.h"

void receiver_start(http_client *client, http_call *call);
void receiver_cancel(http_client *client, http_call *call);

/* Lives in the rig's memory. */
http_url receiver_url(slice text);

/* From "name: value" lines. It lives in the rig's memory. */
header_list receiver_headers(const char *lines);
