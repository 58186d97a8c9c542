#include "admin/admin_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "queue/data_dir.h"

enum { BACKLOG = 128, LOCK_AGAIN_NS = 10000000 };

typedef union {
    struct sockaddr any;
    struct sockaddr_un local;
} local_address;

/* An address holds about a hundred bytes. For a longer path, Linux's /proc names the open directory. */
static local_address address_in(const char *data_dir, int directory) {
    local_address address = {.local.sun_family = AF_UNIX};
    char *path = address.local.sun_path;
    size_t room = sizeof address.local.sun_path;
    if ((size_t)snprintf(path, room, "%s/" ADMIN_SOCKET_NAME, data_dir) >= room)
        snprintf(path, room, "/proc/self/fd/%d/" ADMIN_SOCKET_NAME, directory);
    return address;
}

static int open_directory(const char *data_dir) {
    return open(data_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* The file takes its mode from the socket, so there is no moment at which others could connect. */
static bool start_listening(int fd, const local_address *address) {
    return fchmod(fd, S_IRUSR | S_IWUSR) == 0 && bind(fd, &address->any, sizeof address->local) == 0 &&
           listen(fd, BACKLOG) == 0;
}

/* Returns the socket, or a negated errno. */
static int open_socket(const char *data_dir, bool listening) {
    int directory = open_directory(data_dir);
    if (directory < 0) return -errno;
    local_address address = address_in(data_dir, directory);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (listening ? SOCK_NONBLOCK : 0), 0);
    bool ok = fd >= 0 && (listening ? start_listening(fd, &address)
                                    : connect(fd, &address.any, sizeof address.local) == 0);
    int failure = errno;
    if (!ok && fd >= 0) close(fd);
    close(directory);
    return ok ? fd : -failure;
}

int admin_socket_listen(const char *data_dir, error *err) {
    admin_socket_remove(data_dir);
    int fd = open_socket(data_dir, true);
    if (fd < 0) error_format_errno(err, -fd, "cannot make " ADMIN_SOCKET_NAME " in %s", data_dir);
    return MAX(fd, -1);
}

void admin_socket_remove(const char *data_dir) {
    int directory = open_directory(data_dir);
    if (directory < 0) return;
    unlinkat(directory, ADMIN_SOCKET_NAME, 0);
    close(directory);
}

int admin_socket_connect(const char *data_dir, error *err) {
    int fd = open_socket(data_dir, false);
    if (fd >= 0) return fd;
    if (fd == -ENOENT || fd == -ECONNREFUSED) {
        error_format(err, ERROR_NOT_FOUND, "weir is not running on %s", data_dir);
    } else {
        error_format_errno(err, -fd, "cannot reach " ADMIN_SOCKET_NAME " in %s", data_dir);
        err->kind = ERROR_UNAVAILABLE;
    }
    return -1;
}

static bool is_served(const char *data_dir) {
    int fd = open_socket(data_dir, false);
    if (fd >= 0) close(fd);
    return fd >= 0;
}

int admin_socket_lock_directory(const char *data_dir, int64_t patience_ms, bool *in_use, error *err) {
    for (int64_t deadline_ms = clock_coarse_ms() + patience_ms;;) {
        int lock = data_dir_lock(data_dir, in_use, err);
        if (!*in_use || is_served(data_dir) || clock_coarse_ms() >= deadline_ms) return lock;
        nanosleep(&(struct timespec){.tv_nsec = LOCK_AGAIN_NS}, NULL);
    }
}
