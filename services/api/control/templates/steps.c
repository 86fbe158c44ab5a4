/* Carries out a build. */
#include "services/api/control/templates/steps.h"

#include "services/api/control/common/attachments.h"
#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/workshop.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/image.h"
#include "services/api/control/templates/publish.h"
#include "services/api/control/templates/uploads.h"
#include "services/common/daemon.h"
#include "services/common/digest.h"

/* Part of every key. Raise it when the tools would make something else of the same node. */
#define CACHE_VERSION 3
#define FACTS_BYTES_MAX (96 * KIB)
#define WORKSHOP_MEMORY_MIB_MIN 512
/* For the gateway's record of a denial: where there may be none, and where there must be one. */
#define DENIAL_PATIENCE SEC
#define SURE_DENIAL_PATIENCE (10 * SEC)

typedef struct Progress {
    Build *build;
    SandboxOptions options; /* of each workshop */
    int64_t disk_mib;
    Disk context;
    Disk caches; /* the cache mounts, as this build's last step has left them */
    json_object *nodes;
    json_object *own_images; /* by name, those that the Dockerfile needs without any ONBUILD */
    json_object *markings;   /* the rules and secrets that would mark a step, or NULL */
    Disk layers[NODES_MAX];  /* without an id for `scratch` */
} Progress;

/* What one node is made from. */
typedef struct Step {
    json_object *node;
    Origin origin;        /* without a kind for an empty disk */
    json_object *parent;  /* the origin's facts */
    Drives drives;        /* those that it reads */
    Disk *caches;         /* the Progress's, if it has a cache mount */
    json_object *request; /* for the tool; NULL for a plain copy */
    json_object *egress, *secrets;
    json_object *inherited; /* the origin's marks, or NULL */
    json_object *marks;     /* while its layer is made: all that it has so far */
    const char *owner; /* the id of the API key whose builds alone may use the layer, or NULL */
    bool fetches; /* an image or URLs, and runs no command that could make up what it fetched */
} Step;

static void step_done(Step *step) {
    json_object_put(step->request);
    json_object_put(step->egress);
}

static void progress_free(Progress **progress) {
    for (size_t i = 0; i < NODES_MAX; i++)
        disk_done(&(*progress)->layers[i]);
    disk_done(&(*progress)->context);
    disk_done(&(*progress)->caches);
    json_object_put((*progress)->nodes);
    json_object_put((*progress)->own_images);
    json_object_put((*progress)->markings);
    free(*progress);
}

/* Takes the object. */
static void digest_of(json_object *facts, char ret[static DIGEST_DIGITS + 1]) {
    AUTO_JSON json_object *owned = facts;

    json_object_object_add(facts, "version", json_int(CACHE_VERSION));
    digest_text(json_text(facts), ret);
}

static int start_tool(const Progress *progress, const Step *step, bool input, Workshop *workshop,
                      Error *error) {
    SandboxOptions options = progress->options;

    *workshop = (Workshop){
        {build_check, progress->build}, build_log, step->drives.writable[0] ? FACTS_BYTES_MAX : 0};
    AUTO_JSON json_object *columns =
        CHANGES(SET(narrowed, json_length(step->marks) ? step->marks : NULL));
    options.columns = columns;
    options.egress = step->egress;
    options.secrets = step->secrets;
    if (build_check(progress->build, error) < 0 ||
        workshop_open(workshop, &options, &step->drives, error) < 0)
        return -EIO;
    return workshop_start(workshop, json_object_get(step->request), input, error);
}

