/* `bulkhead snapshot`. */
#include <fcntl.h>

#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "cli/commands/saving.h"

static int snapshot_call(const Arguments *arguments, const char *title, const Request *request,
                         json_object **ret, Error *error) {
    AUTO_FREE char *path = text_format("/snapshots/%s%s", title, request->path);
    Request whole = *request;

    whole.path = path;
    int r = name_check("snapshot", title, error);
    return r < 0 ? r : api_call(arguments, &whole, ret, error);
}

static void print_snapshot_id(json_object *snapshot) {
    if (*json_string(snapshot, "reason"))
        say("the snapshot has no memory, so sandboxes will boot from its disk: %s",
            json_string(snapshot, "reason"));
    print_line("%s", json_string(snapshot, "id"));
}

int command_snapshot(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *snapshot = NULL;
    json_object *expiry = NULL;

    if (expiry_pack(arguments, &expiry, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *wanted =
        JSON_PACK({"name", json_str(arguments->values[OPTION_NAME])}, {"expires_at", expiry});
    int r = sandbox_call(arguments, &(Request){"POST", "/snapshots", wanted}, &snapshot, error);
    if (r >= 0)
        print_snapshot_id(snapshot);
    return r;
}

int command_snapshot_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {
        {"ID", "id"},
        {"NAME", "name"},
        {"SANDBOX", "sandbox"},
        {"MEMORY", "memory"},
        {"CREATED", "created_at"},
        {"EXPIRES", "expires_at"},
        {"OWNER", "owner", .is_optional = true},
        {0},
    };
    AUTO_JSON json_object *snapshots = json_array();
    AUTO_FREE char *path = must(strdup("/snapshots"));
    AUTO_API Api api = {0};

    query_add(&path, "sandbox", arguments->values[OPTION_SANDBOX]);
    if (api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        api_list(&api, path, "snapshots", snapshots, error) < 0)
        return -EINVAL;
    print_rows(arguments, snapshots, columns);
    return EXIT_SUCCESS;
}

int command_snapshot_inspect(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *snapshot = NULL;

    int r = snapshot_call(arguments, arguments->operands.items[0], &(Request){"GET", ""}, &snapshot,
                          error);
    if (r >= 0)
        print_object(arguments, snapshot);
    return r;
}

int command_snapshot_rm(const Arguments *arguments, Error *error) {
    int status = EXIT_SUCCESS;

    for (size_t i = 0; i < arguments->operands.count; i++)
        if (snapshot_call(arguments, arguments->operands.items[i], &(Request){"DELETE", ""}, NULL,
                          error) < 0) {
            say("%s", error->message);
            status = EXIT_FAILURE;
        }
    return status;
}

static int export_to(const Arguments *arguments, int fd, Error *error) {
    return snapshot_call(arguments, arguments->operands.items[0],
                         &(Request){"GET", "/export", NULL, consume_into_file, &fd}, NULL, error);
}

int command_snapshot_export(const Arguments *arguments, Error *error) {
    return download_save(arguments, arguments->operands.items[1], export_to, error);
}

int command_snapshot_import(const Arguments *arguments, Error *error) {
    const char *name = arguments->operands.items[0];
    AUTO_FREE char *path = must(strdup("/snapshots"));
    AUTO_JSON json_object *expiry = NULL;
    AUTO_JSON json_object *snapshot = NULL;

    AUTO_CLOSE int fd = streq(name, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                         : open(name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot read %s", name);
    if (expiry_pack(arguments, &expiry, error) < 0)
        return -EINVAL;
    query_add(&path, "name", arguments->values[OPTION_NAME]);
    query_add(&path, "expires_at", json_object_get_string(expiry));
    int r =
        api_call(arguments, &(Request){"POST", path, .userdata = &fd, .produce = produce_from_file},
                 &snapshot, error);
    if (r >= 0)
        print_snapshot_id(snapshot);
    return r;
}
