#include "filter/sample.h"

event sample_event(arena *a, const char *attributes) {
    event ev;
    error err;
    event_init(&ev, a);
    assert_true(event_set_string(&ev, SLICE("id"), SLICE("1"), &err));
    assert_true(event_set_string(&ev, SLICE("source"), SLICE("/test"), &err));
    assert_true(event_set_string(&ev, SLICE("type"), SLICE("test"), &err));
    for (slice rest = slice_of(attributes); rest.len;) {
        slice value = slice_cut(&rest, ' ');
        slice name = slice_cut(&value, '=');
        assert_true(event_set_string(&ev, name, value, &err));
    }
    return ev;
}

static filter *made(filter *f, const error *err) {
    if (!f) fail_msg("the filter was refused: %s", err->message);
    return f;
}

filter *sample_glob(const char *attribute, const char *glob) {
    error err;
    return made(filter_glob(slice_of(attribute), slice_of(glob), &err), &err);
}

filter *sample_path(const char *glob) {
    error err;
    return made(filter_request_path(slice_of(glob), &err), &err);
}

filter *sample_compare(filter_dialect dialect, const char *attribute, const char *value) {
    error err;
    return made(filter_compare(dialect, slice_of(attribute), slice_of(value), &err), &err);
}

filter *sample_sql(const char *expression) {
    error err;
    return made(filter_sql(slice_of(expression), &err), &err);
}

static filter *combined(filter *(*combine)(filter *const *, size_t, error *), filter *a, filter *b) {
    error err;
    filter *f = made(combine((filter *[]){a, b}, 2, &err), &err);
    filter_release(a);
    filter_release(b);
    return f;
}

filter *sample_all(filter *a, filter *b) {
    return combined(filter_all, a, b);
}

filter *sample_any(filter *a, filter *b) {
    return combined(filter_any, a, b);
}

filter *sample_not(filter *part) {
    error err;
    filter *f = made(filter_not(part, &err), &err);
    filter_release(part);
    return f;
}
