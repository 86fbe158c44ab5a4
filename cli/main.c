/* bulkhead(1). */
#include "cli/base/host_commands.h"
#include "cli/base/spelling.h"
#include "cli/base/terminal.h"
#include "cli/client/root_key.h"
#include "cli/commands/commands.h"
#include "cli/commands/contexts.h"
#include "cli/commands/evidence.h"
#include "cli/commands/policy.h"
#include "cli/commands/selection.h"
#include "services/common/files.h"

#define ENV_OPTIONS (WITH(ENV) | WITH(ENV_FILE))
#define SIZE_OPTIONS (WITH(CPUS) | WITH(MEMORY) | WITH(DISK))
#define TIMER_OPTIONS                                                                              \
    (WITH(IDLE_TIMEOUT) | WITH(IDLE_ACTION) | WITH(AUTO_WAKE) | WITH(MAX_LIFETIME) |               \
     WITH(LIFETIME_ACTION))
#define CREATE_OPTIONS                                                                             \
    (WITH(TEMPLATE) | WITH(SNAPSHOT) | WITH(BOOT) | SIZE_OPTIONS | TIMER_OPTIONS | WITH(LABEL) |   \
     ENV_OPTIONS | POLICY_OPTIONS | WITH(SECRET) | WITH(SECRET_RATE) | WITH(VOLUME))
#define SCOPE_OPTIONS (WITH(SCOPE) | WITH(SANDBOX))
#define USER_OPTIONS (WITH(USER) | WITH(CWD))
#define EXEC_OPTIONS                                                                               \
    (USER_OPTIONS | WITH(TIMEOUT) | WITH(INTERACTIVE) | WITH(TTY) | WITH(BACKGROUND))
#define FILE_OPTIONS (WITH(PROJECT_FILE) | WITH(TRUST))
#define SHARE_OPTIONS (WITH(WITH) | WITH(WHOLE_PROJECT) | WITH(REMOVE))
#define ANY_PROJECT .in_any_project = true

static int command_help(const Arguments *arguments, Error *error);

