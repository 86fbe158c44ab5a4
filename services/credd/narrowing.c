/* Compares bindings. */
#include "services/credd/narrowing.h"

#include <strings.h>

#include "services/common/egress/path.h"

static bool host_includes(const Rule *outer, const Rule *inner) {
    if (!outer->name || !inner->name)
        return !outer->name && !inner->name && outer->network.bits <= inner->network.bits &&
               network_contains(&outer->network, &inner->network.first);
    if (streq(outer->name, inner->name))
        return outer->wildcard == inner->wildcard;
    return outer->wildcard && rule_allows(outer, &(Attempt){.name = inner->name});
}

/* NULL stands for any path. */
static bool path_includes(const char *outer, const char *inner) {
    if (!outer || !inner)
        return !outer;
    if (streq(outer, inner))
        return true;
    if (!strchr(inner, '*'))
        return path_match(outer, inner) == PATH_MATCHES;

    size_t fixed = strcspn(outer, "*");
    return streq(outer + fixed, "*") && strncmp(outer, inner, fixed) == 0;
}

bool rules_include(const Rules *rules, const Rule *inner) {
    for (size_t i = 0; i < rules->count; i++) {
        const Rule *outer = &rules->items[i];
        if (host_includes(outer, inner) && outer->first_port <= inner->first_port &&
            outer->last_port >= inner->last_port &&
            (!*outer->method || streq(outer->method, inner->method)) &&
            path_includes(outer->path, inner->path))
            return true;
    }
    return false;
}

/* All the rules of one binding have the same host. */
bool bindings_compete(const Bindings *first, const Bindings *second) {
    for (const Binding *a = first->items; a < first->items + first->count; a++)
        for (const Binding *b = second->items; b < second->items + second->count; b++)
            if (strcasecmp(a->header, b->header) == 0 &&
                (host_includes(a->rules.items, b->rules.items) ||
                 host_includes(b->rules.items, a->rules.items)))
                return true;
    return false;
}

static bool asks_as_much(const Binding *inner, const Binding *outer) {
    json_object *old = json_member(outer->manner, "ask");
    json_object *new = json_member(inner->manner, "ask");

    for (size_t i = 0; old && i < json_object_array_length(old); i++) {
        bool kept = false;
        for (size_t k = 0; new &&k < json_object_array_length(new); k++) {
            json_object *word = json_object_array_get_idx(new, k);
            kept |= json_object_equal(word, json_object_array_get_idx(old, i)) ||
                    streq(json_object_get_string(word), "*");
        }
        if (!kept)
            return false;
    }
    return true;
}

static bool is_within(json_object *object, const Binding *outer, size_t count) {
    AUTO_JSON json_object *array = json_array();
    AUTO_BINDINGS Bindings parsed = {0};

    json_object_array_add(array, json_object_get(object));
    if (bindings_parse(array, &parsed, &(Error){0}) < 0)
        return false;

    const Binding *inner = parsed.items;
    for (size_t r = 0; r < inner->rules.count; r++) {
        bool included = false;
        for (size_t i = 0; !included && i < count; i++)
            included = rules_include(&outer[i].rules, &inner->rules.items[r]) &&
                       binding_same_field(&outer[i], inner) && asks_as_much(inner, &outer[i]);
        if (!included)
            return false;
    }
    return true;
}

static void add_once(json_object *array, json_object *item) {
    for (size_t i = 0; i < json_object_array_length(array); i++)
        if (json_object_equal(json_object_array_get_idx(array, i), item))
            return;
    json_object_array_add(array, json_object_get(item));
}

/* Returns whether there is any reading of the wanted binding that the old ones allow. */
static bool add_narrowed(json_object *stored, const Bindings *old, json_object *wanted,
                         json_object *result) {
    bool has_header = json_member(wanted, "header");
    bool bare = json_object_object_length(wanted) == 1;
    bool found = false;

    if (!bare && is_within(wanted, old->items, old->count)) {
        add_once(result, wanted);
        return true;
    }
    for (size_t i = 0; i < old->count; i++) {
        AUTO_JSON json_object *filled = json_empty();
        json_merge(filled, json_object_array_get_idx(stored, i));
        if (has_header)
            json_object_object_del(filled, "literal");
        json_merge(filled, wanted);
        if (is_within(filled, &old->items[i], 1)) {
            add_once(result, filled);
            found = true;
        }
    }
    return found;
}

int bindings_narrow(json_object *stored, json_object *given, json_object **ret, Error *error) {
    AUTO_JSON json_object *result = json_array();
    AUTO_BINDINGS Bindings old = {0};

    if (bindings_parse(stored, &old, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < json_object_array_length(given); i++) {
        json_object *wanted = json_object_array_get_idx(given, i);
        if (!add_narrowed(stored, &old, wanted, result))
            return ERROR_SET(
                error, ERR_CONFLICT,
                "the binding for %.300s has a host, method, path or other option that the "
                "secret is not bound to; to replace its bindings, add --widen, or "
                "\"widen\": true",
                json_string(wanted, "host"));
    }
    *ret = TAKE(result);
    return 0;
}
