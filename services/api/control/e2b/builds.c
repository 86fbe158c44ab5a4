/* Template builds. E2B's client takes a Dockerfile apart itself, and uploads each COPY's files. */
#include <ctype.h>

#include "services/api/control/access/tickets.h"
#include "services/api/control/common/node.h"
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/templates/steps.h"
#include "services/api/control/templates/uploads.h"
#include "services/common/clock.h"
#include "services/common/digest.h"

/* Keeps these uploads apart from the native API's, whose names are their own digests. */
#define UPLOAD_PREFIX "e2b:"
#define USUAL_REGISTRY_ADVICE                                                                      \
    "a password needs an image that names its registry, or the setting templates.registry"

/* The client's digest is of the unpacked files, so the host cannot check it. An upload therefore
 * serves only the builds of the key that sent it. Returns its name, allocated. */
static char *upload_name(const Caller *caller, const char *digest) {
    AUTO_FREE char *claim = text_format("%s %s", caller->key_id, digest);
    char name[DIGEST_TEXT_SIZE];

    digest_text(claim, name);
    return text_format(UPLOAD_PREFIX "%s", name);
}

int e2b_build_request(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_ROW BuildRow build = {0};
    json_object *tags = NULL;
    const char *given = NULL;
    int64_t cpus = 0;
    int64_t memory = 0;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("alias", &given, OPTIONAL, 1, 256),
                    FIELD_STRING("name", &given, OPTIONAL, 1, 256),
                    FIELD_ARRAY("tags", &tags, OPTIONAL, 0, 32),
                    FIELD_INTEGER("cpuCount", &cpus, OPTIONAL, 1, CPUS_MAX),
                    FIELD_INTEGER("memoryMB", &memory, OPTIONAL, MEMORY_MIB_MIN, MEMORY_MIB_MAX)) <
            0)
        return -EINVAL;
    const char *name = !given ? "" : strrchr(given, '/') ? strrchr(given, '/') + 1 : given;
    AUTO_JSON json_object *order = JSON_PACK(
        {"tags", json_length(tags) ? json_object_get(tags) : NULL},
        {"cpus", cpus ? json_int(cpus) : NULL}, {"memory_mib", memory ? json_int(memory) : NULL});
    if (build_create(request->caller.project.id, name, order, &build, error) < 0)
        return -EINVAL;

    json_object *names = json_array_of(json_str(build.template));
    return respond_json(
        request, 202,
        JSON_PACK({"templateID", json_str(build.template)}, {"buildID", json_str(build.uuid)},
                  {"names", names}, {"aliases", json_object_get(names)},
                  {"tags", json_object_get(build.tags)}, {"public", json_boolean(false)}));
}

/* Uploads */

int e2b_upload_link(Request *request, Error *error) {
    const Shown *shown = &request->shown;
    AUTO_DISK Disk upload = {0};
    char ticket[ID_SIZE];

    if (digest_check(request->ids[1], error) < 0)
        return -EINVAL;
    AUTO_FREE char *name = upload_name(&request->caller, request->ids[1]);
    int present = disk_find(request->caller.project.id, "upload", name, &upload, error);
    if (present < 0)
        return present;
    ticket_issue(&request->caller, name, ticket);
    AUTO_FREE char *url = text_format(
        "%s://%s/templates/uploads/%s%s%s", shown->secure ? "https" : "http",
        shown->host ? shown->host : "", ticket, in_cluster() ? "?node=" : "", node_name());
    text_sanitize(url);
    return respond_json(request, 201,
                        JSON_PACK({"present", json_boolean(present)}, {"url", json_str(url)}));
}