static const Command client_commands[] = {
    {"init", command_init, "Write a bulkhead.yaml for this repository", .options = WITH(FORCE)},
    {"work", command_work, "Run an agent or a shell on this repository, in a sandbox of that name",
     "[NAME] [-- COMMAND...]", 0, MANY,
     ((CREATE_OPTIONS | EXEC_OPTIONS) & ~(WITH(SNAPSHOT) | WITH(BOOT) | WITH(CWD) | WITH(USER))) |
         FILE_OPTIONS | WITH(COPIES) | WITH(NO_CACHE),
     .runs_command = true,
     .remark =
         "If the sandbox exists, the command runs there. NAME defaults to REPOSITORY-BRANCH."},
    {"diff", command_diff, "Show what has changed in a sandbox since `work` or `push`", "ID", 1, 1,
     WITH(STAT)},
    {"pull", command_pull, "Bring a sandbox's work here, as the branch bulkhead/NAME", "ID", 1, 1,
     WITH(FORCE)},
    {"push", command_push, "Merge this branch's newer commits into a sandbox's work", "ID", 1, 1},
    {"run", command_run, "Run a command in a new sandbox, then delete the sandbox", "-- COMMAND...",
     1, MANY, CREATE_OPTIONS | EXEC_OPTIONS | FILE_OPTIONS | WITH(NAME), .runs_command = true},
    {"create", command_create, "Create a sandbox and print its id",
     .options = CREATE_OPTIONS | FILE_OPTIONS | WITH(NAME)},
    {"exec", command_exec, "Run a command in a sandbox", "ID -- COMMAND...", 2, MANY,
     EXEC_OPTIONS | ENV_OPTIONS | WITH(LABEL), .runs_command = true, .by_label = true,
     .remark = "With --label in place of ID, it runs in each such sandbox in turn."},
    {"shell", command_shell, "Open a login shell in a sandbox", "ID", 1, 1,
     USER_OPTIONS | ENV_OPTIONS, .runs_command = true},
    {"ssh", command_ssh, "Connect to a sandbox with ssh", "ID [-- COMMAND...]", 1, MANY,
     WITH(USER) | WITH(TTY) | WITH(STDIO), .runs_command = true},
    {"ssh-config", command_ssh_config, "Print what ~/.ssh/config needs to reach NAME.bulkhead"},
    {"ps", command_ps, "List the commands that a sandbox remembers", "ID", 1, 1, WITH(JSON)},
    {"attach", command_attach, "Print a command's output from its start, and follow it", "ID PID",
     2, 2, WITH(INTERACTIVE), .runs_command = true},
    {"wait", command_wait, "Wait for a command to end", "ID PID", 2, 2, .runs_command = true},
    {"kill", command_kill, "Kill a command and all that it has started", "ID PID", 2, 2,
     WITH(SIGNAL)},
    {"cp", command_cp, "Copy files and trees into a sandbox, or out of one", "[ID:]FROM... [ID:]TO",
     2, MANY, WITH(USER) | WITH(EXCLUDE) | WITH(UNSAFE_LINKS) | WITH(NO_LANDLOCK),
     .remark = "In place of the local path, - is a stream of tar."},
    {"forward", command_forward, "Pass local TCP connections to a sandbox's port",
     "ID [[HOST:]LOCAL:]PORT", 2, 2},
    {"url", command_url, "Print the address of a sandbox's HTTP port, with its token", "ID PORT", 2,
     2, WITH(RENEW) | WITH(EXPIRES) | WITH(HOST_HEADER) | WITH(FRAME)},
    {"mcp", command_mcp, "Serve the Model Context Protocol on standard input and output",
     .options = CREATE_OPTIONS | WITH(SANDBOXES)},
    {"ls", command_ls, "List the project's sandboxes",
     .options =
         WITH(LABEL) | WITH(STATE) | WITH(PERSON) | WITH(ALL_PROJECTS) | WITH(QUIET) | WITH(JSON),
     ANY_PROJECT},
    {"inspect", command_inspect, "Describe a sandbox", "ID", 1, 1, WITH(JSON)},
    {"usage", command_usage, "Show a sandbox's use of CPU, memory and disk", "ID", 1, 1,
     WITH(JSON)},
    {"reboot", command_reboot, "Boot a sandbox again from its disk", "ID", 1, 1},
    {"resize", command_resize, "Reboot a sandbox with other CPUs, memory or a larger disk", "ID", 1,
     1, SIZE_OPTIONS, .remark = "What is not given stays as it is."},
    {"rm", command_rm, "Delete sandboxes", "ID...", 1, MANY, WITH(LABEL), .by_label = true},
    {"pause", command_pause, "Stop a sandbox's CPUs, keeping its memory on the host", "ID", 1, 1},
    {"suspend", command_suspend, "Store sandboxes durably, and free all else that they use",
     "ID...", 1, MANY, WITH(LABEL), .by_label = true},
    {"resume", command_resume, "Continue a paused or suspended sandbox", "ID", 1, 1},
    {"set", command_set, "Change a sandbox's name, labels or timers", "ID", 1, 1,
     TIMER_OPTIONS | WITH(NAME) | WITH(LABEL) | WITH(REMOVE_LABEL),
     .remark = "The defaults are those of a new sandbox. What is not given here stays as it is."},
    {"fork", command_fork, "Copy a sandbox with its running processes, and print the ids", "ID", 1,
     1, WITH(COPIES) | TIMER_OPTIONS | WITH(NAME) | WITH(LABEL) | ENV_OPTIONS,
     .remark = "What is not given is copied from the sandbox. Several copies are NAME-1, NAME-2 "
               "and so on."},
    {"rollback", command_rollback, "Take a sandbox back to a snapshot", "ID SNAPSHOT", 2, 2,
     WITH(BOOT) | WITH(WITH_VOLUMES)},
    {"share", command_share, "Open a sandbox of yours to other users", "ID", 1, 1, SHARE_OPTIONS},
    {"handover", command_handover, "Give a user's sandbox to another user", "ID", 1, 1, WITH(TO)},
    {"quarantine", command_quarantine, "Cut a sandbox off and keep it, and print its snapshot's id",
     "ID", 1, 1},
    {"changes", command_changes, "List the files that differ from a sandbox's template",
     "ID [PATH]", 1, 2, WITH(EARLIER_SNAPSHOT) | WITH(PATCH) | WITH(SKIP) | WITH(JSON)},
    {"release", command_release, "End a sandbox's quarantine", "ID", 1, 1},
    {"widen", command_widen, "Lift the marks that have narrowed a sandbox's egress", "ID", 1, 1},
    {"snapshot", command_snapshot, "Store a sandbox's disk and memory, and print the snapshot's id",
     "ID", 1, 1, WITH(NAME) | WITH(EXPIRES)},
    {"snapshot ls", command_snapshot_ls, "List the project's snapshots",
     .options = WITH(SANDBOX) | WITH(JSON), ANY_PROJECT},
    {"snapshot inspect", command_snapshot_inspect, "Describe a snapshot", "SNAPSHOT", 1, 1,
     WITH(JSON), ANY_PROJECT},
    {"snapshot rm", command_snapshot_rm, "Delete snapshots", "SNAPSHOT...", 1, MANY, ANY_PROJECT},
    {"snapshot share", command_share, "Open a snapshot of yours to other users", "SNAPSHOT", 1, 1,
     SHARE_OPTIONS},
    {"snapshot handover", command_handover, "Give a user's snapshot to another user", "SNAPSHOT", 1,
     1, WITH(TO)},
    {"snapshot export", command_snapshot_export, "Write a snapshot to a file", "SNAPSHOT FILE", 2,
     2, ANY_PROJECT},
    {"snapshot import", command_snapshot_import, "Read an exported snapshot, and print its id",
     "FILE", 1, 1, WITH(NAME) | WITH(EXPIRES)},
    {"events", command_events, "Show how the project's sandboxes and snapshots have changed",
     .options = WITH(SANDBOX) | WITH(SINCE) | WITH(FOLLOW) | WITH(JSON), ANY_PROJECT},
    {"pool ls", command_pool_ls, "List the warm pools", .options = WITH(JSON), ANY_PROJECT},
    {"policy show", command_policy_show, "Print a sandbox's egress policy", "ID", 1, 1, WITH(JSON)},
    {"policy set", command_policy_set, "Replace a sandbox's egress policy", "ID", 1, 1,
     POLICY_OPTIONS},
    {"policy add", command_policy_add, "Add rules to a sandbox's egress policy", "ID", 1, 1,
     POLICY_OPTIONS},
    {"policy rm", command_policy_rm, "Take rules from a sandbox's egress policy", "ID", 1, 1,
     POLICY_OPTIONS},
    {"policy check", command_policy_check, "Explain what a policy decides, without any traffic",
     "[METHOD] URL", 1, 2, POLICY_OPTIONS | WITH(SECRET) | WITH(SANDBOX) | WITH(JSON)},
    {"policy suggest", command_policy_suggest, "Print the narrowest rules for what a sandbox tried",
     "ID", 1, 1, WITH(JSON)},
    {"policy ca", command_policy_ca, "Print the root certificate that sandboxes trust"},
    {"approval ls", command_approval_ls, "List the requests that wait for an approval",
     .options = WITH(SANDBOX) | WITH(ALL) | WITH(JSON), ANY_PROJECT},
    {"approval grant", command_approval_grant, "Let such a request pass, and others just like it",
     "APPROVAL", 1, 1, WITH(ONCE) | WITH(FOR), ANY_PROJECT},
    {"approval deny", command_approval_deny, "Refuse such a request, or take a grant back",
     "APPROVAL", 1, 1, ANY_PROJECT},
    {"approval watch", command_approval_watch, "Ask about each request as it arrives",
     .options = WITH(SANDBOX), ANY_PROJECT},
    {"secret set", command_secret_set, "Store or rotate a secret, whose value is on stdin", "NAME",
     1, 1, WITH(HOST) | WITH(RATE) | WITH(EXPIRES) | SCOPE_OPTIONS,
     .remark =
         "The kinds are header (the default), oauth-client, oauth-refresh, github-app, gcp, aws,\n"
         "identity, ssh, postgres and client-certificate. bulkhead(1) has the options of each."},
    {"secret test", command_secret_test, "Try a secret at its server, without a sandbox", "NAME", 1,
     1, WITH(TRY_PATH) | SCOPE_OPTIONS},
    {"secret ls", command_secret_ls, "List the secrets, without their values",
     .options = SCOPE_OPTIONS | WITH(JSON)},
    {"secret rm", command_secret_rm, "Revoke a secret", "NAME", 1, 1, SCOPE_OPTIONS},
    {"secret attach", command_secret_attach, "Let a sandbox use a secret", "ID NAME[=VAR]", 2, 2},
    {"secret detach", command_secret_detach, "Take a secret from a sandbox", "ID NAME", 2, 2},
    {"audit", command_audit, "Show the records of actions, egress and secrets, or verify the chain",
     "[verify]", 0, 1,
     WITH(SANDBOX) | WITH(SINCE) | WITH(UNTIL) | WITH(DENIED) | WITH(BY_KEY) | WITH(OF_SECRET) |
         WITH(PERSON) | WITH(ALL_PROJECTS) | WITH(FOLLOW) | WITH(JSON),
     ANY_PROJECT},
    {"sink add", command_sink_add, "Send the project's records to a server, or change where",
     "NAME [TYPE [URL]]", 1, 3,
     WITH(SINK_FORMAT) | WITH(SINK_KINDS) | WITH(SINK_TOKEN) | WITH(SINK_HEADER) | WITH(SINK_FILE) |
         WITH(SINCE) | WITH(JSON),
     ANY_PROJECT,
     .remark =
         "The types are:\n"
         "  webhook https://...   the key that signs each request is on stdin\n"
         "  otlp https://...      an OpenTelemetry collector\n"
         "  syslog tls://HOST\n"
         "  chat                  approvals and tripwires; its incoming webhook's URL is on stdin"},
    {"sink ls", command_sink_ls, "List the sinks, and what each has been sent",
     .options = WITH(JSON), ANY_PROJECT},
    {"sink test", command_sink_test, "Send a sink a test record", "NAME", 1, 1, ANY_PROJECT},
    {"sink rm", command_sink_rm, "Stop sending to a sink, and delete its token", "NAME", 1, 1,
     ANY_PROJECT},
    {"evidence export", command_evidence_export, "Write a sandbox's history to a signed file", "ID",
     1, 1, WITH(OUTPUT), ANY_PROJECT,
     .remark = "A sandbox that has been deleted needs its whole id."},
    {"evidence verify", command_evidence_verify, "Check such a file, without any installation",
     "FILE", 1, 1, WITH(PUBLIC_KEY) | WITH(JSON)},
    {"evidence key", command_evidence_key, "Print the public keys that verify such files",
     .options = WITH(JSON)},
    {"login", command_login, "Log in through your organisation's provider", "[URL]", 0, 1,
     WITH(PROJECT) | WITH(BROWSER) | WITH(CALLBACK) | WITH(TRADE) | WITH(EXPORTS) | WITH(JSON)},
    {"console", command_console, "Print a link that logs in to the web console once"},
    {"logout", command_logout, "End your login"},
    {"whoami", command_whoami, "Show whose key is in use, and what it opens",
     .options = WITH(JSON)},
    {"user add", command_user_add, "Add a user, with a role in a project", "NAME", 1, 1,
     WITH(PROJECT) | WITH(ROLE) | WITH(RESTORE)},
    {"user ls", command_user_ls, "List the users and their roles", .options = WITH(JSON)},
    {"user grant", command_user_grant, "Give a user a role in a project, or take it away", "NAME",
     1, 1, WITH(PROJECT) | WITH(ROLE) | WITH(REMOVE)},
    {"user quota", command_user_quota, "Show or change a user's limits", "NAME", 1, 1,
     WITH(SANDBOXES) | WITH(CPUS) | WITH(MEMORY) | WITH(JSON)},
    {"user offboard", command_user_offboard,
     "End all of a user's access, and suspend the user's sandboxes", "NAME", 1, 1,
     WITH(DRY_RUN) | WITH(YES) | WITH(JSON)},
    {"user handover", command_user_handover,
     "Give all of a user's sandboxes and snapshots to another", "NAME", 1, 1, WITH(TO)},
    {"group map", command_group_map, "Give a group at the provider a role in a project", "GROUP", 1,
     1, WITH(PROJECT) | WITH(ROLE) | WITH(REMOVE)},
    {"group ls", command_group_ls, "List the groups that have roles", .options = WITH(JSON)},
    {"key create", command_key_create, "Make an API key and print it", "NAME", 1, 1,
     WITH(PROJECT) | WITH(ORGANISATION) | WITH(ROLE) | WITH(PERSON) | WITH(ISSUER) |
         WITH(TOKEN_AUDIENCE) | WITH(CLAIM) | WITH(READS_VALUES) | WITH(EXPIRES) | WITH(EXPORTS) |
         WITH(JSON),
     .remark = "With --issuer it prints an id, which a job gives to `bulkhead login --key`."},
    {"key ls", command_key_ls, "List the API keys", .options = WITH(JSON)},
    {"key revoke", command_key_revoke,
     "Revoke an API key, its tokens and the keys that it has made", "KEY", 1, 1,
     WITH(KEEP_CHILDREN)},
    {"project create", command_project_create, "Make a project", "NAME", 1, 1},
    {"project ls", command_project_ls, "List the organisation's projects",
     .options = WITH(ALL_PROJECTS) | WITH(JSON)},
    {"project quota", command_project_quota, "Show or change a project's limits", "NAME", 1, 1,
     WITH(SANDBOXES) | WITH(CPUS) | WITH(MEMORY) | WITH(STORAGE) | WITH(JSON)},
    {"project ceiling", command_project_ceiling,
     "Show or replace the policy that no sandbox of a project can exceed", "NAME", 1, 1,
     POLICY_OPTIONS | WITH(RESET) | WITH(JSON)},
    {"project tripwires", command_project_tripwires,
     "Show or replace the tripwires of all of a project's sandboxes", "NAME", 1, 1,
     WITH(TRIPWIRE) | WITH(EGRESS_BUDGET) | WITH(SECRET) | WITH(RESET) | WITH(JSON),
     .remark = "Each --secret is a decoy."},
    {"project approvals", command_project_approvals, "Show or change who approves in a project",
     "NAME", 1, 1, WITH(OWNERS) | WITH(JSON)},
    {"storage", command_storage, "Show what holds the storage", .options = WITH(JSON),
     .remark = "Root on the host sees every organisation and project, and a key its own project."},
    {"project e2b", command_project_e2b, "Show or change what a project's E2B creates get", "NAME",
     1, 1,
     POLICY_OPTIONS | WITH(SECRET) | SIZE_OPTIONS | WITH(ALIAS) | WITH(PUBLIC_PORTS) | WITH(RESET) |
         WITH(JSON),
     .remark = "What is not given stays as it is. The defaults apply to what was never given."},
    {"template build", command_template_build,
     "Build a template from a Dockerfile, an image or a sandbox", "NAME[:TAG] [DIR]", 1, 2,
     WITH(FILE) | WITH(BUILD_ARG) | WITH(TARGET) | WITH(IMAGE) | WITH(ARCHIVE) |
         WITH(FROM_SANDBOX) | WITH(TAG) | WITH(START) | WITH(READY) | WITH(REGISTRY_SECRET) |
         WITH(NO_CACHE) | SIZE_OPTIONS | POLICY_OPTIONS | WITH(SECRET) | WITH(TIMEOUT) |
         WITH(BACKGROUND),
     .remark = "A build may reach a registry that it names, and else only what the policy allows."},
    {"template ls", command_template_ls, "List the templates' versions and tags", "[NAME]", 0, 1,
     WITH(JSON), ANY_PROJECT},
    {"template tag", command_template_tag, "Give a version of a template a tag, or move one there",
     "NAME[:TAG|:VERSION] TAG", 2, 2, ANY_PROJECT},
    {"template rm", command_template_rm, "Delete templates, or only a tag", "NAME[:TAG]...", 1,
     MANY, ANY_PROJECT},
    {"template prune", command_template_prune,
     "Remove unused versions, the build cache and uploads",
     .options = WITH(ALL_PROJECTS) | WITH(JSON), ANY_PROJECT,
     .remark = "A version stays if it has a tag or a sandbox."},
    {"template builds", command_template_builds, "List the latest builds", "[NAME]", 0, 1,
     WITH(JSON), ANY_PROJECT},
    {"template logs", command_template_logs, "Print a build's log, and follow it to its end",
     "BUILD", 1, 1, ANY_PROJECT},
    {"template cancel", command_template_cancel, "Cancel a build", "BUILD", 1, 1, ANY_PROJECT},
    {"upload ls", command_upload_ls, "List the contexts and archives that were uploaded for builds",
     .options = WITH(JSON), ANY_PROJECT},
    {"upload rm", command_upload_rm, "Delete uploads", "DIGEST...", 1, MANY, ANY_PROJECT},
    {"volume create", command_volume_create, "Make a volume, which outlives sandboxes", "NAME", 1,
     1, WITH(SIZE)},
    {"volume ls", command_volume_ls, "List the project's volumes", .options = WITH(JSON),
     ANY_PROJECT},
    {"volume narrow", command_volume_narrow,
     "Narrow each sandbox that mounts a volume to a profile", "NAME PROFILE", 2, 2},
    {"volume widen", command_volume_narrow, "Lift a volume's marks", "NAME", 1, 1},
    {"volume rm", command_volume_rm, "Delete volumes and their files", "NAME...", 1, MANY,
     ANY_PROJECT},
    {"context add", command_context_add, "Save $BULKHEAD_URL, its key and its roots under a name",
     "NAME", 1, 1},
    {"context use", command_context_use, "Use a saved installation from now on, or none", "NAME", 1,
     1},
    {"context ls", command_context_ls, "List the saved installations", .options = WITH(JSON)},
    {"context rm", command_context_rm, "Forget a saved installation", "NAME", 1, 1},
    {"help", command_help, "Describe a command", "[COMMAND]", 0, 2},
};

