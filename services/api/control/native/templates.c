/* Serves the native API's templates, builds, uploads and volumes. */
#include "services/api/control/native/native.h"

#include "services/api/control/access/redaction.h"
#include "services/api/control/common/attachments.h"
#include "services/api/control/lifecycle/volumes.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/templates/builds.h"
#include "services/api/control/templates/recipes.h"
#include "services/api/control/templates/uploads.h"
#include "services/api/wire/environment.h"
#include "services/common/egress/ruleset.h"

#define DOCKERFILE_BYTES_MAX (96 * KIB)

/* Templates */

int route_template_list(Request *request, Error *error) {
    json_object *versions = NULL;

    int r = db_versions_list(request->caller.project.id, NULL, &versions, error);
    if (r >= 0)
        respond_json(request, 200,
                     JSON_PACK({"versions", redact_versions(&request->caller, versions)}));
    return r;
}

int route_template_get(Request *request, Error *error) {
    AUTO_JSON json_object *versions = NULL;
    const char *name = request->ids[0];

    if (name_check("template", name, error) < 0 ||
        db_versions_list(request->caller.project.id, name, &versions, error) < 0)
        return -EINVAL;
    if (json_length(versions) == 0)
        return ERROR_SET(error, ERR_TEMPLATE_NOT_FOUND, "there is no template \"%s\"", name);
    return respond_json(request, 200,
                        JSON_PACK({"versions", redact_versions(&request->caller, TAKE(versions))}));
}

int route_template_delete(Request *request, Error *error) {
    return respond_done(request,
                        template_delete(request->caller.project.id, request->ids[0], error));
}

int route_template_tag(Request *request, Error *error) {
    AUTO_JSON json_object *tags = json_array_of(json_str(request->ids[1]));
    AUTO_ROW VersionRow version = {0};
    AUTO_JSON json_object *body = NULL;
    const char *target = DEFAULT_TAG;

    if (request_json(request, &body, error) < 0 ||
        name_check("template", request->ids[0], error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("version", &target, OPTIONAL, 1, TAG_LENGTH_MAX)) < 0)
        return -EINVAL;
    AUTO_FREE char *reference = text_format("%s:%s", request->ids[0], target);
    int r = version_find(request->caller.project.id, reference, &version, error);
    return respond_done(request, r < 0 ? r : version_tag(&version, tags, NULL, error));
}

int route_template_untag(Request *request, Error *error) {
    AUTO_JSON json_object *tags = json_array_of(json_str(request->ids[1]));

    return respond_done(request,
                        template_untag(request->caller.project.id, request->ids[0], tags, error));
}

int route_template_prune(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    json_object *removed = NULL;

    if (request_json(request, &body, error) < 0)
        return -EINVAL;
    /* Whoever gives a field means to prune less than all. */
    if (json_object_object_length(body) > 0)
        return ERROR_SET(error, ERR_UNKNOWN_FIELD, "a prune takes no fields");
    if (templates_prune(request->caller.project.id, &removed, error) < 0)
        return -EIO;
    action_note(request, "removed", json_object_get(removed));
    return respond_json(request, 200, removed);
}

/* Builds */

/* Puts the policy and both lists of secrets in their normal form. */
static int normalize_access(const Caller *caller, json_object *order, Error *error) {
    static const char *const lists[] = {"secrets", "registry_secrets"};
    json_object *policy = NULL;

    if (json_member(order, "egress") &&
        policy_normalize(json_member(order, "egress"), &policy, error) < 0)
        return -EINVAL;
    json_object_object_add(order, "egress", policy);
    for (size_t i = 0; i < COUNT(lists); i++) {
        json_object *secrets = NULL;
        if (attachments_parse(json_member(order, lists[i]), &secrets, error) < 0)
            return -EINVAL;
        json_object_object_add(order, lists[i], secrets);
        if (egress_pin(
                &(Access){caller->project.id, NULL, policy, secrets, secrets, caller_user(caller)},
                error) < 0)
            return -EINVAL;
    }
    return 0;
}

