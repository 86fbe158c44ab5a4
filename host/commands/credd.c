/* `bulkhead rotate` and `bulkhead tls`, for which root speaks to credd itself. */
#include <fcntl.h>

#include "cli/commands/evidence_rotation.h"
#include "host/commands/commands.h"
#include "host/setup/tpm.h"
#include "services/common/files.h"

int command_rotate_ca(const Arguments *arguments, Error *error) {
    return admin_call_credd(arguments, "ca.rotate", NULL, NULL, error);
}

int command_rotate_identity_key(const Arguments *arguments, Error *error) {
    return admin_call_credd(arguments, "issuer.rotate", NULL, NULL, error);
}

int command_rotate_evidence_key(const Arguments *arguments, Error *error) {
    return evidence_key_rotate(arguments, error);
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
