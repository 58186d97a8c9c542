#include "queue/jetstream/nats_library.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>

#define TEXT(number) #number
#define VERSIONED_NAME(major, minor) "libnats.so." TEXT(major) "." TEXT(minor)

static bool find(void *handle, const char *name, void *function) {
    void *address = dlsym(handle, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

/* Its first opening makes the whole process ignore SIGPIPE, which is the host's to decide. */
static bool start(const nats_library *library, error *err) {
    struct sigaction before;
    sigaction(SIGPIPE, NULL, &before);
    natsStatus status = library->nats_Open(-1);
    if (status == NATS_OK) sigaction(SIGPIPE, &before, NULL);
    return status == NATS_OK || status == NATS_ILLEGAL_STATE ||
           error_set(err, ERROR_UNAVAILABLE, "cannot start nats.c: %s", library->natsStatus_GetText(status));
}

bool nats_library_load(nats_library *library, error *err) {
    const char *name = VERSIONED_NAME(NATS_VERSION_MAJOR, NATS_VERSION_MINOR);
    void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return error_set(err, ERROR_UNSUPPORTED, "a nats:// queue needs nats.c, but %s is not installed",
                         name);
    bool whole = true;
#define NATS_FIND(function) whole &= find(handle, #function, (void *)&library->function);
    NATS_FUNCTIONS(NATS_FIND)
#undef NATS_FIND
    if (!whole) return error_set(err, ERROR_UNSUPPORTED, "%s lacks functions that weir needs", name);
    return start(library, err);
}
