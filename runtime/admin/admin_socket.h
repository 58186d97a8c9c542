/* The socket admin.sock in a data directory, however long the directory's path is. These block. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define ADMIN_SOCKET_NAME "admin.sock"

/* A non-blocking listening socket that only its owner may connect to, or -1. The caller has locked the
 * directory, so a socket that is there already is stale, and is replaced. */
int admin_socket_listen(const char *data_dir, error *err);

void admin_socket_remove(const char *data_dir);

/* A blocking connection, or -1. ERROR_NOT_FOUND means that nothing listens there. */
int admin_socket_connect(const char *data_dir, error *err);

/* Locks the directory as data_dir_lock does. A holder with no socket is about to have one or to let go: it
 * is a weir that starts or stops, or a command that reads a stopped one's queue. That one is waited for, up
 * to `patience_ms`. */
int admin_socket_lock_directory(const char *data_dir, int64_t patience_ms, bool *in_use, error *err);
