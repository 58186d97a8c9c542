/* A real loop, client and disk thread, with a data directory of its own. */
#pragma once

#include <uv.h>

#include "blob/blob.h"
#include "unit.h"

enum { HOUR_MS = 3600 * 1000 };

typedef struct {
    uv_loop_t uv;
    blob_context context;
    unit_folder data_dir;
    blob_store store; /* A directory, "blobs", at first. */
    buffer reference;
    buffer bytes; /* Of the last get. */
    error err;    /* Of the last transfer. */
} fixture_state;

extern fixture_state fixture;

/* Its client takes every name to mean 127.0.0.1. */
int fixture_setup(void **state);
int fixture_teardown(void **state);

#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

void fixture_set_url(const char *url);

/* Valid until the next call. */
const char *fixture_new_reference(int64_t now_ms);

/* These run the loop until the transfer ends. */
bool fixture_put(const char *reference, slice bytes);
bool fixture_get(const char *reference, size_t max_bytes);
