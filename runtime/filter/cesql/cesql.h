/* CloudEvents SQL 1.0. A compiled expression never changes, so any thread may evaluate it. */
#pragma once

#include "base/error.h"
#include "filter/type_keys.h"

typedef struct cesql cesql;

enum {
    CESQL_MOST_DEPTH = 64,
    CESQL_SCRATCH_SIZE = 64 * 1024, /* For the strings that one evaluation has in the making at once. */
};

typedef enum { CESQL_BOOLEAN, CESQL_INTEGER, CESQL_STRING } cesql_type;

typedef struct {
    cesql_type type;
    int32_t number; /* A boolean is 0 or 1. */
    slice text;
} cesql_value;

/* The language's own errors, as far as they can arise from an event. */
typedef enum {
    CESQL_FINE,
    CESQL_MATH,
    CESQL_CAST,
    CESQL_MISSING_ATTRIBUTE,
    CESQL_FUNCTION_EVALUATION,
} cesql_problem;

/* The message starts with the column. A call that fits no function is ERROR_NOT_FOUND. */
cesql *cesql_compile(slice source, error *err);
void cesql_free(cesql *sql);

/* Stops at the first problem, and gives the result that the specification asks for even then.
 * A string result lives in `sql`, the event, or the CESQL_SCRATCH_SIZE bytes of `scratch`. */
cesql_problem cesql_evaluate(const cesql *sql, const event *ev, char *scratch, cesql_value *result);

/* The result is the boolean true, with no problem. */
bool cesql_match(const cesql *sql, const event *ev);

/* Appends at least one key. */
void cesql_add_type_keys(const cesql *sql, type_keys *keys);
