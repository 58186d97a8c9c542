/* The flags of every command that opens a JetStream queue, for its list of cli_flag. */
#pragma once

#define JETSTREAM_FLAG(flag_name, value_name, text) \
    { .name = "queue-" flag_name, .argument = (value_name), .help = (text), .from_environment = true }

/* clang-format off */
#define JETSTREAM_FLAGS                                                                                \
    JETSTREAM_FLAG("name", "NAME", "What JetStream's streams are named after: weir"),                  \
    JETSTREAM_FLAG("replicas", "N", "JetStream's copies of each event: 3 on a cluster"),               \
    JETSTREAM_FLAG("creds", "FILE", "A NATS credentials file; a password or a token goes into the URL"), \
    JETSTREAM_FLAG("ca", "FILE", "Reach NATS over TLS, and trust the authorities in this PEM file"),   \
    JETSTREAM_FLAG("cert", "FILE", "Show NATS this PEM certificate chain"),                            \
    JETSTREAM_FLAG("key", "FILE", "The private key of --queue-cert")
/* clang-format on */
