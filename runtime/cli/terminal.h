/* Output for people: colour, tables and progress. Whatever text comes in is made printable, so events
 * cannot steer the terminal. Off a terminal there is no colour and no progress bar. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

typedef enum { STYLE_PLAIN, STYLE_HEADING, STYLE_FAINT, STYLE_GOOD, STYLE_WARNING, STYLE_BAD } terminal_style;

/* The stream is a terminal, and TERM is not "dumb". */
bool terminal_is_interactive(FILE *stream);

/* That, and NO_COLOR is unset or empty. */
bool terminal_has_colour(FILE *stream);

/* Appends `text`, printable, and in that style if `colour`. */
void terminal_add(buffer *out, bool colour, terminal_style style, slice text);

/* Appends valid JSON on one line. Characters that would steer a terminal become \u escapes, so the value
 * stays the same. */
void terminal_add_json(buffer *out, slice json);

/* Writes the buffer as it is, flushes, and empties the buffer. False after saying why, unless the reader
 * has merely gone. The program then exits with 1. */
bool terminal_print(FILE *stream, buffer *text);

/* Only the flushing of that. */
bool terminal_flush(FILE *stream);

/* Aligned columns. Zero it, and add cells from left to right. */
typedef struct {
    buffer text;
    struct terminal_cell *cells;
    size_t count, capacity;
} terminal_table;

/* Adds a row of headings from "SINK\tBACKLOG>\tSTATE". A ">" aligns that column to the right. */
void terminal_table_headings(terminal_table *table, const char *headings);
void terminal_table_cell(terminal_table *table, terminal_style style, slice text);
void terminal_table_printf(terminal_table *table, terminal_style style, const char *format, ...)
    PRINTF_LIKE(3, 4);
void terminal_table_end_row(terminal_table *table);

/* Appends the table and frees it. Want of memory shows as the buffer's `failed`. */
void terminal_table_finish(terminal_table *table, bool colour, buffer *out);

/* A bar on standard error. It appears only once the work has taken a moment. */
typedef struct {
    const char *label;
    uint64_t total, next_draw_ns;
    bool enabled, drawn;
} terminal_progress;

terminal_progress terminal_progress_start(const char *label, uint64_t total);
void terminal_progress_update(terminal_progress *progress, uint64_t done);

/* Wipes the bar: before other output, and at the end. */
void terminal_progress_clear(terminal_progress *progress);
