/* Gets a secret's token. */
#include "services/credd/minting.h"

#include "services/common/clock.h"
#include "services/common/gate.h"
#include "services/credd/batch.h"
#include "services/credd/errands.h"
#include "services/credd/issuer.h"
#include "services/credd/ledger.h"
#include "services/credd/membership.h"
#include "services/credd/tokens.h"

/* After a mint, before the next. Until then, requests get its failure. */
#define PAUSE (5 * SEC)
#define MINTS_AT_ONCE 64
#define GATE_PATIENCE (60 * SEC)
/* Less than a worker waits for its parent. */
#define DEFERRAL_MAX (20 * SEC)
#define FETCHED_LIFE (40 * SEC)
/* For a token whose server does not say how long it lasts. */
#define ASSUMED_LIFE (600 * SEC)
#define USE_MAX (86400 * SEC)
#define LIFE_MAX (3660 * USE_MAX)
#define MARGIN_MAX (30 * SEC)
/* For a server whose clock is behind. */
#define MASK_GRACE (300 * SEC)
#define FAILED(error, ...) ERROR_SET(error, ERR_UNAVAILABLE, __VA_ARGS__)

typedef struct Mint {
    char name[TOKEN_NAME_SIZE];
    bool running, forced;
    int result;
    Error error;
    uint64_t next; /* the time before which no other begins */

    /* The secret, which may be changed or removed while this runs, and who has asked. */
    char *path;
    json_object *entry, *record;
    Keeping keeping;
    /* A worker's answer with a rotated refresh token, until that is on the disk. */
    json_object *unsaved;
    uint64_t began;
    LIST_ENTRY(Mint) link;
} Mint;

static LIST_HEAD(, Mint) mints;
static Gate gate = {MINTS_AT_ONCE};
static Event ended;
static uint64_t ended_count;
static void (*watcher)(const char *name);

uint64_t minting_count(void) {
    return ended_count;
}

int minting_await(uint64_t count, uint64_t deadline) {
    while (ended_count <= count)
        if (task_wait(NULL, 0, &ended, deadline) < 0)
            return -ETIMEDOUT;
    return 0;
}

typedef struct Deferred {
    IpcCall *call;
    IpcHandler handler;
    uint64_t count;
} Deferred;

static void run_deferred(void *userdata) {
    AUTO_FREE Deferred *deferred = userdata;
    Error error = {ERR_UNAVAILABLE, "the caller has gone"};

    minting_await(deferred->count, loop_now() + DEFERRAL_MAX);
    if (!ipc_call_userdata(deferred->call) || deferred->handler(deferred->call, &error) < 0)
        ipc_reply_error(deferred->call, &error);
}

int minting_defer(IpcCall *call, IpcHandler handler, uint64_t count) {
    Deferred *deferred = NEW(Deferred);

    *deferred = (Deferred){call, handler, count};
    task_start(run_deferred, deferred);
    return 0;
}

void minting_watch(void (*minted)(const char *name)) {
    watcher = minted;
}

/* Asking */

static json_object *options_of(const Mint *mint) {
    return json_member(mint->entry, "options");
}

static int record(const Mint *mint, const char *event, const Error *failure, Error *error) {
    json_object *copy = JSON_PACK({"event", json_str(event)});

    JSON_COPY(copy, mint->record, "organisation", "project", "sandbox", "secret", "scope",
              "version");
    json_object_object_add(copy, "result", json_str(failure ? "failed" : "ok"));
    if (failure)
        json_object_object_add(copy, "reason", json_str(failure->message));
    ledger_add(copy);
    return ledger_commit(error);
}

static int reveal(const Mint *mint, Locked *ret, Error *error) {
    const Secret *secret = secret_at(mint->path);

    return secret && streq(secret->version, json_string(mint->entry, "version"))
               ? secret_reveal(secret, ret, error)
               : FAILED(error, "it has just been changed; try again");
}

static json_object *order_for(const Mint *mint, const char *url, const char *value) {
    return JSON_PACK({"url", json_str(url)}, {"options", json_object_get(options_of(mint))},
                     {"value", json_str(value)});
}

/* Replaces the token for Vault with what it reads there. */
static int fetch(const Mint *mint, Locked *value, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    if (record(mint, "fetch", NULL, error) < 0 ||
        errand_send("vault", NULL,
                    order_for(mint, json_string(options_of(mint), "vault_url"), value->data),
                    &answer, error) < 0)
        return -EIO;
    const char *text = json_string(answer.result, "token");
    if (kind_check_value(mint->entry, text, error) < 0)
        return FAILED(error, "what Vault has does not suit it: %.600s", error->message);
    locked_done(value);
    return locked_copy(text, strlen(text), value, error);
}

/* Replaces the mark with a token that has it. */
static int sign(const Mint *mint, Locked *value, Error *error) {
    const char *audience = json_string(options_of(mint), "audience");
    const char *sandbox = json_string(mint->record, "sandbox");
    const Scope scope = {json_string(mint->record, "organisation"),
                         json_string(mint->record, "project"), *sandbox ? sandbox : "test"};
    AUTO_FREE char *token = NULL;

    if (issuer_sign(&scope, *audience ? audience : "sts.amazonaws.com", value->data, &token,
                    error) < 0)
        return -EIO;
    locked_done(value);
    return locked_copy(token, strlen(token), value, error);
}