int e2b_upload(Request *request, Error *error) {
    char name[TICKET_NAME_SIZE];

    if (ticket_spend(request->ids[0], name, error) < 0 ||
        upload_receive(&request->stream, request->caller.project.id, name, false, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, json_empty());
}

/* Starting */

typedef struct Planner {
    json_object *nodes;
    json_object *pending; /* ops that need no workshop of their own */
    bool fresh;
    const Caller *caller;
} Planner;

static void add_node(Planner *planner, const char *title, const char *step, json_object *more) {
    json_object *node =
        JSON_PACK({"title", json_str(title)}, {"step", json_str(step)}, {"ops", planner->pending},
                  {"parent", json_int((int64_t)json_length(planner->nodes) - 1)},
                  {"fresh", json_boolean(planner->fresh)});

    json_merge(node, more);
    json_object_put(more);
    json_object_array_add(planner->nodes, node);
    planner->pending = json_array();
}

static int add_step(Planner *planner, json_object *step, size_t number, Error *error) {
    static const char *const types[] = {"RUN", "COPY", "ENV", "USER", "WORKDIR"};
    json_object *arguments = NULL;
    const char *type = "";
    const char *digest = "";
    bool force = false;
    size_t kind = 0;

    if (!json_object_is_type(step, json_type_object))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "each step must be an object");
    json_object_object_del(step, "forceUpload");
    json_object_object_del(step, "resolveSymlinks");
    json_object_object_del(step, "gzip");
    if (JSON_UNPACK(step, error, FIELD_STRING("type", &type, REQUIRED, 1, 32),
                    FIELD_ARRAY("args", &arguments, REQUIRED, 1, 2048),
                    FIELD_STRING("filesHash", &digest, OPTIONAL, 0, DIGEST_DIGITS),
                    FIELD_BOOLEAN("force", &force, OPTIONAL)) < 0)
        return -EINVAL;
    while (kind < COUNT(types) && !streq(types[kind], type))
        kind++;
    if (kind == COUNT(types))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "Bulkhead does not support the step %s",
                         type);
    for (size_t i = 0; i < json_length(arguments); i++)
        if (!json_object_is_type(json_object_array_get_idx(arguments, i), json_type_string))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a step's arguments must be strings");

    AUTO_FREE char *op = text_format("e2b_%s", type);
    for (char *at = op; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    json_object_array_add(planner->pending,
                          JSON_PACK({"op", json_str(op)}, {"args", json_object_get(arguments)}));
    planner->fresh |= force;

    AUTO_FREE char *label = text_format("%zu", number);
    AUTO_FREE char *title =
        text_format("step %zu: %s %.160s", number, type,
                    json_object_get_string(json_object_array_get_idx(arguments, 0)));
    AUTO_FREE char *upload = upload_name(planner->caller, digest);
    text_sanitize(title);
    if (streq(type, "RUN") || streq(type, "COPY"))
        add_node(planner, title, label,
                 streq(type, "RUN") ? JSON_PACK({"runs", json_boolean(true)})
                                    : JSON_PACK({"upload", json_str(upload)}));
    return 0;
}

static int plan(const Caller *caller, json_object *body, json_object *steps, json_object *order,
                Error *error) {
    bool from_template = !json_member(body, "fromImage");
    AUTO_FREE char *source = from_template ? e2b_bare_name(json_member(body, "fromTemplate")
                                                               ? json_string(body, "fromTemplate")
                                                               : "base")
                                           : must(strdup(json_string(body, "fromImage")));
    AUTO_FREE char *title = text_format("FROM %s", source);
    Planner planner = {json_array(), json_array(), json_flag(body, "force"), caller};
    json_object *kind = json_array_of(json_str(from_template ? "template" : "image"));
    int r = 0;

    json_object_object_add(order, "nodes", planner.nodes);
    json_object_array_add(planner.nodes,
                          JSON_PACK({"title", json_str(title)}, {"step", json_str("base")},
                                    {"image", json_str(source)},
                                    {"template", json_boolean(from_template)},
                                    {"fresh", json_boolean(planner.fresh)}));
    json_object_array_add(planner.pending, JSON_PACK({"op", json_str("e2b_from")}, {"args", kind}));
    for (size_t i = 0; r >= 0 && i < json_length(steps); i++)
        r = add_step(&planner, json_object_array_get_idx(steps, i), i + 1, error);
    if (json_length(planner.pending) > 0)
        add_node(&planner, "the template's settings", "finalize", NULL);
    json_object_put(planner.pending);
    return r;
}

/* Through a login shell, as all of E2B's commands are. */
static void add_command(json_object *order, const char *name, const char *script) {
    static const char *const words[] = {
        "/bin/sh", "-c", "[ -x /bin/bash ] && exec /bin/bash -l -c \"$0\"; eval \"$0\""};
    json_object *argv = script ? json_array() : NULL;

    for (size_t i = 0; argv && i <= COUNT(words); i++)
        json_object_array_add(argv, json_str(i < COUNT(words) ? words[i] : script));
    json_object_object_add(order, name, argv);
}

/* The password becomes a secret that is bound to the registry, for as long as the build may take.
 */
