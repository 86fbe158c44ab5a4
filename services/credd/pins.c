/* A sandbox's attachments. */
#include "services/credd/pins.h"

#include <strings.h>

#include "services/credd/guest_key.h"
#include "services/credd/narrowing.h"

/* The id of an attachment whose name stood for no secret when it was pinned. */
#define NO_SECRET "00000000000000000000"

/* The one of that name in the nearest scope that fits what the pin says so far. */
static Secret *find(const Scope *scope, const Pin *pin, bool granted) {
    const char *user = *pin->user ? pin->user : scope->user;
    const Scope scopes[] = {{scope->organisation, scope->project, scope->sandbox},
                            {scope->organisation, scope->project, "", user},
                            {scope->organisation, scope->project, ""},
                            {scope->organisation, "", ""}};

    for (size_t i = *scope->sandbox ? 0 : 1; i < COUNT(scopes); i++) {
        Secret *secret = !*pin->scope || streq(pin->scope, scope_name(&scopes[i]))
                             ? secret_find(&scopes[i], pin->name)
                             : NULL;
        if (secret && (!granted || entry_is_granted(secret->entry, scope->project)) &&
            (!*pin->id || streq(pin->id, secret->id)))
            return secret;
    }
    return NULL;
}

Secret *pin_secret(const Scope *scope, const Pin *pin) {
    return find(scope, pin, true);
}

Secret *pin_secret_to_mask(const Scope *scope, const Pin *pin) {
    return find(scope, pin, false);
}

static int parse_reserved(json_object *array, Pin *pin, Error *error) {
    pin->reserved = NEW(Bindings);
    for (size_t i = 0; i < json_object_array_length(array); i++) {
        Binding *binding = &pin->reserved->items[pin->reserved->count++];
        json_object *item = json_object_array_get_idx(array, i);
        json_object *rules = NULL;
        const char *header = "";

        if (!json_object_is_type(item, json_type_object))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "each of \"reserved\" must be an object");
        if (JSON_UNPACK(item, error, FIELD_STRING("header", &header, REQUIRED, 1, 256),
                        FIELD_ARRAY("rules", &rules, REQUIRED, 1, BINDING_RULES_MAX)) < 0 ||
            rules_add(&binding->rules, rules, error) < 0)
            return -EINVAL;
        binding->header = must(strdup(header));
    }
    return 0;
}

static int parse_one(const Scope *scope, json_object *item, Pin *pin, Error *error) {
    const char *name =
        json_object_is_type(item, json_type_string) ? json_object_get_string(item) : "";
    json_object *reserved = NULL;
    const char *where = "";
    const char *id = "";
    const char *user = "";

    if ((json_object_is_type(item, json_type_object) &&
         JSON_UNPACK(item, error, FIELD_STRING("name", &name, REQUIRED, 1, NAME_LENGTH_MAX),
                     FIELD_STRING("scope", &where, OPTIONAL, 1, sizeof(pin->scope) - 1),
                     FIELD_STRING("id", &id, OPTIONAL, ID_LENGTH, ID_LENGTH),
                     FIELD_USER("user", &user, OPTIONAL),
                     FIELD_ARRAY("reserved", &reserved, OPTIONAL, 1, BINDINGS_MAX)) < 0) ||
        name_check("secret", name, error) < 0)
        return -EINVAL;
    TEXT_COPY(pin->name, name);
    TEXT_COPY(pin->scope, where);
    TEXT_COPY(pin->id, id);
    TEXT_COPY(pin->user, user);

    const Secret *secret = pin_secret(scope, pin);
    if (secret) {
        TEXT_COPY(pin->scope, secret->scope);
        TEXT_COPY(pin->user, json_string(secret->entry,
                                         streq(secret->scope, "user") ? "owner" : "source_user"));
    }
    if (!*id)
        TEXT_COPY(pin->id, secret ? secret->id : NO_SECRET);
    return reserved ? parse_reserved(reserved, pin, error) : 0;
}

