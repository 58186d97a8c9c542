/* The destinations that the pipeline's versions have declared, and which worker owns each. */
#include <stdlib.h>

#include "engine/parts.h"
#include "queue/admin.h"

static station *find(const engine *e, const queue_destination *destination) {
    map_entry *entry = map_find(&e->stations, queue_destination_name(destination));
    return entry ? CONTAINER_OF(entry, station, entry) : NULL;
}

station *station_find(engine *e, const queue_destination *destination) {
    pthread_mutex_lock(&e->lock);
    station *found = find(e, destination);
    pthread_mutex_unlock(&e->lock);
    return found;
}

sink_report *engine_destination_report(engine *e, const queue_destination *destination,
                                       destination_kind *kind) {
    station *found = station_find(e, destination);
    if (found) *kind = found->kind;
    return found ? &found->report : NULL;
}

static bool open_station(engine *e, queue_destination *destination) {
    if (find(e, destination)) return true;
    station *s = calloc(1, sizeof *s);
    if (!s) return false;
    s->entry.key = queue_destination_name(destination);
    s->destination = destination;
    s->owner = e->stations.count % e->worker_count;
    if (!map_add(&e->stations, &s->entry)) {
        free(s);
        return false;
    }
    pthread_mutex_init(&s->report.lock, NULL);
    return true;
}

/* Sinks, then joins, then the pipeline. */
static void list_settings(const plan *p, queue_settings *settings) {
    for (size_t i = 0; i < p->sink_count; i++) {
        const plan_sink *s = &p->sinks[i];
        *settings++ = (queue_settings){.destination = s->destination,
                                       .max_bytes = s->max_backlog,
                                       .drop_when_full = s->drop_when_full,
                                       .ordered = s->order_by.count > 0};
    }
    for (size_t i = 0; i < p->join_count; i++) {
        *settings++ = (queue_settings){.destination = p->joins[i].destination,
                                       .max_bytes = p->default_backlog,
                                       .max_open = p->joins[i].max_open};
    }
    *settings = (queue_settings){.destination = p->pipeline, .max_bytes = p->default_backlog};
}

static void report_parked(void *log, const queue_stats *stats) {
    if (!stats->parked || !stats->backlog) return;
    const char *name = queue_destination_name(stats->destination).ptr;
    log_write(
        log, LOG_LEVEL_WARN,
        "\"%s\" is not in the pipeline, so its %llu waiting events are parked; see weir sink move and weir sink purge",
        name, (unsigned long long)stats->backlog);
}

bool stations_declare(engine *e, const plan *p, error *err) {
    size_t count = p->sink_count + p->join_count + 1;
    queue_settings *settings = calloc(count, sizeof *settings);
    if (!settings) return error_no_memory(err);
    list_settings(p, settings);

    bool ok = true;
    pthread_mutex_lock(&e->lock);
    for (size_t i = 0; ok && i < count; i++)
        ok = open_station(e, settings[i].destination) || error_no_memory(err);
    pthread_mutex_unlock(&e->lock);

    ok = ok && queue_declare(e->options.queue, settings, count, err);
    for (size_t i = 0; ok && i < count; i++) {
        destination_kind kind = i < p->sink_count ? DESTINATION_SINK : DESTINATION_JOIN;
        station_find(e, settings[i].destination)->kind = i == count - 1 ? DESTINATION_PIPELINE : kind;
    }
    free(settings);
    error unreported;
    if (ok) queue_visit_stats(e->options.queue, report_parked, e->options.log, &unreported);
    return ok;
}

void stations_free(engine *e) {
    for (map_entry *entry = map_next(&e->stations, NULL), *next; entry; entry = next) {
        next = map_next(&e->stations, entry);
        station *s = CONTAINER_OF(entry, station, entry);
        pthread_mutex_destroy(&s->report.lock);
        free(s);
    }
    map_free(&e->stations);
}