/* The client's, then the host's, then an empty entry. */
static Command *commands;

static void join_tables(void) {
    size_t count = 0;

    while (host_commands[count].name)
        count++;
    commands = must(calloc(COUNT(client_commands) + count + 1, sizeof(Command)));
    memcpy(commands, client_commands, sizeof(client_commands));
    memcpy(commands + COUNT(client_commands), host_commands, count * sizeof(Command));
}

static bool is_group(const char *word) {
    for (const Command *command = commands; command->name; command++)
        if (command_is_in_group(command, word))
            return true;
    return false;
}

/* Lists one group, or everything. */
static void print_overview(FILE *out, const char *group) {
    const Command *previous = NULL;

    fputs("usage: bulkhead COMMAND [OPTION]...\n", out);
    for (const Command *command = commands; command->name; command++) {
        if (group && !command_is_in_group(command, group))
            continue;
        if (!previous || (previous->run && !command->run))
            fputs(command->run ? "\n" : "\nOnly on the host:\n", out);
        fprintf(out, "  %-20s %s\n", command->name, command->summary);
        previous = command;
    }
    fputs("\nEach command takes --help, and `bulkhead --version` prints the version.\n", out);
    if (!group)
        fputs("Sandboxes are reached at $BULKHEAD_URL with $BULKHEAD_API_KEY, or by a saved\n"
              "context. Without those, or with --state-dir, root uses the installation on this "
              "host.\n"
              "Wherever ID stands, a sandbox's name or the start of its id will do.\n",
              out);
}

