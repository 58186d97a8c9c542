/* Preloaded into weir, to make its syncs go wrong. A test steers it with files in weir's working directory:
 *
 *   hold-syncs   syncs wait until it is gone, and make the file sync-waits
 *   fail-syncs   syncs fail
 *   fail-a-sync  the next sync fails, and removes it */
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int sync_as_told(long call, int fd) {
    while (access("hold-syncs", F_OK) == 0) {
        close(open("sync-waits", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
        usleep(2000);
    }
    if (access("fail-syncs", F_OK) != 0 && unlink("fail-a-sync") != 0) return (int)syscall(call, fd);
    errno = EIO;
    return -1;
}

__attribute__((visibility("default"))) int fsync(int fd) {
    return sync_as_told(SYS_fsync, fd);
}

__attribute__((visibility("default"))) int fdatasync(int fildes) {
    return sync_as_told(SYS_fdatasync, fildes);
}
