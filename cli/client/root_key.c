/* How root on the host runs a command in a project that is not its own. */
#include "cli/client/root_key.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "cli/base/admin.h"
#include "cli/base/output.h"
#include "services/common/id.h"

#define CALL_TIMEOUT (60 * SEC)

static const char *command;
static json_object *target;      /* for "project.enter", until that has been called */
static json_object *project_key; /* its answer */
static Installation key_installation;
static pid_t revoker_pid;
static int revoker_pipe = -EBADF;

void root_key_keep(void) {
    json_object_put(TAKE(project_key));
}

/* A key that cannot be ended now expires, and nobody else has it meanwhile. */
void root_key_revoke(void) {
    if (revoker_pid > 0) {
        closep(&revoker_pipe);
        while (waitpid(revoker_pid, NULL, 0) < 0 && errno == EINTR)
            continue;
        revoker_pid = 0;
    } else if (json_member(project_key, "id")) {
        installation_call(&key_installation, "project.leave",
                          JSON_PACK({"id", json_str(json_string(project_key, "id"))}), NULL,
                          CALL_TIMEOUT, NULL, &(Error){0});
    }
    json_object_put(TAKE(project_key));
    json_object_put(TAKE(target));
}

_Noreturn static void revoke_at_eof(int pipe) {
    sigset_t all;

    /* An interrupt goes to the whole job, and must end only the parent. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    poll(&(struct pollfd){.fd = pipe}, 1, -1);
    root_key_revoke();
    _exit(EXIT_SUCCESS);
}

int root_key_fork_revoker(Error *error) {
    int ends[2];

    if (!json_member(project_key, "id"))
        return 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot make a pipe");
    AUTO_CLOSE int reading = ends[0];
    AUTO_CLOSE int writing = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return ERROR_ERRNO(error, negative_errno(),
                           "cannot start the process that ends root's key");
    if (pid == 0) {
        closep(&writing);
        revoke_at_eof(reading);
    }
    revoker_pid = pid;
    revoker_pipe = take_fd(&writing);
    return 0;
}

void root_select_sandbox(const char *id) {
    root_key_revoke();
    if (id_is_valid(id))
        target = JSON_PACK({"command", json_str(command)}, {"sandbox", json_str(id)});
}

void root_select_project(const char *organisation, const char *project) {
    root_key_revoke();
    target = JSON_PACK({"command", json_str(command)}, {"organisation", json_str(organisation)},
                       {"project", json_str(project)});
}

/* What may be the id of the sandbox that the command is about, allocated. */
static char *named_sandbox(const Arguments *arguments) {
    const char *synopsis = arguments->command->synopsis ? arguments->command->synopsis : "";
    const char *option = arguments->values[OPTION_SANDBOX];

    if (after_prefix(synopsis, "ID") && arguments->operands.count > 0)
        return must(strdup(arguments->operands.items[0]));
    for (size_t i = 0; after_prefix(synopsis, "[ID:]") && i < arguments->operands.count; i++) {
        const char *operand = arguments->operands.items[i];
        if (strcspn(operand, ":/") == ID_LENGTH && operand[ID_LENGTH] == ':')
            return must(strndup(operand, ID_LENGTH));
    }
    return must(strdup(option ? option : ""));
}

int root_select_from_arguments(const Arguments *arguments, Error *error) {
    const char *organisation = arguments->values[OPTION_ORGANISATION];
    const char *project = arguments->values[OPTION_PROJECT];
    AUTO_FREE char *sandbox = named_sandbox(arguments);

    command = arguments->command->name;
    if (!arguments->command->in_any_project || (!organisation && !project)) {
        root_select_sandbox(sandbox);
        return 0;
    }
    if (!organisation && !api_is_local(arguments->values[OPTION_STATE_DIR]))
        return setenv("BULKHEAD_PROJECT", project, 1);
    root_select_project(organisation, project);
    return require_local_root(arguments, "--organisation", error);
}

int root_key_acquire(Api *api, Error *error) {
    /* The target stays after a failure, so that no later request goes to root's own project. */
    if (target && installation_call(&api->installation, "project.enter", json_object_get(target),
                                    NULL, CALL_TIMEOUT, &project_key, error) < 0)
        return -EIO;
    json_object_put(TAKE(target));
    if (!json_member(project_key, "key"))
        return 0;
    key_installation = api->installation;
    free(api->key);
    api->key = must(strdup(json_string(project_key, "key")));
    api->renewable = false;
    return 0;
}

int require_local_root(const Arguments *arguments, const char *subject, Error *error) {
    if (api_is_local(arguments->values[OPTION_STATE_DIR]))
        return 0;
    return ERROR_SET(error, ERR_PERMISSION_DENIED,
                     "%s is for root on the host, and no API key will do; run it there with sudo, "
                     "without BULKHEAD_URL and BULKHEAD_API_KEY",
                     subject);
}

int root_list_all(const Arguments *arguments, const char *method, json_object *params,
                  json_object **ret, Error *error) {
    AUTO_JSON json_object *wanted = params;
    AUTO_JSON json_object *rows = json_array();

    if (require_local_root(arguments, "--all-projects", error) < 0)
        return -EPERM;
    do {
        AUTO_JSON json_object *page = NULL;
        if (admin_call_api(arguments, method, json_object_get(wanted), &page, error) < 0)
            return -EINVAL;
        json_array_extend(rows, json_member(page, "rows"));
        json_object_object_add(wanted, "cursor", json_object_get(json_member(page, "next_cursor")));
    } while (json_member(wanted, "cursor"));
    *ret = TAKE(rows);
    return 0;
}
