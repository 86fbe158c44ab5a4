/* The secrets that are attached to a sandbox. */
#include "services/api/control/common/attachments.h"

#include "services/api/wire/json.h"
#include "services/common/buffer.h"
#include "services/common/guest.h"
#include "services/common/id.h"

/* Only credd says whose secret an attachment is, so a client's "user" is dropped. */
static int parse_one(json_object *item, json_object **ret, Error *error) {
    const char *name = json_object_get_string(item);
    const char *variable = NULL;
    const char *scope = NULL;
    const char *id = NULL;
    json_object *reserved = NULL;

    if (!json_object_is_type(item, json_type_string) &&
        !json_object_is_type(item, json_type_object))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "each of \"secrets\" must be a name or an object");
    if (json_object_is_type(item, json_type_object) &&
        JSON_UNPACK(item, error, FIELD_STRING("name", &name, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("env", &variable, OPTIONAL, 1, 256),
                    FIELD_STRING("scope", &scope, OPTIONAL, 1, 64),
                    FIELD_STRING("id", &id, OPTIONAL, ID_LENGTH, ID_LENGTH),
                    FIELD_ARRAY("reserved", &reserved, OPTIONAL, 1, 16),
                    FIELD_USER("user", &(const char *){NULL}, OPTIONAL),
                    FIELD_STRING("decoy", &(const char *){NULL}, OPTIONAL, 1, DECOY_LENGTH_MAX),
                    FIELD_ARRAY("variables", &(json_object *){NULL}, OPTIONAL, 1, 16),
                    FIELD_STRING("known_hosts", &(const char *){NULL}, OPTIONAL, 1, 16 * KIB)) < 0)
        return -EINVAL;
    if (scope && !streq(scope, "organisation") && !streq(scope, "project") &&
        !streq(scope, "user") && !streq(scope, "sandbox"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "a secret's \"scope\" must be organisation, project, user or sandbox");
    if (variable && strchr(variable, '='))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"env\" must be the name of a variable");
    if (name_check("secret", name, error) < 0)
        return -EINVAL;
    *ret =
        JSON_PACK({"name", json_str(name)}, {"env", json_str(variable)}, {"scope", json_str(scope)},
                  {"id", json_str(id)}, {"reserved", json_object_get(reserved)});
    return 0;
}

int attachments_parse(json_object *given, json_object **ret, Error *error) {
    AUTO_JSON json_object *attachments = given ? json_array() : NULL;

    for (size_t i = 0; i < json_length(given); i++) {
        AUTO_JSON json_object *one = NULL;
        if (parse_one(json_object_array_get_idx(given, i), &one, error) < 0)
            return -EINVAL;
        AUTO_JSON json_object *earlier = attachments;
        attachments = attachments_with(earlier, json_string(one, "name"), one);
    }
    *ret = TAKE(attachments);
    return 0;
}

json_object *attachments_with(json_object *attachments, const char *name, json_object *attachment) {
    json_object *result = json_array();

    JSON_FOREACH(each, attachments) {
        json_object *kept = streq(json_string(each, "name"), name) ? TAKE(attachment) : each;
        if (kept)
            json_object_array_add(result, json_object_get(kept));
    }
    if (attachment)
        json_object_array_add(result, json_object_get(attachment));
    return result;
}

json_object *attachments_find_same(json_object *attachments, json_object *attachment) {
    json_object *found = json_find(attachments, "name", json_string(attachment, "name"));

    return found && streq(json_string(found, "id"), json_string(attachment, "id")) ? found : NULL;
}

json_object *attachments_for_owner(json_object *attachments, const char *owner, bool keeps_own) {
    json_object *result = json_array();

    JSON_FOREACH(each, attachments) {
        if ((!json_member(each, "user") || streq(json_string(each, "user"), owner)) &&
            (keeps_own || !streq(json_string(each, "scope"), "sandbox")))
            json_object_array_add(result, json_object_get(each));
    }
    return result;
}

static json_object *placeholder_of(json_object *attachment) {
    AUTO_FREE char *text = text_format(SECRET_PLACEHOLDER "%s", json_string(attachment, "name"));

    return json_str(json_member(attachment, "decoy") ? json_string(attachment, "decoy") : text);
}

void attachments_add_variables(json_object *attachments, json_object *env) {
    AUTO_BUFFER Buffer hosts = {0};

    JSON_FOREACH(each, attachments) {
        buffer_add(&hosts, json_string(each, "known_hosts"));
        JSON_FOREACH(name, json_member(each, "variables")) {
            json_object_object_add(env, json_object_get_string(name), placeholder_of(each));
        }
        if (json_member(each, "env"))
            json_object_object_add(env, json_string(each, "env"), placeholder_of(each));
    }
    if (hosts.size > 0)
        json_object_object_add(env, GUEST_KNOWN_HOSTS, json_str(buffer_text(&hosts)));
}

json_object *attachments_placeholders(json_object *attachments) {
    json_object *placeholders = json_empty();

    attachments_add_variables(attachments, placeholders);
    JSON_FOREACH(each, attachments) {
        json_object_object_add(placeholders, json_string(each, "name"), placeholder_of(each));
    }
    return placeholders;
}
