/* A sandbox as credd knows it, and the channels that are bound to it. */
#include "services/credd/holder.h"

#include "services/common/clock.h"
#include "services/credd/authority.h"
#include "services/credd/ledger.h"
#include "services/credd/minting.h"
#include "services/credd/proxy_login.h"
#include "services/credd/store.h"
#include "services/credd/sweeper.h"
#include "services/credd/tokens.h"

/* With a policy and the ceiling, they have to fit in one message. */
#define CREDENTIALS_BYTES_MAX (12 * KIB)
/* Each takes from the project's allowance of records. */
#define DENIED_CERTIFICATES_PER_MINUTE 60
#define CERTIFICATES_PER_SECOND 100

typedef struct Channel {
    Holder *holder;
    IpcServer *server;
    bool is_workers;
    LIST_ENTRY(Channel) link;
} Channel;

static LIST_HEAD(, Holder) holders;

size_t holders_count(void) {
    const Holder *holder;
    size_t count = 0;

    LIST_FOREACH (holder, &holders, link)
        count++;
    return count;
}

void holders_review(void) {
    Holder *holder;

    LIST_FOREACH (holder, &holders, link)
        grants_review(holder);
    sweeper_wake();
}

void holders_mask_tokens(const char *name) {
    AUTO_FREE char *organisation = token_name_after_prefix(name) ? token_name_part(name, 0) : NULL;
    AUTO_FREE char *owner = organisation ? token_name_part(name, 3) : NULL;
    Holder *holder;

    LIST_FOREACH (holder, &holders, link)
        if (owner && (*owner ? streq(holder->owner, owner)
                             : streq(holder->scope.organisation, organisation)))
            sessions_refresh(holder);
}

bool holders_use(const char *owner, const char *version) {
    Holder *holder;

    LIST_FOREACH (holder, &holders, link)
        if (streq(holder->owner, owner))
            break;
    if (holder)
        holder_refresh(holder);
    for (size_t i = 0; holder && i < holder->pins.count; i++) {
        const Secret *secret =
            holder->secrets[i] ? secret_source(&holder->scope, holder->secrets[i]) : NULL;
        if (secret && streq(secret->version, version))
            return !secret->expires || secret->expires > time_now();
    }
    return false;
}

static const char *name_at(json_object *names, size_t index) {
    json_object *name = json_object_array_get_idx(names, index);

    return json_object_is_type(name, json_type_string) ? json_object_get_string(name) : "";
}

/* Yields the rules of all the bindings, or only of those that ask. */
static json_object *credentials_of(const Holder *holder, bool only_guarded) {
    json_object *texts = json_array();

    for (size_t i = 0; i < SECRETS_ATTACHED_MAX; i++) {
        const Bindings *bindings = holder->secrets[i] ? &holder->secrets[i]->bindings : NULL;
        for (size_t b = 0; bindings && b < bindings->count; b++)
            if (!only_guarded || json_member(bindings->items[b].manner, "ask"))
                binding_list_rules(&bindings->items[b], texts);
    }
    return texts;
}

/* A header rule is marked as the secret that it refers to is. NULL if none is. */
static json_object *marked_of(const Holder *holder) {
    json_object *marked = NULL;

    for (size_t i = 0; i < SECRETS_ATTACHED_MAX; i++) {
        Secret *attached = holder->secrets[i];
        const Secret *source = attached ? secret_source(&holder->scope, attached) : NULL;
        if (!source || !json_member(source->entry, "narrow"))
            continue;
        json_object *rules = json_array();
        for (size_t b = 0; b < attached->bindings.count; b++)
            binding_list_rules(&attached->bindings.items[b], rules);
        marked = marked ? marked : json_array();
        json_object_array_add(marked,
                              JSON_PACK({"secret", json_str(source->name)},
                                        {"profile", json_str(json_string(source->entry, "narrow"))},
                                        {"rules", rules}));
    }
    return marked;
}

