/* A secret as the store holds it. */
#include "services/credd/entry.h"

#include "services/common/clock.h"
#include "services/common/digest.h"
#include "services/credd/guest_key.h"
#include "services/credd/kinds.h"
#include "services/credd/narrowing.h"
#include "services/credd/options.h"
#include "services/credd/store.h"

#define BINDINGS_BYTES_MAX (4 * KIB)
#define PROJECTS_MAX 64
/* In a box, after a page of others, it still fits in a message between a cluster's daemons. */
#define ENTRY_BYTES_MAX (32 * KIB)
#define VARIABLE_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

const char *scope_name(const Scope *scope) {
    return scope->of_sinks   ? "sink"
           : *scope->sandbox ? "sandbox"
           : scope->user     ? "user"
           : *scope->project ? "project"
                             : "organisation";
}

static json_object *shallow_copy(json_object *entry) {
    json_object *copy = json_empty();

    json_merge(copy, entry);
    return copy;
}

/* Without an id of its own, the time of its creation tells a secret from others of its name. */
void entry_id(json_object *entry, char out[static ID_SIZE]) {
    char digest[DIGEST_TEXT_SIZE];

    digest_text(json_string(entry, "created_at"), digest);
    text_copy(out, ID_SIZE, json_member(entry, "id") ? json_string(entry, "id") : digest);
}

json_object *entry_upgrade(json_object *stored) {
    if (!json_member(stored, "source") || json_member(stored, "source_id"))
        return json_object_get(stored);

    json_object *entry = shallow_copy(stored);
    json_object_object_add(entry, "bindings", bindings_conceal(json_member(stored, "bindings")));
    return entry;
}

json_object *entry_describe(json_object *entry) {
    char id[ID_SIZE];

    entry_id(entry, id);
    json_object *description = JSON_PACK({"id", json_str(id)});
    JSON_COPY(description, entry, "name", "scope", "version", "rate_per_minute", "expires_at",
              "updated_at", "created_at", "serial", "source", "unmasked", "metadata", "maker",
              "held", "kind", "options", "variables", "projects", "owner", "narrow");
    if (json_member(entry, "decoy"))
        json_object_object_add(description, "decoy", json_boolean(true));
    json_object_object_add(description, "bindings",
                           bindings_describe(json_member(entry, "bindings")));
    return description;
}

void entry_redact_record(json_object *record) {
    if (!after_prefix(json_string(record, "secret"), "e2b-rule-") ||
        !json_member(record, "bindings"))
        return;

    AUTO_JSON json_object *concealed = bindings_conceal(json_member(record, "bindings"));
    json_object_object_add(record, "bindings", bindings_describe(concealed));
}

static int check_bindings(json_object *bindings, Error *error) {
    AUTO_BINDINGS Bindings parsed = {0};

    if (bindings_parse(bindings, &parsed, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *shown = bindings_describe(bindings);
    return strlen(json_text(shown)) <= BINDINGS_BYTES_MAX
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT, "the bindings may have %d KiB in all",
                           (int)(BINDINGS_BYTES_MAX / KIB));
}

/* The given ones may be NULL. Yields an empty array for an unbound secret. */
static int choose_bindings(const Change *change, json_object *old, json_object *given, bool widens,
                           json_object **ret, Error *error) {
    json_object *stored = json_member(old, "bindings");
    AUTO_JSON json_object *chosen = NULL;

    if (!given && (old || json_object_get_boolean(json_member(change->traits, "unbound")))) {
        *ret = old ? json_object_get(stored) : json_array();
        return 0;
    }
    if (check_bindings(given, error) < 0)
        return -EINVAL;
    if (!old || json_object_array_length(stored) == 0 || widens)
        chosen = json_object_get(given);
    else if (bindings_narrow(stored, given, &chosen, error) < 0 ||
             check_bindings(chosen, error) < 0)
        return -EINVAL;
    *ret = json_member(change->traits, "source") || json_member(change->traits, "conceals")
               ? bindings_conceal(chosen)
               : TAKE(chosen);
    return 0;
}

/* The given text may be NULL. Yields 0 for never. */
static int choose_expiry(json_object *old, const char *given, uint64_t *ret, Error *error) {
    const char *text = given ? given : json_string(old, "expires_at");
    uint64_t expiry = 0;

    if (*text && !streq(text, SECRET_NEVER) && time_parse(text, &expiry, error) < 0)
        return -EINVAL;
    if (expiry && expiry <= time_now())
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s",
                         given ? "\"expires_at\" is in the past"
                               : "the secret has expired; set it with a new --expires, or "
                                 "\"expires_at\", which may be \"" SECRET_NEVER "\"");
    *ret = expiry;
    return 0;
}

