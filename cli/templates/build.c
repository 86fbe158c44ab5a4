/* `bulkhead template build`, and following a build. */
#include "cli/templates/build.h"

#include <inttypes.h>

#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/client/events.h"
#include "cli/commands/commands.h"
#include "cli/commands/policy.h"
#include "cli/commands/sandboxes.h"
#include "cli/templates/context.h"
#include "services/common/quantity.h"

typedef struct Follower {
    FILE *log;
    uint64_t last;
    json_object *ending;
} Follower;

static int on_event(const ServerEvent *event, void *userdata, Error *error) {
    AUTO_FREE char *text = must(strdup(json_string(event->data, "text")));
    Follower *follower = userdata;

    text_sanitize(text);
    if (streq(event->name, "log")) {
        fprintf(follower->log, "%s\n", text);
        fflush(follower->log);
        follower->last = event->id;
    } else if (streq(event->name, "end")) {
        follower->ending = json_object_get(event->data);
    } else if (streq(event->name, "error")) {
        return ERROR_SET(error, error_from_name(json_string(event->data, "code")), "%s",
                         json_string(event->data, "message"));
    }
    return 0;
}

/* It outlasts a restart of api, which ends the build. */
static int follow(Api *api, const char *id, FILE *log, Error *error) {
    AUTO_FREE char *path = text_format("/builds/%s/events", id);
    Follower follower = {log};

    for (int attempts = 0; !follower.ending; attempts++) {
        AUTO_FREE char *resume = text_format("Last-Event-ID: %" PRIu64, follower.last);
        EventReader reader = {.handle = on_event, .userdata = &follower};

        int r = api_request(
            api, &(Request){"GET", path, NULL, events_consume, &reader, .header = resume}, NULL,
            error);
        events_done(&reader);
        if (r < 0 && !follower.ending &&
            (interrupted || attempts == 30 || !error_is(error, ERR_UNAVAILABLE)))
            return r;
        sleep(follower.ending ? 0 : 1);
    }
    AUTO_JSON json_object *build = follower.ending;
    return streq(json_string(build, "state"), "ready")
               ? 0
               : ERROR_SET(error, ERR_BUILD_FAILED, "the build has not succeeded: %s",
                           json_string(build, "reason"));
}

static int cancel(Api *api, const char *id, Error *error) {
    AUTO_FREE char *path = text_format("/builds/%s/cancel", id);

    return api_request(api, &(Request){"POST", path, .interrupt_grace = 30 * SEC}, NULL, error);
}

/* "none" takes the image's own away. */
static json_object *shell_command(const char *script) {
    json_object *argv = script ? json_array() : NULL;

    if (script && !streq(script, "none")) {
        json_object_array_add(argv, json_str("/bin/sh"));
        json_object_array_add(argv, json_str("-c"));
        json_object_array_add(argv, json_str(script));
    }
    return argv;
}

static int add_dockerfile(Api *api, const Arguments *arguments, json_object *only,
                          json_object *order, Error *error) {
    const char *directory = arguments->operands.items[1];
    const char *given = arguments->values[OPTION_FILE];
    AUTO_FREE char *path = given ? must(strdup(given)) : text_format("%s/Dockerfile", directory);
    AUTO_FREE char *text = NULL;
    char digest[DIGEST_SIZE];

    if (text_load(path, &text, error) < 0 ||
        (directory && context_upload(api, directory, path, only, digest, error) < 0))
        return -EINVAL;
    json_object_object_add(order, "dockerfile", json_str(text));
    json_object_object_add(order, "context", json_str(directory ? digest : NULL));
    return 0;
}

