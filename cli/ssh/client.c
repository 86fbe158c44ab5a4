/* `bulkhead ssh` and `ssh-config`. OpenSSH is the client, and its ProxyCommand is the server. No
 * byte of SSH leaves this machine, so there is no host to verify and nobody to log in. */
#include "cli/base/output.h"
#include "cli/client/root_key.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "cli/ssh/server.h"

static void add_word(Buffer *command, const char *word) {
    AUTO_FREE char *quoted = shell_quote(word);

    buffer_add(command, " ");
    for (const char *at = quoted; *at; at++)
        buffer_append(command, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
}

static int list_settings(const Arguments *arguments, Strings *settings, Error *error) {
    static const Option passed[] = {OPTION_STATE_DIR, OPTION_CONTEXT};
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    AUTO_BUFFER Buffer proxy = {0};

    if (!program)
        return ERROR_ERRNO(error, negative_errno(), "cannot find this program");
    buffer_add(&proxy, "ProxyCommand");
    add_word(&proxy, program);
    buffer_add(&proxy, " ssh --stdio");
    for (size_t i = 0; i < COUNT(passed); i++)
        if (arguments->values[passed[i]]) {
            buffer_printf(&proxy, " %s", option_name(passed[i]));
            add_word(&proxy, arguments->values[passed[i]]);
        }
    buffer_add(&proxy, " '%h'");
    strings_add(settings, text_format("User %s", TEMPLATES_USER));
    STRINGS_ADD(settings, buffer_text(&proxy), "StrictHostKeyChecking no",
                "UserKnownHostsFile /dev/null", "LogLevel ERROR", "ForwardAgent no",
                "ForwardX11 no");
    return 0;
}

int command_ssh_config(const Arguments *arguments, Error *error) {
    AUTO_STRINGS Strings settings = {0};

    if (list_settings(arguments, &settings, error) < 0)
        return -EINVAL;
    puts("Host *" SSH_DOMAIN);
    for (size_t i = 0; i < settings.count; i++)
        print_line("    %s", settings.items[i]);
    return EXIT_SUCCESS;
}

int command_ssh(const Arguments *arguments, Error *error) {
    const char *id = arguments->operands.items[0];
    const char *user = arguments->values[OPTION_USER];
    AUTO_STRINGS Strings settings = {0};
    AUTO_STRINGS Strings argv = {0};
    AUTO_API Api api = {0};

    if (api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        sandbox_request(&api, id, "GET", "", NULL, NULL, error) < 0)
        return -EINVAL;
    if (arguments->values[OPTION_STDIO])
        return ssh_serve(&api, id, error);
    if (list_settings(arguments, &settings, error) < 0)
        return -EINVAL;

    STRINGS_ADD(&argv, "ssh", "-l", user ? user : TEMPLATES_USER,
                arguments->values[OPTION_TTY] ? "-tt" : NULL);
    for (size_t i = 0; i < settings.count; i++)
        STRINGS_ADD(&argv, "-o", settings.items[i]);
    STRINGS_ADD(&argv, "--");
    strings_add(&argv, text_format("%s" SSH_DOMAIN, id));
    strings_extend(&argv, (const char *const *)arguments->operands.items + 1);
    root_key_revoke();
    execvp(argv.items[0], argv.items);
    return ERROR_ERRNO(error, negative_errno(),
                       "cannot run ssh; install OpenSSH's client, or use `bulkhead shell`");
}