static int check_order(json_object *order, const char **ret_template, Error *error) {
    const char *sources[4] = {0};
    json_object *arguments = NULL;
    json_object *unused = NULL;
    const char *text = NULL;
    int64_t number = 0;

    if (JSON_UNPACK(order, error,
                    FIELD_STRING("template", ret_template, REQUIRED, 1, REFERENCE_LENGTH_MAX),
                    FIELD_TAGS(&unused, OPTIONAL),
                    FIELD_STRING("dockerfile", &sources[0], OPTIONAL, 0, DOCKERFILE_BYTES_MAX),
                    FIELD_STRING("image", &sources[1], OPTIONAL, 1, 512),
                    FIELD_STRING("archive", &sources[2], OPTIONAL, DIGEST_DIGITS, DIGEST_DIGITS),
                    FIELD_STRING("sandbox", &sources[3], OPTIONAL, 1, 64),
                    FIELD_STRING("context", &text, OPTIONAL, DIGEST_DIGITS, DIGEST_DIGITS),
                    FIELD_OBJECT("build_args", &arguments, OPTIONAL, 0, 256),
                    FIELD_STRING("target", &text, OPTIONAL, 1, 256),
                    FIELD_ARRAY("start", &unused, OPTIONAL, 0, 1024),
                    FIELD_ARRAY("ready", &unused, OPTIONAL, 0, 1024),
                    FIELD_SIZES(&number, &number, &number),
                    FIELD_OBJECT("egress", &unused, OPTIONAL, 0, 16), FIELD_SECRETS(&unused),
                    FIELD_ARRAY("registry_secrets", &unused, OPTIONAL, 0, SECRETS_ATTACHED_MAX),
                    FIELD_BOOLEAN("no_cache", &(bool){false}, OPTIONAL),
                    FIELD_INTEGER("timeout_ms", &number, OPTIONAL, 1, 24 * BUILD_TIMEOUT_MS)) < 0 ||
        environment_check(arguments, error) < 0)
        return -EINVAL;

    int given = !!sources[0] + !!sources[1] + !!sources[2] + !!sources[3];
    if (given > 1 || (given == 0 && !recipe_complete(*ret_template, order)))
        return ERROR_SET(
            error, ERR_INVALID_ARGUMENT,
            "a build needs just one of a Dockerfile, an image, an archive and a sandbox");
    if (!json_member(order, "dockerfile") && (text || arguments))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "only a Dockerfile takes a context, arguments or a target");
    return 0;
}

static int respond_build(Request *request, int status, const char *id, Error *error) {
    AUTO_ROW BuildRow build = {0};

    int r = build_find(request->caller.project.id, id, &build, error);
    if (r >= 0)
        respond_json(request, status, redact_build(&request->caller, build_describe(&build)));
    return r;
}

/* A template is the whole project's, so whoever makes one of a sandbox shows its files to all. */
static int check_source(Request *request, const char *id, Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;

    return request_sandbox(request, id, NEED_USE, &sandbox, error);
}

int route_build_create(Request *request, Error *error) {
    int64_t project_id = request->caller.project.id;
    AUTO_JSON json_object *order = NULL;
    AUTO_ROW BuildRow build = {0};
    const char *template = "";

    if (request_json(request, &order, error) < 0 || check_order(order, &template, error) < 0 ||
        normalize_access(&request->caller, order, error) < 0 ||
        (json_member(order, "sandbox") &&
         check_source(request, json_string(order, "sandbox"), error) < 0) ||
        build_create(project_id, template, order, &build, error) < 0)
        return -EINVAL;
    CHANGE(order, {"key", json_str(caller_key(&request->caller))},
           {"user_id", json_int(request->caller.user_id)});
    if (build_start(&build, order, error) < 0)
        return -EINVAL;
    return respond_build(request, 202, build.id, error);
}

int route_build_list(Request *request, Error *error) {
    AUTO_ROW BuildRows rows = {0};
    const char *template = NULL;

    if (QUERY_UNPACK(request, error,
                     FIELD_STRING("template", &template, OPTIONAL, 1, NAME_LENGTH_MAX)) < 0 ||
        db_builds_list(request->caller.project.id, template, &rows, error) < 0)
        return -EINVAL;
    json_object *list = json_array();
    for (size_t i = 0; i < rows.count; i++)
        json_object_array_add(list, redact_build(&request->caller, build_describe(&rows.items[i])));
    return respond_json(request, 200, JSON_PACK({"builds", list}));
}

int route_build_get(Request *request, Error *error) {
    return respond_build(request, 200, request->ids[0], error);
}

int route_build_cancel(Request *request, Error *error) {
    AUTO_ROW BuildRow build = {0};

    if (build_find(request->caller.project.id, request->ids[0], &build, error) < 0 ||
        build_cancel(build.id, error) < 0)
        return -EINVAL;
    return route_build_get(request, error);
}