static int run_tool(const Progress *progress, const Step *step, json_object **ret, Error *error) {
    bool has_rules = step->egress && json_object_object_length(step->egress) > 0;
    AUTO_WORKSHOP Workshop workshop = {0};

    if (start_tool(progress, step, false, &workshop, error) < 0)
        return -EIO;
    int r = workshop_result(&workshop, ret, error);
    /* The workshop's include those that it was given, and those of the layers that it has read. */
    if (step->marks && workshop.sandbox->row.narrowed) {
        json_object_array_del_idx(step->marks, 0, json_length(step->marks));
        json_extend(step->marks, workshop.sandbox->row.narrowed);
    }
    if (r < 0 && streq(workshop.error_code, "network"))
        build_say_denial(
            progress->build, workshop.sandbox->machine.id,
            loop_now() + (step->fetches && !has_rules ? SURE_DENIAL_PATIENCE : DENIAL_PATIENCE));
    return r;
}

/* Runs a step that has a cache mount. */
static int run_with_caches(const Progress *progress, Step *step, json_object **ret, Error *error) {
    const Build *build = progress->build;
    int64_t mib = progress->options.disk_mib ? progress->options.disk_mib : default_size().disk_mib;
    Disk *caches = step->caches;
    AUTO_DISK Disk copy = {0};
    char key[DIGEST_DIGITS + 1];

    digest_of(JSON_PACK({"caches", json_int(mib)}, {"owner", json_str(step->owner)},
                        {"markings", json_object_get(progress->markings)}),
              key);
    if ((!caches->row.json && !json_flag(build->order, "no_cache") &&
         disk_find(build->project_id, "layer", key, caches, error) < 0) ||
        disk_begin(&copy, build->project_id,
                   caches->row.json ? &(Origin){"disk", caches->hold.id} : NULL, mib, NULL,
                   error) < 0)
        return -EIO;
    json_object_object_add(step->request, "fresh_cache", json_boolean(!caches->row.json));
    json_extend(step->marks, caches->row.narrowed);
    step->drives.writable[1] = copy.hold.id;
    int r = run_tool(progress, step, ret, error);
    step->drives.writable[1] = NULL;
    if (r < 0 || disk_finish(&copy,
                             &(DiskRow){.project_id = build->project_id,
                                        .kind = "layer",
                                        .name = key,
                                        .bytes = mib * (int64_t)MIB,
                                        .narrowed = step->marks},
                             error) < 0)
        return -EIO;
    disk_done(caches);
    gc_hold(&caches->hold, copy.hold.id);
    caches->row = ROW_REF(copy.row);
    return 0;
}

/* Layers */

/* Returns whether the cache has it, and its tag or its URLs still lead to what they did. */
static int find_layer(const Progress *progress, const Step *step, const char *key, Disk *ret,
                      Error *error) {
    AUTO_JSON json_object *verdict = NULL;

    int found = disk_find(progress->build->project_id, "layer", key, ret, error);
    json_object *fetched = json_member(ret->row.facts, "fetched");
    if (found <= 0 || !step->fetches || !fetched)
        return found;

    AUTO_JSON json_object *request =
        JSON_PACK({"job", json_str("check")}, {"fetched", json_object_get(fetched)});
    const Step check = {
        .request = request, .egress = step->egress, .secrets = step->secrets, .fetches = true};
    if (run_tool(progress, &check, &verdict, error) < 0)
        return -EIO;
    if (json_flag(verdict, "changed"))
        disk_done(ret);
    return ret->row.json != NULL;
}

