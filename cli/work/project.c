/* Makes a sandbox from a project file and a repository. */
#include "cli/work/project.h"

#include <libgen.h>

#include "cli/base/terminal.h"
#include "cli/commands/sandboxes.h"
#include "cli/exec/execute.h"
#include "cli/exec/tunnel.h"
#include "cli/templates/build.h"
#include "cli/work/setup.h"
#include "cli/work/trust.h"

/* A download in a home that is itself a repository must not take that along. The path is that of a
 * file which has led here, or NULL. */
static int check_meant(const Project *project, const char *path, Error *error) {
    AUTO_FREE char *home = realpath(getenv_or("HOME", "/"), NULL);
    const char *below = home ? after_prefix(home, project->top) : NULL;
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    const char *name = real ? after_prefix(real, project->top) : NULL;

    if (project->arguments->values[OPTION_TRUST])
        return 0;
    if (below && (!*below || *below == '/'))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "the repository here is %s, which has your whole home; run `git init` in "
                         "the project, or add --trust",
                         project->top);
    if (name && strchr(name + 1, '/') &&
        GIT(IN(project->top), error, "--literal-pathspecs", "ls-files", "--error-unmatch", "--",
            real) < 0)
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "%s would send the repository %s, which does not track it; run `git add` "
                         "or `git init`, or add --trust",
                         path, project->top);
    return 0;
}

int project_open(Project *project, bool sends, Error *error) {
    const Arguments *arguments = project->arguments;
    const char *path = arguments->values[OPTION_PROJECT_FILE];
    AUTO_FREE char *copy = must(strdup(sends || !path ? "." : path));
    const char *directory = dirname(copy);
    ProjectFile *file = &project->file;

    if (sends || path) {
        project->top = repository_find(directory);
        project->has_git = project->top;
        project->top = project->top ? project->top : realpath(directory, NULL);
        if (!project->top)
            return ERROR_ERRNO(error, negative_errno(), "cannot read %s", path ? path : ".");
        if (project_file_load(project->top, path, file, error) < 0)
            return -EINVAL;
    }
    if (arguments->values[OPTION_TEMPLATE] || arguments->values[OPTION_SNAPSHOT]) {
        free(TAKE(file->dockerfile));
        strings_done(&file->options.all[OPTION_TEMPLATE]);
        file->options.values[OPTION_TEMPLATE] = NULL;
    }
    arguments_extend(&project->options, &file->options);
    arguments_extend(&project->options, arguments);
    if (sandbox_pack(&project->options, &project->wanted, error) < 0 ||
        ((sends || (project->has_git && (file->setup.count > 0 || file->dockerfile))) &&
         repository_open(project->api, project->has_git ? project->top : NULL, &project->repository,
                         error) < 0))
        return -EINVAL;
    if (project->repository.count > 0 && check_meant(project, sends ? NULL : path, error) < 0)
        return -EINVAL;
    project->sends = sends || (project->has_git && file->setup.count > 0);
    return trust_check(file, arguments, error);
}

void project_done(Project *project) {
    free(project->top);
    project_file_done(&project->file);
    repository_done(&project->repository);
    arguments_done(&project->options);
    json_object_put(project->wanted);
}

void project_show_ports(const Project *project, const char *id) {
    Error error;

    for (size_t i = 0; i < project->file.ports.count; i++) {
        const char *port = project->file.ports.items[i];
        AUTO_FREE char *link = NULL;

        int r = port_link(project->api, id, (uint16_t)strtoul(port, NULL, 10), &(Arguments){0},
                          &link, &error);
        say("port %s: %s", port, r < 0 ? error.message : link);
    }
}

/* A Dockerfile */

/* Yields the paths that git does not ignore, with their directories. */
static int list_unignored(const Repository *repository, json_object **ret, Error *error) {
    AUTO_JSON json_object *paths = json_empty();

    for (const Module *module = repository->modules;
         module < repository->modules + repository->count; module++) {
        AUTO_BUFFER Buffer names = {0};
        if (git_run(&(Program){module->directory, ARGV(module->index_variable)},
                    ARGV("ls-files", "-z"), &names, error) < 0)
            return -EIO;
        for (const char *name = NULL; (name = list_next(&names, name));) {
            AUTO_FREE char *path = text_format("%s/%s", module->path, name);
            for (char *slash; (slash = strrchr(path, '/')); *slash = '\0')
                json_object_object_add(paths, path + strlen("./"), json_boolean(true));
        }
    }
    *ret = TAKE(paths);
    return 0;
}

static int build_template(const Project *project, Error *error) {
    static const Option passed[] = {
        OPTION_ALLOW,    OPTION_DENY,     OPTION_ASK,           OPTION_INTERNET, OPTION_PROFILE,
        OPTION_POLICY,   OPTION_SECRET,   OPTION_CPUS,          OPTION_MEMORY,   OPTION_DISK,
        OPTION_NO_CACHE, OPTION_TRIPWIRE, OPTION_EGRESS_BUDGET, OPTION_NARROW};
    AUTO_FREE char *path = text_format("%s/%s", project->top, project->file.dockerfile);
    AUTO_ARGUMENTS Arguments build = {0};
    AUTO_JSON json_object *only = NULL;

    for (size_t i = 0; i < COUNT(passed); i++)
        for (size_t j = 0; j < project->options.all[passed[i]].count; j++)
            arguments_add(&build, passed[i], project->options.all[passed[i]].items[j]);
    arguments_add(&build, OPTION_FILE, path);
    STRINGS_ADD(&build.operands, json_string(project->wanted, "template"), project->top);
    if (project->has_git && list_unignored(&project->repository, &only, error) < 0)
        return -EIO;
    return template_build(project->api, &build, only, error);
}

