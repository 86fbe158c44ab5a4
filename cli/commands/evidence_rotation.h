/* The work of `bulkhead rotate evidence-key`, which bulkhead-host runs. */
#pragma once

#include "cli/base/admin.h"
#include "services/common/secret.h"

static inline bool host_is_alone(const Arguments *arguments) {
    Installation installation;
    Settings settings;
    Error ignored;

    return installation_find(arguments->values[OPTION_STATE_DIR], &installation, &ignored) >= 0 &&
           settings_in_effect(&installation, &settings, &ignored) >= 0 &&
           !*settings.cluster_address;
}

/* A host that does not know the new key's entry would take no further change from the vault. Hosts
 * have known it for as long as they have reported SECRET_FEATURES. */
static inline int evidence_key_rotate(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *answer = NULL;

    if (!host_is_alone(arguments) &&
        admin_call_api(arguments, "node.list", NULL, &answer, error) < 0)
        return -EIO;
    json_object *nodes = json_member(answer, "nodes");
    for (size_t i = 0; nodes && i < json_object_array_length(nodes); i++) {
        json_object *node = json_object_array_get_idx(nodes, i);
        if (json_integer(node, "secrets") < SECRET_FEATURES)
            return ERROR_SET(error, ERR_CONFLICT,
                             "the host %s has an earlier release, which would refuse the new key "
                             "and every later change to a secret; upgrade it first",
                             json_string(node, "name"));
    }
    return admin_call_credd(arguments, "evidence.rotate", NULL, NULL, error);
}