/* Unless the cache has it. */
static int make_layer(const Progress *progress, Step *step, Disk *ret, Error *error) {
    Build *build = progress->build;
    const char *title = json_string(step->node, "title");
    AUTO_JSON json_object *facts = NULL;
    json_object *markings = step->request ? progress->markings : NULL;
    char key[DIGEST_DIGITS + 1];

    /* A layer that is made anew has a new id, so all that rests on it is made anew too. */
    digest_of(JSON_PACK({"origin", json_str(step->origin.id)},
                        {"mib", json_int(progress->disk_mib)},
                        {"source", json_str(json_member(step->node, "context")
                                                ? json_string(step->node, "context")
                                                : step->drives.read_only[0])},
                        {"parent", json_object_get(step->parent)},
                        {"request", json_object_get(step->request)},
                        {"owner", json_str(step->owner)}, {"markings", json_object_get(markings)}),
              key);
    bool fresh =
        step->request && (json_flag(build->order, "no_cache") || json_flag(step->node, "fresh"));
    int found = fresh ? 0 : find_layer(progress, step, key, ret, error);
    if (found < 0 || build_say(build, error, "%s%s", title, found ? " (cached)" : "") < 0)
        return -EIO;
    if (found)
        return 0;

    if (disk_begin(ret, build->project_id, step->origin.kind ? &step->origin : NULL,
                   progress->disk_mib, NULL, error) < 0)
        return -EIO;
    AUTO_JSON json_object *marks = step->marks = json_array();
    json_extend(marks, step->inherited);
    if (step->request) {
        json_object_object_add(step->request, "job", json_str("step"));
        json_object_object_add(step->request, "fresh", json_boolean(!step->origin.kind));
        json_object_object_add(step->request, "parent",
                               step->parent ? json_object_get(step->parent) : json_empty());
        step->drives.writable[0] = ret->hold.id;
        if ((step->caches ? run_with_caches(progress, step, &facts, error)
                          : run_tool(progress, step, &facts, error)) < 0 ||
            image_check(json_member(facts, "image"), error) < 0)
            return -EIO;
    }
    return disk_finish(ret,
                       &(DiskRow){.project_id = build->project_id,
                                  .kind = "layer",
                                  .name = key,
                                  .bytes = progress->disk_mib * (int64_t)MIB,
                                  .facts = facts,
                                  .narrowed = marks},
                       error);
}

static json_object *request_for(json_object *op) {
    return JSON_PACK({"ops", json_array_of(op)});
}

char *image_registry(const char *located) {
    size_t length = strcspn(located, "/");

    return located[length] && strcspn(located, ".:") < length ? must(strndup(located, length))
                                                              : NULL;
}

char *image_locate(const char *image) {
    const char *mirror = this_daemon.settings.templates_registry;
    AUTO_FREE char *own = image_registry(image);

    return own || !*mirror
               ? must(strdup(image))
               : text_format("%s/%s%s", mirror, strchr(image, '/') ? "" : "library/", image);
}

/* Naming a registry allows it, unless it is an image that names it. */
static int pull(const Progress *progress, json_object *node, Disk *ret, Error *error) {
    json_object *order = progress->build->order;
    AUTO_FREE char *image = image_locate(json_string(node, "image"));
    AUTO_FREE char *registry = image_registry(image);
    CLEANUP(step_done)
    Step step = {
        node,
        .request = request_for(JSON_PACK({"op", json_str("pull")}, {"image", json_str(image)})),
        .egress = json_empty(), .secrets = json_member(order, "registry_secrets"), .fetches = true};

    json_merge(step.egress, json_member(order, "egress"));
    if (registry && (!json_member(order, "triggers") ||
                     json_member(progress->own_images, json_string(node, "image")))) {
        AUTO_FREE char *rule = text_format("https://%s", registry);
        json_object *allow = json_array();
        json_extend(allow, json_member(step.egress, "allow"));
        json_object_array_add(allow, json_str(rule));
        json_object_object_add(step.egress, "allow", allow);
    }
    return make_layer(progress, &step, ret, error);
}

static int from_image(const Progress *progress, json_object *node, Disk *ret, Error *error) {
    const char *name = json_string(node, "image");
    AUTO_ROW VersionRow version = {0};

    if (streq(name, "scratch"))
        return 0;
    if (version_find(progress->build->project_id, name, &version, error) < 0)
        return error_is(error, ERR_TEMPLATE_NOT_FOUND) && !json_flag(node, "template")
                   ? pull(progress, node, ret, error)
                   : -EIO;
    if (!*version.disk_id)
        return make_layer(progress, &(Step){node, {"template", version.id}}, ret, error);
    if (disk_hold(version.disk_id, ret, error) < 0)
        return -EIO;
    /* The version's start command need not be its layer's. */
    AUTO_JSON json_object *facts = ret->row.facts ? json_object_get(ret->row.facts) : json_empty();
    ROW_SET(&ret->row, facts, CHANGE(facts, FROM(&version, image)));
    return build_say(progress->build, error, "%s (the template)", json_string(node, "title"));
}

