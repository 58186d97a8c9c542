#include "queue/data_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"

static void describe_holder(int fd, const char *path, error *err) {
    char text[24];
    ssize_t got = pread(fd, text, sizeof text, 0);
    slice digits = slice_trim((slice){text, got > 0 ? (size_t)got : 0});
    uint64_t pid;
    if (slice_to_u64(digits, &pid))
        error_format(err, ERROR_UNAVAILABLE, "the data directory %s is in use by another weir (pid %.*s)",
                     path, SLICE_ARG(digits));
    else
        error_format(err, ERROR_UNAVAILABLE, "the data directory %s is in use by another weir", path);
}

/* The pid only improves a message, so a full disk is no reason to fail. Its width is fixed so that it
 * overwrites the last one in place. */
static void note_holder(int fd) {
    char text[24];
    int len = snprintf(text, sizeof text, "%10ld\n", (long)getpid());
    ssize_t written = pwrite(fd, text, (size_t)len, 0);
    (void)written;
}

int data_dir_lock(const char *path, bool *in_use, error *err) {
    *in_use = false;
    char lock_path[PATH_MAX];
    if (snprintf(lock_path, sizeof lock_path, "%s/lock", path) >= (int)sizeof lock_path) {
        error_format(err, ERROR_INVALID, "the data directory's path is too long");
        return -1;
    }
    if (!file_make_directory(path, err)) return -1;
    int fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) {
        error_format_errno(err, errno, "cannot use the data directory %s", path);
        return -1;
    }
    /* Unlike a POSIX lock, this also keeps out a second runtime in the same process. */
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
        note_holder(fd);
        return fd;
    }
    *in_use = errno == EWOULDBLOCK;
    if (*in_use)
        describe_holder(fd, path, err);
    else
        error_format_errno(err, errno, "cannot lock the data directory %s", path);
    close(fd);
    return -1;
}
