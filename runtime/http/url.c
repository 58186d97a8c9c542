#include "http/url.h"

#include <arpa/inet.h>
#include <stdlib.h>

#include "base/encoding.h"

enum { LONGEST_HOST = 253 };

/* A URL's parts, as they were written. */
typedef struct {
    bool secure, has_user, bracketed;
    uint16_t port;
    slice user, host, path, query;
} url_parts;

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static bool is_control(char c) {
    return (unsigned char)c < ' ' || c == 0x7f;
}

/* Takes from `rest` all that precedes the first of `stops`. */
static slice take_until(slice *rest, const char *stops) {
    size_t len = 0;
    while (len < rest->len && !is_one_of(rest->ptr[len], stops))
        len++;
    slice taken = slice_take(*rest, len);
    *rest = slice_skip(*rest, len);
    return taken;
}

static bool take_prefix(slice *rest, slice prefix) {
    if (!slice_starts_with_nocase(*rest, prefix)) return false;
    *rest = slice_skip(*rest, prefix.len);
    return true;
}

static bool is_ipv6(slice host) {
    char text[INET6_ADDRSTRLEN] = "";
    struct in6_addr address;
    if (!host.len || host.len >= sizeof text) return false;
    memcpy(text, host.ptr, host.len);
    return inet_pton(AF_INET6, text, &address) == 1;
}

static bool check_host_name(slice host, error *err) {
    if (!host.len) return error_set(err, ERROR_INVALID, "the URL has no host");
    if (host.len > LONGEST_HOST) return error_set(err, ERROR_INVALID, "the URL's host is too long");
    for (size_t i = 0; i < host.len; i++) {
        if (!ascii_is_alphanumeric(host.ptr[i]) && !is_one_of(host.ptr[i], "-._"))
            return error_set(err, ERROR_INVALID,
                             "the URL's host may hold only ASCII letters, digits, '-', '.' and '_'");
    }
    return true;
}

static bool split_authority(slice rest, url_parts *parts, error *err) {
    const char *at = rest.len ? memrchr(rest.ptr, '@', rest.len) : NULL;
    if (at) {
        parts->has_user = true;
        parts->user = slice_take(rest, (size_t)(at - rest.ptr));
        rest = slice_skip(rest, parts->user.len + 1);
    }

    parts->bracketed = take_prefix(&rest, SLICE("["));
    parts->host = take_until(&rest, parts->bracketed ? "]" : ":");
    if (parts->bracketed && !(take_prefix(&rest, SLICE("]")) && is_ipv6(parts->host)))
        return error_set(err, ERROR_INVALID, "the URL's host is not a valid IPv6 address");
    if (!parts->bracketed && !check_host_name(parts->host, err)) return false;

    uint64_t port = parts->secure ? 443 : 80;
    if (rest.len && !slice_is(rest, ":") &&
        !(take_prefix(&rest, SLICE(":")) && slice_to_u64(rest, &port) && port >= 1 && port <= UINT16_MAX))
        return error_set(err, ERROR_INVALID, "the URL's port must be a number from 1 to 65535");
    parts->port = (uint16_t)port;
    return true;
}

static bool split(slice rest, url_parts *parts, error *err) {
    for (size_t i = 0; i < rest.len; i++) {
        if (is_control(rest.ptr[i]) || rest.ptr[i] == '\\')
            return error_set(err, ERROR_INVALID, "a URL cannot hold a control character or a backslash");
    }
    parts->secure = take_prefix(&rest, SLICE("https://"));
    if (!parts->secure && !take_prefix(&rest, SLICE("http://")))
        return error_set(err, ERROR_INVALID, "a URL must start with http:// or https://");
    if (!split_authority(take_until(&rest, "/?#"), parts, err)) return false;
    parts->path = take_until(&rest, "?#");
    if (take_prefix(&rest, SLICE("?"))) parts->query = take_until(&rest, "#");
    return true;
}

