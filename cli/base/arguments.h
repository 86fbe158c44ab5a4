/* The command line: every option, and what a command declares about itself. */
#pragma once

#include "services/common/string_list.h"

typedef enum Option {
    OPTION_TEMPLATE,
    OPTION_SNAPSHOT,
    OPTION_BOOT,
    OPTION_WITH_VOLUMES,
    OPTION_NAME,
    OPTION_FILE,
    OPTION_PROJECT_FILE,
    OPTION_TRUST,
    OPTION_BUILD_ARG,
    OPTION_TARGET,
    OPTION_IMAGE,
    OPTION_ARCHIVE,
    OPTION_FROM_SANDBOX,
    OPTION_TAG,
    OPTION_START,
    OPTION_READY,
    OPTION_REGISTRY_SECRET,
    OPTION_NO_CACHE,
    OPTION_SIZE,
    OPTION_COPIES,
    OPTION_CPUS,
    OPTION_MEMORY,
    OPTION_DISK,
    OPTION_VOLUME,
    OPTION_ENV,
    OPTION_ENV_FILE,
    OPTION_LABEL,
    OPTION_REMOVE_LABEL,
    OPTION_IDLE_TIMEOUT,
    OPTION_IDLE_ACTION,
    OPTION_AUTO_WAKE,
    OPTION_MAX_LIFETIME,
    OPTION_LIFETIME_ACTION,
    OPTION_ALLOW,
    OPTION_DENY,
    OPTION_ASK,
    OPTION_TRIPWIRE,
    OPTION_EGRESS_BUDGET,
    OPTION_NARROW,
    OPTION_INTERNET,
    OPTION_PROFILE,
    OPTION_POLICY,
    OPTION_SECRET,
    OPTION_SECRET_RATE,
    /* From here to OPTION_WIDEN they are those of `secret set` alone, and share one bit. */
    OPTION_HOST,
    OPTION_HEADER,
    OPTION_METHOD,
    OPTION_PATH,
    OPTION_QUERY,
    OPTION_FORM,
    OPTION_JSON_FIELD,
    OPTION_ONLY_PLACEHOLDER,
    OPTION_ASK_USE,
    OPTION_SERVICE,
    OPTION_REPOSITORY,
    OPTION_PUSH,
    OPTION_KIND,
    OPTION_ACCESS_KEY_ID,
    OPTION_ROLE_ARN,
    OPTION_EXTERNAL_ID,
    OPTION_TOKEN_URL,
    OPTION_CLIENT_ID,
    OPTION_CLIENT_AUTH,
    OPTION_OAUTH_SCOPE,
    OPTION_AUDIENCE,
    OPTION_APP_ID,
    OPTION_INSTALLATION,
    OPTION_PERMISSION,
    OPTION_API_URL,
    OPTION_LOGIN,
    OPTION_HOST_KEY,
    OPTION_COMMAND,
    OPTION_DATABASE,
    OPTION_FROM,
    OPTION_VAULT_URL,
    OPTION_GRANT,
    OPTION_DECOY,
    OPTION_NARROW_TO,
    OPTION_WIDEN,
    OPTION_TRY_PATH,
    OPTION_RATE,
    OPTION_EXPIRES,
    OPTION_SCOPE,
    OPTION_SANDBOX,
    OPTION_SINK_FORMAT,
    OPTION_SINK_KINDS,
    OPTION_SINK_TOKEN,
    OPTION_SINK_HEADER,
    OPTION_SINK_FILE,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_DENIED,
    OPTION_BY_KEY,
    OPTION_OF_SECRET,
    OPTION_FOLLOW,
    OPTION_ROLE,
    OPTION_READS_VALUES,
    OPTION_EXPORTS,
    OPTION_KEEP_CHILDREN,
    OPTION_PERSON,
    OPTION_ISSUER,
    OPTION_TOKEN_AUDIENCE,
    OPTION_CLAIM,
    OPTION_BROWSER,
    OPTION_CALLBACK,
    OPTION_TRADE,
    OPTION_RESTORE,
    OPTION_DRY_RUN,
    OPTION_YES,
    OPTION_TO,
    OPTION_WITH,
    OPTION_WHOLE_PROJECT,
    OPTION_REMOVE,
    OPTION_ONCE,
    OPTION_FOR,
    OPTION_ALL,
    OPTION_OWNERS,
    OPTION_INTERACTIVE,
    OPTION_TTY,
    OPTION_BACKGROUND,
    OPTION_USER,
    OPTION_CWD,
    OPTION_TIMEOUT,
    OPTION_SIGNAL,
    OPTION_STDIO,
    OPTION_STAT,
    OPTION_EARLIER_SNAPSHOT,
    OPTION_PATCH,
    OPTION_SKIP,
    OPTION_EXCLUDE,
    OPTION_UNSAFE_LINKS,
    OPTION_NO_LANDLOCK,
    OPTION_STATE,
    OPTION_RENEW,
    OPTION_HOST_HEADER,
    OPTION_FRAME,
    OPTION_SANDBOXES,
    OPTION_STORAGE,
    OPTION_ALIAS,
    OPTION_PUBLIC_PORTS,
    OPTION_RESET,
    OPTION_PROJECT,
    OPTION_ORGANISATION,
    OPTION_ALL_PROJECTS,
    OPTION_LISTEN,
    OPTION_CONFIG,
    OPTION_SET,
    OPTION_FORCE,
    OPTION_KEY,
    OPTION_PUBLIC_KEY,
    OPTION_OUTPUT,
    OPTION_CHECK,
    OPTION_BENCH,
    OPTION_SHA256,
    OPTION_QUIET,
    OPTION_JSON,
    /* Every command takes the rest. */
    OPTION_STATE_DIR,
    OPTION_CONTEXT,
    OPTION_REASON,
    OPTION_HELP,
    OPTION_COUNT,
} Option;

