/* http and https URLs. No I/O; safe on any thread. No error quotes a user, a password, a path or a query. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Every slice points into `memory`, so the struct may be moved. A zeroed one may be freed. */
typedef struct {
    bool secure;
    uint16_t port;
    slice host;          /* "example.com" or "::1": lower case, with a NUL after it. */
    slice authority;     /* "example.com:8443", as Host has it: a default port is left out. */
    slice origin;        /* "https://example.com:8443" */
    slice path;          /* "/a/b", or at least "/". */
    slice query;         /* "x=1", without the "?". */
    slice target;        /* "/a/b?x=1" */
    slice plain;         /* "https://example.com:8443/a/b": fit for logs and dead letters. */
    slice text;          /* "https://example.com:8443/a/b?x=1" */
    slice authorization; /* "Basic ..." when the URL had a user; else empty. */
    char *memory;
} http_url;

/* Path and query stay as written, except that spaces and bytes beyond ASCII are percent-encoded.
 * A fragment is dropped. On false, `url` is zeroed. */
bool url_parse(slice text, http_url *url, error *err);
bool url_copy(const http_url *from, http_url *to, error *err);
void url_free(http_url *url);

/* Appends to `target` the request target for `path` under the path of `base`. The query is the base's,
 * then any that `path` has after a "?", then `query` (already encoded; see url_query_add). What a
 * URL cannot hold is percent-encoded. Whatever could lead out of the base is ERROR_INVALID: a "." or
 * ".." segment however it is spelled, "//", a backslash, a control character, "#", or a whole URL. */
bool url_join(const http_url *base, slice path, slice query, buffer *target, error *err);

/* Whether `url` has the origin of `base`, no user, and a path strictly below the base's, once needless
 * percent-encoding is undone. A path that url_join would refuse is under nothing. If `rest` is not
 * NULL, it becomes the part of `url->path` below the base, with no leading slash. */
bool url_is_under(const http_url *base, const http_url *url, slice *rest);

/* Takes the next pair off a query or a form body. Both parts are still encoded. False at the end. */
bool url_query_next(slice *rest, slice *name, slice *value);

/* Appends a part of such a pair, decoded: "+" is a space. */
void url_query_decode(buffer *out, slice part);

/* Appends the decoded value of the first pair called `name`. False if there is none. */
bool url_query_find(slice query, slice name, buffer *value);

/* Appends "name=value", encoded, after an "&" unless `query` is empty. */
void url_query_add(buffer *query, slice name, slice value);