bool entry_is_granted(json_object *entry, const char *project) {
    json_object *projects = json_member(entry, "projects");

    for (size_t i = 0; projects && i < json_object_array_length(projects); i++)
        if (streq(json_object_get_string(json_object_array_get_idx(projects, i)), project))
            return true;
    return !projects;
}

static const char *text_at(json_object *array, size_t index) {
    json_object *item = json_object_array_get_idx(array, index);

    return json_object_is_type(item, json_type_string) ? json_object_get_string(item) : "";
}

/* The entry has the old one's. Without any, it is for every project. */
static int choose_projects(const Change *change, bool is_new, json_object *given,
                           json_object *entry, Error *error) {
    if (*change->scope.project)
        return given ? ERROR_SET(error, ERR_INVALID_ARGUMENT,
                                 "only an organisation's secret is granted to projects")
                     : 0;
    if (!given)
        return is_new
                   ? ERROR_SET(error, ERR_INVALID_ARGUMENT,
                               "say which projects may use an organisation's secret, with --grant "
                               "or \"projects\"; \"*\" stands for all")
                   : 0;
    json_object_object_add(entry, "projects", json_object_get(given));
    for (size_t i = 0; i < json_object_array_length(given); i++)
        if (streq(text_at(given, i), "*"))
            json_object_object_del(entry, "projects");
        else if (name_check("project", text_at(given, i), error) < 0)
            return -EINVAL;
    return 0;
}

/* A definition names every server that its value goes to, so that api cannot have chosen one. */
static int check_servers_named(json_object *kept, json_object *given, Error *error) {
    for (const char *const *name = options_with_server; *name; name++)
        if (json_member(kept, *name) && !json_member(given, *name))
            return ERROR_SET(error, ERR_CONFLICT,
                             "the secret has the option \"%s\"; give it again, or add --widen to "
                             "replace all of its options",
                             *name);
    return 0;
}

/* The entry has the old one's. Another kind starts without options, as does a wider secret. */
static int choose_kind(json_object *definition, bool widens, json_object *entry, Error *error) {
    json_object *variables = json_member(definition, "variables");
    bool same = !json_member(definition, "kind") || streq(kind_of(definition), kind_of(entry));
    json_object *kept = same && !widens ? json_member(entry, "options") : NULL;

    if (check_servers_named(kept, json_member(definition, "options"), error) < 0)
        return -EINVAL;
    json_object *options = json_empty();
    json_merge(options, kept);
    json_merge(options, json_member(definition, "options"));
    json_object_object_add(entry, "options", options);
    JSON_COPY(entry, definition, "kind", "variables");
    if (json_object_object_length(options) == 0)
        json_object_object_del(entry, "options");
    if (streq(kind_of(entry), KIND_HEADER))
        json_object_object_del(entry, "kind");

    for (size_t i = 0; variables && i < json_object_array_length(variables); i++) {
        const char *name = text_at(variables, i);
        if (!*name || strlen(name) > 128 || name[strspn(name, VARIABLE_LETTERS)])
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "each of \"variables\" must be the name of a variable");
    }
    return 0;
}

