/* An IPv4 or IPv6 address with its port. Safe on any thread. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

/* Unused bytes are zero, so two can be compared as memory. */
typedef union {
    struct sockaddr_in6 v6;
    struct sockaddr_in v4;
    struct sockaddr any;
} socket_address;

static inline socklen_t socket_address_size(const socket_address *address) {
    return address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
}