static int pack_build_request(const Arguments *arguments, json_object *order, Error *error) {
    const char *const *values = arguments->values;
    AUTO_JSON json_object *build_args = json_empty();
    AUTO_JSON json_object *policy = NULL;
    AUTO_JSON json_object *secrets = NULL;
    uint64_t timeout = 0;

    if (pairs_add(&arguments->all[OPTION_BUILD_ARG], "--build-arg", build_args, error) < 0 ||
        policy_pack(arguments, &policy, error) < 0 ||
        attachments_pack(arguments, &secrets, error) < 0 ||
        (values[OPTION_TIMEOUT] && parse_duration(values[OPTION_TIMEOUT], &timeout, error) < 0))
        return -EINVAL;
    AUTO_JSON json_object *more =
        JSON_PACK({"template", json_str(arguments->operands.items[0])},
                  {"tags", json_from_strings(&arguments->all[OPTION_TAG])},
                  {"image", json_str(values[OPTION_IMAGE])},
                  {"sandbox", json_str(values[OPTION_FROM_SANDBOX])},
                  {"target", json_str(values[OPTION_TARGET])},
                  {"build_args", values[OPTION_BUILD_ARG] ? TAKE(build_args) : NULL},
                  {"start", shell_command(values[OPTION_START])},
                  {"ready", shell_command(values[OPTION_READY])}, {"egress", TAKE(policy)},
                  {"secrets", TAKE(secrets)},
                  {"registry_secrets", json_from_strings(&arguments->all[OPTION_REGISTRY_SECRET])},
                  {"no_cache", json_boolean(values[OPTION_NO_CACHE])},
                  {"timeout_ms", timeout ? json_int((int64_t)(timeout / MSEC)) : NULL});
    json_merge(order, more);
    return option_values_add(arguments, order, error);
}

int template_build(Api *api, const Arguments *arguments, json_object *only, Error *error) {
    const char *const *values = arguments->values;
    bool has_dockerfile = arguments->operands.count == 2 || values[OPTION_FILE];
    AUTO_JSON json_object *order = json_empty();
    AUTO_JSON json_object *build = NULL;
    char digest[DIGEST_SIZE];

    if (has_dockerfile + !!values[OPTION_IMAGE] + !!values[OPTION_ARCHIVE] +
            !!values[OPTION_FROM_SANDBOX] >
        1)
        return ERROR_SET(error, ERR_USAGE,
                         "give just one of a directory, --image, --archive and --from-sandbox");
    if (pack_build_request(arguments, order, error) < 0 ||
        (!api->url && api_open(api, values[OPTION_STATE_DIR], error) < 0) ||
        (has_dockerfile && add_dockerfile(api, arguments, only, order, error) < 0) ||
        (values[OPTION_ARCHIVE] && archive_upload(api, values[OPTION_ARCHIVE], digest, error) < 0))
        return -EINVAL;
    json_object_object_add(order, "archive", json_str(values[OPTION_ARCHIVE] ? digest : NULL));

    interrupts_catch();
    if (api_request(api, &(Request){"POST", "/builds", order, .interrupt_grace = 5 * SEC}, &build,
                    error) < 0 ||
        id_check(json_string(build, "id"), error) < 0)
        return -EINVAL;
    const char *id = json_string(build, "id");
    if (values[OPTION_BACKGROUND]) {
        print_line("%s", id);
        return EXIT_SUCCESS;
    }
    int r = follow(api, id, stderr, error);
    if (r < 0 && interrupted) {
        interrupts_block();
        cancel(api, id, &(Error){0});
    }
    return r;
}

int command_template_build(const Arguments *arguments, Error *error) {
    AUTO_API Api api = {0};

    return template_build(&api, arguments, NULL, error);
}

int command_template_logs(const Arguments *arguments, Error *error) {
    const char *id = arguments->operands.items[0];
    AUTO_API Api api = {0};

    if (id_check(id, error) < 0 || api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0)
        return -EINVAL;
    return follow(&api, id, stdout, error);
}

int command_template_cancel(const Arguments *arguments, Error *error) {
    const char *id = arguments->operands.items[0];
    AUTO_API Api api = {0};

    if (id_check(id, error) < 0 || api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0)
        return -EINVAL;
    return cancel(&api, id, error);
}