__extension__ typedef unsigned __int128 Options;
#define OPTION_BIT(option)                                                                         \
    ((option) <= OPTION_HOST    ? (option)                                                         \
     : (option) <= OPTION_WIDEN ? OPTION_HOST                                                      \
                                : (option) - (OPTION_WIDEN - OPTION_HOST))
_Static_assert(OPTION_BIT(OPTION_STATE_DIR) <= 128,
               "each option that a command may list needs a bit");
#define WITH(option) ((Options)1 << OPTION_BIT(OPTION_##option))
#define MANY SIZE_MAX
#define EXIT_USAGE 2
/* Where the exit status is a sandboxed command's, this one stands for any failure of ours. */
#define EXIT_OWN_FAILURE 125

typedef struct Arguments Arguments;

typedef struct Command {
    const char *name; /* one word, or a group and a word */
    /* Returns the exit status, or fails. NULL for a command that bulkhead-host(8) runs. */
    int (*run)(const Arguments *arguments, Error *error);
    const char *summary;
    const char *synopsis; /* of the operands */
    size_t min, max;      /* their number */
    Options options;
    /* The exit status is that of a command in a sandbox. With MANY operands, the last ones are that
     * command, and its first word ends the options. */
    bool runs_command;
    const char *remark; /* for the end of its help */
    /* It takes --project and --organisation, to run in that project. */
    bool in_any_project;
    bool by_label; /* --label may stand for its first operand */
} Command;

struct Arguments {
    const Command *command; /* NULL if the words name none */
    Strings operands;       /* without a command, those words */
    size_t own_operands;    /* how many of them stand before a command to run */
    /* NULL if absent, "" for a flag, and the last of an option that was repeated. */
    const char *values[OPTION_COUNT];
    Strings all[OPTION_COUNT]; /* every value of each option, in order */
};

/* The table ends with an empty entry. Even after a failure, the command is set if it is known. */
int arguments_parse(const Command *commands, char *const *words, Arguments *arguments,
                    Error *error);
/* As if the option had been given once more. A flag's value is "". */
void arguments_add(Arguments *arguments, Option option, const char *value);
/* Adds all the options of the second. */
void arguments_extend(Arguments *arguments, const Arguments *more);
void arguments_done(Arguments *arguments);
#define AUTO_ARGUMENTS CLEANUP(arguments_done)

const char *option_name(Option option);

/* Whether the command's name is that word and one more. */
bool command_is_in_group(const Command *command, const char *group);
void command_print_help(const Command *command);

/* Ends main(): flushes the output, reports a negative result, and returns the exit status. The
 * command may be NULL. */
int command_finish(const Command *command, int result, Error *error);