static int refuse_unknown(const char *group, const char *word, Error *error) {
    AUTO_FREE char *given = text_format("%s%s%s", group ? group : "", group ? " " : "", word);
    AUTO_STRINGS Strings names = {0};
    Nearest nearest = {given};

    for (const Command *command = commands; command->name; command++) {
        strings_add(&names,
                    must(strndup(command->name, group ? SIZE_MAX : strcspn(command->name, " "))));
        if (!group || command_is_in_group(command, group))
            nearest_offer(&nearest, names.items[names.count - 1]);
    }
    return ERROR_SET(error, ERR_USAGE, "unknown command \"%s\"%s", given, nearest_hint(&nearest));
}

/* For words that name no command: nothing, a group, or a mistake. */
static int print_choices(const Strings *words, bool asked, Error *error) {
    const char *group = words->count > 0 && is_group(words->items[0]) ? words->items[0] : NULL;

    if (words->count > 0 && !group)
        return refuse_unknown(NULL, words->items[0], error);
    if (words->count > 1)
        return refuse_unknown(group, words->items[1], error);
    print_overview(asked ? stdout : stderr, group);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
}

static int dispatch(Arguments *arguments, Error *error) {
    bool wants_help = arguments->values[OPTION_HELP] != NULL;

    if (!arguments->command)
        return print_choices(&arguments->operands, wants_help, error);
    if (wants_help) {
        command_print_help(arguments->command);
        return EXIT_SUCCESS;
    }
    /* The variable also reaches the programs that this one starts. */
    if (arguments->values[OPTION_REASON])
        setenv("BULKHEAD_REASON", arguments->values[OPTION_REASON], 1);
    int r = context_apply(arguments, error) < 0 ||
                    root_select_from_arguments(arguments, error) < 0 ||
                    selection_resolve(arguments, error) < 0
                ? -EINVAL
                : arguments->command->run(arguments, error);
    root_key_revoke();
    return r;
}

