/* Templates and their tags. A template's id is its name, and a build's id stands for its version.
 */
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/versions.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/sandbox/listing.h"
#include "services/api/control/templates/recipes.h"

#define FIELDS_PAGE(cursor, size)                                                                  \
    FIELD_STRING("nextToken", cursor, OPTIONAL, 1, 256),                                           \
        FIELD_STRING("limit", size, OPTIONAL, 1, 20)

/* Drops the one row too many that shows that there is another page. */
static void end_page(Request *request, json_object *rows, int64_t limit, const char *cursor_name) {
    if (json_length(rows) <= (size_t)limit)
        return;
    json_object_array_del_idx(rows, (size_t)limit, 1);
    e2b_continue_at(request,
                    json_string(json_object_array_get_idx(rows, (size_t)limit - 1), cursor_name));
}

/* Adds what is alike for all templates. Bulkhead does not count their uses. */
static json_object *complete(json_object *template) {
    json_object *names = json_array_of(json_str(json_string(template, "templateID")));
    AUTO_JSON json_object *more = JSON_PACK(
        {"names", names}, {"aliases", json_object_get(names)}, {"public", json_boolean(false)},
        {"isDefault", json_boolean(false)}, {"spawnCount", json_int(0)},
        {"buildStatus", json_str("ready")}, {"envdVersion", json_str(ENVD_VERSION)});

    json_merge(template, more);
    return json_without(json_without(template, "createdBy"), "lastSpawnedAt");
}

int e2b_template_list(Request *request, Error *error) {
    const char *size = strstr(request->method->name, ".v1") ? "1000" : NULL;
    json_object *rows = NULL;
    const char *after = "";
    int64_t limit = 0;

    if (QUERY_UNPACK(request, error, FIELDS_PAGE(&after, &size),
                     FIELD_STRING("teamID", &(const char *){NULL}, OPTIONAL, 0, 256)) < 0 ||
        listing_parse_limit(size, &limit, error) < 0 ||
        db_templates_list_for_e2b(request->caller.project.id, NULL, after, limit + 1, &rows,
                                  error) < 0)
        return -EINVAL;
    end_page(request, rows, limit, "templateID");
    JSON_FOREACH(template, rows) {
        complete(template);
    }
    return respond_json(request, 200, rows);
}

/* Yields up to one more than the limit. The filter and the cursor may be NULL. */
static int list_builds(const Request *request, json_object *filter, const char *cursor,
                       int64_t limit, json_object **ret, Error *error) {
    AUTO_FREE char *name = e2b_bare_name(request->ids[0]);
    const Load usual = default_size();
    BuildPage page = {INT64_C(9999999999999999), "", filter, limit + 1};

    if ((cursor && listing_parse_cursor(cursor, &page.time, &page.id, error) < 0) ||
        db_builds_page_for_e2b(request->caller.project.id, name, page, ret, error) < 0)
        return -EINVAL;
    JSON_FOREACH(build, *ret) {
        AUTO_JSON json_object *whole = JSON_PACK(
            {"cpuCount", json_int(usual.cpus)}, {"memoryMB", json_int(usual.memory_mib)},
            {"diskSizeMB", json_int(usual.disk_mib)}, {"envdVersion", json_str(ENVD_VERSION)});
        json_merge(whole, build);
        json_merge(build, whole);
    }
    return 0;
}

/* A template exists from when its first build is asked for, unless that fails. */
static int describe(const Request *request, json_object **ret, Error *error) {
    AUTO_FREE char *name = e2b_bare_name(request->ids[0]);
    AUTO_JSON json_object *found = NULL;
    AUTO_JSON json_object *builds = NULL;

    if (db_templates_list_for_e2b(request->caller.project.id, name, "", 1, &found, error) < 0 ||
        list_builds(request, NULL, NULL, 0, &builds, error) < 0)
        return -EIO;
    json_object *newest = json_object_array_get_idx(builds, 0);
    if (!newest || (json_length(found) == 0 && json_member(newest, "finishedAt")))
        return ERROR_SET(error, ERR_TEMPLATE_NOT_FOUND, "template '%.200s' not found", name);

    *ret = JSON_PACK({"templateID", json_str(name)}, {"buildCount", json_int(1)});
    JSON_COPY(*ret, newest, "buildID", "cpuCount", "memoryMB", "diskSizeMB", "createdAt",
              "updatedAt");
    json_merge(*ret, json_object_array_get_idx(found, 0));
    json_object_object_add(complete(*ret), "buildStatus", json_str(json_string(newest, "status")));
    return 0;
}