static int from_archive(const Progress *progress, json_object *node, Disk *ret, Error *error) {
    AUTO_DISK Disk upload = {0};

    if (upload_find(progress->build->project_id, json_string(node, "archive"), &upload, error) < 0)
        return -ENOENT;
    CLEANUP(step_done)
    Step step = {node, .drives.read_only = {upload.hold.id},
                 .request = request_for(
                     JSON_PACK({"op", json_str("pull")}, {"bytes", json_int(upload.row.bytes)}))};
    return make_layer(progress, &step, ret, error);
}

/* The tool's mount replays the journal of a disk that was in use. */
static int from_sandbox(Progress *progress, json_object *node, Disk *ret, Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    if (sandbox_find(progress->build->project_id, json_string(node, "sandbox"), &sandbox, error) <
            0 ||
        sandbox_take_snapshot(sandbox, NULL, &snapshot, error) < 0)
        return -EINVAL;
    if (!json_member(progress->build->order, "disk_mib"))
        progress->disk_mib = snapshot.row.disk_mib;
    AUTO_JSON json_object *facts = JSON_PACK(FROM(&snapshot.row, image));
    CLEANUP(step_done)
    Step step = {node,
                 {"snapshot", snapshot.hold.id},
                 facts,
                 .request = request_for(NULL),
                 .inherited = snapshot.row.narrowed};
    return make_layer(progress, &step, ret, error);
}

/* Gives it the layers that its node names, and then the files. plan_check() has seen to it that
 * those are of earlier nodes, and that there are drives for all. */
static int add_inputs(const Progress *progress, Step *step, const Disk *files, Error *error) {
    json_object *layers = json_array();
    const char **drive = step->drives.read_only;

    json_object_object_add(step->request, "layers", layers);
    JSON_FOREACH(number, json_member(step->node, "sources")) {
        const Disk *layer = &progress->layers[json_object_get_int64(number)];
        if (!layer->row.json)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "there is nothing to copy from");
        *drive++ = layer->hold.id;
        json_object_array_add(layers, json_str(layer->hold.id));
    }
    if (files->row.json)
        *drive = files->hold.id;
    json_object_object_add(step->request, "files", json_boolean(files->row.json != NULL));
    return 0;
}

static int apply(Progress *progress, json_object *node, Disk *ret, Error *error) {
    json_object *order = progress->build->order;
    json_object *ops = json_member(node, "ops");
    json_object *last =
        json_length(ops) ? json_object_array_get_idx(ops, json_length(ops) - 1) : NULL;
    const Disk *parent = &progress->layers[json_integer(node, "parent")];
    bool online = !json_flag(last, "offline");
    AUTO_DISK Disk upload = {0};
    CLEANUP(step_done)
    Step step = {node,
                 {parent->row.json ? "disk" : NULL, parent->hold.id},
                 parent->row.facts,
                 .caches = json_flag(last, "caches") ? &progress->caches : NULL,
                 .request = JSON_PACK({"ops", json_object_get(ops)}),
                 .egress = online ? json_object_get(json_member(order, "egress")) : NULL,
                 .secrets =
                     online && json_flag(node, "runs") ? json_member(order, "secrets") : NULL,
                 .inherited = parent->row.narrowed,
                 .owner = json_string(order, "key"),
                 .fetches = streq(json_string(last, "op"), "add")};

    if ((json_member(node, "upload") &&
         upload_find(progress->build->project_id, json_string(node, "upload"), &upload, error) <
             0) ||
        add_inputs(progress, &step, json_member(node, "context") ? &progress->context : &upload,
                   error) < 0)
        return -EINVAL;
    if (json_length(json_member(last, "mounts")) > 0)
        json_object_object_add(step.request, "secrets",
                               attachments_placeholders(json_member(order, "secrets")));
    return make_layer(progress, &step, ret, error);
}

