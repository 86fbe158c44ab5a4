/* Finds sandboxes by name, by the start of an id, and by labels. */
#include "cli/client/names.h"

#include "cli/base/spelling.h"

/* Fewer would too often match by chance, as the name of a sandbox that has gone might. */
#define PREFIX_MIN 4

static int list_matches(Api *api, const char *text, bool mine, json_object *found, Error *error) {
    AUTO_FREE char *path = must(strdup(mine ? "/sandboxes?mine=true" : "/sandboxes"));

    query_add(&path, "match", text);
    return name_check("", text, &(Error){0}) < 0 ? 0
                                                 : api_list(api, path, "sandboxes", found, error);
}

/* Yields the last that has the name, and returns how many do. */
static size_t with_name(json_object *sandboxes, const char *name, json_object **ret) {
    size_t count = 0;

    for (size_t i = 0; i < json_object_array_length(sandboxes); i++) {
        json_object *sandbox = json_object_array_get_idx(sandboxes, i);
        if (streq(json_string(sandbox, "name"), name) &&
            !streq(json_string(sandbox, "state"), "deleting")) {
            *ret = sandbox;
            count++;
        }
    }
    return count;
}

int sandbox_named(Api *api, const char *name, json_object **ret, Error *error) {
    AUTO_JSON json_object *found = json_array();
    json_object *sandbox = NULL;

    if (list_matches(api, name, true, found, error) < 0)
        return -EIO;
    with_name(found, name, &sandbox);
    *ret = json_object_get(sandbox);
    return *ret ? id_check(json_string(*ret, "id"), error) : 0;
}

static int refuse_unknown(Api *api, const char *text, Error *error) {
    AUTO_JSON json_object *page = NULL;
    Nearest nearest = {text};

    api_request(api, &(Request){"GET", "/sandboxes?limit=1000"}, &page, error);
    json_object *all = json_member(page, "sandboxes");
    for (size_t i = 0;
         json_object_is_type(all, json_type_array) && i < json_object_array_length(all); i++)
        if (*json_string(json_object_array_get_idx(all, i), "name"))
            nearest_offer(&nearest, json_string(json_object_array_get_idx(all, i), "name"));
    return ERROR_SET(error, ERR_NOT_FOUND,
                     "there is no sandbox \"%.64s\"%s; `bulkhead ls` lists them", text,
                     nearest_hint(&nearest));
}

int sandbox_resolve(Api *api, const char *text, char id[static ID_SIZE], Error *error) {
    AUTO_JSON json_object *found = json_array();

    if (id_is_valid(text)) {
        text_copy(id, ID_SIZE, text);
        return 0;
    }
    AUTO_JSON json_object *own = NULL;
    json_object *sandbox = NULL;
    if (list_matches(api, text, false, found, error) < 0)
        return -EIO;
    size_t named = with_name(found, text, &sandbox);
    if (named > 1 && sandbox_named(api, text, &own, error) < 0)
        return -EIO;
    if (named > 1 && !(sandbox = own))
        return ERROR_SET(error, ERR_CONFLICT, "%zu owners have a sandbox \"%s\"; give its id",
                         named, text);
    size_t count = strlen(text) < PREFIX_MIN ? 0 : json_object_array_length(found);
    if (!sandbox && count > 1)
        return ERROR_SET(error, ERR_CONFLICT, "%zu ids begin with \"%s\"; give more of it", count,
                         text);
    if (!sandbox && count == 0)
        return refuse_unknown(api, text, error);
    text_copy(id, ID_SIZE,
              json_string(sandbox ? sandbox : json_object_array_get_idx(found, 0), "id"));
    return id_check(id, error);
}

int sandboxes_find(Api *api, json_object *labels, const char *states, const char *owner,
                   json_object *sandboxes, Error *error) {
    AUTO_FREE char *path = must(strdup("/sandboxes"));

    json_object_object_foreach (labels, name, value) {
        AUTO_FREE char *parameter = text_format("label.%s", name);
        query_add(&path, parameter, json_object_get_string(value));
    }
    query_add(&path, "state", states);
    query_add(&path, "owner", owner);
    return api_list(api, path, "sandboxes", sandboxes, error);
}
