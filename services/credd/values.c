/* Gives a worker the values that it needs.
 *
 * Before any request goes to a host, its worker also gets the other secrets that are bound there,
 * to mask them: a server may show what it has kept in answer to any request. That is recorded too.
 * They include detached ones, and each token that may still be valid. */
#include "services/common/clock.h"
#include "services/common/https_url.h"
#include "services/credd/ledger.h"
#include "services/credd/minting.h"
#include "services/credd/rendering.h"
#include "services/credd/tokens.h"
#include "services/credd/use.h"

/* What a reply may hold of new values. A request that needs more asks again. */
#define VALUES_BYTES (8 * KIB)

bool rules_cover_host(const Rules *rules, const Attempt *attempt) {
    return rules_allowing(rules, &(Attempt){attempt->name, attempt->address});
}

bool secret_may_reach_host(const Secret *secret, const Attempt *attempt) {
    for (size_t i = 0; !secret->logs_in && i < secret->bindings.count; i++)
        if (rules_cover_host(&secret->bindings.items[i].rules, attempt))
            return true;
    return secret->bindings.count == 0;
}

/* One value */

int match_find_token(Petition *petition, Match *match, Error *error) {
    Holder *holder = petition->holder;

    if (!match->secret->keeping)
        return 0;
    holder->has_tokens = true;
    int r = minting_obtain((Bearer){&holder->scope, holder->owner}, match->secret, &match->token,
                           error);
    if (r == -EAGAIN)
        petition->awaited = minting_count() + 1;
    return r;
}

int match_reveal(const Holder *holder, const Match *match, Locked *ret, Error *error) {
    char name[TOKEN_NAME_SIZE];

    if (!match->token)
        return secret_reveal(match->secret, ret, error);
    token_name(match->secret, holder->owner, name);
    return token_reveal(name, json_string(match->token, "id"), ret, error);
}

/* A worker forgets a token at its end, so one that a server has prolonged counts as a new one. */
char *match_id(const Match *match) {
    int64_t end =
        match->secret->keeping > KEEPING_FETCHED ? json_integer(match->token, "mask_until") : 0;

    return text_format("%s/%s/%td%s/%jx", match->secret->version, match->attached->version,
                       match->binding ? match->binding - match->attached->bindings.items : -1,
                       json_string(match->token, "id"), (uintmax_t)end);
}

/* Without a binding, the value is only to be masked. Returns whether it has been added. */
static int provide(const Petition *petition, const Match *match, const char *id,
                   json_object *values, Error *error) {
    const Secret *secret = match->secret;
    AUTO_LOCKED Locked value = {0};

    if (json_member(petition->given, id) || json_member(values, id))
        return 0;
    if (strlen(json_text(values)) > VALUES_BYTES)
        return -EAGAIN;
    if (match_reveal(petition->holder, match, &value, error) < 0)
        return -EIO;

    json_object *rendered = match->binding ? kind_render(secret->entry, match->binding, value.data)
                                           : mask_render(value.data);
    if (secret->unmasked)
        json_object_object_add(rendered, "masks", json_array());
    if (secret->keeping > KEEPING_FETCHED)
        json_object_object_add(rendered, "until",
                               json_object_get(json_member(match->token, "mask_until")));
    json_object_object_add(values, id, rendered);
    return 1;
}

/* Masks */

static void add_masking(const Use *use, const Secret *secret) {
    json_object *record = use_record(&(Use){use->petition}, "mask", secret);

    record_add_text(record, "result", "ok");
    ledger_add(record);
}

static int provide_mask(const Use *use, const Match *match, json_object *values, Error *error) {
    for (size_t i = 0; i < use->count; i++)
        if (use->matches[i].binding == match->binding && use->matches[i].token == match->token)
            return 0;

    AUTO_FREE char *id = match_id(match);
    int r = provide(use->petition, match, id, values, error);
    if (r > 0)
        add_masking(use, match->secret);
    return r;
}

static bool is_at_host(const char *text, const Attempt *host) {
    char address[ADDRESS_TEXT_SIZE];
    HttpsUrl url;

    return text && https_url_parse("", text, &url, &(Error){0}) >= 0 &&
           streq(url.endpoint.host,
                 host->name ? host->name : address_format(host->address, address));
}

