/* `bulkhead rotate` and `bulkhead tls`, for which root speaks to credd itself. */
#include <fcntl.h>

#include "host/commands/commands.h"
#include "host/setup/tpm.h"
#include "services/common/files.h"
#include "services/common/secret.h"

int command_rotate_ca(const Arguments *arguments, Error *error) {
    return admin_call_credd(arguments, "ca.rotate", NULL, NULL, error);
}

int command_rotate_identity_key(const Arguments *arguments, Error *error) {
    return admin_call_credd(arguments, "issuer.rotate", NULL, NULL, error);
}

static bool host_is_alone(const Arguments *arguments) {
    Installation installation;
    Settings settings;
    Error ignored;

    return installation_find(arguments->values[OPTION_STATE_DIR], &installation, &ignored) >= 0 &&
           settings_in_effect(&installation, &settings, &ignored) >= 0 &&
           !*settings.cluster_address;
}

/* A host that does not know the new key's entry would take no further change from the vault. Hosts
 * have known it for as long as they have reported SECRET_FEATURES. */
int command_rotate_evidence_key(const Arguments *arguments, Error *error) {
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

int command_rotate_master_key(const Arguments *arguments, Error *error) {
    Installation installation;

    if (installation_find_as_root(arguments->values[OPTION_STATE_DIR], &installation, error) < 0)
        return -EINVAL;
    return tpm_has_keys(&installation)
               ? tpm_rotate(&installation, error)
               : installation_call_credd(&installation, "master.rotate", NULL, NULL, error);
}

static int read_pem(const char *path, json_object *params, const char *name, Error *error) {
    AUTO_FREE char *text = NULL;
    size_t size = 0;

    int r = file_read(AT_FDCWD, path, &text, &size);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot read %s", path);
    if (size > 24 * KIB || !text_is_utf8(text, size))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s must be PEM text of up to 24 KiB", path);
    json_object_object_add(params, name, json_str(text));
    return 0;
}

int command_tls_import(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *params = json_empty();

    if (read_pem(arguments->operands.items[0], params, "chain", error) < 0 ||
        read_pem(arguments->operands.items[1], params, "key", error) < 0)
        return -EINVAL;
    return admin_call_credd(arguments, "tls.import", TAKE(params), NULL, error);
}

int command_tls_reset(const Arguments *arguments, Error *error) {
    return admin_call_credd(arguments, "tls.import", NULL, NULL, error);
}
