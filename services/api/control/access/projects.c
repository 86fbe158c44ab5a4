/* Finds and makes projects. */
#include "services/api/control/access/projects.h"

static Project from_row(const ProjectRow *row) {
    Project project = {row->id};

    TEXT_COPY(project.organisation, row->organisation);
    TEXT_COPY(project.name, row->name);
    return project;
}

int project_find(int64_t id, Project *ret, Error *error) {
    static Project recent[64];
    Project *slot = &recent[(uint64_t)id % COUNT(recent)];
    AUTO_ROW ProjectRow row = {0};

    if (slot->id != id) {
        int r = db_project_get(id, &row, error);
        if (r < 0 || !row.json)
            return r < 0 ? r : ERROR_SET(error, ERR_NOT_FOUND, "the project has gone");
        *slot = from_row(&row);
    }
    *ret = *slot;
    return 0;
}

int project_find_for_root(const char *organisation, const char *name, Project *ret, Error *error) {
    AUTO_ROW ProjectRow row = {0};

    if (name_check("project", name, error) < 0 ||
        db_project_find(organisation, name, &row, error) < 0)
        return -EINVAL;
    if (!row.json)
        return ERROR_SET(error, ERR_NOT_FOUND,
                         "there is no project \"%s\" in the organisation \"%s\"; `bulkhead project "
                         "create` makes one",
                         name, organisation);
    *ret = from_row(&row);
    return *row.removed_at != '\0';
}

int project_find_by_name(const char *organisation, const char *name, Project *ret, Error *error) {
    Project project;

    int r = project_find_for_root(organisation, name, &project, error);
    if (r == 0)
        *ret = project;
    return r > 0 ? ERROR_SET(error, ERR_NOT_FOUND, PROJECT_IS_REMOVED, name) : r;
}

int project_provide(const char *organisation, const char *name, Project *ret, Error *error) {
    AUTO_ROW ProjectRow row = {0};

    if (name_check("organisation", organisation, error) < 0 ||
        name_check("project", name, error) < 0 ||
        db_project_provide(organisation, name, &row, error) < 0)
        return -EINVAL;
    if (*row.removed_at)
        return ERROR_SET(error, ERR_CONFLICT, PROJECT_IS_REMOVED "; choose another", name);
    *ret = from_row(&row);
    return 0;
}

bool project_is_roots(const Project *project) {
    return streq(project->organisation, ROOT_ORGANISATION) && streq(project->name, ROOT_PROJECT);
}

json_object *user_scope(const Project *project, const char *sandbox, const char *user) {
    return JSON_PACK({"organisation", json_str(project->organisation)},
                     {"project", json_str(project->name)}, {"sandbox", json_str(sandbox)},
                     {"user", json_str(user)});
}

json_object *project_scope(const Project *project, const char *sandbox) {
    return user_scope(project, sandbox, NULL);
}

json_object *project_secret(const Project *project, const char *name, const char *key_id) {
    return JSON_PACK({"scope", project_scope(project, NULL)}, {"name", json_str(name)},
                     {"key", json_str(key_id)});
}