/* What buys a token is not given to a host's worker, unless that very host has been sent it. */
static bool is_sent_to(const Secret *secret, const Attempt *host) {
    json_object *vault = json_member(json_member(secret->entry, "options"), "vault_url");

    return vault ? is_at_host(json_object_get_string(vault), host)
                 : after_prefix(kind_of(secret->entry), "oauth-") &&
                       is_at_host(kind_token_url(secret->entry), host);
}

static int provide_grant_masks(const Use *use, Match match, json_object *set, json_object *values,
                               Error *error) {
    AUTO_JSON json_object *refresh =
        JSON_PACK({"id", json_object_get(json_member(set, "refresh"))});

    match.binding = NULL;
    int r = provide_mask(use, &match, values, error);
    match.token = refresh;
    return r < 0 || !json_member(set, "refresh") ? r : provide_mask(use, &match, values, error);
}

/* A token that has not been minted needs no mask, but a value in Vault may have been used before.
 */
static int provide_masks_of(const Use *use, Match match, const Attempt *host, json_object *values,
                            Error *error) {
    const Secret *secret = match.secret;
    char name[TOKEN_NAME_SIZE];
    uint64_t now = time_now();

    if (!secret->keeping)
        return provide_mask(use, &match, values, error);
    token_name(secret, use->petition->holder->owner, name);
    json_object *set = tokens_get(name);
    int r = is_sent_to(secret, host) ? provide_grant_masks(use, match, set, values, error) : 0;
    if (r >= 0 && secret->keeping == KEEPING_SIGNED)
        r = provide_mask(use, &(Match){match.secret, match.attached}, values, error);
    if (r >= 0 && secret->keeping == KEEPING_FETCHED &&
        !streq(match.binding->header, PLACE_CERTIFICATE))
        r = match_find_token(use->petition, &match, error);
    for (size_t i = 0; r >= 0 && (match.token = token_at(set, i)); i++)
        if ((uint64_t)json_integer(match.token, "mask_until") > now)
            r = provide_mask(use, &match, values, error);
    return r;
}

static int provide_masks_at(const Use *use, const Attempt *host, json_object *values,
                            Error *error) {
    const Holder *holder = use->petition->holder;
    int r = 0;

    for (size_t i = 0; i < SECRETS_ATTACHED_MAX + holder->history.other_count; i++) {
        Secret *attached = i < SECRETS_ATTACHED_MAX
                               ? holder->secrets[i]
                               : holder->history.others[i - SECRETS_ATTACHED_MAX];
        for (size_t b = 0; r >= 0 && attached && b < attached->bindings.count; b++) {
            const Binding *binding = &attached->bindings.items[b];
            Secret *secret = rules_cover_host(&binding->rules, host)
                                 ? secret_source(&holder->scope, attached)
                                 : NULL;
            if (secret && !secret->unmasked && secret_may_reach_host(secret, host))
                r = provide_masks_of(use, (Match){secret, attached, binding}, host, values, error);
        }
    }
    return r;
}

int values_provide_masks(const Use *use, json_object *values, Error *error) {
    Attempt attempt = {0};
    Address literal;
    int r = 0;

    json_object_object_foreach (use->petition->masked_hosts, host, listed) {
        if (r >= 0 && listed && attempt_aim(&attempt, host, &literal))
            r = provide_masks_at(use, &attempt, values, error);
    }
    return MIN_OF(r, 0);
}

/* All of a request's */

int values_provide(Use *use, json_object *values, json_object **ret, Error *error) {
    AUTO_JSON json_object *ids = json_array();
    size_t provided = 0;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < use->count; i++)
        r = match_find_token(use->petition, &use->matches[i], error);
    if (r < 0 || (r = values_provide_masks(use, values, error)) < 0)
        return r;
    for (; provided < use->count; provided++) {
        AUTO_FREE char *id = match_id(&use->matches[provided]);
        if ((r = provide(use->petition, &use->matches[provided], id, values, error)) < 0)
            break;
        json_object_array_add(ids, json_str(id));
    }
    /* The values that the reply has by then go to the worker, though the request does not. */
    for (size_t i = 0; r < 0 && i < provided; i++)
        add_masking(use, use->matches[i].secret);
    if (r >= 0)
        *ret = TAKE(ids);
    return MIN_OF(r, 0);
}