static int command_help(const Arguments *arguments, Error *error) {
    AUTO_ARGUMENTS Arguments topic = {.values[OPTION_HELP] = ""};

    if (arguments->operands.count > 0 &&
        arguments_parse(commands, arguments->operands.items, &topic, error) < 0)
        return -EINVAL;
    return dispatch(&topic, error);
}

/* It keeps argv[0], so its messages begin with this program's name. Returns only a failure. */
static int execute_host_program(char *const *argv, Error *error) {
    AUTO_FREE char *program = program_path("bulkhead-host");

    execv(program, argv);
    return ERROR_ERRNO(error, negative_errno(), "this command is for the host, and cannot run %s",
                       program);
}

int main(int argc, char **argv) {
    AUTO_ARGUMENTS Arguments arguments = {0};
    Error error = {0};

    terminal_init();
    if (argc == 2 && streq(argv[1], "--version")) {
        puts("bulkhead " BULKHEAD_VERSION);
        return EXIT_SUCCESS;
    }

    join_tables();
    int r = arguments_parse(commands, argv + (argc > 0), &arguments, &error);
    selection_shorten(&arguments);
    if (r >= 0 && arguments.command && !arguments.command->run && !arguments.values[OPTION_HELP])
        r = execute_host_program(argv, &error);
    else if (r >= 0)
        r = dispatch(&arguments, &error);
    return command_finish(arguments.command, r, &error);
}
