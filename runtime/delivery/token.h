/* A sink's OAuth 2 token. Attempts share it, and it outlasts reloads that leave its options alone. */
#pragma once

#include "delivery/sink.h"

typedef struct {
    oauth2_source *source;
    size_t holders;
} shared_token;

/* The caller is its first holder. */
shared_token *shared_token_create(const sink_context *context, const oauth2_options *options, error *err);

static inline shared_token *shared_token_hold(shared_token *token) {
    token->holders++;
    return token;
}

/* Takes NULL. */
void shared_token_release(shared_token *token);

/* Whether a token that was made for one serves for the other. Either may be NULL. */
bool shared_token_options_match(const oauth2_options *a, const oauth2_options *b);
