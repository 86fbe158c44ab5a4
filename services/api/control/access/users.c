/* Finds the users of a project's organisation. */
#include "services/api/control/access/users.h"

#include "services/api/control/common/node.h"
#include "services/common/secret.h"

int user_find(const Project *project, const char *name, UserRow *ret, Error *error) {
    if (user_name_check(name, error) < 0 || db_user_find(project->id, name, ret, error) < 0)
        return -EINVAL;
    return ret->json ? 0
                     : ERROR_SET(error, ERR_NOT_FOUND,
                                 "there is no user \"%s\"; `bulkhead user ls` lists them", name);
}

int user_find_present(const Project *project, const char *name, UserRow *ret, Error *error) {
    if (user_find(project, name, ret, error) < 0)
        return -ENOENT;
    return !*ret->offboarded_at
               ? 0
               : ERROR_SET(error, ERR_CONFLICT,
                           "%s has been offboarded; `bulkhead user add --restore` takes the same "
                           "person back",
                           name);
}

int user_find_member(const Project *project, const char *name, UserRow *ret, Error *error) {
    if (user_find_present(project, name, ret, error) < 0)
        return -ENOENT;
    return *ret->role ? 0
                      : ERROR_SET(error, ERR_CONFLICT,
                                  "%s has no role in the project %s; an admin gives one with "
                                  "`bulkhead user grant`",
                                  name, project->name);
}

int users_check_hosts(Error *error) {
    const NodeRows *nodes = nodes_all();

    for (size_t i = 0; in_cluster() && i < nodes->count; i++)
        if (!nodes->items[i].lost &&
            json_integer(nodes->items[i].report, "secrets") < SECRET_FEATURES)
            return ERROR_SET(error, ERR_CONFLICT,
                             "the host %s has an earlier release, which would not enforce this; "
                             "upgrade it first",
                             nodes->items[i].name);
    return 0;
}