/* Encodes only what a request line cannot carry. */
static void add_escaped(buffer *out, slice text) {
    percent_encode(out, text, "!$%&'()*+,/:;=?@[]^`{|}");
}

static void add_lowered(buffer *out, slice text) {
    for (size_t i = 0; i < text.len; i++)
        buffer_add_char(out, ascii_lower(text.ptr[i]));
}

static void add_authority(buffer *out, const url_parts *parts) {
    if (parts->bracketed) buffer_add_char(out, '[');
    add_lowered(out, parts->host);
    if (parts->bracketed) buffer_add_char(out, ']');
    if (parts->port == (parts->secure ? 443 : 80)) return;
    buffer_add_char(out, ':');
    buffer_add_u64(out, parts->port);
}

static void add_basic_authorization(buffer *out, slice user) {
    buffer pair = {0};
    percent_decode(&pair, slice_cut(&user, ':'));
    buffer_add_char(&pair, ':');
    percent_decode(&pair, user);
    buffer_add(out, SLICE("Basic "));
    base64_encode(out, buffer_slice(&pair));
    out->failed |= pair.failed;
    buffer_free(&pair);
}

/* The memory holds the text, the authorization, and the host with its NUL, in that order. */
bool url_parse(slice text, http_url *url, error *err) {
    *url = (http_url){0};
    url_parts parts = {0};
    if (!split(slice_trim(text), &parts, err)) return false;

    buffer out = {0};
    buffer_add_text(&out, parts.secure ? "https://" : "http://");
    size_t authority = out.len;
    add_authority(&out, &parts);
    size_t path = out.len;
    add_escaped(&out, parts.path.len ? parts.path : SLICE("/"));
    size_t path_end = out.len;
    if (parts.query.len) buffer_add_char(&out, '?');
    size_t query = out.len;
    add_escaped(&out, parts.query);
    size_t end = out.len;
    if (parts.has_user) add_basic_authorization(&out, parts.user);
    size_t host = out.len;
    add_lowered(&out, parts.host);
    buffer_add_char(&out, '\0');
    if (out.failed) {
        buffer_free(&out);
        return error_no_memory(err);
    }

    *url = (http_url){
        .secure = parts.secure,
        .port = parts.port,
        .host = {out.ptr + host, parts.host.len},
        .authority = {out.ptr + authority, path - authority},
        .origin = {out.ptr, path},
        .path = {out.ptr + path, path_end - path},
        .query = {out.ptr + query, end - query},
        .target = {out.ptr + path, end - path},
        .plain = {out.ptr, path_end},
        .text = {out.ptr, end},
        .authorization = {out.ptr + end, host - end},
        .memory = out.ptr,
    };
    return true;
}

bool url_copy(const http_url *from, http_url *to, error *err) {
    char *memory = slice_dup((slice){from->memory, (size_t)(from->host.ptr - from->memory) + from->host.len});
    if (!memory) return error_no_memory(err);
    *to = *from;
    slice *parts[] = {&to->host,   &to->authority, &to->origin, &to->path,         &to->query,
                      &to->target, &to->plain,     &to->text,   &to->authorization};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i]->ptr = memory + (parts[i]->ptr - from->memory);
    to->memory = memory;
    return true;
}

void url_free(http_url *url) {
    free(url->memory);
    *url = (http_url){0};
}

/* Takes one character off `rest`, decoded. */
static char take_decoded(slice *rest) {
    char c = rest->ptr[0];
    int byte = c == '%' ? hex_pair(slice_skip(*rest, 1)) : -1;
    *rest = slice_skip(*rest, byte < 0 ? 1 : 3);
    return (char)(byte < 0 ? c : byte);
}

/* The same, as a chain of servers that each decode would see it: "%252e" is a dot. */
static char take_fully_decoded(slice *rest) {
    char c = take_decoded(rest);
    for (int byte; c == '%' && (byte = hex_pair(*rest)) >= 0; *rest = slice_skip(*rest, 2))
        c = (char)byte;
    return c;
}