/* Another checkout may have another Dockerfile. */
static void name_template(const Project *project) {
    AUTO_FREE char *both = text_format("%s\n%s", project->top, project->file.dockerfile);
    AUTO_FREE char *own = name_from(strrchr(project->top, '/'), 40);
    char digest[DIGEST_TEXT_SIZE];

    digest_text(both, digest);
    AUTO_FREE char *name = text_format("%s-%.12s", own, digest);
    json_object_object_add(project->wanted, "template", json_str(name));
}

/* Creating */

typedef struct Creation {
    Project *project;
    Guest *guest;
    uint64_t unattended;
    json_object *manifest; /* of everything */
    bool is_unfinished;    /* the sandbox has no name yet, and goes if this process does */
} Creation;

static int order(Creation *creation, const char *snapshot, bool is_finished, Error *error) {
    AUTO_JSON json_object *wanted = json_empty();
    AUTO_JSON json_object *sandbox = NULL;

    json_merge(wanted, creation->project->wanted);
    if (snapshot) {
        json_object_object_del(wanted, "template");
        json_object_object_add(wanted, "snapshot", json_str(snapshot));
    }
    if (!is_finished)
        json_object_object_del(wanted, "name");
    creation->is_unfinished = !is_finished;
    int r =
        sandbox_create(creation->project->api, wanted,
                       is_finished ? creation->unattended : UNATTENDED_TIMEOUT, &sandbox, error);
    if (r >= 0)
        guest_identify(creation->guest, sandbox);
    return r;
}

/* It makes the sandbox too if there is none yet, once the slow part here is over. */
static int send_state(Creation *creation, const char *snapshot, json_object *earlier,
                      json_object *manifest, Error *error) {
    AUTO_FREE char *directory = NULL;

    if (sending_prepare(&creation->project->repository, earlier, manifest, &directory, error) < 0 ||
        (!*creation->guest->id && order(creation, snapshot, !directory, error) < 0))
        return -EIO;
    return directory && (sending_upload(creation->guest, directory, error) < 0 ||
                         sending_check_out(creation->guest, earlier, manifest, false, error) < 0)
               ? -EIO
               : 0;
}

static int create_with_setup(Creation *creation, Error *error) {
    Project *project = creation->project;
    CLEANUP(setup_done) Setup setup = {&project->file, &project->repository};
    const char *template = json_string(project->wanted, "template");
    /* A snapshot would have copies of the volumes, and one that is named is not setup's to replace.
     */
    bool caches =
        !json_member(project->wanted, "volumes") && !json_member(project->wanted, "snapshot");
    AUTO_JSON json_object *narrow = NULL;

    if (setup_begin(&setup, project->api, project->wanted, error) < 0)
        return -EIO;
    AUTO_JSON json_object *record =
        caches && !project->options.values[OPTION_NO_CACHE]
            ? setup_recall(&setup, project->api, template, creation->manifest)
            : NULL;
    if (record) {
        int r = send_state(creation, json_string(record, "snapshot"),
                           json_member(record, "manifest"), creation->manifest, error);
        if (r >= 0 || *creation->guest->id ||
            !(error_is(error, ERR_SNAPSHOT_NOT_FOUND) || error_is(error, ERR_MEMORY_UNUSABLE) ||
              error_is(error, ERR_SNAPSHOT_DAMAGED)))
            return r;
    }
    if ((project->file.dockerfile && build_template(project, error) < 0) ||
        setup_narrow(&setup, creation->manifest, &narrow, error) < 0 ||
        send_state(creation, NULL, NULL, narrow, error) < 0 ||
        setup_run(&project->file, creation->guest, error) < 0 ||
        sending_check_out(creation->guest, narrow, narrow, true, error) < 0)
        return -EIO;
    if (caches)
        setup_remember(&setup, creation->guest, template, narrow);
    return send_state(creation, NULL, narrow, creation->manifest, error);
}

static int create(Creation *creation, Error *error) {
    Project *project = creation->project;
    Guest *guest = creation->guest;
    bool has_setup = project->file.setup.count > 0;

    if (project->file.dockerfile)
        name_template(project);
    if (project->repository.count > 0 && repository_capture(&project->repository, error) < 0)
        return -EIO;
    guest->directory = text_format("~/%s", project->sends ? project->repository.name : "");
    if (project->sends) {
        const Module *top = project->repository.modules;
        guest->base = must(strdup(top->state));
        guest->start = must(strdup(top->head ? top->head : top->state));
        guest_label(guest, json_member(project->wanted, "labels"));
        if (manifest_make(&project->repository, &creation->manifest, error) < 0)
            return -EIO;
    }
    if (project->sends && has_setup)
        return create_with_setup(creation, error);
    if (project->file.dockerfile && build_template(project, error) < 0)
        return -EIO;
    if (project->sends)
        return send_state(creation, NULL, NULL, creation->manifest, error);
    return order(creation, NULL, !has_setup, error) < 0 ? -EIO
                                                        : setup_run(&project->file, guest, error);
}

int project_create(Project *project, uint64_t unattended, Guest *guest, Error *error) {
    Creation creation = {project, guest, unattended};

    guest->api = project->api;
    int r = create(&creation, error);
    json_object_put(creation.manifest);
    repository_done(&project->repository);
    if (r >= 0 && creation.is_unfinished)
        r = sandbox_request(
            project->api, guest->id, "PATCH", "",
            JSON_PACK({"name", json_object_get(json_member(project->wanted, "name"))},
                      {"unattended_timeout_ms", json_int((int64_t)(unattended / MSEC))}),
            NULL, error);
    if (r < 0 && *guest->id) {
        interrupts_block();
        sandbox_delete(project->api, guest->id, &(Error){0});
    }
    return r;
}
