/* The command line. */
#include "cli/base/arguments.h"

#include "cli/base/spelling.h"
#include "cli/base/terminal.h"

static const struct {
    const char *name;
    const char *value; /* NULL for a flag */
    const char *help;
    char letter; /* of its short form */
} options[OPTION_COUNT] = {
    [OPTION_TEMPLATE] = {"--template", "NAME", "what the sandbox starts from (default: base)"},
    [OPTION_SNAPSHOT] = {"--snapshot", "NAME", "start from this snapshot instead; its id will do"},
    [OPTION_BOOT] = {"--boot", NULL, "boot from the snapshot's disk, without its memory"},
    [OPTION_WITH_VOLUMES] = {"--with-volumes", NULL,
                             "overwrite its volumes with the snapshot's too"},
    [OPTION_NAME] = {"--name", "NAME", "what to call it"},
    [OPTION_FILE] = {"--file", "FILE", "or -f: the Dockerfile (default: DIR/Dockerfile)", 'f'},
    [OPTION_PROJECT_FILE] = {"--file", "FILE", "or -f: take options from this bulkhead.yaml", 'f'},
    [OPTION_TRUST] = {"--trust", NULL, "grant what that file asks for, without a question"},
    [OPTION_BUILD_ARG] = {"--build-arg", "NAME=VALUE", "for an ARG; may be repeated"},
    [OPTION_TARGET] = {"--target", "STAGE", "the stage to build (default: the last)"},
    [OPTION_IMAGE] = {"--image", "REFERENCE", "from this image in a registry"},
    [OPTION_ARCHIVE] = {"--archive", "FILE", "from the output of `docker save`, or an OCI archive"},
    [OPTION_FROM_SANDBOX] = {"--from-sandbox", "ID", "from this sandbox's disk"},
    [OPTION_TAG] = {"--tag", "TAG", "in place of the tag `default`; may be repeated"},
    [OPTION_START] = {"--start", "SCRIPT", "or none (default: ENTRYPOINT and CMD)"},
    [OPTION_READY] = {"--ready", "SCRIPT", "succeeds once it has started (default: HEALTHCHECK)"},
    [OPTION_REGISTRY_SECRET] = {"--registry-secret", "NAME", "for pulls alone; may be repeated"},
    [OPTION_NO_CACHE] = {"--no-cache", NULL, "pull and run every step again"},
    [OPTION_SIZE] = {"--size", "SIZE", "such as 10G (default: the setting sandbox.disk)"},
    [OPTION_COPIES] = {"--count", "N", "how many copies to make (default: 1)"},
    [OPTION_CPUS] = {"--cpus", "N", "virtual CPUs (default: the setting sandbox.cpus)"},
    [OPTION_MEMORY] = {"--memory", "SIZE", "such as 512M or 2G (default: sandbox.memory)"},
    [OPTION_DISK] = {"--disk", "SIZE", "such as 10G (default: sandbox.disk)"},
    [OPTION_VOLUME] = {"--volume", "NAME:PATH", "mount it; with :ro, for reading; may be repeated"},
    [OPTION_ENV] = {"--env", "NAME=VALUE", "or -e: set a variable; may be repeated", 'e'},
    [OPTION_ENV_FILE] = {"--env-file", "FILE", "read NAME=VALUE lines; may be repeated"},
    [OPTION_LABEL] = {"--label", "KEY=VALUE", "a label that the sandbox has; may be repeated"},
    [OPTION_REMOVE_LABEL] = {"--remove-label", "KEY", "take that label away; may be repeated"},
    [OPTION_IDLE_TIMEOUT] = {"--idle-timeout", "TIME", "or never (default: sandbox.idle_timeout)"},
    [OPTION_IDLE_ACTION] = {"--idle-action", "VERB", "pause, suspend or delete (default: suspend)"},
    [OPTION_AUTO_WAKE] = {"--auto-wake", "yes|no", "whether a request resumes it (default: yes)"},
    [OPTION_MAX_LIFETIME] = {"--max-lifetime", "TIME", "from now, or never (default: never)"},
    [OPTION_LIFETIME_ACTION] = {"--lifetime-action", "VERB", "what happens then (default: delete)"},
    [OPTION_ALLOW] = {"--allow", "RULE", "such as example.com or tcp://host:22; may be repeated"},
    [OPTION_DENY] = {"--deny", "RULE", "wins over whatever allows; may be repeated"},
    [OPTION_ASK] = {"--ask", "RULE", "hold it for an approval; * is all the rest; may be repeated"},
    [OPTION_TRIPWIRE] = {"--tripwire", "RULE", "quarantine it if it tries this; may be repeated"},
    [OPTION_EGRESS_BUDGET] = {"--egress-budget", "SIZE",
                              "quarantine it before it sends more, such as 100M"},
    [OPTION_NARROW] = {"--narrow", "PROFILE=RULE",
                       "after a match, only the profile; may be repeated"},
    [OPTION_INTERNET] = {"--internet", NULL, "allow every public host that no rule denies"},
    [OPTION_PROFILE] = {"--profile", "NAME", "add a named policy, such as openai; may be repeated"},
    [OPTION_POLICY] = {"--policy", "FILE", "start from the policy in this JSON file"},
    [OPTION_SECRET] = {"--secret", "NAME[=VAR]",
                       "attach it, with a placeholder in VAR; may be repeated"},
    [OPTION_SECRET_RATE] = {"--secret-rate", "N",
                            "the sandbox's most requests with a secret a minute"},
    [OPTION_HOST] = {"--host", "HOST[:PORT]", "where the secret may go; may be repeated"},
    [OPTION_HEADER] = {"--header", "TEMPLATE",
                       "default: 'Authorization: Bearer {}'; or one a host"},
    [OPTION_METHOD] = {"--method", "METHOD", "only for this method; may be repeated"},
    [OPTION_PATH] = {"--path", "PREFIX", "only below this path; may be repeated"},
    [OPTION_QUERY] = {"--query", "NAME", "put it in this parameter of the query instead"},
    [OPTION_FORM] = {"--form", "FIELD", "put it in this field of a form instead"},
    [OPTION_JSON_FIELD] = {"--json", "FIELD", "put it in this member of a JSON body instead"},
    [OPTION_ONLY_PLACEHOLDER] = {"--only-placeholder", NULL,
                                 "only where the guest has sent the placeholder"},
    [OPTION_ASK_USE] = {"--ask", "WHAT", "a method, push or * needs an approval; may be repeated"},
    [OPTION_SERVICE] = {"--service", "NAME", "the hosts and headers of a service, such as github"},
    [OPTION_REPOSITORY] = {"--repository", "PATH", "only for git, with this one; may be repeated"},
    [OPTION_PUSH] = {"--push", "PATTERN", "the branches that git may push; may be repeated"},
    [OPTION_KIND] = {"--kind", "KIND", "what the secret is; see below"},
    [OPTION_ACCESS_KEY_ID] = {"--access-key-id", "ID", "aws: the key's id"},
    [OPTION_ROLE_ARN] = {"--role-arn", "ARN", "aws: a role to assume, with the key or an identity"},
    [OPTION_EXTERNAL_ID] = {"--external-id", "ID", "aws: the one that the role asks for"},
    [OPTION_TOKEN_URL] = {"--token-url", "URL", "oauth-*, gcp, aws: where tokens are minted"},
    [OPTION_CLIENT_ID] = {"--client-id", "ID", "oauth-*: the client's id"},
    [OPTION_CLIENT_AUTH] = {"--client-auth", "HOW", "oauth-*: basic (default) or post"},
    [OPTION_OAUTH_SCOPE] = {"--oauth-scope", "SCOPE", "oauth-*, gcp: may be repeated"},
    [OPTION_AUDIENCE] = {"--audience", "TEXT",
                         "identity, gcp, oauth-*, aws: whom the token is for"},
    [OPTION_APP_ID] = {"--app-id", "ID", "github-app: the app's id, or its client id"},
    [OPTION_INSTALLATION] = {"--installation", "ID", "github-app: the installation's id"},
    [OPTION_PERMISSION] = {"--permission", "NAME=LEVEL", "github-app: only this; may be repeated"},
    [OPTION_API_URL] = {"--api-url", "URL", "github-app: for a GitHub of your own"},
    [OPTION_LOGIN] = {"--user", "NAME", "ssh, postgres: whom to log in as"},
    [OPTION_HOST_KEY] = {"--host-key", "KEY", "ssh: the server's public key; may be repeated"},
    [OPTION_COMMAND] = {"--command", "TEXT", "ssh: allow it too, or * for any; may be repeated"},
    [OPTION_DATABASE] = {"--database", "NAME", "postgres: only this one"},
    [OPTION_FROM] = {"--from", "vault:PATH#FIELD", "read the value there; stdin has Vault's token"},
    [OPTION_VAULT_URL] = {"--vault-url", "URL", "of OpenBao or Vault (default: $VAULT_ADDR)"},
    [OPTION_GRANT] = {"--grant", "PROJECT", "or *: who may use an organisation's; may be repeated"},
    [OPTION_DECOY] = {"--decoy", NULL, "a fake, which quarantines a sandbox that sends it"},
    [OPTION_NARROW_TO] = {"--narrow", "PROFILE", "its first use narrows a sandbox to this"},
    [OPTION_TRY_PATH] = {"--path", "PATH", "the one to GET (default: the first that is bound)"},
    [OPTION_WIDEN] = {"--widen", NULL, "replace the bindings and options, even with wider ones"},
    [OPTION_RATE] = {"--rate", "N", "the most uses in a minute"},
    [OPTION_EXPIRES] = {"--expires", "WHEN", "such as 30d or 2030-01-31T12:00:00Z"},
    [OPTION_SCOPE] = {"--scope", "SCOPE",
                      "user, project or organisation (default: the first that fits)"},
    [OPTION_SANDBOX] = {"--sandbox", "ID", "for this sandbox alone"},
    [OPTION_SINK_FORMAT] = {"--format", "FORMAT", "json (the default) or ocsf"},
    [OPTION_SINK_KINDS] = {"--kinds", "KIND,...",
                           "only some of action, lifecycle, egress and secret"},
    [OPTION_SINK_TOKEN] = {"--token", NULL,
                           "read a token, or for syslog a client certificate, from stdin"},
    [OPTION_SINK_HEADER] = {"--header", "TEMPLATE", "for otlp, if not 'Authorization: Bearer {}'"},
    [OPTION_SINK_FILE] = {"--file", "FILE", "or -f: take the sink from this bulkhead.yaml", 'f'},
    [OPTION_SINCE] = {"--since", "WHEN", "such as 10m, yesterday or '2030-01-31 12:00'"},
    [OPTION_UNTIL] = {"--until", "WHEN", "likewise; a whole day counts to its end"},
    [OPTION_DENIED] = {"--denied", NULL, "only what was denied or refused"},
    [OPTION_BY_KEY] = {"--key", "KEY", "only what was done with the API key of this id"},
    [OPTION_OF_SECRET] = {"--secret", "NAME", "only what concerns this secret"},
    [OPTION_FOLLOW] = {"--follow", NULL, "or -f: go on as more arrives", 'f'},
    [OPTION_ROLE] = {"--role", "ROLE",
                     "user (default), auditor, organisation-auditor, project-admin or admin"},
    [OPTION_READS_VALUES] = {"--reads-values", NULL,
                             "let an auditor read variables' values and commands' arguments"},
    [OPTION_KEEP_CHILDREN] = {"--keep-children", NULL, "leave the keys that this one has made"},
    [OPTION_EXPORTS] = {"--exports", NULL,
                        "print all the settings for a client on another machine"},
    [OPTION_PERSON] = {"--user", "NAME", "this user's"},
    [OPTION_ISSUER] = {"--issuer", "URL", "CI jobs get it for this issuer's OIDC tokens"},
    [OPTION_TOKEN_AUDIENCE] = {"--audience", "TEXT", "the one that such a token must have"},
    [OPTION_CLAIM] = {"--claim", "NAME=VALUE",
                      "one that it must have; may end in *, and be repeated"},
    [OPTION_BROWSER] = {"--browser", NULL, "use a browser on this machine, and no code"},
    [OPTION_CALLBACK] = {"--callback", "PORT", "where that browser comes back to (default: any)"},
    [OPTION_TRADE] = {"--key", "ID", "print a key for the OIDC token on stdin, by this one's rule"},
    [OPTION_RESTORE] = {"--restore", NULL, "take back the same person, who was offboarded"},
    [OPTION_DRY_RUN] = {"--dry-run", NULL, "only show what it would do"},
    [OPTION_YES] = {"--yes", NULL, "or -y: do not ask at the terminal", 'y'},
    [OPTION_TO] = {"--to", "USER", "the new owner"},
    [OPTION_WITH] = {"--with", "USER", "with this user; may be repeated"},
    [OPTION_WHOLE_PROJECT] = {"--project", NULL, "with the whole project"},
    [OPTION_REMOVE] = {"--remove", NULL, "take that away instead"},
    [OPTION_ONCE] = {"--once", NULL, "for one request or connection"},
    [OPTION_FOR] = {"--for", "TIME", "such as 1h (default: as long as the sandbox lasts)"},
    [OPTION_ALL] = {"--all", NULL, "or -a: also those that have been answered", 'a'},
    [OPTION_OWNERS] = {"--owners", "yes|no", "whether owners may approve their own (default: yes)"},
    [OPTION_INTERACTIVE] = {"--interactive", NULL, "or -i: pass standard input on", 'i'},
    [OPTION_TTY] = {"--tty", NULL, "or -t: give the command a terminal", 't'},
    [OPTION_BACKGROUND] = {"--background", NULL, "or -d: leave the command running", 'd'},
    [OPTION_USER] = {"--user", "NAME", "run as this user of the sandbox, and not the template's"},
    [OPTION_CWD] = {"--cwd", "DIR", "or -w: run in this directory of the sandbox", 'w'},
    [OPTION_TIMEOUT] = {"--timeout", "TIME", "kill the command after that long, such as 30s or 5m"},
    [OPTION_SIGNAL] = {"--signal", "NAME", "send this signal instead, such as TERM or 15"},
    [OPTION_STDIO] = {"--stdio", NULL, "be the server, as ssh's ProxyCommand"},
    [OPTION_STAT] = {"--stat", NULL, "only count the changes in each file"},
    [OPTION_EARLIER_SNAPSHOT] = {"--snapshot", "NAME", "compare with this, and not the template"},
    [OPTION_PATCH] = {"--patch", NULL, "show the changed lines of text files"},
    [OPTION_SKIP] = {"--skip", "N", "leave out the first N changes"},
    [OPTION_EXCLUDE] = {"--exclude", "PATTERN", "leave out what matches; may be repeated"},
    [OPTION_UNSAFE_LINKS] = {"--unsafe-links", NULL, "accept links that lead out of the copy"},
    [OPTION_NO_LANDLOCK] = {"--no-landlock", NULL, "copy out on a kernel that lacks Landlock"},
    [OPTION_STATE] = {"--state", "STATES", "only these, such as running or running,failed"},
    [OPTION_RENEW] = {"--renew", NULL, "make a new token, which ends the addresses printed before"},
    [OPTION_HOST_HEADER] = {"--host-header", "HOST", "or keep (default: localhost:${PORT})"},
    [OPTION_FRAME] = {"--frame", "ORIGIN", "let this origin's pages show it in a frame"},
    [OPTION_SANDBOXES] = {"--sandboxes", "N", "the most sandboxes that may exist at once"},
    [OPTION_STORAGE] = {"--storage", "SIZE", "the most that may be stored"},
    [OPTION_ALIAS] = {"--alias", "OLD=NEW",
                      "an E2B template's id, and ours for it; may be repeated"},
    [OPTION_PUBLIC_PORTS] = {"--public-ports", "yes|no",
                             "whether ports need no token (default: yes)"},
    [OPTION_RESET] = {"--reset", NULL, "forget all that is not given here"},
    [OPTION_PROJECT] = {"--project", "NAME", "which project (default: the key's own)"},
    [OPTION_ORGANISATION] = {"--organisation", "NAME",
                             "for root: its organisation (default: default)"},
    [OPTION_ALL_PROJECTS] = {"--all-projects", NULL,
                             "all that the key opens; for root, every organisation's"},
    [OPTION_LISTEN] = {"--listen", "HOST:PORT", "default: 127.0.0.1:8470, or a free port if taken"},
    [OPTION_CONFIG] = {"--config", "FILE", "read this in place of the usual bulkhead.conf"},
    [OPTION_SET] = {"--set", "KEY=VALUE", "override a setting until `down`; may be repeated"},
    [OPTION_FORCE] = {"--force", NULL, "go on even if something is lost by it"},
    [OPTION_KEY] = {"--key", "FILE", "the backups' key (default: /etc/bulkhead/backup.key)"},
    [OPTION_PUBLIC_KEY] = {"--key", "FILE", "the public keys that you trust, in PEM"},
    [OPTION_OUTPUT] = {"--output", "FILE", "or -o: where to write it; - is standard output", 'o'},
    [OPTION_SHA256] = {"--sha256", "SUM", "the checksum that it must have"},
    [OPTION_CHECK] = {"--check", NULL, "only check that the backup is whole"},
    [OPTION_BENCH] = {"--bench", NULL, "measure speed and memory instead"},
    [OPTION_QUIET] = {"--quiet", NULL, "or -q: print only the ids", 'q'},
    [OPTION_JSON] = {"--json", NULL, "print JSON"},
    [OPTION_STATE_DIR] = {"--state-dir", "DIR",
                          "default: $BULKHEAD_STATE_DIR, or /var/lib/bulkhead"},
    [OPTION_CONTEXT] = {"--context", "NAME", "use this saved installation"},
    [OPTION_REASON] = {"--reason", "TEXT", "an admin's, for entering what is private to a user"},
    [OPTION_HELP] = {"--help", NULL, "print this text", 'h'},
};

