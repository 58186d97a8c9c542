/* Where an emitted event or a reply comes from, and how many others come from there. It stops loops
 * that grow wider faster than they grow longer. Safe on any thread. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    uint32_t hops;     /* Emits and replies since the event that came from outside. */
    uint64_t ancestor; /* Stands for that event. */
} ancestry;

typedef struct lineage lineage;

lineage *lineage_create(error *err);
void lineage_free(lineage *l);

/* A random one, from which more can be had by counting up. All take the same room in a record, so that a
 * backlog fills at the same event each time that a spec runs. */
uint64_t lineage_new_ancestor(void);

/* Counts one more descendant, and returns how many there are. Memory is fixed: the ancestors that
 * have been quiet for longest are forgotten. */
uint64_t lineage_count(lineage *l, uint64_t ancestor);