/* Returns 1 after the last event. The row is read first, so no line comes after its end. */
static int send_progress(Request *request, uint64_t *after, Error *error) {
    AUTO_ROW BuildRow build = {0};
    AUTO_ROW BuildLineRows lines = {0};

    if (access_check_key(request, error) < 0 ||
        build_find(request->caller.project.id, request->ids[0], &build, error) < 0 ||
        db_build_lines(build.id, (int64_t)*after, &lines, error) < 0)
        return -EIO;
    if (!request->stream.answered)
        respond_events(request);
    for (size_t i = 0; i < lines.count; i++) {
        const BuildLineRow *line = &lines.items[i];
        *after = (uint64_t)line->number;
        if (respond_event(request, "log", JSON_PACK(FROM(line, time), FROM(line, text)), *after) <
            0)
            return 1;
    }
    if (lines.count > 0 || !*build.ended_at)
        return 0;
    respond_event(request, "end", build_describe(&build), 0);
    return 1;
}

int route_build_events(Request *request, Error *error) {
    uint64_t heard = loop_now();
    uint64_t after = 0;

    int r = query_number("Last-Event-ID", request->shown.last_event_id, INT32_MAX, &after, error);
    while (r == 0) {
        struct pollfd client = {request->stream.fd, POLLRDHUP};
        uint64_t changes = builds_changes;
        uint64_t before = after;

        r = send_progress(request, &after, error);
        if (r == 0 && after == before && changes == builds_changes)
            task_wait(&client, 1, &builds_progressed, heard + HEARTBEAT);
        if (r == 0 && loop_now() >= heard + HEARTBEAT) {
            r = respond_event(request, NULL, NULL, 0) < 0;
            heard = loop_now();
        }
        r = client.revents ? 1 : r;
    }
    return MIN_OF(r, 0);
}

/* Uploads */

int route_upload_list(Request *request, Error *error) {
    json_object *page = NULL;
    const char *cursor = NULL;
    const char *limit = NULL;

    if (QUERY_UNPACK(request, error, FIELD_STRING("cursor", &cursor, OPTIONAL, 1, 128),
                     FIELD_STRING("limit", &limit, OPTIONAL, 1, 20)) < 0 ||
        uploads_list(request->caller.project.id, cursor, limit, &page, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, page);
}

int route_upload_delete(Request *request, Error *error) {
    return respond_done(request, upload_delete(request->caller.project.id, request->ids[0], error));
}

int route_upload_get(Request *request, Error *error) {
    AUTO_DISK Disk upload = {0};

    if (digest_check(request->ids[0], error) < 0 ||
        upload_find(request->caller.project.id, request->ids[0], &upload, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, JSON_PACK({"bytes", json_int(upload.row.bytes)}));
}

int route_upload_put(Request *request, Error *error) {
    const char *digest = request->ids[0];

    if (digest_check(digest, error) < 0)
        return -EINVAL;
    return respond_done(
        request, upload_receive(&request->stream, request->caller.project.id, digest, true, error));
}

/* Volumes */

int route_volume_create(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_DISK Disk volume = {0};
    const char *name = "";
    int64_t mib = 0;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("name", &name, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_INTEGER("size_mib", &mib, OPTIONAL, VOLUME_MIB_MIN, DISK_MIB_MAX)) < 0 ||
        volume_create(request->caller.project.id, name, mib, &volume, error) < 0)
        return -EINVAL;
    return respond_json(request, 201, volume_describe_to(request, &volume.row));
}

int route_volume_list(Request *request, Error *error) {
    AUTO_ROW DiskRows rows = {0};

    if (db_volumes_list(request->caller.project.id, &rows, error) < 0)
        return -EIO;
    json_object *list = json_array();
    for (size_t i = 0; i < rows.count; i++)
        json_object_array_add(list, volume_describe_to(request, &rows.items[i]));
    return respond_json(request, 200, JSON_PACK({"volumes", list}));
}

int route_volume_get(Request *request, Error *error) {
    AUTO_DISK Disk volume = {0};

    int r = volume_find(request->caller.project.id, request->ids[0], &volume, error);
    if (r >= 0)
        respond_json(request, 200, volume_describe_to(request, &volume.row));
    return r;
}

int route_volume_delete(Request *request, Error *error) {
    return respond_done(request, volume_delete(request->caller.project.id, request->ids[0], error));
}