const char *option_name(Option option) {
    return options[option].name;
}

static bool takes(const Command *command, Option option) {
    if (option == OPTION_CONTEXT || option == OPTION_REASON)
        return command->run;
    if (command->in_any_project && (option == OPTION_PROJECT || option == OPTION_ORGANISATION))
        return true;
    return option >= OPTION_STATE_DIR || (command->options >> OPTION_BIT(option) & 1);
}

/* Two options share a name. The one with a value is only for a command that takes it. */
static Option find_option(const Command *command, const char *word, size_t length) {
    Option found = OPTION_COUNT;

    for (Option option = 0; option < OPTION_COUNT; option++)
        if (strncmp(options[option].name, word, length) == 0 && !options[option].name[length] &&
            (found == OPTION_COUNT || !command || !takes(command, found)))
            found = option;
    return found;
}

/* Two options share a letter, and no command takes both. */
static Option find_letter(const Command *command, char letter) {
    Option found = OPTION_COUNT;

    for (Option option = 0; option < OPTION_COUNT; option++)
        if (options[option].letter == letter &&
            (!options[option].value || (command && takes(command, option))))
            found = MIN_OF(found, option);
    return found;
}

/* Reads a word such as -it. */
static int read_letters(const char *word, Arguments *arguments, Error *error) {
    for (const char *at = word + 1; *at; at++) {
        Option option = find_letter(NULL, *at);

        if (option == OPTION_COUNT)
            return ERROR_SET(error, ERR_USAGE, "unknown option %s", word);
        arguments->values[option] = "";
    }
    return 1;
}