static int add_password(const Caller *caller, json_object *login, const char *image,
                        json_object *order, Error *error) {
    AUTO_FREE char *located = image_locate(image);
    AUTO_FREE char *registry = image_registry(located);
    const char *type = "";
    const char *user = "";
    const char *password = "";
    char expiry[TIME_TEXT_SIZE];
    char id[ID_SIZE];

    if (!streq(json_string(login, "type"), "registry"))
        return UNSUPPORTED(error, "a registry's credentials other than a user's name and password");
    if (JSON_UNPACK(login, error, FIELD_STRING("type", &type, REQUIRED, 1, 32),
                    FIELD_STRING("username", &user, REQUIRED, 1, 256),
                    FIELD_STRING("password", &password, REQUIRED, 1, 16 * KIB)) < 0)
        return -EINVAL;
    if (!registry)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, USUAL_REGISTRY_ADVICE);

    id_generate(id);
    AUTO_FREE char *name = text_format("e2b-registry-%s", id);
    AUTO_FREE char *header = text_format("Authorization: Basic %s:{}", user);
    json_object *bindings =
        json_array_of(JSON_PACK({"host", json_str(registry)}, {"header", json_str(header)}));
    json_object_object_add(order, "registry_secrets",
                           json_array_of(JSON_PACK({"name", json_str(name)})));
    json_object_object_add(order, "spent_secret", json_str(name));
    time_format(time_now() + (uint64_t)BUILD_TIMEOUT_MS * MSEC, expiry);
    return vault_change(
        "secret.set",
        JSON_PACK({"scope", project_scope(&caller->project, NULL)}, {"name", json_str(name)},
                  {"key", json_str(caller->key_id)},
                  {"plain", JSON_PACK({"value", json_str(password)}, {"bindings", bindings},
                                      {"expires_at", json_str(expiry)})}),
        NULL, error);
}

int e2b_build_start(Request *request, Error *error) {
    const Project *project = &request->caller.project;
    AUTO_JSON json_object *order = json_empty();
    AUTO_JSON json_object *defaults = NULL;
    AUTO_ROW BuildRow build = {0};
    AUTO_JSON json_object *body = NULL;
    json_object *login = NULL;
    json_object *steps = NULL;
    const char *commands[2] = {0};
    const char *image = "";
    const char *template = NULL;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("fromImage", &image, OPTIONAL, 1, 512),
                    FIELD_STRING("fromTemplate", &template, OPTIONAL, 1, 256),
                    FIELD_OBJECT("fromImageRegistry", &login, OPTIONAL, 0, 8),
                    FIELD_ARRAY("steps", &steps, OPTIONAL, 0, NODES_MAX - 2),
                    FIELD_STRING("startCmd", &commands[0], OPTIONAL, 0, 16 * KIB),
                    FIELD_STRING("readyCmd", &commands[1], OPTIONAL, 0, 16 * KIB),
                    FIELD_BOOLEAN("force", &(bool){false}, OPTIONAL)) < 0 ||
        build_find(project->id, request->ids[1], &build, error) < 0 ||
        db_project_e2b_defaults(project->id, &defaults, error) < 0 ||
        e2b_network_check_image(defaults, image, error) < 0 ||
        plan(&request->caller, body, steps, order, error) < 0 ||
        (login && add_password(&request->caller, login, image, order, error) < 0))
        return -EINVAL;
    CHANGE(order, {"key", json_str(request->caller.key_id)},
           {"user_id", json_int(request->caller.user_id)});
    add_command(order, "start", commands[0]);
    add_command(order, "ready", commands[1]);
    json_object_object_add(order, "egress", JSON_PACK({"internet", json_boolean(true)}));
    JSON_COPY(order, defaults, "egress", "secrets", "disk_mib");
    if (build_start(&build, order, error) < 0)
        return -EINVAL;
    return respond_json(request, 202, json_empty());
}

int e2b_build_status(Request *request, Error *error) {
    AUTO_ROW BuildRow build = {0};
    AUTO_ROW BuildLineRows lines = {0};
    const char *offset = NULL;
    const char *limit = NULL;
    uint64_t after = 0;

    if (QUERY_UNPACK(request, error, FIELD_STRING("logsOffset", &offset, OPTIONAL, 1, 20),
                     FIELD_STRING("limit", &limit, OPTIONAL, 1, 20)) < 0 ||
        query_number("logsOffset", offset, INT32_MAX, &after, error) < 0 ||
        build_find(request->caller.project.id, request->ids[1], &build, error) < 0 ||
        db_build_lines(build.id, (int64_t)after, &lines, error) < 0)
        return -EINVAL;

    json_object *texts = json_array();
    json_object *entries = json_array();
    for (size_t i = 0; i < lines.count; i++) {
        const BuildLineRow *line = &lines.items[i];
        json_object_array_add(texts, json_str(line->text));
        json_object_array_add(entries, e2b_describe_line(line));
    }
    bool failed = *build.reason;
    json_object *reason = failed ? JSON_PACK({"message", json_str(build.reason)}) : NULL;
    if (reason)
        CHANGE(reason, FROM(&build, step));
    return respond_json(request, 200,
                        JSON_PACK({"templateID", json_str(build.template)},
                                  {"buildID", json_str(build.uuid)},
                                  {"status", json_str(failed ? "error" : build.state)},
                                  {"logs", texts}, {"logEntries", entries}, {"reason", reason}));
}