int pins_parse(const Scope *scope, json_object *attachments, Pins *pins, Error *error) {
    for (size_t i = 0; i < json_object_array_length(attachments); i++)
        if (parse_one(scope, json_object_array_get_idx(attachments, i), &pins->items[pins->count++],
                      error) < 0)
            return -EINVAL;
    return 0;
}

static json_object *describe_reserved(const Bindings *bindings) {
    json_object *array = json_array();

    for (const Binding *each = bindings->items; each < bindings->items + bindings->count; each++) {
        json_object *rules = json_array();
        binding_list_rules(each, rules);
        json_object_array_add(array,
                              JSON_PACK({"header", json_str(each->header)}, {"rules", rules}));
    }
    return array;
}

void pins_reserve(const Scope *scope, Pins *pins) {
    const Secret *secrets[SECRETS_ATTACHED_MAX];

    for (size_t i = 0; i < pins->count; i++) {
        secrets[i] = pin_secret(scope, &pins->items[i]);
        for (size_t earlier = 0; secrets[i] && !secrets[i]->logs_in && earlier < i; earlier++) {
            if (!secrets[earlier] || pins->items[earlier].reserved ||
                !bindings_compete(&secrets[earlier]->bindings, &secrets[i]->bindings))
                continue;
            AUTO_JSON json_object *reserved = describe_reserved(&secrets[earlier]->bindings);
            parse_reserved(reserved, &pins->items[earlier], &(Error){0});
        }
    }
}

json_object *pins_describe(const Scope *scope, const Pins *pins) {
    json_object *array = json_array();

    for (const Pin *pin = pins->items; pin < pins->items + pins->count; pin++) {
        const Secret *secret = pin_secret(scope, pin);
        json_object_array_add(
            array,
            JSON_PACK(
                {"name", json_str(pin->name)}, {"scope", json_str(*pin->scope ? pin->scope : NULL)},
                {"id", json_str(pin->id)}, {"user", json_str(*pin->user ? pin->user : NULL)},
                {"reserved", pin->reserved ? describe_reserved(pin->reserved) : NULL},
                {"decoy", secret ? json_object_get(json_member(secret->entry, "decoy")) : NULL},
                {"variables", secret ? kind_variables(secret->entry) : NULL},
                {"known_hosts",
                 secret ? guest_key_known_hosts(secret->entry, &secret->bindings) : NULL}));
    }
    return array;
}

void pins_done(Pins *pins) {
    while (pins->count > 0) {
        Bindings *reserved = pins->items[--pins->count].reserved;
        if (reserved)
            bindings_done(reserved);
        free(reserved);
    }
}

int pins_require(const Scope *scope, const Pins *pins, const char *name, Error *error) {
    for (const Pin *pin = pins->items; pin < pins->items + pins->count; pin++) {
        if (!streq(pin->name, name) || pin_secret(scope, pin))
            continue;
        const Secret *shared = secret_find(&(Scope){scope->organisation, "", ""}, name);
        if (shared && !entry_is_granted(shared->entry, scope->project))
            return ERROR_SET(
                error, ERR_PERMISSION_DENIED,
                "the organisation's secret \"%s\" is not granted to the project %s; an "
                "admin can set it again with --grant",
                name, scope->project);
        return ERROR_SET(error, ERR_SECRET_NOT_FOUND,
                         streq(pin->id, NO_SECRET)
                             ? "there is no secret \"%s\"; `bulkhead secret set` makes one"
                             : "the secret \"%s\" that was chosen has been removed; to use another "
                               "of that name, give the name again, as with --secret",
                         name);
    }
    return 0;
}

bool pins_reserved_before(const Pins *pins, size_t index, const Attempt *attempt,
                          const char *header) {
    for (const Pin *pin = pins->items; pin < pins->items + index; pin++)
        for (size_t i = 0; pin->reserved && i < pin->reserved->count; i++)
            if (strcasecmp(pin->reserved->items[i].header, header) == 0 &&
                rules_allowing(&pin->reserved->items[i].rules, attempt))
                return true;
    return false;
}