static int run_node(Progress *progress, size_t index, Error *error) {
    json_object *node = json_object_array_get_idx(progress->nodes, index);
    Disk *layer = &progress->layers[index];

    TEXT_COPY(progress->build->step, json_string(node, "step"));
    int r = json_member(node, "parent")    ? apply(progress, node, layer, error)
            : json_member(node, "archive") ? from_archive(progress, node, layer, error)
            : json_member(node, "sandbox") ? from_sandbox(progress, node, layer, error)
                                           : from_image(progress, node, layer, error);
    if (r >= 0)
        return 0;
    return ERROR_SET(error, error->code, "%.100s: %.660s", json_string(node, "title"),
                     error->message);
}

/* Planning */

/* The steps are taken before the planner may open the context, which anyone could have written. So
 * files that take the planner over can falsify only their own digests. */
static int run_planner(Progress *progress, const Step *step, Error *error) {
    AUTO_WORKSHOP Workshop workshop = {0};
    AUTO_JSON json_object *plan = NULL;
    AUTO_JSON json_object *digests = NULL;

    if (start_tool(progress, step, true, &workshop, error) < 0 ||
        workshop_result(&workshop, &plan, error) < 0)
        return -EIO;
    progress->nodes = json_object_get(json_member(plan, "nodes"));
    if (plan_count_readers(progress->nodes) == 0)
        return 0;
    if (workshop_end_input(&workshop, error) < 0 || workshop_result(&workshop, &digests, error) < 0)
        return -EIO;
    return plan_add_digests(progress->nodes, digests, error);
}

/* The upload remembers its last plan, so an unchanged build needs no workshop at all. */
static int plan_dockerfile(Progress *progress, Error *error) {
    json_object *order = progress->build->order;
    Disk *context = &progress->context;
    CLEANUP(step_done) Step step = {.request = JSON_PACK({"job", json_str("plan")})};
    char key[DIGEST_DIGITS + 1];

    step.drives.read_only[0] = context->row.json ? context->hold.id : NULL;
    JSON_COPY(step.request, order, "dockerfile", "build_args", "target", "triggers");
    digest_of(JSON_PACK({"request", json_object_get(step.request)}), key);

    json_object *last = context->row.facts;
    if (streq(json_string(last, "key"), key))
        progress->nodes = json_object_get(json_member(last, "nodes"));
    else if (run_planner(progress, &step, error) < 0)
        return -EINVAL;
    if (plan_check(progress->nodes, order, error) < 0)
        return -EINVAL;

    AUTO_JSON json_object *plan =
        JSON_PACK({"key", json_str(key)}, {"nodes", json_object_get(progress->nodes)});
    return context->row.json ? db_disk_set_facts(context->hold.id, plan, error) : 0;
}

/* Makes the layers of the plan's images. Returns whether one has ONBUILD instructions that the plan
 * was made without. */
static int provide_images(Progress *progress, Error *error) {
    json_object *order = progress->build->order;
    AUTO_JSON json_object *triggers = json_empty();

    json_merge(triggers, json_member(order, "triggers"));
    int known = json_object_object_length(triggers);
    for (size_t i = 0; i < json_length(progress->nodes); i++) {
        const char *name = json_string(json_object_array_get_idx(progress->nodes, i), "image");
        if (!*name)
            continue;
        if (known == 0)
            json_object_object_add(progress->own_images, name, json_boolean(true));
        if (run_node(progress, i, error) < 0)
            return -EINVAL;
        json_object *found =
            json_member(json_member(progress->layers[i].row.facts, "settings"), "onbuild");
        JSON_FOREACH(trigger, found) {
            if (!json_object_is_type(trigger, json_type_string))
                return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the ONBUILD of %s is not text",
                                 name);
        }
        if (json_length(found) > 0)
            json_object_object_add(triggers, name, json_object_get(found));
    }
    if (json_object_object_length(triggers) == known)
        return 0;
    json_object_object_add(order, "triggers", TAKE(triggers));
    return 1;
}

