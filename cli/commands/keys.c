/* `bulkhead key`. Root on the host manages every organisation's keys, through
 * api's own socket. With BULKHEAD_URL, an admin manages those of one. */
#include "cli/base/admin.h"
#include "cli/base/output.h"
#include "cli/client/exports.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"

static int export_key(Api *api, const char *url, json_object *made, json_object *public_keys,
                      Error *error) {
    AUTO_FREE char *e2b_key = NULL;

    api_use_key(api, json_string(made, "key"));
    if (strstr(json_string(made, "role"), "admin") && e2b_key_create(api, &e2b_key, error) < 0)
        return -EINVAL;
    exports_print(url, api->key, e2b_key ? e2b_key : api->key, public_keys);
    return EXIT_SUCCESS;
}

/* Yields NULL if none of its options was given. */
static int trust_pack(const Arguments *arguments, json_object **ret, Error *error) {
    const char *const *values = arguments->values;
    AUTO_JSON json_object *claims = json_empty();

    if (!values[OPTION_ISSUER] && !values[OPTION_TOKEN_AUDIENCE] && !values[OPTION_CLAIM])
        return 0;
    if (!values[OPTION_ISSUER] || !values[OPTION_TOKEN_AUDIENCE] || !values[OPTION_CLAIM] ||
        values[OPTION_EXPORTS])
        return ERROR_SET(
            error, ERR_USAGE,
            "a key for CI jobs needs --issuer, --audience and a --claim that says whose "
            "job it is, and takes no --exports");
    if (pairs_add(&arguments->all[OPTION_CLAIM], "--claim", claims, error) < 0)
        return -EINVAL;
    *ret =
        JSON_PACK({"issuer", json_str(values[OPTION_ISSUER])},
                  {"audience", json_str(values[OPTION_TOKEN_AUDIENCE])}, {"claims", TAKE(claims)});
    return 0;
}

int command_key_create(const Arguments *arguments, Error *error) {
    const char *state_dir = arguments->values[OPTION_STATE_DIR];
    AUTO_JSON json_object *key = NULL;
    AUTO_JSON json_object *public_keys = NULL;
    AUTO_FREE char *url = NULL;
    AUTO_API Api api = {0};
    AUTO_JSON json_object *trust = NULL;
    json_object *expiry = NULL;

    if (name_check("key", arguments->operands.items[0], error) < 0 ||
        trust_pack(arguments, &trust, error) < 0 ||
        (arguments->values[OPTION_EXPORTS] &&
         (api_open(&api, state_dir, error) < 0 || api_public_keys(&api, &public_keys, error) < 0 ||
          (*api.installation.state_dir && remote_url(&api, &url, error) < 0))) ||
        expiry_pack(arguments, &expiry, error) < 0)
        return -EINVAL;

    AUTO_JSON json_object *wanted = JSON_PACK(
        {"name", json_str(arguments->operands.items[0])},
        {"project", json_str(arguments->values[OPTION_PROJECT])},
        {"organisation", json_str(arguments->values[OPTION_ORGANISATION])},
        {"role", json_str(arguments->values[OPTION_ROLE])},
        {"reads_values", arguments->values[OPTION_READS_VALUES] ? json_boolean(true) : NULL},
        {"user", json_str(arguments->values[OPTION_PERSON])}, {"trust", TAKE(trust)},
        {"expires_at", expiry});
    if ((api_is_local(state_dir)
             ? admin_call_api(arguments, "key.create", TAKE(wanted), &key, error)
             : api_call(arguments, &(Request){"POST", "/keys", wanted}, &key, error)) < 0)
        return -EINVAL;

    if (api.url) /* it was opened for --exports */
        return export_key(&api, url ? url : api.url, key, public_keys, error);
    if (arguments->values[OPTION_JSON])
        print_json(key);
    else
        print_line("%s", json_string(key, json_member(key, "trust") ? "id" : "key"));
    return EXIT_SUCCESS;
}

static int list_as_root(const Arguments *arguments, json_object *keys, Error *error) {
    char cursor[ID_SIZE] = "";

    do {
        AUTO_JSON json_object *page = NULL;
        if (admin_call_api(arguments, "key.list", JSON_PACK({"cursor", json_str(cursor)}), &page,
                           error) < 0)
            return -EINVAL;
        json_array_extend(keys, json_member(page, "keys"));
        TEXT_COPY(cursor, json_string(page, "next_cursor"));
    } while (*cursor);
    return 0;
}

int command_key_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"ID", "id"},
                                     {"NAME", "name"},
                                     {"ORGANISATION", "organisation"},
                                     {"PROJECT", "project"},
                                     {"ROLE", "role"},
                                     {"PREFIX", "prefix"},
                                     {"PARENT", "parent"},
                                     {"EXPIRES", "expires_at"},
                                     {"USER", "user", .is_optional = true},
                                     {"ISSUER", "issuer", .is_optional = true},
                                     {0}};
    const char *state_dir = arguments->values[OPTION_STATE_DIR];
    AUTO_JSON json_object *keys = json_array();
    AUTO_API Api api = {0};

    if (api_is_local(state_dir) ? list_as_root(arguments, keys, error) < 0
                                : api_open(&api, state_dir, error) < 0 ||
                                      api_list(&api, "/keys", "keys", keys, error) < 0)
        return -EINVAL;
    for (size_t i = 0; !arguments->values[OPTION_JSON] && i < json_object_array_length(keys); i++) {
        json_object *key = json_object_array_get_idx(keys, i);
        JSON_COPY(key, json_member(key, "trust"), "issuer");
    }
    print_rows(arguments, keys, columns);
    return EXIT_SUCCESS;
}

int command_key_revoke(const Arguments *arguments, Error *error) {
    const char *id = arguments->operands.items[0];
    bool keeps = arguments->values[OPTION_KEEP_CHILDREN];
    AUTO_FREE char *path = text_format("/keys/%s%s", id, keeps ? "?keep_children=true" : "");

    /* The operand is not repeated, since it may be the key itself. */
    if (!id_is_valid(id))
        return ERROR_SET(error, ERR_NOT_FOUND,
                         "that is not a key's id; `bulkhead key ls` lists them");
    return api_is_local(arguments->values[OPTION_STATE_DIR])
               ? admin_call_api(
                     arguments, "key.revoke",
                     JSON_PACK({"id", json_str(id)}, {"keep_children", json_boolean(keeps)}), NULL,
                     error)
               : api_call(arguments, &(Request){"DELETE", path}, NULL, error);
}
