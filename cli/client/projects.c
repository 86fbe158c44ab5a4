/* Runs part of a command in each project that the caller can reach. */
#include "cli/client/projects.h"

#include "cli/client/root_key.h"
#include "services/common/id.h"

int projects_each_of_key(Api *api, ProjectAction action, void *userdata, Error *error) {
    AUTO_JSON json_object *caller = NULL;
    const char *before = api->project;

    int r = api_request(api, &(Request){"GET", "/whoami"}, &caller, error);
    json_object *projects = json_member(caller, "projects");
    for (size_t i = 0; r >= 0 && json_object_is_type(projects, json_type_array) &&
                       i < json_object_array_length(projects);
         i++) {
        AUTO_JSON json_object *project = json_empty();

        JSON_COPY(project, caller, "organisation");
        JSON_COPY(project, json_object_array_get_idx(projects, i), "project");
        api->project = json_string(project, "project");
        r = name_check("project", api->project, error);
        r = r < 0 ? r : action(api, project, userdata, error);
    }
    api->project = before;
    return r;
}

int projects_each(const Arguments *arguments, ProjectAction action, void *userdata, Error *error) {
    const char *state_dir = arguments->values[OPTION_STATE_DIR];
    AUTO_JSON json_object *projects = NULL;

    if (!api_is_local(state_dir)) {
        AUTO_API Api api = {0};
        return api_open(&api, state_dir, error) < 0
                   ? -EINVAL
                   : projects_each_of_key(&api, action, userdata, error);
    }
    if (root_list_all(arguments, "project.list", json_empty(), &projects, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < json_object_array_length(projects); i++) {
        json_object *project = json_object_array_get_idx(projects, i);
        AUTO_API Api api = {0};

        root_select_project(json_string(project, "organisation"), json_string(project, "project"));
        if (api_open(&api, state_dir, error) < 0 || action(&api, project, userdata, error) < 0)
            return -EIO;
    }
    return 0;
}
