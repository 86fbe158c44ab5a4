/* The kinds of secret. credd's parent only looks at the form of a value. A worker parses it. */
#include "services/credd/kinds.h"

#include "services/common/buffer.h"
#include "services/common/id.h"
#include "services/credd/rendering.h"

#define REFUSE(error, ...) ERROR_SET(error, ERR_INVALID_ARGUMENT, __VA_ARGS__)
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct Kind {
    const char *name;
    int (*check)(json_object *options, const char *value, Error *error);
    const char *const *refused;   /* the members that a binding may not have */
    const char *const *variables; /* may be NULL, like the last */
} Kind;

static int check_header(json_object *options, const char *value, Error *error) {
    return json_object_object_length(options) > 0
               ? REFUSE(error, "a secret of the kind " KIND_HEADER " has no options")
               : secret_check_value(value, false, error);
}

static int check_aws(json_object *options, const char *value, Error *error) {
    const char *id = "";

    if (JSON_UNPACK(options, error, FIELD_STRING("access_key_id", &id, REQUIRED, 1, 128)) < 0)
        return -EINVAL;
    return id[strspn(id, TAG_LETTERS)]
               ? REFUSE(error, "an access key's id has only letters, digits and . _ -")
               : secret_check_value(value, false, error);
}

static int check_certificate(json_object *options, const char *value, Error *error) {
    if (json_object_object_length(options) > 0)
        return REFUSE(error, "a secret of the kind " KIND_CERTIFICATE " has no options");
    return strstr(value, "-----BEGIN CERTIFICATE-----") && strstr(value, "PRIVATE KEY-----")
               ? 0
               : REFUSE(error, "the value must have a certificate and its private key, in PEM");
}

#define PLACES "header", "query", "form", "json", "only_placeholder", "repository"

static const Kind kinds[] = {
    {KIND_HEADER, check_header},
    {KIND_AWS, check_aws, NAMES(PLACES), NAMES("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")},
    /* It is shown before there is any request. */
    {KIND_CERTIFICATE, check_certificate, NAMES(PLACES, "methods", "paths")},
};

const char *kind_of(json_object *entry) {
    return json_member(entry, "kind") ? json_string(entry, "kind") : KIND_HEADER;
}

static const Kind *find(json_object *entry) {
    for (const Kind *kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (streq(kind->name, kind_of(entry)))
            return kind;
    return NULL;
}

static int refuse_unknown(json_object *entry, Error *error) {
    AUTO_BUFFER Buffer names = {0};

    for (size_t i = 0; i < COUNT(kinds); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", kinds[i].name);
    return REFUSE(error, "there is no kind \"%.40s\"; there are %s", kind_of(entry),
                  buffer_text(&names));
}

/* The first of those members that one of the entry's bindings has, or NULL. */
static const char *find_member(json_object *entry, const char *const *names) {
    json_object *bindings = json_member(entry, "bindings");

    for (; names && *names; names++)
        for (size_t i = 0; i < json_object_array_length(bindings); i++)
            if (json_member(json_object_array_get_idx(bindings, i), *names))
                return *names;
    return NULL;
}

int kind_check_value(json_object *entry, const char *value, Error *error) {
    const Kind *kind = find(entry);
    AUTO_JSON json_object *options = json_empty();

    if (!kind)
        return refuse_unknown(entry, error);
    if (strlen(value) > SECRET_TEXT_MAX)
        return REFUSE(error, "a secret's value may have %d KiB", (int)(SECRET_TEXT_MAX / KIB));
    json_merge(options, json_member(entry, "options"));
    return kind->check(options, value, error);
}

int kind_check_bindings(json_object *entry, Error *error) {
    const Kind *kind = find(entry);
    const char *refused = kind ? find_member(entry, kind->refused) : NULL;

    return refused ? REFUSE(error, "the bindings of a secret of the kind %s cannot have \"%s\"",
                            kind->name, refused)
                   : 0;
}

/* A certificate competes with other certificates, and with no header. */
void kind_adapt(json_object *entry, Bindings *bindings) {
    for (size_t i = 0; streq(kind_of(entry), KIND_CERTIFICATE) && i < bindings->count; i++) {
        free(bindings->items[i].header);
        bindings->items[i].header = must(strdup(PLACE_CERTIFICATE));
    }
}

json_object *kind_variables(json_object *entry) {
    const Kind *kind = find(entry);
    json_object *own = json_member(entry, "variables");
    AUTO_JSON json_object *names = json_array();

    for (size_t i = 0; own && i < json_object_array_length(own); i++)
        json_object_array_add(names, json_object_get(json_object_array_get_idx(own, i)));
    for (const char *const *name = kind ? kind->variables : NULL; name && *name; name++)
        json_object_array_add(names, json_str(*name));
    return json_object_array_length(names) > 0 ? TAKE(names) : NULL;
}

json_object *kind_render(json_object *entry, const Binding *binding, const char *value) {
    if (streq(kind_of(entry), KIND_CERTIFICATE))
        return JSON_PACK({"header", json_str(PLACE_CERTIFICATE)}, {"masks", json_array()});

    json_object *rendered = binding_render(binding, value);
    if (streq(kind_of(entry), KIND_AWS)) {
        json_object_object_add(rendered, "value", json_str(value));
        JSON_COPY(rendered, json_member(entry, "options"), "access_key_id");
        if (binding->rules.items->wildcard)
            json_object_object_add(rendered, "wildcard", json_boolean(true));
    }
    return rendered;
}

bool kind_is_extended(json_object *entry) {
    return json_member(entry, "kind") || json_member(entry, "projects") ||
           find_member(entry,
                       NAMES("query", "form", "json", "only_placeholder", "remove", "repository"));
}
