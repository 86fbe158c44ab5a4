/* The certificates that the guest is shown. */
#include "services/common/leaf.h"
#include "services/gatewayd/worker/worker.h"

#define KEPT_MAX 64
/* After this, a new intermediate CA is in use. */
#define KEPT_FOR (600 * SEC)

static LIST_HEAD(, Certificate) certificates;

void certificate_release(Certificate *certificate) {
    if (!certificate || --certificate->users > 0)
        return;
    if (certificate->credentials)
        gnutls_certificate_free_credentials(certificate->credentials);
    free(certificate);
}

/* The list, with the newest first, is one user of each. */
static Certificate *find(const char *host) {
    uint64_t now = loop_now();
    Certificate *found = NULL;
    size_t count = 0;

    for (Certificate *each = LIST_FIRST(&certificates), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (++count > KEPT_MAX || now > each->issued_at + KEPT_FOR) {
            LIST_REMOVE(each, link);
            certificate_release(each);
        } else if (streq(each->host, host)) {
            found = each;
        }
    }
    return found;
}

static int obtain(const char *host, Certificate **ret, Error *error) {
    AUTO_ANSWER Answer answer = {0};
    json_object *key = NULL;

    int r = leaf_public_key(&key, error);
    if (r >= 0)
        r = worker_ask_credd("certificate.issue",
                             JSON_PACK({"host", json_str(host)}, {"key", json_object_get(key)}),
                             NULL, &answer, error);
    if (r < 0)
        return r;

    Certificate *certificate = NEW(Certificate);
    *certificate = (Certificate){.issued_at = loop_now(), .users = 1};
    TEXT_COPY(certificate->host, host);
    r = leaf_credentials(json_string(answer.result, "chain"), &certificate->credentials, error);
    if (r < 0) {
        certificate_release(certificate);
        return r;
    }
    LIST_INSERT_HEAD(&certificates, certificate, link);
    *ret = certificate;
    return 0;
}

int certificate_get(const char *host, Certificate **ret, Error *error) {
    static Lock obtaining;
    Certificate *certificate = find(host);
    int r = 0;

    /* A client often opens several connections at once. */
    if (!certificate) {
        lock_acquire(&obtaining, NEVER);
        certificate = find(host);
        r = certificate ? 0 : obtain(host, &certificate, error);
        lock_release(&obtaining);
    }
    if (r < 0)
        return r;
    certificate->users++;
    *ret = certificate;
    return 0;
}