static int refuse_unknown(const Command *command, const char *word, Error *error) {
    AUTO_FREE char *name = must(strndup(word, strcspn(word, "=")));
    Nearest nearest = {name};

    for (Option option = 0; option < OPTION_COUNT; option++)
        if (command && takes(command, option))
            nearest_offer(&nearest, options[option].name);
    return ERROR_SET(error, ERR_USAGE, "unknown option %s%s", word, nearest_hint(&nearest));
}

void arguments_add(Arguments *arguments, Option option, const char *value) {
    Strings *all = &arguments->all[option];

    STRINGS_ADD(all, value);
    arguments->values[option] = all->items[all->count - 1];
}

void arguments_extend(Arguments *arguments, const Arguments *more) {
    for (Option option = 0; option < OPTION_COUNT; option++) {
        for (size_t i = 0; i < more->all[option].count; i++)
            arguments_add(arguments, option, more->all[option].items[i]);
        if (more->values[option] && more->all[option].count == 0)
            arguments_add(arguments, option, more->values[option]);
    }
}

/* Returns how many words it used. */
static int read_option(char *const *words, Arguments *arguments, Error *error) {
    const char *equals = strchr(words[0], '=');
    Option option = find_option(arguments->command, words[0], strcspn(words[0], "="));

    if (words[0][1] != '-' && !words[0][2])
        option = find_letter(arguments->command, words[0][1]);
    else if (words[0][1] != '-')
        return read_letters(words[0], arguments, error);
    if (option == OPTION_COUNT)
        return refuse_unknown(arguments->command, words[0], error);
    if (!options[option].value) {
        arguments->values[option] = "";
        return equals ? ERROR_SET(error, ERR_USAGE, "%s takes no value", options[option].name) : 1;
    }

    const char *value = equals ? equals + 1 : words[1];
    if (!value || !*value)
        return ERROR_SET(error, ERR_USAGE, "%s needs %s", options[option].name,
                         options[option].value);
    arguments_add(arguments, option, value);
    return equals ? 1 : 2;
}

