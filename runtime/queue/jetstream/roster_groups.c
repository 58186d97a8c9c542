/* A join's groups. Which group a part belongs to follows from the parts' own times, so a later holder of the
 * lease finds the same groups. */
#include <stdlib.h>

#include "queue/jetstream/roster.h"

static roster_row *first_of(const roster_strand *group) {
    return roster_row_at(group->rows.first);
}

roster_row *roster_open_group(const roster *r, slice key) {
    map_entry *found = map_find(&r->open_groups, key);
    return found ? first_of(CONTAINER_OF(found, roster_strand, key)) : NULL;
}

static void end_window(roster *r, roster_strand *group) {
    if (group->open) map_remove(&r->open_groups, &group->key);
    group->open = false;
}

void roster_close_group(roster *r, roster_row *first) {
    end_window(r, first->strand);
    if (!first->retry_sequence) first->since_ms = r->now_ms - r->held_ms;
    roster_place(r, first);
}

static void count_hidden(roster *r, const roster_row *part, int change) {
    if (!part->hidden || !part->sequence) return;
    r->hidden_count += change;
    r->hidden_bytes += change * parcel_weight(part->body_len);
}

/* Takes a part out of its group's counts. The first one stays in the list. */
static void withdraw(roster *r, roster_row *part) {
    roster_strand *group = part->strand;
    count_hidden(r, part, -1);
    if (!part->hidden) {
        group->parts--;
        group->bytes -= part->body_len;
        if (part->identity[0]) map_remove(&r->identities, &part->by_identity);
    }
    part->hidden = true;
    count_hidden(r, part, 1);
}

static void free_part(roster *r, roster_row *part) {
    withdraw(r, part);
    count_hidden(r, part, -1);
    roster_row_free(r, part);
}

static void vacate_slot(roster *r, roster_strand *group, uint64_t slot) {
    list_each (link, &group->rows) {
        roster_row *part = roster_row_at(link);
        if (part->hidden || part->slot != slot) continue;
        r->replaced_parts++;
        if (part == first_of(group)) {
            withdraw(r, part);
        } else {
            roster_discard(r, part, 0);
            free_part(r, part);
        }
        return;
    }
}

bool roster_add_part(roster *r, roster_row *part) {
    slice key = {part->key, part->key_len};
    roster_row *first = roster_open_group(r, key);
    if (first && part->committed_ms >= first->committed_ms + first->within_ms) {
        roster_close_group(r, first);
        first = NULL;
    }
    part->identity[1] = (first ? first : part)->order;
    part->by_identity.key = (slice){(const char *)part->identity, sizeof part->identity};
    if (part->identity[0] && map_find(&r->identities, part->by_identity.key)) {
        roster_discard(r, part, 0);
        roster_row_free(r, part);
        return true;
    }

    roster_strand *group = first ? first->strand : roster_strand_create(&r->open_groups, key);
    if (!group) return false;
    if (part->slot) vacate_slot(r, group, part->slot);
    part->strand = group;
    list_append(&group->rows, &part->link);
    group->open = true;
    group->parts++;
    group->bytes += part->body_len;
    if (part->identity[0] && !map_add(&r->identities, &part->by_identity)) return false;

    if (!first) first = part;
    roster_place(r, first);
    if (first->needed && group->parts >= first->needed) roster_close_group(r, first);
    return true;
}

void roster_remove_group(roster *r, roster_row *first) {
    roster_strand *group = first->strand;
    end_window(r, group);
    list_each (link, &group->rows) {
        roster_discard(r, roster_row_at(link), 0);
        free_part(r, roster_row_at(link));
    }
    free(group);
}

void roster_forget_part(roster *r, roster_row *part) {
    roster_strand *group = part->strand;
    roster_row *first = first_of(group);
    if (first->fetched) return;
    if (part == first) {
        count_hidden(r, part, -1);
        part->sequence = 0;
        withdraw(r, part);
    } else {
        free_part(r, part);
    }
    if (!group->parts) roster_remove_group(r, first);
}