static int check_value(json_object *entry, const char *value, Error *error) {
    if (json_member(entry, "source"))
        return 0;
    if (!json_object_get_boolean(json_member(entry, "unmasked")))
        return kind_check_stored_value(entry, value, error);
    return json_member(entry, "kind") || json_member(entry, "options")
               ? ERROR_SET(error, ERR_INVALID_ARGUMENT, "only a header's value goes unmasked")
               : secret_check_value(value, true, error);
}

/* A secret without a value gets a random one, which marks its identity tokens; see issuer.h. */
static int add_value(const Change *change, json_object *old, const char *value, json_object *entry,
                     Error *error) {
    char mark[ID_SIZE];

    id_generate(mark);
    value = kind_is_keyless(entry) ? mark : value;
    json_object_object_add(entry, "value", store_wrap(change->path, value, strlen(value)));
    if (!streq(kind_of(entry), KIND_SSH))
        return 0;
    JSON_COPY(entry, old, "guest_key");
    return json_member(entry, "guest_key") ? 0 : guest_key_add(entry, error);
}

/* Guests get a decoy's value, so no real one may ever be taken for it. */
static int check_decoy(const Change *change, json_object *old, json_object *definition,
                       Error *error) {
    bool is_decoy = json_object_get_boolean(json_member(definition, "decoy"));
    json_object *bindings = json_member(definition, "bindings");
    size_t length = strlen(json_string(definition, "value"));

    if (old && is_decoy != (json_member(old, "decoy") != NULL))
        return ERROR_SET(error, ERR_CONFLICT,
                         "the secret \"%s\" is %s decoy, and stays so until it is removed",
                         change->name, is_decoy ? "no" : "a");
    if (is_decoy && (change->traits || json_member(definition, "kind") ||
                     json_member(definition, "options") || json_member(definition, "expires_at") ||
                     (bindings && json_object_array_length(bindings) > 0)))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "a decoy is sent nowhere, so it has no hosts, kind, options or expiry");
    if (is_decoy && (length < DECOY_LENGTH_MIN || length > DECOY_LENGTH_MAX))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a decoy's value must have %d to %d bytes",
                         DECOY_LENGTH_MIN, DECOY_LENGTH_MAX);
    return 0;
}

static int check_entry(const Change *change, json_object *entry, Error *error) {
    if (strlen(json_text(entry)) > ENTRY_BYTES_MAX)
        return ERROR_SET(error, ERR_TOO_LARGE,
                         "a secret with all that describes it may have %d KiB",
                         (int)(ENTRY_BYTES_MAX / KIB));
    const char *older =
        change->unwatching_host && (json_member(entry, "decoy") || json_member(entry, "narrow"))
            ? change->unwatching_host
        : kind_is_extended(entry) ? change->older_host
                                  : NULL;
    if (older)
        return ERROR_SET(error, ERR_CONFLICT,
                         "the host %s has an earlier release, which would misread this secret; "
                         "upgrade it first",
                         older);
    return kind_check_bindings(entry, error);
}

/* Each change of a secret gives it a new version. */
static void stamp(json_object *entry) {
    char text[TIME_TEXT_SIZE];
    char version[ID_SIZE];

    id_generate(version);
    json_object_object_add(entry, "version", json_str(version));
    json_object_object_add(entry, "updated_at", json_str(time_format(time_now(), text)));
}

