/* The log. Safe on any thread. Whatever a message holds stays one line of plain text.
 * Callers keep event data and secrets out of it. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

typedef enum { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR } log_level;

typedef struct {
    log_level level; /* Less important messages are left out. */
    bool json;
    /* Takes each message, one at a time, in place of standard error. */
    void (*output)(void *context, log_level level, const char *message);
    void *context;
} log_options;

/* A NULL logger is silent. */
typedef struct logger logger;

logger *logger_create(const log_options *options, error *err);
void logger_free(logger *log);

const char *log_level_name(log_level level);

/* For callers whose message is costly to make. */
bool log_enabled(const logger *log, log_level level);

void log_write(logger *log, log_level level, const char *format, ...) PRINTF_LIKE(3, 4);

/* For what can happen once per event. Messages with the same format and `topic` (a sink's name, say)
 * get ten lines in ten seconds; the next line after that says how many were left out. */
void log_limited(logger *log, log_level level, slice topic, const char *format, ...) PRINTF_LIKE(4, 5);
