/* Signs a request again that a guest has signed with placeholders. All of it is pure. */
#pragma once

#include "services/common/relay/fields.h"
#include "services/credd/worker/sigv4.h"

typedef struct AwsRequest {
    const char *method, *authority, *target;
    Fields *fields;
    const Buffer *body; /* all of it, if aws_needs_body() */
    const char *time;
    bool by_wildcard;          /* the binding does not name the host itself */
    const char *session_token; /* NULL or empty for none */
} AwsRequest;

/* A body in which each chunk has a signature of its own. */
typedef struct AwsChunks {
    Signer signer;
    Buffer pending;
    bool has_ended; /* its last chunk has come, and only trailers may follow */
} AwsChunks;

/* The start of a signature, which is all that aws_sign() reads of one, for the region and service
 * in that host's name. The service is for a name that has none. It is allocated. */
char *aws_scope_of_host(const char *host, const char *service);
/* Whether the fields say nothing of the body, so that its digest has to be computed. */
bool aws_needs_body(const Fields *fields);
/* Replaces the request's signature. Returns whether the chunks of its body have to be signed. */
int aws_sign(const AwsRequest *request, const char *key_id, const char *secret, Signer *signer,
             Error *error);

/* Appends each chunk that is whole, with a new signature of the same length. */
int aws_chunks_feed(AwsChunks *chunks, const char *data, size_t size, Buffer *out, Error *error);
/* Appends the trailers, at the body's end. */
int aws_chunks_finish(AwsChunks *chunks, Buffer *out, Error *error);
void aws_chunks_done(AwsChunks *chunks);
