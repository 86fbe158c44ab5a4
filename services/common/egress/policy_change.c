/* Adds rules to a policy, and takes rules from it. */
#include "services/common/egress/policy_change.h"

/* Returns whether the array had it. */
static bool take_out(json_object *array, json_object *item) {
    size_t count = json_object_array_length(array);

    for (size_t i = count; i-- > 0;)
        if (json_object_equal(json_object_array_get_idx(array, i), item))
            json_object_array_del_idx(array, i, 1);
    return json_object_array_length(array) < count;
}

/* A policy's normal spelling leaves some empty lists out. */
static size_t length_of(json_object *policy, const char *name) {
    return json_member(policy, name) ? json_object_array_length(json_member(policy, name)) : 0;
}

static int change_list(const char *name, json_object *policy, json_object *added,
                       json_object *removed, Error *error) {
    json_object *list = json_array();

    for (size_t i = 0; i < length_of(policy, name); i++)
        json_object_array_add(
            list, json_object_get(json_object_array_get_idx(json_member(policy, name), i)));
    json_object_object_add(policy, name, list);
    for (size_t i = 0; i < length_of(removed, name); i++) {
        json_object *item = json_object_array_get_idx(json_member(removed, name), i);
        if (!take_out(list, item))
            return ERROR_SET(error, ERR_CONFLICT,
                             "the policy's \"%s\" does not have %.300s; `bulkhead policy show` "
                             "prints what it has",
                             name, json_object_get_string(item));
    }
    for (size_t i = 0; i < length_of(added, name); i++) {
        json_object *item = json_object_array_get_idx(json_member(added, name), i);
        take_out(list, item);
        json_object_array_add(list, json_object_get(item));
    }
    return 0;
}

static bool has_internet(json_object *policy) {
    return json_object_get_boolean(json_member(policy, "internet"));
}

int policy_change(json_object *policy, json_object *added, json_object *removed, json_object **ret,
                  Error *error) {
    static const char *const lists[] = {"allow", "deny", "ask", "profiles", "tripwires", "narrow"};
    AUTO_JSON json_object *changed = NULL;
    AUTO_JSON json_object *more = NULL;
    AUTO_JSON json_object *less = NULL;

    if (json_member(added, "precedence") || json_member(removed, "precedence"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"precedence\" changes only with the whole policy");
    if (policy_normalize(policy, &changed, error) < 0 ||
        policy_normalize(added, &more, error) < 0 || policy_normalize(removed, &less, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT(lists); i++)
        if (change_list(lists[i], changed, more, less, error) < 0)
            return -EINVAL;
    if (json_member(less, "budget_bytes"))
        json_object_object_del(changed, "budget_bytes");
    JSON_COPY(changed, more, "budget_bytes");
    if (has_internet(more) || has_internet(less))
        json_object_object_add(changed, "internet", json_boolean(has_internet(more)));
    return policy_normalize(changed, ret, error);
}