static int ask_server(const Mint *mint, const char *value, Answer *ret, Error *error) {
    const char *rotated = json_string(tokens_get(mint->name), "refresh");
    AUTO_JSON json_object *order = order_for(mint, kind_token_url(mint->entry), value);
    AUTO_LOCKED Locked refresh = {0};
    /* AWS's records show it, and allow it 64 characters. */
    AUTO_FREE char *session = text_format(
        "bulkhead-%.55s", json_string(mint->record, mint->keeping == KEEPING_SHARED ||
                                                            !json_member(mint->record, "sandbox")
                                                        ? "secret"
                                                        : "sandbox"));

    if (*rotated && token_reveal(mint->name, rotated, &refresh, error) < 0)
        return -EIO;
    json_object_object_add(order, "refresh", json_str(refresh.data));
    json_object_object_add(order, "session", json_str(session));
    return errand_send(kind_of(mint->entry), mint->keeping == KEEPING_LENT ? NULL : "POST",
                       TAKE(order), ret, error);
}

/* Yields what a worker would. */
static int ask(const Mint *mint, Answer *ret, Error *error) {
    AUTO_LOCKED Locked value = {0};

    if (reveal(mint, &value, error) < 0 ||
        (json_member(options_of(mint), "from") && fetch(mint, &value, error) < 0) ||
        (mint->keeping != KEEPING_FETCHED && record(mint, "mint", NULL, error) < 0) ||
        (kind_is_keyless(mint->entry) && sign(mint, &value, error) < 0))
        return -EIO;
    if (kind_token_url(mint->entry))
        return ask_server(mint, value.data, ret, error);
    ret->result =
        JSON_PACK({"token", json_str(value.data)}, {"seconds", json_int(IDENTITY_SECONDS)});
    return 0;
}

/* Keeping */

static bool is_word(const char *text, size_t length) {
    return length >= SECRET_VALUE_MIN && !memchr(text, ' ', length);
}

/* The worker is not trusted, and a token goes into headers. */
static bool is_sound(const char *token, size_t words) {
    if (strlen(token) > TOKEN_MAX || !is_printable(token))
        return false;
    for (; words > 1; words--) {
        size_t length = strcspn(token, " ");
        if (!token[length] || !is_word(token, length))
            return false;
        token += length + 1;
    }
    return is_word(token, strlen(token));
}

static int read_token(const Mint *mint, json_object *answer, NewToken *token, Error *error) {
    bool is_fetched = mint->keeping == KEEPING_FETCHED;
    bool has_end = json_member(answer, "seconds");
    int64_t seconds = MIN_OF(json_integer(answer, "seconds"), (int64_t)(LIFE_MAX / SEC));
    const char *text = json_string(answer, "token");

    if (!is_fetched && !is_sound(text, streq(kind_of(mint->entry), KIND_AWS) ? 3 : 1))
        return FAILED(error, "the server's answer has no token of up to %d KiB",
                      (int)(TOKEN_MAX / KIB));
    if (has_end && seconds <= 0)
        return FAILED(error, "the server's token has expired by this host's clock");

    uint64_t life = is_fetched ? FETCHED_LIFE : has_end ? (uint64_t)seconds * SEC : ASSUMED_LIFE;
    uint64_t use = MIN_OF(life, USE_MAX);
    token->text = text;
    token->renew_at = mint->began + use / 4 * 3;
    token->use_until = mint->began + use - (is_fetched ? 0 : MIN_OF(use / 10, MARGIN_MAX));
    token->mask_until = mint->began + (is_fetched ? life : has_end ? life + MASK_GRACE : USE_MAX);
    return 0;
}

/* A rotated refresh token is kept even if the rest of the answer is of no use. */
static int keep(Mint *mint, json_object *answer, Error *error) {
    AUTO_JSON json_object *owned = json_object_get(answer);
    const char *refresh = json_string(answer, "refresh");
    AUTO_JSON json_object *lent = JSON_PACK({"record", json_object_get(mint->record)},
                                            {"url", json_str(kind_token_url(mint->entry))});
    NewToken token = {.refresh = is_sound(refresh, 1) ? refresh : NULL,
                      .more = mint->keeping == KEEPING_LENT ? lent : NULL};

    int r = read_token(mint, answer, &token, error);
    int stored = r < 0 && !token.refresh ? 0 : tokens_add(mint->name, &token, error);
    json_object_put(mint->unsaved);
    mint->unsaved = stored < 0 && token.refresh ? TAKE(owned) : NULL;
    if (stored >= 0)
        watcher(mint->name);
    return MIN_OF(r, stored);
}

