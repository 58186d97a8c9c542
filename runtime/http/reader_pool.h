/* Readers and their memory, kept between messages. So an idle connection holds none, and a busy loop
 * neither allocates nor faults pages in. What is kept is bounded, and goes back to the system once it
 * has lain unused for a moment. For one loop's thread. */
#pragma once

#include "base/loop.h"
#include "http/reader.h"

enum { READER_POOL_LARGE_BLOCKS = 16 };

/* Zero it, and set `loop`. */
typedef struct {
    loop *loop;
    list readers; /* The last was used last. Each keeps a block of modest size. */
    block large[READER_POOL_LARGE_BLOCKS];
    size_t large_count;
    size_t kept_bytes;
    size_t unused_readers, unused_large; /* The fewest there were since the last trim. */
    timer trim;
} reader_pool;

/* A reader that has begun, or NULL. */
http_reader *reader_pool_take(reader_pool *pool, const reader_options *options);
void reader_pool_give(reader_pool *pool, http_reader *reader);

/* reader_space, with a kept block if the message needs a large one. */
char *reader_pool_space(reader_pool *pool, http_reader *reader, size_t *room);

/* Frees what is kept. The pool stays usable. */
void reader_pool_clear(reader_pool *pool);
