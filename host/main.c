/* bulkhead-host(8), which bulkhead(1) executes for the commands that work only on the host. */
#include "cli/base/host_commands.h"
#include "cli/base/terminal.h"
#include "host/commands/commands.h"
#include "host/url_check.h"

typedef struct Handler {
    const char *name; /* as in host_commands */
    int (*run)(const Arguments *arguments, Error *error);
} Handler;

static const Handler handlers[] = {
    {"up", command_up},
    {"down", command_down},
    {"status", command_status},
    {"doctor", command_doctor},
    {"privileges", command_privileges},
    {"check", command_check},
    {"selftest", command_selftest},
    {"engine install", command_engine_install},
    {"engine ls", command_engine_ls},
    {"engine rm", command_engine_rm},
    {"backup", command_backup},
    {"restore", command_restore},
    {"database upgrade", command_database_upgrade},
    {"held all", command_held_all},
    {"held ls", command_held_ls},
    {"held rm", command_held_rm},
    {"held confirm", command_held_confirm},
    {"env", command_env},
    {"node join", command_node_join},
    {"node ls", command_node_ls},
    {"node drain", command_node_drain},
    {"node admit", command_node_admit},
    {"node recover", command_node_recover},
    {"node audit", command_node_audit},
    {"rotate ca", command_rotate_ca},
    {"rotate master-key", command_rotate_master_key},
    {"rotate identity-key", command_rotate_identity_key},
    {"rotate evidence-key", command_rotate_evidence_key},
    {"tls import", command_tls_import},
    {"tls reset", command_tls_reset},
    {"pool set", command_pool_set},
    {"project rm", command_project_rm},
    {"organisation limit", command_organisation_limit},
    {"template export", command_template_export},
    {"template import", command_template_import},
};

/* `env` is how a shell gets another BULKHEAD_URL, and `restore --check` reads only its file. */
static bool ignores_url(const Arguments *arguments) {
    return streq(arguments->command->name, "env") || arguments->values[OPTION_CHECK];
}

static int dispatch(const Arguments *arguments, Error *error) {
    bool runs = arguments->command && !arguments->values[OPTION_HELP];

    for (size_t i = 0; runs && i < COUNT(handlers); i++) {
        if (!streq(handlers[i].name, arguments->command->name))
            continue;
        if (!ignores_url(arguments) && url_check(arguments, error) < 0)
            return -EPERM;
        return handlers[i].run(arguments, error);
    }
    return ERROR_SET(error, ERR_USAGE, "this program is run by `bulkhead`");
}

int main(int argc, char **argv) {
    AUTO_ARGUMENTS Arguments arguments = {0};
    Error error = {0};

    terminal_init();
    int r = arguments_parse(host_commands, argv + (argc > 0), &arguments, &error);
    if (r >= 0)
        r = dispatch(&arguments, &error);
    return command_finish(arguments.command, r, &error);
}