int e2b_template_get(Request *request, Error *error) {
    AUTO_JSON json_object *filter = JSON_PACK({"tags", json_array_of(json_str(DEFAULT_TAG))});
    AUTO_JSON json_object *template = NULL;
    AUTO_JSON json_object *builds = NULL;

    if (describe(request, &template, error) < 0 ||
        list_builds(request, filter, NULL, 0, &builds, error) < 0)
        return -EINVAL;
    if (json_length(builds) > 0)
        json_object_object_add(template, "defaultBuild",
                               json_object_get(json_object_array_get_idx(builds, 0)));
    return respond_json(request, 200, TAKE(template));
}

/* Yields the template, with the page of its "builds" that the query asks for. */
static int describe_with_builds(Request *request, json_object **ret, Error *error) {
    AUTO_JSON json_object *template = NULL;
    json_object *builds = NULL;
    const char *cursor = NULL;
    const char *size = NULL;
    const char *statuses = NULL;
    const char *tags = NULL;
    int64_t limit = 0;

    if (QUERY_UNPACK(request, error, FIELDS_PAGE(&cursor, &size),
                     FIELD_STRING("statuses", &statuses, OPTIONAL, 1, 256),
                     FIELD_STRING("tags", &tags, OPTIONAL, 1, 4 * KIB)) < 0 ||
        listing_parse_limit(size, &limit, error) < 0 || describe(request, &template, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *filter =
        JSON_PACK({"statuses", json_split(statuses, ",")}, {"tags", json_split(tags, ",")});
    if (list_builds(request, filter, cursor, limit, &builds, error) < 0)
        return -EINVAL;
    end_page(request, builds, limit, "cursor");
    json_object_object_add(template, "builds", builds);
    *ret = TAKE(template);
    return 0;
}

int e2b_template_get_v1(Request *request, Error *error) {
    json_object *template = NULL;

    int r = describe_with_builds(request, &template, error);
    return r < 0 ? r : respond_json(request, 200, template);
}

int e2b_template_builds(Request *request, Error *error) {
    AUTO_JSON json_object *template = NULL;

    int r = describe_with_builds(request, &template, error);
    return r < 0 ? r : respond_json(request, 200, json_object_get(json_member(template, "builds")));
}

int e2b_template_exists(Request *request, Error *error) {
    AUTO_FREE char *name = e2b_bare_name(request->ids[0]);
    AUTO_JSON json_object *order = json_empty();
    AUTO_JSON json_object *found = NULL;

    if (db_versions_list(request->caller.project.id, name, &found, error) < 0)
        return -EIO;
    if (json_length(found) == 0 && (strchr(name, ':') || !recipe_complete(name, order))) {
        AUTO_ROW VersionRow version = {0};
        if (version_find(request->caller.project.id, name, &version, error) < 0)
            return -ENOENT;
    }
    name[strcspn(name, ":")] = '\0';
    return respond_json(request, 200,
                        JSON_PACK({"templateID", json_str(name)}, {"public", json_boolean(false)}));
}

int e2b_tags_assign(Request *request, Error *error) {
    AUTO_ROW VersionRow version = {0};
    AUTO_JSON json_object *body = NULL;
    json_object *tags = NULL;
    const char *target = "";

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("target", &target, REQUIRED, 1, 256),
                    FIELD_TAGS(&tags, REQUIRED)) < 0)
        return -EINVAL;
    AUTO_FREE char *reference = e2b_bare_name(target);
    if (version_find(request->caller.project.id, reference, &version, error) < 0 ||
        version_tag(&version, tags, NULL, error) < 0)
        return -EINVAL;
    return respond_json(
        request, 201,
        JSON_PACK({"buildID", json_str(version.uuid)}, {"tags", json_object_get(tags)}));
}

int e2b_tags_remove(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    json_object *tags = NULL;
    const char *given = "";

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("name", &given, REQUIRED, 1, 256),
                    FIELD_TAGS(&tags, REQUIRED)) < 0)
        return -EINVAL;
    AUTO_FREE char *name = e2b_bare_name(given);
    action_note_text(request, "name", name);
    action_note(request, "tags", json_object_get(tags));
    return respond_done(request, template_untag(request->caller.project.id, name, tags, error));
}

int e2b_tags_list(Request *request, Error *error) {
    AUTO_FREE char *name = e2b_bare_name(request->ids[0]);
    AUTO_JSON json_object *rows = NULL;

    if (db_tags_list_for_e2b(request->caller.project.id, name, &rows, error) < 0)
        return -EIO;
    if (json_length(rows) == 0)
        return ERROR_SET(error, ERR_TEMPLATE_NOT_FOUND,
                         "there is no template \"%.200s\" with a tag", name);
    return respond_json(request, 200, TAKE(rows));
}
