/* `bulkhead create`, `run` and `work`. */
#include <inttypes.h>

#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/client/names.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "cli/exec/execute.h"
#include "cli/work/agents.h"
#include "cli/work/project.h"
#include "services/common/quantity.h"

#define AUTO_GUEST CLEANUP(guest_done)

static int create(Project *project, uint64_t unattended, Guest *guest, Error *error) {
    interrupts_catch();
    int r = project_create(project, unattended, guest, error);
    if (r < 0)
        agent_explain_missing(project->api, project->wanted, error);
    return r;
}

/* In the repository, if the guest has one and no --cwd says otherwise. */
static int execute_in(const Guest *guest, const Arguments *arguments, Session *session,
                      char *const *words, Error *error) {
    AUTO_ARGUMENTS Arguments options = {0};

    if (guest->base)
        arguments_add(&options, OPTION_CWD, guest->directory);
    arguments_extend(&options, arguments);
    session->follower = (Follower){guest->api, guest->id};
    return execute(&options, session, words, error);
}

int command_create(const Arguments *arguments, Error *error) {
    AUTO_API Api api = {0};
    AUTO_PROJECT Project project = {&api, arguments};
    AUTO_GUEST Guest guest = {0};

    if (api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        project_open(&project, false, error) < 0 || create(&project, 0, &guest, error) < 0)
        return -EINVAL;
    project_show_ports(&project, guest.id);
    puts(guest.id);
    return EXIT_SUCCESS;
}