/* What in `path` some server could take as a way out of its directory, or NULL. */
static const char *find_way_out(slice path) {
    if (path.len && memmem(path.ptr, path.len, "//", 2)) return "\"//\"";
    size_t dots = 0;
    bool only_dots = true;
    for (bool last = false; !last;) {
        last = !path.len;
        char c = (char)(last ? '/' : take_fully_decoded(&path));
        if (c == '\\') return "a backslash";
        if (is_control(c)) return "a control character";
        /* Servlet containers drop what follows a ";" before they resolve a segment. */
        if ((c == '/' || c == ';') && only_dots && (dots == 1 || dots == 2))
            return "a \".\" or \"..\" segment";
        only_dots = c == '/' || (only_dots && c == '.');
        dots = c == '.' ? dots + 1 : 0;
    }
    return NULL;
}

static const char *find_stray_character(slice text) {
    for (size_t i = 0; i < text.len; i++) {
        if (is_control(text.ptr[i])) return "a control character";
        if (text.ptr[i] == '#') return "\"#\"";
    }
    return NULL;
}

static slice without_last_slash(slice path) {
    return slice_ends_with(path, SLICE("/")) ? slice_take(path, path.len - 1) : path;
}

bool url_join(const http_url *base, slice path, slice query, buffer *target, error *err) {
    const char *fault = find_stray_character(query);
    if (fault) return error_set(err, ERROR_INVALID, "the query cannot hold %s", fault);
    slice own_query = path;
    fault = find_stray_character(path);
    path = slice_cut(&own_query, '?');
    if (!fault) fault = find_way_out(path);
    if (fault)
        return error_set(err, ERROR_INVALID, "the path must stay under its URL, so it cannot hold %s", fault);

    buffer_add(target, path.len ? without_last_slash(base->path) : base->path);
    if (path.len && path.ptr[0] != '/') buffer_add_char(target, '/');
    add_escaped(target, path);

    const slice queries[] = {base->query, own_query, query};
    char separator = '?';
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        if (!queries[i].len) continue;
        buffer_add_char(target, separator);
        add_escaped(target, queries[i]);
        separator = '&';
    }
    return !target->failed || error_no_memory(err);
}

bool url_is_under(const http_url *base, const http_url *url, slice *rest) {
    if (!slice_equal(base->origin, url->origin) || url->authorization.len) return false;
    slice prefix = without_last_slash(base->path), path = url->path;
    while (prefix.len) {
        /* An encoded slash is not a slash. */
        if (!path.len || (prefix.ptr[0] == '/') != (path.ptr[0] == '/')) return false;
        if (take_decoded(&prefix) != take_decoded(&path)) return false;
    }
    if (path.len < 2 || path.ptr[0] != '/' || find_way_out(path)) return false;
    if (rest) *rest = slice_skip(path, 1);
    return true;
}

bool url_query_next(slice *rest, slice *name, slice *value) {
    while (rest->len) {
        *value = slice_cut(rest, '&');
        if (!value->len) continue;
        *name = slice_cut(value, '=');
        return true;
    }
    return false;
}

static char take_form_character(slice *rest) {
    return (char)(take_prefix(rest, SLICE("+")) ? ' ' : take_decoded(rest));
}

void url_query_decode(buffer *out, slice part) {
    while (part.len)
        buffer_add_char(out, take_form_character(&part));
}

static bool decodes_to(slice part, slice expected) {
    for (size_t i = 0; i < expected.len; i++) {
        if (!part.len || take_form_character(&part) != expected.ptr[i]) return false;
    }
    return !part.len;
}

bool url_query_find(slice query, slice name, buffer *value) {
    for (slice pair_name, pair_value; url_query_next(&query, &pair_name, &pair_value);) {
        if (!decodes_to(pair_name, name)) continue;
        url_query_decode(value, pair_value);
        return true;
    }
    return false;
}

void url_query_add(buffer *query, slice name, slice value) {
    if (query->len) buffer_add_char(query, '&');
    percent_encode(query, name, "");
    buffer_add_char(query, '=');
    percent_encode(query, value, "");
}
