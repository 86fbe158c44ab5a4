/* `bulkhead approval`. A guest has chosen each rule's text. */
#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"

#define WATCH_INTERVAL (500 * MSEC)
#define HOUR_MS (3600 * 1000)

static int list(Api *api, const Arguments *arguments, json_object *approvals, Error *error) {
    AUTO_FREE char *path = must(strdup("/approvals"));

    query_add(&path, "sandbox", arguments->values[OPTION_SANDBOX]);
    query_add(&path, "state", arguments->values[OPTION_ALL] ? NULL : "pending");
    return api_list(api, path, "approvals", approvals, error);
}

int command_approval_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"ID", "id"},
                                     {"STATE", "state"},
                                     {"SANDBOX", "sandbox"},
                                     {"NAME", "sandbox_name", .is_optional = true},
                                     {"OWNER", "owner", .is_optional = true},
                                     {"AGE", "created_at", true},
                                     {"COUNT", "count"},
                                     {"BY", "decided_by", .is_optional = true},
                                     {"SECRET", "secret", .is_optional = true},
                                     {"COMMAND", "command", .is_optional = true},
                                     {"RULE", "rule"},
                                     {0}};
    AUTO_JSON json_object *answer = JSON_PACK({"approvals", json_array()});
    AUTO_API Api api = {0};

    if (api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        list(&api, arguments, json_member(answer, "approvals"), error) < 0)
        return -EINVAL;
    if (arguments->values[OPTION_JSON])
        print_json(answer);
    else
        print_table(json_member(answer, "approvals"), columns);
    return EXIT_SUCCESS;
}

/* Answering */

/* Takes the terms, which are NULL to deny it. */
static int answer(Api *api, const char *id, json_object *terms, Error *error) {
    AUTO_JSON json_object *body = terms ? terms : json_empty();
    AUTO_FREE char *path = text_format("/approvals/%s/%s", id, terms ? "grant" : "deny");

    if (!id_is_valid(id))
        return ERROR_SET(error, ERR_NOT_FOUND,
                         "\"%.64s\" is not an approval's id; `bulkhead approval ls` lists them",
                         id);
    return api_request(api, &(Request){"POST", path, body}, NULL, error);
}

int command_approval_grant(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *terms = json_empty();
    AUTO_API Api api = {0};

    if (option_values_add(arguments, terms, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0)
        return -EINVAL;
    return answer(&api, arguments->operands.items[0], TAKE(terms), error);
}

int command_approval_deny(const Arguments *arguments, Error *error) {
    AUTO_API Api api = {0};

    return api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0
               ? -EINVAL
               : answer(&api, arguments->operands.items[0], NULL, error);
}

/* Watching */

static void announce(json_object *approval) {
    static const char *const parts[][2] = {{"sandbox_name", " ("},
                                           {"owner", " of "},
                                           {"rule", " asks for "},
                                           {"command", ": "},
                                           {"secret", ", with the secret "}};
    AUTO_BUFFER Buffer line = {0};

    for (size_t i = 0; i < COUNT(parts); i++)
        if (json_member(approval, parts[i][0]))
            buffer_printf(&line, "%s%s%s", parts[i][1], json_string(approval, parts[i][0]),
                          i ? "" : ")");
    print_line("%s: the sandbox %s%s", json_string(approval, "id"),
               json_string(approval, "sandbox"), buffer_text(&line));
    fflush(stdout);
}

/* Returns false at the end of the input. */
static bool prompt(Api *api, json_object *approval) {
    Error error;

    for (;;) {
        char letter = terminal_ask(
            "Grant it [o]nce, for an [h]our or [a]lways in this sandbox, [d]eny it, or [s]kip? ");
        if (!letter || letter == 's')
            return letter;
        if (!strchr("ohad", letter))
            continue;
        json_object *terms =
            JSON_PACK({"once", letter == 'o' ? json_boolean(true) : NULL},
                      {"duration_ms", letter == 'h' ? json_int((int64_t)HOUR_MS) : NULL});
        if (letter == 'd')
            json_object_put(TAKE(terms));
        if (answer(api, json_string(approval, "id"), terms, &error) < 0)
            say("%s", error.message);
        return true;
    }
}

int command_approval_watch(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *seen = json_empty();
    bool asks = terminal_can_ask();
    AUTO_API Api api = {0};

    if (api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0)
        return -EINVAL;
    say(asks ? "waiting for requests"
             : "there is no terminal to ask at, so requests are only listed");
    /* The list is read again after each answer, since others may have answered meanwhile. */
    for (bool began = false;; began = true) {
        AUTO_JSON json_object *pending = json_array();
        json_object *next = NULL;

        if (list(&api, arguments, pending, error) < 0 &&
            !(began && error_is(error, ERR_UNAVAILABLE)))
            return -EIO;
        for (size_t i = json_object_array_length(pending); i-- > 0;)
            if (!json_member(seen, json_string(json_object_array_get_idx(pending, i), "id")))
                next = json_object_array_get_idx(pending, i);
        if (!next) {
            usleep(WATCH_INTERVAL);
            continue;
        }
        json_object_object_add(seen, json_string(next, "id"), json_boolean(true));
        announce(next);
        if (asks && !prompt(&api, next))
            return EXIT_SUCCESS;
    }
}