void holder_refresh(Holder *holder) {
    Error ignored;

    if (holder->generation == store_generation())
        return;
    holder->generation = store_generation();
    for (size_t i = 0; i < SECRETS_ATTACHED_MAX; i++)
        holder->secrets[i] =
            i < holder->pins.count ? pin_secret(&holder->scope, &holder->pins.items[i]) : NULL;

    AUTO_JSON json_object *texts = credentials_of(holder, false);
    regime_set_credentials(&holder->regime, texts, &ignored);
    /* No host is dropped, since gatewayd sends it here until the next registration. */
    history_refresh(&holder->history, &holder->scope, &holder->regime.masked, &ignored);
}

/* Channels */

static void holder_done(Holder *holder) {
    regime_done(&holder->regime);
    pins_done(&holder->pins);
    history_done(&holder->history);
    json_object_put(holder->registration);
}

static void close_channels(Holder *holder, const Channel *one, bool workers) {
    for (Channel *channel = LIST_FIRST(&holder->channels), *next; channel; channel = next) {
        next = LIST_NEXT(channel, link);
        if (channel == one || (workers && channel->is_workers)) {
            LIST_REMOVE(channel, link);
            ipc_server_free(channel->server);
            free(channel);
        }
    }
}

static void on_channel_ended(void *userdata) {
    Holder *holder = ((Channel *)userdata)->holder;
    const Channel *other;

    close_channels(holder, userdata, false);
    LIST_FOREACH (other, &holder->channels, link)
        if (!other->is_workers)
            return;
    close_channels(holder, NULL, true);
    sessions_end(holder);
    brokers_end_at(holder, NULL);
    if (holder->has_tokens)
        sweeper_wake();
    permits_end(holder);
    grants_done(holder);
    LIST_REMOVE(holder, link);
    holder_done(holder);
    free(holder);
}

/* Takes the socket. */
static void serve_channel(Holder *holder, int fd, const IpcMethod *methods, bool is_workers) {
    Channel *channel = NEW(Channel);

    *channel =
        (Channel){holder, ipc_server_adopt(fd, methods, on_channel_ended, channel), is_workers};
    LIST_INSERT_HEAD(&holder->channels, channel, link);
}

static Holder *holder_of(const IpcCall *call) {
    return ((Channel *)ipc_call_userdata(call))->holder;
}

static int issue_certificate(IpcCall *call, Error *error) {
    Holder *holder = holder_of(call);
    AUTO_FREE char *chain = NULL;
    json_object *key = NULL;
    const char *host = "";
    Attempt attempt = {0};
    Address literal;

    if (JSON_UNPACK(call->params, error, FIELD_STRING("host", &host, REQUIRED, 1, HOST_SIZE - 1),
                    FIELD_OBJECT("key", &key, REQUIRED, 2, 2)) < 0)
        return -EINVAL;
    holder_refresh(holder);
    if (!attempt_aim(&attempt, host, &literal)) {
        permits_record_refusal(holder, host, "a certificate for what is not a host");
        return ERROR_SET(error, ERR_DENIED, "that is not a host");
    }
    if (bucket_take(&holder->certificates, CERTIFICATES_PER_SECOND, SEC, loop_now()))
        return ERROR_SET(error, ERR_UNAVAILABLE, "a sandbox gets %d certificates a second",
                         CERTIFICATES_PER_SECOND);
    /* Without one, an HTTPS client could not be told why it is denied. */
    const Verdict verdict = regime_decide(&holder->regime, &attempt);
    if (verdict.passage == PASSAGE_DENIED && !verdict.asks &&
        (bucket_take(&holder->denied_certificates, DENIED_CERTIFICATES_PER_MINUTE, 60 * SEC,
                     loop_now()) ||
         !permits_record_refusal(holder, host,
                                 "the policy forbids the host; a certificate is issued to say so")))
        return ERROR_SET(error, ERR_UNAVAILABLE, "the sandbox has asked for too many denied hosts");
    if (authority_issue(host, key, &chain, error) < 0)
        return -EINVAL;
    ipc_reply(call, JSON_PACK({"chain", json_str(chain)}), NULL);
    return 0;
}

static Holder *holder_for_opening(const IpcCall *call) {
    Holder *holder = holder_of(call);

    holder_refresh(holder);
    if (!holder->grants)
        grants_note(holder);
    return holder;
}

