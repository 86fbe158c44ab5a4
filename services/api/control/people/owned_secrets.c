/* Finds and revokes the secrets that users have set. */
#include "services/api/control/people/owned_secrets.h"

#include "services/api/control/cluster/vault.h"
#include "services/api/control/common/daemons.h"
#include "services/api/control/common/node.h"
#include "services/api/control/sandbox/egress.h"

int owned_secrets_list(const char *organisation, const char *project, const char *user,
                       json_object **ret, Error *error) {
    AUTO_JSON json_object *found = json_array();

    if (in_cluster() && vault_exchange(error) < 0)
        return -EIO;
    for (bool more = true; more;) {
        json_object *last = json_object_array_get_idx(found, json_length(found) - 1);
        json_object *scope =
            JSON_PACK({"organisation", json_str(organisation)}, {"project", json_str(project)});
        AUTO_ANSWER Answer page = {0};

        if (daemon_call(CREDD, "secret.owned",
                        JSON_PACK({"scope", scope}, {"owner", json_str(user)},
                                  {"after", json_str(json_string(last, "path"))}),
                        NULL, &page, error) < 0)
            return -EIO;
        json_extend(found, json_member(page.result, "secrets"));
        more = json_flag(page.result, "more");
    }
    *ret = TAKE(found);
    return 0;
}

bool owned_secret_is_private(json_object *secret) {
    return json_member(secret, "sandbox") || streq(json_string(secret, "scope"), "user");
}

int owned_secrets_revoke(const char *organisation, const char *project, const char *user,
                         Error *error) {
    AUTO_JSON json_object *secrets = NULL;

    if (owned_secrets_list(organisation, project, user, &secrets, error) < 0)
        return -EIO;
    JSON_FOREACH(secret, secrets) {
        const char *name = json_string(secret, "name");

        if (!owned_secret_is_private(secret))
            continue;
        json_object *scope = JSON_PACK({"organisation", json_str(organisation)},
                                       {"user", json_str(json_string(secret, "owner"))});
        JSON_COPY(scope, secret, "project", "sandbox");
        /* Another host may be doing the same. */
        if (vault_change("secret.delete", JSON_PACK({"scope", scope}, {"name", json_str(name)}),
                         NULL, error) < 0 &&
            !error_is(error, ERR_NOT_FOUND))
            return -EIO;
        /* credd goes by the change already, and whatever fails here goes on in the background. */
        egress_refresh(organisation, name, &(Error){0});
    }
    return 0;
}
