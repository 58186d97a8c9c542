#include "delivery/token.h"

#include <stdlib.h>

shared_token *shared_token_create(const sink_context *context, const oauth2_options *options, error *err) {
    shared_token *token = malloc(sizeof *token);
    if (!token) {
        error_no_memory(err);
        return NULL;
    }
    *token = (shared_token){oauth2_create(context->loop, context->client, options, err), 1};
    if (token->source) return token;
    free(token);
    return NULL;
}

void shared_token_release(shared_token *token) {
    if (!token || --token->holders > 0) return;
    oauth2_free(token->source);
    free(token);
}

bool shared_token_options_match(const oauth2_options *a, const oauth2_options *b) {
    return a && b && slice_equal(a->token_url, b->token_url) && slice_equal(a->client_id, b->client_id) &&
           slice_equal(a->client_secret, b->client_secret) && slice_equal(a->scope, b->scope) &&
           a->tls == b->tls && a->timeout_ms == b->timeout_ms;
}