static int open_connection(IpcCall *call, Error *error) {
    int r = session_open_connection(holder_for_opening(call), call, error);

    return r == -EAGAIN ? minting_defer(call, open_connection, minting_count()) : r;
}

static int open_broker(IpcCall *call, Error *error) {
    return broker_open(holder_for_opening(call), call, error);
}

static int try_broker(IpcCall *call, Error *error) {
    return broker_try(holder_for_opening(call), call, error);
}

/* A sandbox has one worker at a time, so this ends the last one's channel. */
static int open_channel(IpcCall *call, Error *error) {
    static const IpcMethod methods[] = {{"certificate.issue", issue_certificate},
                                        {"connection.open", open_connection},
                                        {"broker.open", open_broker},
                                        {0}};
    AUTO_FDS IpcFds fds = {0};

    int fd = ipc_pair(&fds, "channel");
    if (fd < 0)
        return ERROR_ERRNO(error, fd, "cannot make a channel");
    close_channels(holder_of(call), NULL, true);
    serve_channel(holder_of(call), fd, methods, true);
    ipc_reply(call, NULL, &fds);
    return 0;
}

/* Registering */

/* A header rule in a sandbox's scope may refer to one user's secret. */
static int check_chooser(const Holder *holder, const char *name, Error *error) {
    for (const Pin *pin = holder->pins.items; pin < holder->pins.items + holder->pins.count; pin++)
        if (streq(pin->name, name) && *pin->user &&
            !(holder->scope.user && streq(pin->user, holder->scope.user)))
            return ERROR_SET(error, ERR_PERMISSION_DENIED,
                             "the secret \"%s\" uses one that is private to %s", name, pin->user);
    return 0;
}

/* Fills in what a registration says, and returns the rules for its secrets. */
static int parse(json_object *params, Holder *holder, json_object **ret, Error *error) {
    json_object *where = NULL;
    json_object *unread = NULL;
    json_object *attachments = NULL;
    json_object *required = NULL;
    json_object *history = NULL;
    int64_t rate = 0;

    holder->registration = json_object_get(params);
    if (JSON_UNPACK(params, error, FIELD_SCOPE(&where),
                    FIELD_OBJECT("policy", &unread, OPTIONAL, 0, 16),
                    FIELD_OBJECT("ceiling", &unread, OPTIONAL, 0, 16),
                    FIELD_ARRAY("secrets", &attachments, REQUIRED, 0, SECRETS_ATTACHED_MAX),
                    FIELD_ARRAY("required", &required, OPTIONAL, 0, SECRETS_ATTACHED_MAX),
                    FIELD_ARRAY("history", &history, OPTIONAL, 0, COUNT(holder->history.others)),
                    FIELD_INTEGER("rate_per_minute", &rate, OPTIONAL, 0, 60000000)) < 0 ||
        scope_parse(where, &holder->scope, error) < 0 ||
        regime_parse(params, &holder->regime, error) < 0 ||
        pins_parse(&holder->scope, attachments, &holder->pins, error) < 0 ||
        history_extend(&holder->history, &holder->scope, &holder->pins, history, error) < 0 ||
        history_refresh(&holder->history, &holder->scope, &holder->regime.masked, error) < 0)
        return -EINVAL;
    for (size_t i = 0; required && i < json_object_array_length(required); i++)
        if (pins_require(&holder->scope, &holder->pins, name_at(required, i), error) < 0 ||
            check_chooser(holder, name_at(required, i), error) < 0)
            return -ENOENT;

    holder->rate = (uint64_t)rate;
    holder_refresh(holder);
    AUTO_JSON json_object *texts = credentials_of(holder, false);
    size_t count = json_object_array_length(texts);
    if (required && strlen(json_text(texts)) > CREDENTIALS_BYTES_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the bindings of a sandbox's secrets may come to %d KiB of rules",
                         (int)(CREDENTIALS_BYTES_MAX / KIB));
    /* They have grown since they were attached. What does not fit is not allowed. */
    while (strlen(json_text(texts)) > CREDENTIALS_BYTES_MAX)
        json_object_array_del_idx(texts, --count, 1);
    *ret =
        JSON_PACK({"credentials", TAKE(texts)}, {"guarded", credentials_of(holder, true)},
                  {"marked", marked_of(holder)}, {"masked", rules_describe(&holder->regime.masked)},
                  {"history", json_object_get(holder->history.entries)});
    return 0;
}

