/* AWS Signature Version 4. */
#include "services/credd/worker/sigv4.h"

#include <nettle/hmac.h>
#include <time.h>

#define HEADERS "host;x-amz-content-sha256;x-amz-date"

/* The result may be the key. */
static void hmac(const void *key, size_t size, const char *text, uint8_t *ret) {
    struct hmac_sha256_ctx state;

    hmac_sha256_set_key(&state, size, key);
    hmac_sha256_update(&state, strlen(text), (const uint8_t *)text);
    hmac_sha256_digest(&state, SHA256_DIGEST_SIZE, ret);
    explicit_bzero(&state, sizeof(state));
}

const char *sigv4_now(char out[static SIGV4_TIME_SIZE]) {
    strftime(out, SIGV4_TIME_SIZE, "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    return out;
}

void signer_begin(Signer *signer, const char *secret, const char *time, const char *region,
                  const char *service) {
    const char *const steps[] = {region, service, "aws4_request"};
    AUTO_FREE char *first = text_format("AWS4%s", secret);
    char day[sizeof("YYYYMMDD")];

    TEXT_COPY(day, time);
    TEXT_COPY(signer->time, time);
    snprintf(signer->scope, sizeof(signer->scope), "%s/%s/%s/aws4_request", day, region, service);
    hmac(first, strlen(first), day, signer->key);
    for (size_t i = 0; i < COUNT(steps); i++)
        hmac(signer->key, sizeof(signer->key), steps[i], signer->key);
}

void signer_sign(Signer *signer, const char *suffix, const char *text) {
    AUTO_FREE char *whole =
        text_format(SIGV4_ALGORITHM "%s\n%s\n%s\n%s", suffix, signer->time, signer->scope, text);
    uint8_t mac[SHA256_DIGEST_SIZE];

    hmac(signer->key, sizeof(signer->key), whole, mac);
    hex_encode(mac, sizeof(mac), signer->signature);
}

char *signer_authorize(Signer *signer, const char *key_id, const char *canonical,
                       const char *signed_headers) {
    char digest[DIGEST_TEXT_SIZE];

    digest_text(canonical, digest);
    signer_sign(signer, "", digest);
    return text_format(SIGV4_ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", key_id,
                       signer->scope, signed_headers, signer->signature);
}

void signer_done(Signer *signer) {
    explicit_bzero(signer, sizeof(*signer));
}

char *sigv4_authorization(const SignedRequest *request, const char *key_id, const char *secret) {
    const char *headers = request->session_token ? HEADERS ";x-amz-security-token" : HEADERS;
    AUTO_FREE char *token = request->session_token
                                ? text_format("x-amz-security-token:%s\n", request->session_token)
                                : NULL;
    AUTO_FREE char *canonical =
        text_format("%s\n%s\n\nhost:%s\nx-amz-content-sha256:%s\nx-amz-date:%s\n%s\n%s\n%s",
                    request->method, request->path, request->host, request->sha256, request->time,
                    token ? token : "", headers, request->sha256);
    CLEANUP(signer_done) Signer signer;

    signer_begin(&signer, secret, request->time, request->region, "s3");
    return signer_authorize(&signer, key_id, canonical, headers);
}
