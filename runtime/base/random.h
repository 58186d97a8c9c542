/* Randomness: unguessable bytes from the system, and a quick seeded generator for jitter and tests. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Fit for keys and references. False if the system has none to give. */
bool random_bytes(void *out, size_t len);

/* A seed that differs at each call. */
uint64_t random_seed(void);

/* Advances `state`, which may start as any number. Not for secrets. */
uint64_t random_next(uint64_t *state);

/* In [0, 1). */
double random_fraction(uint64_t *state);
