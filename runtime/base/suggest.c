#include "base/suggest.h"

#include "base/macros.h"

enum { LONGEST_WORD = 40 };

/* How many letters must be added, removed, changed or swapped. Case is no difference. */
static size_t edit_distance(slice a, slice b) {
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a.len; i++) {
        for (size_t j = 0; j <= b.len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t changed = cost[i - 1][j - 1] + (ascii_lower(a.ptr[i - 1]) != ascii_lower(b.ptr[j - 1]));
            cost[i][j] = MIN(changed, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a.ptr[i - 1] == b.ptr[j - 2] && a.ptr[i - 2] == b.ptr[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a.len][b.len];
}

/* A shared start counts for much: "retries" is nearer to "replies", but means "retry". */
void suggestion_consider(suggestion *s, const char *name) {
    slice known = slice_of(name);
    if (s->word.len > LONGEST_WORD || known.len > LONGEST_WORD) return;
    size_t shared = 0;
    while (shared < s->word.len && slice_starts_with_nocase(known, slice_take(s->word, shared + 1)))
        shared++;
    size_t distance = edit_distance(s->word, known);
    bool starts_alike = shared >= 4 || (shared == 3 && s->word.len == 3);
    if (distance > MAX(known.len / 3, 1) && !starts_alike) return;
    size_t score = distance + LONGEST_WORD - shared;
    if (s->best && s->score <= score) return;
    s->best = name;
    s->score = score;
}