int entry_make(const Change *change, json_object *old, json_object *definition, json_object **ret,
               Error *error) {
    int64_t rate = json_integer(old, "rate_per_minute");
    json_object *bindings = NULL;
    json_object *given = NULL;
    json_object *projects = NULL;
    json_object *other = NULL;
    const char *expires = NULL;
    const char *narrow = NULL;
    const char *value = "";
    char text[TIME_TEXT_SIZE];
    char id[ID_SIZE];
    uint64_t expiry = 0;
    bool widens = false;
    bool is_decoy = false;

    if (JSON_UNPACK(definition, error, FIELD_STRING("value", &value, OPTIONAL, 0, INT32_MAX),
                    FIELD_ARRAY("bindings", &given, OPTIONAL, 0, INT32_MAX),
                    FIELD_BOOLEAN("widen", &widens, OPTIONAL),
                    FIELD_STRING("narrow", &narrow, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_BOOLEAN("decoy", &is_decoy, OPTIONAL),
                    FIELD_INTEGER("rate_per_minute", &rate, OPTIONAL, 0, 60000000),
                    FIELD_STRING("expires_at", &expires, OPTIONAL, 1, 64),
                    FIELD_STRING("kind", &(const char *){NULL}, OPTIONAL, 1, 64),
                    FIELD_OBJECT("options", &other, OPTIONAL, 0, 16),
                    FIELD_ARRAY("variables", &other, OPTIONAL, 0, 8),
                    FIELD_ARRAY("projects", &projects, OPTIONAL, 0, PROJECTS_MAX)) < 0 ||
        (narrow && name_check("profile", narrow, error) < 0) ||
        check_decoy(change, old, definition, error) < 0 ||
        choose_expiry(old, expires, &expiry, error) < 0)
        return -EINVAL;

    id_generate(id);
    AUTO_JSON json_object *entry = JSON_PACK(
        {"id", old ? NULL : json_str(id)}, {"name", json_str(change->name)},
        {"scope", json_str(scope_name(&change->scope))}, {"owner", json_str(change->user)},
        {"rate_per_minute", rate ? json_int(rate) : NULL},
        {"decoy", json_str(is_decoy ? value : NULL)},
        {"expires_at", expiry ? json_str(time_format(expiry, text)) : NULL},
        {"serial", json_int(json_integer(old, "serial") + 1)});
    stamp(entry);
    json_object_object_add(entry, "created_at", json_str(json_string(entry, "updated_at")));
    JSON_COPY(entry, old, "id", "created_at", "metadata", "held", "kind", "options", "variables",
              "projects", "narrow");
    JSON_COPY(entry, definition, "narrow");
    /* One that a service account has made stays the whole project's to change. */
    if (old && !json_member(old, "owner"))
        json_object_object_del(entry, "owner");
    JSON_COPY(entry, change->traits, "source", "unmasked", "metadata");
    if (choose_kind(definition, widens, entry, error) < 0 || kind_check_options(entry, error) < 0 ||
        choose_projects(change, !old, projects, entry, error) < 0 ||
        check_value(entry, value, error) < 0 || add_value(change, old, value, entry, error) < 0 ||
        (!is_decoy && choose_bindings(change, old, given, widens, &bindings, error) < 0))
        return -EINVAL;
    json_object_object_add(entry, "bindings", is_decoy ? json_array() : bindings);
    if (!is_decoy && json_object_array_length(bindings) == 0 && change->key)
        json_object_object_add(entry, "maker", json_str(change->key));
    if (check_entry(change, entry, error) < 0)
        return -EINVAL;
    *ret = TAKE(entry);
    return 0;
}

int entry_bind(json_object *entry, json_object *bindings, json_object **ret, Error *error) {
    if (check_bindings(bindings, error) < 0)
        return -EINVAL;

    json_object *bound = *ret = shallow_copy(entry);
    json_object_object_add(bound, "bindings", bindings_conceal(bindings));
    json_object_object_del(bound, "maker");
    stamp(bound);
    return 0;
}

int entry_copy(json_object *entry, const char *from, const char *to, json_object **ret,
               Error *error) {
    AUTO_LOCKED Locked value = {0};

    if (store_unwrap(from, json_string(entry, "value"), &value, error) < 0)
        return -EIO;
    *ret = shallow_copy(entry);
    json_object_object_add(*ret, "value", store_wrap(to, value.data, strlen(value.data)));
    return 0;
}
