/* AWS Signature Version 4. */
#pragma once

#include "services/common/digest.h"

#define SIGV4_ALGORITHM "AWS4-HMAC-SHA256"
#define SIGV4_TIME_SIZE sizeof("YYYYMMDDTHHMMSSZ")
/* Of a region's or a service's name. */
#define SIGV4_NAME_MAX 63

/* Signs one request, and then the chunks of its body. */
typedef struct Signer {
    uint8_t key[SHA256_DIGEST_SIZE];
    char time[SIGV4_TIME_SIZE];
    char scope[2UL * SIGV4_NAME_MAX + sizeof("YYYYMMDD///aws4_request")];
    char signature[DIGEST_TEXT_SIZE]; /* the last one */
} Signer;

const char *sigv4_now(char out[static SIGV4_TIME_SIZE]);
void signer_begin(Signer *signer, const char *secret, const char *time, const char *region,
                  const char *service);
/* The suffix is that of the algorithm's name. The text follows the time and the scope. */
void signer_sign(Signer *signer, const char *suffix, const char *text);
/* Signs a canonical request, and returns the value of the header Authorization, allocated. */
char *signer_authorize(Signer *signer, const char *key_id, const char *canonical,
                       const char *signed_headers);
void signer_done(Signer *signer);

/* A request to S3 without a query. */
typedef struct SignedRequest {
    const char *method, *host, *path; /* the path needs no escaping */
    const char *sha256;               /* of the body, in hexadecimal */
    const char *time;                 /* as YYYYMMDDTHHMMSSZ */
    const char *region;
    const char *session_token; /* or NULL */
} SignedRequest;

/* The value of the header Authorization, allocated. It covers Host, X-Amz-Content-Sha256,
 * X-Amz-Date and, with a session token, X-Amz-Security-Token. */
char *sigv4_authorization(const SignedRequest *request, const char *key_id, const char *secret);