int holder_preview(IpcCall *call, Error *error) {
    CLEANUP(holder_done) Holder holder = {0};
    AUTO_JSON json_object *result = NULL;

    if (parse(call->params, &holder, &result, error) < 0)
        return -EINVAL;
    if (json_object_array_length(holder.history.entries) > HISTORY_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "a sandbox may have %d secrets with those that were detached, which are "
                         "still masked; remove some of those with `bulkhead secret rm`",
                         HISTORY_MAX);
    pins_reserve(&holder.scope, &holder.pins);
    json_object_object_add(result, "secrets", pins_describe(&holder.scope, &holder.pins));
    ipc_reply(call, TAKE(result), NULL);
    return 0;
}

int holder_open_trial(json_object *params, Holder **ret, Error *error) {
    static const IpcMethod methods[] = {
        {"connection.open", open_connection}, {"broker.try", try_broker}, {0}};
    AUTO_JSON json_object *unused = NULL;
    AUTO_FDS IpcFds fds = {0};
    Holder *holder = NEW(Holder);

    int fd = parse(params, holder, &unused, error);
    if (fd >= 0 && (fd = ipc_pair(&fds, "channel")) < 0)
        error_format_errno(error, fd, "cannot make a channel");
    if (fd < 0) {
        holder_done(holder);
        free(holder);
        return fd;
    }
    id_generate(holder->owner);
    LIST_INSERT_HEAD(&holders, holder, link);
    serve_channel(holder, ipc_fds_take(&fds, "channel"), methods, false);
    *ret = holder;
    return fd;
}

static int record_attachments(const Holder *before, const Holder *after, Error *error) {
    bool same = (before ? before->pins.count : 0) == after->pins.count;
    AUTO_JSON json_object *names = json_array();

    for (size_t i = 0; i < after->pins.count; i++) {
        same = same && streq(before->pins.items[i].id, after->pins.items[i].id);
        json_object_array_add(names, json_str(after->pins.items[i].name));
    }
    if (same)
        return 0;

    json_object *record = scope_record(&after->scope, "attach", NULL);
    json_object_object_add(record, "secrets", TAKE(names));
    json_object_object_add(record, "result", json_str("ok"));
    ledger_add(record);
    return ledger_commit(error);
}

int holder_register(IpcCall *call, Error *error) {
    static const IpcMethod methods[] = {
        {"channel.open", open_channel}, {"proxy.tunnel", proxy_login_tunnel}, {0}};
    CLEANUP(holder_done) Holder fresh = {0};
    AUTO_JSON json_object *result = NULL;
    AUTO_FDS IpcFds fds = {0};
    Holder *holder;

    if (parse(call->params, &fresh, &result, error) < 0 || id_check(fresh.scope.sandbox, error) < 0)
        return -EINVAL;
    LIST_FOREACH (holder, &holders, link)
        if (streq(holder->owner, fresh.scope.sandbox))
            break;
    AUTO_CLOSE int fd = ipc_pair(&fds, "channel");
    if (fd < 0)
        return ERROR_ERRNO(error, fd, "cannot make a channel");
    if (record_attachments(holder, &fresh, error) < 0)
        return -EIO;

    if (!holder) {
        holder = NEW(Holder);
        TEXT_COPY(holder->owner, fresh.scope.sandbox);
        LIST_INSERT_HEAD(&holders, holder, link);
    }
    holder_done(holder);
    holder->registration = TAKE(fresh.registration);
    holder->scope = fresh.scope;
    holder->pins = fresh.pins;
    holder->history = fresh.history;
    holder->rate = fresh.rate;
    holder->regime = fresh.regime;
    holder->generation = 0;
    fresh.regime = (Regime){0};
    fresh.history = (History){0};
    fresh.pins.count = 0;
    grants_review(holder);
    serve_channel(holder, take_fd(&fd), methods, false);
    sessions_refresh(holder);
    if (holder->has_tokens)
        sweeper_wake();
    ipc_reply(call, TAKE(result), &fds);
    return 0;
}
