/* What tls.c, which makes contexts, shares with tls_session.c, which uses them. */
#pragma once

#include <openssl/ssl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "http/tls.h"

struct tls_context {
    _Atomic size_t references;
    pthread_mutex_t preparing;
    bool lacks_system_roots;
    SSL_CTX *settings; /* With no PEM text to check, even this waits for tls_prepare. */
    BIO_METHOD *socket_method;
};

BIO_METHOD *tls_socket_method_create(void);

/* The first of this thread's OpenSSL errors, in words. Forgets them all. */
const char *tls_take_failure(void);
