/* What OpenID providers publish, and the checking of their tokens against that. */
#include "services/credd/providers.h"

#include "services/credd/errands.h"

/* A key that its issuer has withdrawn counts for this long. */
#define KEPT_FOR (300 * SEC)
/* Anyone can show a token that no known key has signed, and so make it ask for new ones. */
#define REFETCH_INTERVAL (2 * SEC)
#define ISSUERS_MAX 64

/* Under each issuer: its "description", its "keys", and when they were "fetched". */
static json_object *known;

static int fetch(const char *issuer, json_object **ret, Error *error) {
    size_t length = strlen(issuer);
    AUTO_FREE char *url = text_format("%.*s/.well-known/openid-configuration",
                                      (int)(length - (issuer[length - 1] == '/')), issuer);
    AUTO_ANSWER Answer described = {0};
    AUTO_ANSWER Answer keys = {0};

    if (errand_send("oidc.discover", "GET",
                    JSON_PACK({"url", json_str(url)}, {"issuer", json_str(issuer)}), &described,
                    error) < 0 ||
        errand_send("oidc.keys", "GET",
                    JSON_PACK({"url", json_str(json_string(described.result, "jwks_uri"))}), &keys,
                    error) < 0)
        return ERROR_SET(error, ERR_UNAVAILABLE, "cannot read the provider's configuration: %.700s",
                         error->message);
    *ret = JSON_PACK({"description", TAKE(described.result)},
                     {"keys", json_object_get(json_member(keys.result, "keys"))},
                     {"fetched", json_int((int64_t)loop_now())});
    return 0;
}

static int provide(const char *issuer, uint64_t age_max, json_object **ret, Error *error) {
    AUTO_TURN Turn turn = {0};

    turn_take(&turn, text_format("provider %s", issuer));
    json_object *entry = json_member(known, issuer);
    if (entry && loop_now() < (uint64_t)json_integer(entry, "fetched") + age_max) {
        *ret = json_object_get(entry);
        return 0;
    }
    if (fetch(issuer, ret, error) < 0)
        return -EIO;
    if (!known || json_object_object_length(known) >= ISSUERS_MAX) {
        json_object_put(known);
        known = json_empty();
    }
    json_object_object_add(known, issuer, json_object_get(*ret));
    return 0;
}

int provider_describe(const char *issuer, json_object **ret, Error *error) {
    AUTO_JSON json_object *entry = NULL;

    int r = provide(issuer, KEPT_FOR, &entry, error);
    if (r >= 0)
        *ret = json_object_get(json_member(entry, "description"));
    return r;
}

static int verify_with(json_object *params, json_object *entry, Answer *ret, Error *error) {
    json_object *whole = json_empty();

    json_merge(whole, params);
    JSON_COPY(whole, entry, "keys");
    return errand_run("oidc.verify", whole, -EBADF, ret, error);
}

int provider_verify(json_object *params, Answer *ret, Error *error) {
    const char *issuer = json_string(params, "issuer");
    AUTO_JSON json_object *entry = NULL;
    AUTO_JSON json_object *fresh = NULL;

    if (provide(issuer, KEPT_FOR, &entry, error) < 0)
        return -EIO;
    int r = verify_with(params, entry, ret, error);
    if (r >= 0 || !error_is(error, ERR_STALE))
        return r;

    /* The keys must have been read after the token arrived. */
    uint64_t began = loop_now();
    uint64_t allowed = (uint64_t)json_integer(entry, "fetched") + REFETCH_INTERVAL;
    task_sleep(allowed - MIN_OF(allowed, began));
    if (provide(issuer, loop_now() - began, &fresh, error) < 0)
        return -EIO;
    r = verify_with(params, fresh, ret, error);
    if (r < 0 && error_is(error, ERR_STALE))
        error->code = ERR_UNAUTHENTICATED;
    return r;
}
