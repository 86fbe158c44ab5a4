/* The secrets that a sandbox has had. */
#include "services/credd/history.h"

static Secret *secret_of(const Scope *scope, json_object *entry) {
    Pin pin = {0};

    TEXT_COPY(pin.name, json_string(entry, "name"));
    TEXT_COPY(pin.scope, json_string(entry, "scope"));
    TEXT_COPY(pin.id, json_string(entry, "id"));
    TEXT_COPY(pin.user, json_string(entry, "user"));
    return pin_secret_to_mask(scope, &pin);
}

static json_object *find_entry(json_object *entries, const char *name, const char *id) {
    for (size_t i = 0; entries && i < json_object_array_length(entries); i++) {
        json_object *entry = json_object_array_get_idx(entries, i);
        if (streq(json_string(entry, "name"), name) && streq(json_string(entry, "id"), id))
            return entry;
    }
    return NULL;
}

/* The secret may be NULL. All the rules of one binding have the same host. */
static int add_hosts(Rules *hosts, const Secret *secret, Error *error) {
    AUTO_JSON json_object *texts = json_array();

    for (size_t i = 0;
         secret && !secret->unmasked && !secret->logs_in && i < secret->bindings.count; i++) {
        const Rule *rule = secret->bindings.items[i].rules.items;
        AUTO_FREE char *host = attempt_to_rule(&(Attempt){rule->name, &rule->network.first});
        AUTO_FREE char *text = text_format("%s%s", rule->wildcard ? "*." : "", host);
        json_object_array_add(texts, json_str(text));
    }
    return rules_add(hosts, texts, error);
}

static int add_attached(History *history, const Pin *pin, const Secret *secret, Rules *hosts,
                        json_object *earlier, Error *error) {
    json_object *before = json_member(find_entry(earlier, pin->name, pin->id), "hosts");

    if (before && !json_object_is_type(before, json_type_array))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"hosts\" must be an array");
    if (rules_add(hosts, before, error) < 0 || add_hosts(hosts, secret, error) < 0)
        return -EINVAL;
    json_object_array_add(history->entries,
                          JSON_PACK({"name", json_str(pin->name)}, {"scope", json_str(pin->scope)},
                                    {"id", json_str(pin->id)},
                                    {"user", json_str(*pin->user ? pin->user : NULL)},
                                    {"hosts", rules_describe(hosts)}));
    return 0;
}

/* The secret may be NULL. */
static void add_other(History *history, const Secret *secret) {
    if (secret && !secret->unmasked && !secret->logs_in &&
        !find_entry(history->entries, secret->name, secret->id))
        json_object_array_add(
            history->entries,
            JSON_PACK({"name", json_str(secret->name)}, {"scope", json_str(secret->scope)},
                      {"id", json_str(secret->id)},
                      {"user", streq(secret->scope, "user")
                                   ? json_object_get(json_member(secret->entry, "owner"))
                                   : NULL}));
}

int history_extend(History *history, const Scope *scope, const Pins *pins, json_object *earlier,
                   Error *error) {
    Secret *attached[SECRETS_ATTACHED_MAX] = {0};

    history->entries = json_array();
    for (size_t i = 0; i < pins->count; i++) {
        const Pin *pin = &pins->items[i];

        attached[i] = pin_secret(scope, pin);
        if (add_attached(history, pin, attached[i], &history->hosts[i], earlier, error) < 0)
            return -EINVAL;
    }
    /* The secret that a header rule refers to outlives the rule. */
    for (size_t i = 0; i < pins->count; i++)
        add_other(history, attached[i] ? secret_source(scope, attached[i]) : NULL);
    for (size_t i = 0; earlier && i < json_object_array_length(earlier); i++)
        add_other(history, secret_of(scope, json_object_array_get_idx(earlier, i)));
    return json_object_array_length(history->entries) <= COUNT(history->others)
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT, "the sandbox has had too many secrets");
}

int history_refresh(History *history, const Scope *scope, Rules *masked, Error *error) {
    int r = 0;

    history->other_count = 0;
    for (size_t i = 0; i < json_object_array_length(history->entries); i++) {
        json_object *entry = json_object_array_get_idx(history->entries, i);
        json_object *hosts = json_member(entry, "hosts");
        Secret *other = hosts ? NULL : secret_of(scope, entry);

        if (other)
            history->others[history->other_count++] = other;
        if (rules_add(masked, hosts, error) < 0 || add_hosts(masked, other, error) < 0)
            r = -EINVAL;
    }
    return r;
}

void history_done(History *history) {
    json_object_put(TAKE(history->entries));
    for (size_t i = 0; i < SECRETS_ATTACHED_MAX; i++)
        rules_done(&history->hosts[i]);
    history->other_count = 0;
}