int command_run(const Arguments *arguments, Error *error) {
    AUTO_API Api api = {0};
    AUTO_PROJECT Project project = {&api, arguments};
    AUTO_GUEST Guest guest = {0};
    Error cleanup;

    if (execute_check(arguments, arguments->operands.items, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        project_open(&project, false, error) < 0 ||
        create(&project, UNATTENDED_TIMEOUT, &guest, error) < 0)
        return -EINVAL;
    project_show_ports(&project, guest.id);
    int r = interrupted
                ? EXIT_FAILURE
                : execute_in(&guest, arguments, &(Session){0}, arguments->operands.items, error);
    if (r == EXIT_SUCCESS && arguments->values[OPTION_BACKGROUND] && !interrupted &&
        (r = sandbox_request(&api, guest.id, "PATCH", "",
                             JSON_PACK({"unattended_timeout_ms", json_int(0)}), NULL, error)) >=
            0) {
        puts(guest.id);
        return r;
    }

    interrupts_block();
    if (sandbox_delete(&api, guest.id, &cleanup) >= 0 || error_is(&cleanup, ERR_NOT_FOUND))
        return r;
    say("%s", cleanup.message);
    say("the sandbox may be left; delete it with `bulkhead rm %s`", guest.id);
    return r < 0 ? r : ERROR_SET(error, ERR_INTERNAL, "the command itself ended with status %d", r);
}

/* `work` */

typedef struct Work {
    Project project;
    char *name;
    char *const *words; /* NULL for a shell */
    const char *program;
} Work;

static void work_done(Work *work) {
    project_done(&work->project);
    free(work->name);
}

static int choose_name(Work *work, Error *error) {
    const Arguments *arguments = work->project.arguments;
    Project *project = &work->project;

    if (arguments->own_operands == 0) {
        AUTO_FREE char *top = repository_find(".");
        if (repository_open(project->api, top, &project->repository, error) < 0)
            return -EINVAL;
        const char *branch = project->repository.modules->branch;
        AUTO_FREE char *both = text_format("%s-%s", project->repository.name,
                                           branch ? branch + strlen("refs/heads/") : "");
        work->name = name_from(both, NAME_LENGTH_MAX - strlen("-64"));
        repository_done(&project->repository);
        return 0;
    }
    work->name = must(strdup(arguments->operands.items[0]));
    const char *last_dot = strrchr(work->name, '.');
    if (strstr(work->name, "..") || (last_dot && (!last_dot[1] || streq(last_dot, ".lock"))))
        return ERROR_SET(error, ERR_USAGE, "git takes no branch called bulkhead/%.64s", work->name);
    return name_check("sandbox", work->name, error);
}

static int attach(const Guest *guest, const char *secret, Error *error) {
    AUTO_FREE char *suffix = text_format("/secrets/%s", secret ? secret : "");

    return secret ? sandbox_request(guest->api, guest->id, "PUT", suffix, json_empty(), NULL, error)
                  : 0;
}

/* The agent's key comes last, so that it is no part of what setup is cached by. */
static int begin(Work *work, bool has_name, Guest *guest, Error *error) {
    Project *project = &work->project;
    const char *secret = NULL;

    if (project_open(project, true, error) < 0 ||
        agent_choose_secret(project->api, work->program, project->wanted, &secret, error) < 0)
        return -EINVAL;
    json_object_object_del(project->wanted, "count");
    if (has_name)
        json_object_object_add(project->wanted, "name", json_str(work->name));
    if (agent_is_known(work->program) && !json_member(project->wanted, "template") &&
        !project->file.dockerfile)
        json_object_object_add(project->wanted, "template", json_str("agents"));
    return create(project, has_name ? 0 : UNATTENDED_TIMEOUT, guest, error) < 0
               ? -EINVAL
               : attach(guest, secret, error);
}

/* Two repositories may each have a task of one name. */
static int check_same_repository(Work *work, const Guest *guest, Error *error) {
    Repository *repository = &work->project.repository;
    AUTO_FREE char *top = repository_find(".");

    int r = top ? repository_open(guest->api, top, repository, error) : 0;
    if (r >= 0 && top)
        r = guest_check_origin(guest, repository->modules, error);
    repository_done(repository);
    return r;
}

static int go_on(Work *work, json_object *sandbox, Guest *guest, Error *error) {
    static const Option for_new_ones[] = {
        OPTION_TEMPLATE,     OPTION_CPUS,     OPTION_MEMORY,        OPTION_DISK,
        OPTION_VOLUME,       OPTION_ALLOW,    OPTION_DENY,          OPTION_ASK,
        OPTION_INTERNET,     OPTION_PROFILE,  OPTION_POLICY,        OPTION_SECRET,
        OPTION_PROJECT_FILE, OPTION_TRIPWIRE, OPTION_EGRESS_BUDGET, OPTION_NARROW};
    Api *api = work->project.api;
    const char *state = json_string(sandbox, "state");
    const char *secret = NULL;

    if (guest_from(api, sandbox, guest, error) < 0 ||
        check_same_repository(work, guest, error) < 0 ||
        agent_choose_secret(api, work->program, sandbox, &secret, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT(for_new_ones); i++)
        if (work->project.arguments->values[for_new_ones[i]])
            say("%s exists, so %s has no effect", guest->name, option_name(for_new_ones[i]));
    if (!streq(state, "running") &&
        sandbox_request(api, guest->id, "POST", streq(state, "failed") ? "/reboot" : "/resume",
                        NULL, NULL, error) < 0)
        return -EIO;
    return attach(guest, secret, error);
}

static int start_in_forks(const Work *work, Guest *guest, json_object *forks, Error *error) {
    AUTO_ARGUMENTS Arguments options = {0};

    arguments_extend(&options, work->project.arguments);
    arguments_add(&options, OPTION_BACKGROUND, "");
    for (size_t i = 0; i < json_object_array_length(forks); i++) {
        json_object *fork = json_object_array_get_idx(forks, i);
        Session session = {0};

        TEXT_COPY(guest->id, json_string(fork, "id"));
        int r = work->words ? execute_in(guest, &options, &session, work->words, error) : 0;
        if (r != 0)
            return r;
        print_line(work->words ? "%s %" PRId64 : "%s", json_string(fork, "name"),
                   session.follower.pid);
    }
    return EXIT_SUCCESS;
}

static int by_name(const void *a, const void *b) {
    return strverscmp(json_string(*(json_object *const *)a, "name"),
                      json_string(*(json_object *const *)b, "name"));
}

static int begin_several(Work *work, Error *error) {
    Api *api = work->project.api;
    AUTO_JSON json_object *answer = NULL;
    AUTO_JSON json_object *forks = json_array();
    AUTO_GUEST Guest guest = {0};
    uint64_t count = 0;

    if (parse_count(work->project.arguments->values[OPTION_COPIES], &count, error) < 0 ||
        count < 1 || count > 64)
        return ERROR_SET(error, ERR_USAGE, "--count must be from 1 to 64");
    int r = begin(work, false, &guest, error);
    if (r >= 0)
        r = sandbox_request(
            api, guest.id, "POST", "/fork",
            JSON_PACK({"count", json_int((int64_t)count)}, {"name", json_str(work->name)}), &answer,
            error);
    if (*guest.id)
        sandbox_delete(api, guest.id, &(Error){0});
    json_array_extend(forks, json_member(answer, "sandboxes"));
    json_object_array_sort(forks, by_name);
    return r < 0 ? r : start_in_forks(work, &guest, forks, error);
}

int command_work(const Arguments *arguments, Error *error) {
    bool has_words = arguments->operands.count > arguments->own_operands;
    bool detaches = arguments->values[OPTION_BACKGROUND];
    Session session = {.input = !detaches,
                       .terminal = !detaches && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)};
    AUTO_API Api api = {0};
    CLEANUP(work_done)
    Work work = {{&api, arguments},
                 .words = has_words ? arguments->operands.items + arguments->own_operands : NULL};
    AUTO_JSON json_object *sandbox = NULL;
    AUTO_GUEST Guest guest = {0};

    work.program = has_words ? work.words[0] : NULL;
    if ((has_words && execute_check(arguments, work.words, error) < 0) ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        choose_name(&work, error) < 0)
        return -EINVAL;
    if (arguments->values[OPTION_COPIES])
        return begin_several(&work, error);
    if (sandbox_named(&api, work.name, &sandbox, error) < 0 ||
        (sandbox ? go_on(&work, sandbox, &guest, error) : begin(&work, true, &guest, error)) < 0)
        return -EINVAL;
    project_show_ports(&work.project, guest.id);
    if (detaches && !has_words)
        return EXIT_SUCCESS;

    int r = execute_in(&guest, arguments, &session, work.words, error);
    if (r == EXIT_SUCCESS && detaches)
        print_line("%s %" PRId64, work.name, session.follower.pid);
    else if (r >= 0 && isatty(STDERR_FILENO))
        say("`bulkhead diff %s` shows the work, and `bulkhead pull %s` brings it here", work.name,
            work.name);
    return r;
}