bool command_is_in_group(const Command *command, const char *group) {
    const char *rest = after_prefix(command->name, group);
    return rest && *rest == ' ';
}

static bool is_named(const Command *command, const Strings *words) {
    if (words->count == 2)
        return command_is_in_group(command, words->items[0]) &&
               streq(command->name + strlen(words->items[0]) + 1, words->items[1]);
    return words->count == 1 && streq(command->name, words->items[0]);
}

static void read_operand(const Command *commands, const char *word, Arguments *arguments) {
    const Command *known = arguments->command;

    /* A command's name may also be a group's. */
    for (const Command *other = commands; known && arguments->operands.count == 0 && other->name;
         other++)
        if (command_is_in_group(other, known->name) &&
            streq(other->name + strlen(known->name) + 1, word)) {
            arguments->command = other;
            return;
        }
    STRINGS_ADD(&arguments->operands, word);
    for (; !arguments->command && commands->name; commands++)
        if (is_named(commands, &arguments->operands)) {
            arguments->command = commands;
            strings_done(&arguments->operands);
        }
}

static bool goes_by_label(const Arguments *arguments) {
    return arguments->command->by_label && arguments->values[OPTION_LABEL];
}

/* After an operand. Returns whether the rest is a command to run. */
static bool has_reached_command(Arguments *arguments, bool literal) {
    const Command *command = arguments->command;

    if (!command || !command->runs_command || command->max != MANY || literal)
        return literal;
    size_t most = after_prefix(command->synopsis, "--") || goes_by_label(arguments) ? 0 : 1;
    arguments->own_operands = MIN_OF(arguments->operands.count, most);
    return arguments->operands.count > most;
}

