/* A project's templates: their versions and tags. */
#include "services/api/templates/versions.h"

#include <inttypes.h>

#include "services/api/database.h"
#include "services/api/garbage.h"
#include "services/api/lifecycle/pools.h"

static int tag_check(const char *tag, Error *error) {
    if (!*tag || strlen(tag) > TAG_LENGTH_MAX || tag[strspn(tag, TAG_LETTERS)] ||
        strchr(".-", *tag))
        return ERROR_SET(
            error, "invalid_argument",
            "the tag \"%.80s\" must be 1 to %d letters, digits, dots, dashes or underscores", tag,
            TAG_LENGTH_MAX);
    return 0;
}

int tags_check(json_object *tags, Error *error) {
    for (size_t i = 0; tags && i < json_object_array_length(tags); i++) {
        json_object *tag = json_object_array_get_idx(tags, i);
        if (tag_check(json_object_is_type(tag, json_type_string) ? json_object_get_string(tag) : "",
                      error) < 0)
            return -EINVAL;
    }
    return 0;
}

int reference_parse(const char *text, Reference *ret, Error *error) {
    const char *colon = strchr(text, ':');
    AUTO_FREE char *name = must(strndup(text, strcspn(text, ":")));

    if (name_check("template", name, error) < 0 || (colon && tag_check(colon + 1, error) < 0))
        return -EINVAL;
    TEXT_COPY(ret->name, name);
    TEXT_COPY(ret->tag, colon ? colon + 1 : DEFAULT_TAG);
    return 0;
}

int version_find(int64_t project_id, const char *reference, json_object **ret, Error *error) {
    static Statement find = {"SELECT * FROM templates WHERE name = $2 AND ("
                             "    id = newest_base() AND $3 = '" DEFAULT_TAG
                             "' OR project_id = $1 AND published AND id = coalesce("
                             "        (SELECT template_id FROM tags WHERE project_id = $1 AND "
                             "template = $2 AND tag = $3), $3))"};
    json_object *row = NULL;
    Reference wanted;

    if (reference_parse(reference, &wanted, error) >= 0 &&
        database_get(&find, PARAMS(NUMBER(project_id), wanted.name, wanted.tag), &row, error) < 0)
        return -EIO;
    if (!row)
        return ERROR_SET(error, "template_not_found", "there is no template \"%.200s\"", reference);
    *ret = row;
    return 0;
}

int versions_list(int64_t project_id, const char *name, json_object **ret, Error *error) {
    static Statement list = {
        "SELECT name, id AS version, created_at, cpus, memory_mib, disk_mib, "
        "    image::jsonb - 'has_e2b_user' AS image, ("
        "    SELECT coalesce(json_agg(tag ORDER BY tag), '[]') FROM tags WHERE template_id = t.id) "
        "AS tags "
        "FROM templates t WHERE (project_id = $1 AND published OR id = newest_base()) "
        "AND ($2::text IS NULL OR name = $2) ORDER BY name, t.version DESC LIMIT 1000"};

    return database_run(&list, PARAMS(NUMBER(project_id), name), ret, error);
}

char *template_pool(int64_t project_id, const char *name, const char *tag) {
    return text_format("%" PRId64 "/%s:%s", project_id, name, tag ? tag : "");
}

static int changed(int64_t project_id, const char *name, int result) {
    AUTO_FREE char *pools = template_pool(project_id, name, NULL);

    pools_renew(pools);
    garbage_collect();
    return result;
}

static int refuse_base(const char *name, Error *error) {
    return streq(name, "base")
               ? ERROR_SET(error, "invalid_argument", "the template base belongs to the host")
               : 0;
}

int version_tag(json_object *version, json_object *tags, const char *build, Error *error) {
    static Statement tag = {
        "WITH built AS (UPDATE builds SET state = 'ready', step = NULL, ended_at = now() "
        "               WHERE id = $3 AND state = 'building' RETURNING id), "
        "version AS (UPDATE templates SET published = true "
        "            WHERE id = $1 AND (published OR EXISTS (SELECT FROM built)) RETURNING *) "
        "INSERT INTO tags SELECT DISTINCT project_id, name, json_array_elements_text($2), id FROM "
        "version "
        "ON CONFLICT (project_id, template, tag) "
        "DO UPDATE SET template_id = excluded.template_id, created_at = now()"};
    const char *name = json_string(version, "name");

    if (refuse_base(name, error) < 0 || tags_check(tags, error) < 0)
        return -EINVAL;
    return changed(json_integer(version, "project_id"), name,
                   database_run(&tag, PARAMS(json_string(version, "id"), json_text(tags), build),
                                NULL, error));
}

int template_untag(int64_t project_id, const char *name, json_object *tags, Error *error) {
    static Statement untag = {"DELETE FROM tags WHERE project_id = $1 AND template = $2 "
                              "AND tag IN (SELECT json_array_elements_text($3)) RETURNING tag"};
    AUTO_JSON json_object *rows = NULL;

    if (name_check("template", name, error) < 0 || refuse_base(name, error) < 0 ||
        tags_check(tags, error) < 0 ||
        database_run(&untag, PARAMS(NUMBER(project_id), name, json_text(tags)), &rows, error) < 0)
        return -EINVAL;
    return json_object_array_length(rows) > 0
               ? changed(project_id, name, 0)
               : ERROR_SET(error, "template_not_found", "the template %s has no such tag", name);
}

int template_delete(int64_t project_id, const char *name, Error *error) {
    static Statement withdraw = {
        "WITH untagged AS (DELETE FROM tags WHERE project_id = $1 AND template = $2) "
        "UPDATE templates SET published = false WHERE project_id = $1 AND name = $2 AND published "
        "RETURNING id"};
    AUTO_JSON json_object *rows = NULL;

    if (name_check("template", name, error) < 0 || refuse_base(name, error) < 0 ||
        database_run(&withdraw, PARAMS(NUMBER(project_id), name), &rows, error) < 0)
        return -EINVAL;
    return json_object_array_length(rows) > 0
               ? changed(project_id, name, 0)
               : ERROR_SET(error, "template_not_found", "there is no template \"%s\"", name);
}