static int mint_now(Mint *mint, Error *error) {
    json_object *token = token_to_use(tokens_get(mint->name), time_now());
    AUTO_JSON json_object *no_changes = json_empty();
    AUTO_ANSWER Answer answer = {0};

    if (mint->unsaved)
        return keep(mint, mint->unsaved, error);
    /* Another host may have had the turn before. */
    if (!mint->forced && (uint64_t)json_integer(token, "renew_at") > time_now())
        return 0;
    if (mint->keeping >= KEEPING_LENT && !tokens_get(mint->name) &&
        batch_check_room(mint->path, no_changes, TOKENS_BYTES_MAX, error) < 0)
        return -ENOSPC;
    mint->began = time_now();
    return ask(mint, &answer, error) < 0 ? -EIO : keep(mint, answer.result, error);
}

static int mint_in_turn(Mint *mint, Error *error) {
    bool is_shared = mint->keeping == KEEPING_SHARED && membership_check(&(Error){0}) >= 0;

    if (is_shared && courier_take_turn(mint->name, error) < 0)
        return -EIO;
    int r = mint_now(mint, error);
    if (is_shared && !mint->unsaved)
        courier_end_turn(mint->name);
    return r;
}

static int64_t project_of(const Mint *mint) {
    uint32_t hash = 0;

    for (const char *at = mint->path; at < strchr(strchr(mint->path, '/') + 1, '/'); at++)
        hash = hash * 31 + (unsigned char)*at;
    return hash;
}

static void run(void *userdata) {
    Mint *mint = userdata;
    Error *error = &mint->error;

    task_set_owner(project_of(mint));
    if (gate_enter(&gate, loop_now() + GATE_PATIENCE) < 0) {
        mint->result = FAILED(error, "too many are being minted; try again");
    } else {
        mint->result = mint_in_turn(mint, error);
        gate_leave(&gate);
    }
    if (mint->result < 0) {
        error_format(error, ERR_UNAVAILABLE, "cannot get %s the secret %s: %.600s",
                     mint->keeping == KEEPING_FETCHED ? "the value of" : "a token for",
                     json_string(mint->record, "secret"), error->message);
        record(mint, mint->keeping == KEEPING_FETCHED ? "fetch" : "mint", error, &(Error){0});
    }
    mint->running = false;
    mint->next = loop_now() + (mint->result < 0 ? PAUSE : SEC);
    ended_count++;
    event_raise(&ended);
}

/* The list */

static void forget_secret(Mint *mint) {
    free(mint->path);
    json_object_put(mint->entry);
    json_object_put(mint->record);
}

/* NULL unless it runs, or has only just ended. */
static Mint *find(const char *name) {
    Mint *found = NULL;

    for (Mint *mint = LIST_FIRST(&mints), *next; mint; mint = next) {
        next = LIST_NEXT(mint, link);
        if (!mint->running && !mint->unsaved && loop_now() >= mint->next) {
            LIST_REMOVE(mint, link);
            forget_secret(mint);
            free(mint);
        } else if (streq(mint->name, name)) {
            found = mint;
        }
    }
    return found;
}

static Mint *begin(const char *name, Bearer bearer, const Secret *secret, bool forced) {
    Mint *mint = find(name);

    if (mint && (mint->running || (!forced && loop_now() < mint->next)))
        return mint;
    if (!mint) {
        mint = NEW(Mint);
        TEXT_COPY(mint->name, name);
        LIST_INSERT_HEAD(&mints, mint, link);
    }
    forget_secret(mint);
    mint->path = must(strdup(secret->path));
    mint->entry = json_object_get(secret->entry);
    mint->keeping = secret->keeping;
    mint->record = scope_record(bearer.scope, "", NULL);
    json_object_object_add(mint->record, "secret", json_str(secret->name));
    JSON_COPY(mint->record, secret->entry, "scope", "version");
    mint->running = true;
    mint->forced = forced;
    task_start(run, mint);
    return mint;
}

static int outcome_of(const Mint *mint, Error *error) {
    if (mint && !mint->running && mint->result < 0)
        *error = mint->error;
    return !mint ? 0 : mint->running ? -EAGAIN : mint->result < 0 ? -EIO : 0;
}

int minting_obtain(Bearer bearer, const Secret *secret, json_object **ret, Error *error) {
    char name[TOKEN_NAME_SIZE];
    uint64_t now = time_now();

    token_name(secret, bearer.owner, name);
    json_object *token = token_to_use(tokens_get(name), now);
    const Mint *mint =
        (uint64_t)json_integer(token, "renew_at") > now ? NULL : begin(name, bearer, secret, false);
    if (token) {
        *ret = token;
        return 0;
    }
    int r = outcome_of(mint, error);
    return r < 0
               ? r
               : FAILED(error, "the token of the secret %s has ended as soon as it came; try again",
                        secret->name);
}

void minting_force(Bearer bearer, const Secret *secret) {
    char name[TOKEN_NAME_SIZE];

    token_name(secret, bearer.owner, name);
    begin(name, bearer, secret, true);
}

int minting_outcome(Bearer bearer, const Secret *secret, Error *error) {
    char name[TOKEN_NAME_SIZE];

    token_name(secret, bearer.owner, name);
    return outcome_of(find(name), error);
}
