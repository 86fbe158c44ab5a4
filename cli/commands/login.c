/* `bulkhead login`, `logout`, `whoami` and `console`. */
#include "cli/base/address.h"
#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/client/exports.h"
#include "cli/commands/callback.h"
#include "cli/commands/commands.h"
#include "cli/commands/contexts.h"
#include "cli/commands/sandboxes.h"
#include "libipc/loop.h"
#include "services/common/base64.h"
#include "services/common/digest.h"

#define TOKEN_BYTES_MAX (16 * KIB)
#define SLOW_DOWN_SECONDS 5

/* Takes the body. */
static int post(Api *api, const char *path, json_object *body, json_object **ret, Error *error) {
    AUTO_JSON json_object *owned = body;

    return api_request(api, &(Request){"POST", path, body}, ret, error);
}

static uint64_t deadline_of(json_object *begun) {
    return loop_now() + (uint64_t)json_integer(begun, "expires_in") * SEC;
}

/* Allocated. */
static char *random_text(void) {
    uint8_t bytes[32];

    random_bytes(bytes, sizeof(bytes));
    return base64_encode_for_url(bytes, sizeof(bytes));
}

/* The two flows. `finish` has what the last request has in either. */

static int by_device(Api *api, json_object *finish, json_object **ret, Error *error) {
    AUTO_JSON json_object *begun = NULL;

    if (post(api, "/login", json_empty(), &begun, error) < 0)
        return -EIO;
    say("open %s in any browser, and check that it shows the code %s", json_string(begun, "url"),
        json_string(begun, "user_code"));
    JSON_COPY(finish, begun, "handle");

    uint64_t deadline = deadline_of(begun);
    for (unsigned interval = (unsigned)json_integer(begun, "interval"); loop_now() < deadline;) {
        AUTO_JSON json_object *answer = NULL;

        sleep(interval);
        int r = post(api, "/login/finish", json_object_get(finish), &answer, error);
        if (r < 0 && !error_is(error, ERR_TOO_MANY_REQUESTS))
            return r;
        if (json_member(answer, "key")) {
            *ret = TAKE(answer);
            return 0;
        }
        interval +=
            json_object_get_boolean(json_member(answer, "slow_down")) ? SLOW_DOWN_SECONDS : 0;
    }
    return ERROR_SET(error, ERR_UNAUTHENTICATED, "nobody has confirmed the code in time");
}

static int by_browser(Api *api, const char *port, json_object *finish, json_object **ret,
                      Error *error) {
    AUTO_FREE char *wanted = text_format("127.0.0.1:%s", port ? port : "0");
    AUTO_FREE char *verifier = random_text();
    AUTO_FREE char *state = random_text();
    AUTO_JSON json_object *begun = NULL;
    AUTO_FREE char *address = NULL;
    AUTO_FREE char *code = NULL;
    uint8_t digest[SHA256_DIGEST_SIZE];

    AUTO_CLOSE int listener = address_listen(wanted, &address, error);
    if (listener < 0)
        return listener;
    digest_bytes(verifier, strlen(verifier), digest);
    AUTO_FREE char *challenge = base64_encode_for_url(digest, sizeof(digest));
    AUTO_FREE char *redirect = text_format("http://%s" CALLBACK_PATH, address);
    if (post(api, "/login",
             JSON_PACK({"redirect_uri", json_str(redirect)}, {"state", json_str(state)},
                       {"code_challenge", json_str(challenge)}),
             &begun, error) < 0)
        return -EIO;
    say("open this in a browser on this machine:");
    print_line("%s", json_string(begun, "url"));
    fflush(stdout);
    if (callback_await(listener, state, deadline_of(begun), &code, error) < 0)
        return -EACCES;
    JSON_COPY(finish, begun, "handle");
    json_object_object_add(finish, "code", json_str(code));
    json_object_object_add(finish, "code_verifier", json_str(verifier));
    return post(api, "/login/finish", json_object_get(finish), ret, error);
}

static int log_in(Api *api, const Arguments *arguments, json_object **ret, Error *error) {
    const char *const *values = arguments->values;
    AUTO_JSON json_object *finish = JSON_PACK({"project", json_str(values[OPTION_PROJECT])});

    if (!values[OPTION_BROWSER] && !values[OPTION_CALLBACK]) {
        int r = by_device(api, finish, ret, error);
        if (r >= 0 || !error_is(error, ERR_NOT_IMPLEMENTED))
            return r;
    }
    return by_browser(api, values[OPTION_CALLBACK], finish, ret, error);
}

/* The rest */

