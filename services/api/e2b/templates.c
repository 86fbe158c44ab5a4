/* Templates and their tags. A template's id is its name, and a build's id stands for its version.
 */
#include "services/api/actions.h"
#include "services/api/database.h"
#include "services/api/e2b/control.h"
#include "services/api/e2b/envd.h"
#include "services/api/templates/recipes.h"
#include "services/api/templates/versions.h"

int e2b_template_list(Request *request, Error *error) {
    static Statement list = {"SELECT DISTINCT ON (name) name AS \"templateID\", uuid AS "
                             "\"buildID\", json_build_array(name) AS names, "
                             "    json_build_array(name) AS aliases, false AS public, cpus AS "
                             "\"cpuCount\", memory_mib AS \"memoryMB\", "
                             "    disk_mib AS \"diskSizeMB\", created_at AS \"createdAt\", "
                             "created_at AS \"updatedAt\", 0 AS \"spawnCount\", "
                             "    count(*) OVER (PARTITION BY name) AS \"buildCount\", 'ready' AS "
                             "\"buildStatus\", '" ENVD_VERSION "' AS \"envdVersion\" "
                             "FROM templates WHERE project_id = $1 AND published ORDER BY name, "
                             "version DESC LIMIT 1000"};
    json_object *rows = NULL;

    int r = database_run(&list, PARAMS(NUMBER(request->caller.project.id)), &rows, error);
    if (r >= 0)
        respond_json(request, 200, rows);
    return r;
}

int e2b_template_exists(Request *request, Error *error) {
    AUTO_FREE char *name = e2b_bare_name(request->ids[0]);
    AUTO_JSON json_object *order = json_empty();
    AUTO_JSON json_object *found = NULL;

    if (versions_list(request->caller.project.id, name, &found, error) < 0)
        return -EIO;
    if (json_object_array_length(found) == 0 &&
        (strchr(name, ':') || !recipe_complete(name, order))) {
        json_object_put(TAKE(found));
        if (version_find(request->caller.project.id, name, &found, error) < 0)
            return -ENOENT;
    }
    name[strcspn(name, ":")] = '\0';
    respond_json(request, 200,
                 JSON_PACK({"templateID", json_str(name)}, {"public", json_boolean(false)}));
    return 0;
}

int e2b_tags_assign(Request *request, Error *error) {
    AUTO_JSON json_object *version = NULL;
    AUTO_JSON json_object *body = NULL;
    json_object *tags = NULL;
    const char *target = "";

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("target", &target, REQUIRED, 1, 256),
                    FIELD_TAGS(&tags, REQUIRED)) < 0)
        return -EINVAL;
    AUTO_FREE char *reference = e2b_bare_name(target);
    if (version_find(request->caller.project.id, reference, &version, error) < 0 ||
        version_tag(version, tags, NULL, error) < 0)
        return -EINVAL;
    respond_json(request, 201,
                 JSON_PACK({"buildID", json_str(json_string(version, "uuid"))},
                           {"tags", json_object_get(tags)}));
    return 0;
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
    static Statement list = {"SELECT tag, uuid AS \"buildID\", tags.created_at AS \"createdAt\" "
                             "FROM tags JOIN templates t ON t.id = template_id "
                             "WHERE tags.project_id = $1 AND template = $2 ORDER BY tag"};
    AUTO_FREE char *name = e2b_bare_name(request->ids[0]);
    AUTO_JSON json_object *rows = NULL;

    if (database_run(&list, PARAMS(NUMBER(request->caller.project.id), name), &rows, error) < 0)
        return -EIO;
    if (json_object_array_length(rows) == 0)
        return ERROR_SET(error, "template_not_found", "there is no template \"%.200s\" with a tag",
                         name);
    respond_json(request, 200, TAKE(rows));
    return 0;
}