static int check(const Arguments *arguments, Error *error) {
    const Command *command = arguments->command;

    for (Option option = 0; option < OPTION_COUNT; option++)
        if (arguments->values[option] && !takes(command, option))
            return ERROR_SET(error, ERR_USAGE, "%s does not take %s", command->name,
                             options[option].name);
    if (arguments->values[OPTION_ALL_PROJECTS] &&
        (arguments->values[OPTION_PROJECT] || arguments->values[OPTION_ORGANISATION]))
        return ERROR_SET(error, ERR_USAGE, "--all-projects takes no --project or --organisation");
    if (goes_by_label(arguments) &&
        (command->runs_command ? arguments->own_operands : arguments->operands.count) > 0)
        return ERROR_SET(error, ERR_USAGE, "%s takes a sandbox or --label, not both",
                         command->name);
    if (arguments->operands.count + goes_by_label(arguments) < command->min)
        return ERROR_SET(error, ERR_USAGE, "%s needs %s", command->name, command->synopsis);
    if (arguments->operands.count > command->max)
        return ERROR_SET(error, ERR_USAGE, "%s does not take \"%s\"", command->name,
                         arguments->operands.items[command->max]);
    return 0;
}

int arguments_parse(const Command *commands, char *const *words, Arguments *arguments,
                    Error *error) {
    bool literal = false;

    while (*words) {
        int used = 1;

        if (!literal && streq(*words, "--"))
            literal = true;
        else if (!literal && (*words)[0] == '-' && (*words)[1])
            used = read_option(words, arguments, error);
        else
            read_operand(commands, *words, arguments);
        if (used < 0)
            return used;
        if (used == 1 && (*words)[0] != '-')
            literal = has_reached_command(arguments, literal);
        words += used;
    }
    return arguments->command && !arguments->values[OPTION_HELP] ? check(arguments, error) : 0;
}

