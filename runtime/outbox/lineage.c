#include "outbox/lineage.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/random.h"

enum { SETS = 4096, WAYS = 4 };

typedef struct {
    uint64_t ancestor, descendants, last_seen;
} family;

struct lineage {
    pthread_mutex_t lock;
    uint64_t clock;
    family sets[SETS][WAYS];
};

lineage *lineage_create(error *err) {
    lineage *l = calloc(1, sizeof *l);
    if (!l) {
        error_no_memory(err);
        return NULL;
    }
    pthread_mutex_init(&l->lock, NULL);
    return l;
}

void lineage_free(lineage *l) {
    if (!l) return;
    pthread_mutex_destroy(&l->lock);
    free(l);
}

static family *family_of(family set[WAYS], uint64_t ancestor) {
    family *quietest = set;
    for (family *f = set; f < set + WAYS; f++) {
        if (f->ancestor == ancestor) return f;
        if (f->last_seen < quietest->last_seen) quietest = f;
    }
    *quietest = (family){.ancestor = ancestor};
    return quietest;
}

uint64_t lineage_new_ancestor(void) {
    return UINT64_C(1) << 63 | random_seed() >> 2;
}

uint64_t lineage_count(lineage *l, uint64_t ancestor) {
    uint64_t scrambled = ancestor;
    size_t set = random_next(&scrambled) % SETS;
    pthread_mutex_lock(&l->lock);
    family *f = family_of(l->sets[set], ancestor);
    f->last_seen = ++l->clock;
    uint64_t descendants = ++f->descendants;
    pthread_mutex_unlock(&l->lock);
    return descendants;
}