static int plan_with_images(Progress *progress, Error *error) {
    const Build *build = progress->build;

    if (json_member(build->order, "context") &&
        upload_find(build->project_id, json_string(build->order, "context"), &progress->context,
                    error) < 0)
        return -ENOENT;
    for (;;) {
        int r = plan_dockerfile(progress, error) < 0 ? -EINVAL : provide_images(progress, error);
        if (r <= 0)
            return r;
        for (size_t i = 0; i < NODES_MAX; i++)
            disk_done(&progress->layers[i]);
        json_object_put(TAKE(progress->nodes));
    }
}

static int plan(Progress *progress, Error *error) {
    json_object *order = progress->build->order;

    if (json_member(order, "nodes")) {
        progress->nodes = json_object_get(json_member(order, "nodes"));
    } else if (!json_member(order, "dockerfile")) {
        AUTO_FREE char *title =
            text_format("%s%.200s%s", json_member(order, "archive") ? "the archive" : "FROM ",
                        json_string(order, "image"), json_string(order, "sandbox"));
        json_object *node = JSON_PACK({"title", json_str(title)});
        JSON_COPY(node, order, "image", "archive", "sandbox");
        progress->nodes = json_array_of(node);
    } else if (plan_with_images(progress, error) < 0) {
        return -EINVAL;
    }
    size_t count = json_length(progress->nodes);
    return count >= 1 && count <= NODES_MAX
               ? 0
               : ERROR_SET(error, ERR_TOO_LARGE, "a build may have %d steps", NODES_MAX);
}

/* They are part of the keys, so a layer that has data from before it was marked is made anew. */
static int find_markings(Progress *progress, Error *error) {
    static const char *const lists[] = {"secrets", "registry_secrets"};
    const Build *build = progress->build;
    AUTO_JSON json_object *markings = json_array();

    for (size_t i = 0; i < COUNT(lists); i++) {
        const Access access = {build->project_id, NULL, json_member(build->order, "egress"),
                               json_member(build->order, lists[i])};
        AUTO_JSON json_object *regime = NULL;

        /* The first has shown the rules already. */
        if (i > 0 && !access.secrets)
            continue;
        if (egress_preview(&access, &regime, error) < 0)
            return -EIO;
        json_object *policy = json_member(regime, "policy");
        json_extend(markings, json_member(policy, "narrow"));
        json_extend(markings, json_member(json_member(policy, "project_ceiling"), "narrow"));
        json_extend(markings, json_member(regime, "marked"));
    }
    progress->markings = json_length(markings) > 0 ? TAKE(markings) : NULL;
    return 0;
}

int steps_run(Build *build, Error *error) {
    CLEANUP(progress_free) Progress *progress = NEW(Progress);
    int64_t usual_mib = default_size().disk_mib;
    int64_t memory_mib = build->row.memory_mib;
    int64_t disk_mib = json_integer(build->order, "disk_mib");

    progress->build = build;
    progress->own_images = json_empty();
    progress->disk_mib = disk_mib ? disk_mib : usual_mib;
    /* A workshop's own disk holds an image's packed layers, and the unpacked context. */
    progress->options =
        (SandboxOptions){build->project_id, .cpus = build->row.cpus,
                         .memory_mib = memory_mib >= WORKSHOP_MEMORY_MIB_MIN ? memory_mib : 0,
                         .disk_mib = disk_mib > usual_mib ? disk_mib : 0};
    if (find_markings(progress, error) < 0 || plan(progress, error) < 0)
        return -EINVAL;

    size_t count = json_length(progress->nodes);
    for (size_t i = 0; i < count; i++)
        if (!progress->layers[i].row.json && run_node(progress, i, error) < 0)
            return -EINVAL;
    return publish_layer(build, &progress->layers[count - 1], progress->disk_mib, error);
}
