#include "engine/sources.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/hash.h"

enum { LARGEST_FILE = 256 << 20 };

typedef struct source {
    struct source *next;
    char *path;
    bool given; /* It came as text, not from the disk. */
    bool found;
    buffer bytes;
    error failure;
    uint64_t stamp; /* At which it was last known to have these bytes. */
} source;

struct sources {
    _Atomic size_t references;
    char *path;
    source *files;
    bool sealed;
    uint64_t pending_change; /* The stamps that the last call of sources_changed found. */
};

/* Changes when the file is written, replaced, or reached through another link, as when an editor renames a
 * copy over it or Kubernetes swaps a ConfigMap. */
static uint64_t stamp_of(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return 1;
    const int64_t facts[] = {(int64_t)status.st_dev, (int64_t)status.st_ino, status.st_size,
                             status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    return hash_bytes(0, (slice){(const char *)facts, sizeof facts});
}

static source *find(const sources *s, const char *path) {
    source *file = s->files;
    while (file && strcmp(file->path, path) != 0)
        file = file->next;
    return file;
}

static source *add(sources *s, const char *path) {
    source *file = calloc(1, sizeof *file);
    if (!file || !(file->path = strdup(path))) {
        free(file);
        return NULL;
    }
    file->next = s->files;
    s->files = file;
    return file;
}

static bool add_text(sources *s, slice text) {
    source *file = add(s, s->path);
    if (!file) return false;
    file->given = file->found = true;
    buffer_add(&file->bytes, text);
    return !file->bytes.failed;
}

static void destroy(sources *s) {
    for (source *file = s->files, *next; file; file = next) {
        next = file->next;
        buffer_free(&file->bytes);
        free(file->path);
        free(file);
    }
    free(s->path);
    free(s);
}

sources *sources_create(const char *path, const slice *text, error *err) {
    sources *s = calloc(1, sizeof *s);
    if (s) {
        s->references = 1;
        s->path = strdup(path);
    }
    if (s && s->path && (!text || add_text(s, *text))) return s;
    if (s) destroy(s);
    error_no_memory(err);
    return NULL;
}

sources *sources_again(const sources *old, error *err) {
    const source *file = find(old, old->path);
    slice text = file ? buffer_slice(&file->bytes) : (slice){0};
    return sources_create(old->path, file && file->given ? &text : NULL, err);
}

sources *sources_retain(sources *s) {
    s->references++;
    return s;
}

void sources_release(sources *s) {
    if (s && --s->references == 0) destroy(s);
}

const char *sources_path(const sources *s) {
    return s->path;
}

bool sources_read(sources *s, const char *path, buffer *out, error *err) {
    source *file = find(s, path);
    if (!file && s->sealed)
        return error_set(err, ERROR_NOT_FOUND, "%s was not read when this version was first loaded", path);
    if (!file) {
        file = add(s, path);
        if (!file) return error_no_memory(err);
        file->stamp = stamp_of(path);
        file->found = file_read(path, LARGEST_FILE, &file->bytes, &file->failure);
    }
    if (!file->found) {
        *err = file->failure;
        return false;
    }
    buffer_add(out, buffer_slice(&file->bytes));
    return !out->failed || error_no_memory(err);
}

void sources_seal(sources *s) {
    s->sealed = true;
}

static bool has_same_bytes(const source *file) {
    buffer now = {0};
    error err;
    bool found = file_read(file->path, LARGEST_FILE, &now, &err);
    bool same =
        found == file->found && (!found || slice_equal(buffer_slice(&now), buffer_slice(&file->bytes)));
    buffer_free(&now);
    return same;
}

bool sources_changed(sources *s) {
    uint64_t change = 0;
    for (source *file = s->files; file; file = file->next) {
        uint64_t stamp = file->given ? file->stamp : stamp_of(file->path);
        if (stamp == file->stamp) continue;
        if (has_same_bytes(file))
            file->stamp = stamp;
        else
            change = change * 31 + stamp;
    }
    bool at_rest = change && change == s->pending_change;
    s->pending_change = change;
    return at_rest;
}
