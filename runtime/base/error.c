#include "base/error.h"

#include <errno.h>
#include <stdio.h>

#include "base/utf8.h"

/* Writes "formatted: cause", or the formatted text alone. Arguments may point into the old message. */
PRINTF_LIKE(3, 0) static void compose(error *err, const char *cause, const char *format, va_list args) {
    char text[2 * sizeof err->message];
    vsnprintf(text, sizeof text, format, args);
    size_t len = strlen(text);
    if (*cause) snprintf(text + len, sizeof text - len, ": %s", cause);
    utf8_copy(err->message, sizeof err->message, slice_of(text));
}

void error_format(error *err, error_kind kind, const char *format, ...) {
    va_list args;
    va_start(args, format);
    err->kind = kind;
    compose(err, "", format, args);
    va_end(args);
}

void error_prefix(error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, err->message, format, args);
    va_end(args);
}

void error_format_errno(error *err, int number, const char *format, ...) {
    char meaning[128];
    va_list args;
    va_start(args, format);
    err->kind = number == ENOMEM ? ERROR_NO_MEMORY : number == ENOENT ? ERROR_NOT_FOUND : ERROR_UNAVAILABLE;
    compose(err, strerror_r(number, meaning, sizeof meaning), format, args);
    va_end(args);
}
