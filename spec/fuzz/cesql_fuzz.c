/* The input is an expression; after a NUL byte, if it has one, comes the event's type. */
#include <stdlib.h>

#include "base/utf8.h"
#include "filter/cesql/cesql.h"
#include "filter/route_index.h"

static void require(bool property) {
    if (!property) abort();
}

static void fill_event(event *ev, slice type) {
    error err;
    require(event_set_string(ev, SLICE("id"), SLICE("17"), &err) &&
            event_set_string(ev, SLICE("source"), SLICE("/Köln 😀"), &err) &&
            event_set_number(ev, SLICE("n"), INT32_MIN, &err) &&
            event_set_boolean(ev, SLICE("b"), true, &err));
    require(event_set_string(ev, SLICE("type"), type, &err) ||
            event_set_string(ev, SLICE("type"), SLICE("shop.order"), &err));
}

static bool evaluates_to_true(const cesql *sql, const event *ev) {
    char scratch[CESQL_SCRATCH_SIZE];
    cesql_value value;
    cesql_problem problem = cesql_evaluate(sql, ev, scratch, &value);
    require(value.type != CESQL_STRING || utf8_valid(value.text));
    require(value.type != CESQL_BOOLEAN || value.number == 0 || value.number == 1);
    return problem == CESQL_FINE && value.type == CESQL_BOOLEAN && value.number;
}

/* The index must never hide a route that matches. */
static bool is_routed(slice expression, const event *ev) {
    error err;
    filter *f = filter_sql(expression, &err);
    require(f != NULL);
    route_index *index = route_index_create(&f, 1, &err);
    require(index != NULL);
    bool routed = route_index_match(index, ev, SLICE("/"), 0) == 0;
    route_index_free(index);
    filter_release(f);
    return routed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    slice type = {(const char *)data, size};
    slice expression = slice_cut(&type, '\0');
    error err;
    cesql *sql = cesql_compile(expression, &err);
    if (!sql) {
        require(strstr(err.message, "column ") && utf8_valid(slice_of(err.message)));
        return 0;
    }
    arena a = {0};
    event ev;
    event_init(&ev, &a);
    fill_event(&ev, type);
    require(evaluates_to_true(sql, &ev) == is_routed(expression, &ev));
    arena_free(&a);
    cesql_free(sql);
    return 0;
}