static int trade(Api *api, const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *made = NULL;
    AUTO_BUFFER Buffer input = {0};
    int r;

    while ((r = buffer_read(&input, STDIN_FILENO, 4 * KIB)) > 0 && input.size <= TOKEN_BYTES_MAX)
        continue;
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot read the token");
    char *token = buffer_text(&input) + text_bom_size(buffer_text(&input));
    token += strspn(token, " \t\r\n");
    token[strcspn(token, " \t\r\n")] = '\0';
    if (!*token || input.size > TOKEN_BYTES_MAX || !text_is_utf8(token, strlen(token)))
        return ERROR_SET(error, ERR_USAGE,
                         "standard input must hold the job's OIDC token, of up to 16 KiB");
    if (post(api, "/login/trade",
             JSON_PACK({"key_id", json_str(arguments->values[OPTION_TRADE])},
                       {"token", json_str(token)}),
             &made, error) < 0)
        return -EACCES;
    if (arguments->values[OPTION_JSON])
        print_json(made);
    else
        print_line("%s", json_string(made, "key"));
    return EXIT_SUCCESS;
}

static int print_settings(Api *api, Error *error) {
    AUTO_JSON json_object *public_keys = NULL;
    AUTO_FREE char *url = NULL;

    if (api_public_keys(api, &public_keys, error) < 0 ||
        (*api->installation.state_dir && remote_url(api, &url, error) < 0))
        return -EIO;
    exports_print(url ? url : api->url, "", "", public_keys);
    return EXIT_SUCCESS;
}

int command_login(const Arguments *arguments, Error *error) {
    const char *const *values = arguments->values;
    AUTO_JSON json_object *public_keys = NULL;
    AUTO_JSON json_object *login = NULL;
    AUTO_API Api api = {0};

    if (arguments->operands.count > 0)
        setenv("BULKHEAD_URL", arguments->operands.items[0], 1);
    if (!getenv_or("BULKHEAD_URL", NULL) && geteuid() != 0)
        return ERROR_SET(error, ERR_USAGE,
                         "login needs the installation's URL; on the host, `sudo bulkhead login "
                         "--exports` prints that and its roots");
    if (api_open_anonymous(&api, values[OPTION_STATE_DIR], error) < 0)
        return -EINVAL;
    if (values[OPTION_EXPORTS])
        return print_settings(&api, error);
    if (values[OPTION_TRADE])
        return trade(&api, arguments, error);
    if (api_public_keys(&api, &public_keys, error) < 0 ||
        log_in(&api, arguments, &login, error) < 0 ||
        context_store_login(arguments, api.url, json_string(login, "key"), public_keys, error) < 0)
        return -EACCES;
    say("you are %s, with the role %s in the project %s, until %.16s UTC at the latest",
        json_string(login, "user"), json_string(login, "role"), json_string(login, "project"),
        json_string(login, "expires_at"));
    return EXIT_SUCCESS;
}

int command_logout(const Arguments *arguments, Error *error) {
    const char *key = getenv_or("BULKHEAD_API_KEY", NULL);

    if (!key)
        return ERROR_SET(error, ERR_UNAUTHENTICATED, "you are not logged in");
    int r = api_call(arguments, &(Request){"POST", "/logout"}, NULL, error);
    return r < 0 && !error_is(error, ERR_UNAUTHENTICATED) ? r : context_forget_key(key, error);
}

int command_console(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *link = NULL;
    AUTO_API Api api = {0};

    if (api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        api_request(&api, &(Request){"POST", "/sessions/links"}, &link, error) < 0)
        return -EINVAL;
    /* A browser sends no server what follows the #, so no log has the ticket. */
    print_line("%s/console/#link=%s", api.url, json_string(link, "ticket"));
    fflush(stdout);
    say("this link logs in once, within five minutes");
    return EXIT_SUCCESS;
}

int command_whoami(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *caller = NULL;
    AUTO_BUFFER Buffer line = {0};

    if (api_call(arguments, &(Request){"GET", "/whoami"}, &caller, error) < 0)
        return -EINVAL;
    json_object *projects = json_member(caller, "projects");
    if (!arguments->values[OPTION_JSON] && json_object_is_type(projects, json_type_array)) {
        for (size_t i = 0; i < json_object_array_length(projects); i++) {
            json_object *each = json_object_array_get_idx(projects, i);
            buffer_printf(&line, "%s%s (%s)", i ? ", " : "", json_string(each, "project"),
                          json_string(each, "role"));
        }
        json_object_object_add(caller, "projects", json_str(buffer_text(&line)));
    }
    print_object(arguments, caller);
    return EXIT_SUCCESS;
}