void arguments_done(Arguments *arguments) {
    strings_done(&arguments->operands);
    for (Option option = 0; option < OPTION_COUNT; option++)
        strings_done(&arguments->all[option]);
}

void command_print_help(const Command *command) {
    printf("usage: bulkhead %s [OPTION]...%s%s\n\n%s.\n\n", command->name,
           command->synopsis ? " " : "", command->synopsis ? command->synopsis : "",
           command->summary);
    for (Option option = 0; option < OPTION_COUNT; option++) {
        AUTO_FREE char *form = text_format("%s %s", options[option].name,
                                           options[option].value ? options[option].value : "");
        if (takes(command, option))
            printf("  %-24s%s\n", form, options[option].help);
    }
    if (command->remark)
        printf("\n%s\n", command->remark);
    if (!command->run)
        puts("\nThis works only on the host. It does not go to the API that BULKHEAD_URL names.");
    if (command->runs_command)
        puts("\nThe exit status is the command's, or 124 for a timeout, 125 for a failure of\n"
             "Bulkhead, 126 if the command cannot be executed and 127 if it is not found.");
}

static int report_failure(const Command *command, const Error *error) {
    bool usage = error_is(error, ERR_USAGE);

    if (usage)
        say("%s; see `bulkhead %s%s--help`", error->message, command ? command->name : "",
            command ? " " : "");
    else
        say("%s", error->message);
    if (command && command->runs_command)
        return EXIT_OWN_FAILURE;
    return usage ? EXIT_USAGE : EXIT_FAILURE;
}

int command_finish(const Command *command, int result, Error *error) {
    if (result >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        result = ERROR_ERRNO(error, negative_errno(), "cannot write the output");
    interrupts_reraise();
    return result < 0 ? report_failure(command, error) : result;
}
