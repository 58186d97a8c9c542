/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/slice.h"

/* Opens a test. Its name is a sentence about behaviour. */
#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_slice(actual, expected) unit_assert_slice(actual, expected, __FILE__, __LINE__)
#define assert_contains(text, part) unit_assert_contains(text, part, __FILE__, __LINE__)

void unit_assert_slice(slice actual, const char *expected, const char *file, int line);
void unit_assert_contains(const char *text, const char *part, const char *file, int line);

/* Skips the running test for want of `what`; in CI, fails it. */
void unit_skip_without(const char *what);

/* Reads a file of the public test data, from $WEIR_SHARED or ../shared, or skips the test. */
void unit_read_shared(const char *path, buffer *out);

/* A temporary folder. */
typedef struct {
    char path[64];
} unit_folder;

unit_folder unit_folder_make(void);

/* Where syncs cost nothing, if the system has such a place. For small files. */
unit_folder unit_folder_make_in_memory(void);

/* Writes a file below it, and the folders that lead there. */
void unit_folder_write(const unit_folder *folder, const char *name, const char *text);

/* With all that it holds. */
void unit_folder_remove(const char *path);
