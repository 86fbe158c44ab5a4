/* Adds rules to a policy, and takes rules from it. */
#include "services/common/egress/policy_change.h"

static const char *const lists[] = {"allow", "deny", "ask", "profiles", "tripwires", "narrow"};

static const char *text_at(json_object *list, size_t index) {
    return json_object_get_string(json_object_array_get_idx(list, index));
}

static json_object *changed_list(json_object *list, json_object *added, json_object *removed) {
    json_object *result = json_array();

    for (size_t i = 0; i < json_length(list); i++)
        if (!json_lists(added, text_at(list, i)) && !json_lists(removed, text_at(list, i)))
            json_object_array_add(result, json_str(text_at(list, i)));
    for (size_t i = 0; i < json_length(added); i++)
        if (!json_lists(result, text_at(added, i)))
            json_object_array_add(result, json_str(text_at(added, i)));
    return result;
}

static bool has_internet(json_object *policy) {
    return json_object_get_boolean(json_member(policy, "internet"));
}

/* All three are normalized. */
static int change_part(json_object *part, json_object *more, json_object *less, json_object **ret,
                       Error *error) {
    for (size_t i = 0; i < COUNT(lists); i++)
        json_object_object_add(part, lists[i],
                               changed_list(json_member(part, lists[i]),
                                            json_member(more, lists[i]),
                                            json_member(less, lists[i])));
    if (json_member(less, "budget_bytes"))
        json_object_object_del(part, "budget_bytes");
    JSON_COPY(part, more, "budget_bytes");
    if (has_internet(more) || has_internet(less))
        json_object_object_add(part, "internet", json_boolean(has_internet(more)));
    return policy_normalize(part, ret, error);
}

static int check_present(json_object *less, json_object *own, json_object *limit, Error *error) {
    for (size_t i = 0; i < COUNT(lists); i++) {
        for (size_t k = 0; k < json_length(json_member(less, lists[i])); k++) {
            const char *text = text_at(json_member(less, lists[i]), k);
            if (!json_lists(json_member(own, lists[i]), text) &&
                !json_lists(json_member(limit, lists[i]), text))
                return ERROR_SET(error, ERR_CONFLICT,
                                 "the policy's \"%s\" does not have %.300s; `bulkhead policy show` "
                                 "prints what it has",
                                 lists[i], text);
        }
    }
    return 0;
}

int policy_change(json_object *policy, json_object *added, json_object *removed, json_object **ret,
                  Error *error) {
    AUTO_JSON json_object *options = policy_without_limit(policy);
    json_object *within = json_member(policy, "within");
    AUTO_JSON json_object *own = NULL;
    AUTO_JSON json_object *limit = NULL;
    AUTO_JSON json_object *more = NULL;
    AUTO_JSON json_object *less = NULL;
    AUTO_JSON json_object *changed = NULL;
    json_object *changed_limit = NULL;

    if (json_member(added, "precedence") || json_member(removed, "precedence"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"precedence\" changes only with the whole policy");
    if (policy_normalize(options, &own, error) < 0 || policy_normalize(within, &limit, error) < 0 ||
        policy_normalize(added, &more, error) < 0 || policy_normalize(removed, &less, error) < 0 ||
        check_present(less, own, limit, error) < 0 ||
        change_part(own, more, less, &changed, error) < 0 ||
        (within && change_part(limit, more, less, &changed_limit, error) < 0))
        return -EINVAL;
    if (within)
        json_object_object_add(changed, "within", changed_limit);
    *ret = TAKE(changed);
    return 0;
}
