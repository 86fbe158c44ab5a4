/* `bulkhead init`. The hosts that it allows are those that this machine's own tools use, and those
 * in the lock files, so a company's mirror is found as well as a public registry. */
#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/commands/commands.h"
#include "cli/work/project_file.h"
#include "cli/work/remotes.h"
#include "cli/work/repository.h"
#include "services/common/egress/rule.h"
#include "services/common/files.h"

#define LOCK_FILE_MAX (64 * MIB)
#define HOSTS_MAX 32

extern const char *const ecosystems[];

typedef struct Findings {
    int top;
    json_object *rules; /* as keys */
    Buffer variables, setup;
} Findings;

static void note_url(Findings *findings, const char *start, const char *variable) {
    AUTO_FREE char *given = must(strndup(start, MIN_OF(strcspn(start, " \t\r\n\"'),|"), KIB)));
    AUTO_FREE char *url = after_prefix(given, "https://") || after_prefix(given, "http://")
                              ? remote_without_credentials(given)
                              : NULL;
    AUTO_RULE Rule rule = {0};

    if (!url)
        return;
    const char *host = strstr(url, "//") + 2;
    AUTO_FREE char *text = text_format("GET %.*s", (int)(host + strcspn(host, "/") - url), url);
    if (rule_parse(text, &rule, &(Error){0}) < 0 || rule.wildcard ||
        json_object_object_length(findings->rules) == HOSTS_MAX)
        return;
    json_object_object_add(findings->rules, text, NULL);
    if (!*variable)
        return;
    /* Some registries have their token in the path. */
    const char *path = host + strcspn(host, "/");
    bool is_plain = strlen(path) <= 1 || streq(path, "/simple") || streq(path, "/simple/");
    if (is_plain)
        buffer_printf(&findings->variables, "  %s: \"%s%s\"\n", variable, text + strlen("GET "),
                      path);
    else
        buffer_printf(&findings->variables, "  # %s: %s/PATH\n", variable, text + strlen("GET "));
    if (!is_plain)
        say("complete the line for %s, unless the registry's path holds a token", variable);
}

/* A tool runs outside the repository, whose own settings could make it run anything. */
static void read_source(const Findings *findings, json_object *source, Buffer *text) {
    json_object *words = json_member(source, "ask");
    AUTO_CLOSE int fd = words ? -EBADF
                              : openat(findings->top, json_string(source, "read"),
                                       O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_STRINGS Strings argv = {0};

    for (size_t i = 0; words && i < json_object_array_length(words); i++)
        STRINGS_ADD(&argv, json_object_get_string(json_object_array_get_idx(words, i)));
    if (words)
        program_run(&(Program){"/", ARGV("COLUMNS=2000")}, (const char *const *)argv.items, text,
                    &(Error){0});
    while (fd >= 0 && text->size < LOCK_FILE_MAX && buffer_read(text, fd, MIB) > 0)
        continue;
}

static void find_hosts(Findings *findings, json_object *source) {
    const char *mark = json_string(source, "after");
    AUTO_BUFFER Buffer text = {0};

    read_source(findings, source, &text);
    for (const char *at = buffer_text(&text); (at = strstr(at, mark)); at += strlen(mark)) {
        note_url(findings, at + strlen(mark), json_string(source, "variable"));
        if (json_member(source, "variable"))
            break;
    }
}

static void examine(Findings *findings, const char *name, json_object *ecosystem) {
    json_object *ways = json_member(ecosystem, "ways");
    json_object *hosts = json_member(ecosystem, "hosts");
    json_object *way = NULL;

    for (size_t i = 0; (way = json_object_array_get_idx(ways, i)); i++)
        if (faccessat(findings->top, json_string(way, "if"), F_OK, 0) == 0)
            break;
    if (!way)
        return;
    say("found %s, by %s", name, json_string(way, "if"));
    for (size_t i = 0; i < json_object_array_length(hosts); i++)
        find_hosts(findings, json_object_array_get_idx(hosts, i));

    const char *needs = json_string(ecosystem, "needs");
    const char *comment = *needs ? "# " : "";
    if (*needs)
        buffer_printf(&findings->setup, "  # This needs a template or a dockerfile that has %s.\n",
                      needs);
    buffer_printf(&findings->setup, "  %s- run: %s\n  %s  files: %s\n", comment,
                  json_string(way, "run"), comment, json_text(json_member(way, "files")));
}

static void write_text(Findings *findings, Buffer *text) {
    buffer_add(text, "# The sandbox that `bulkhead work` makes. `man bulkhead.yaml` has every "
                     "key.\ntemplate: agents\n");
    if (faccessat(findings->top, "Dockerfile", F_OK, 0) == 0)
        buffer_add(text, "# In place of that line, this one would build the repository's own:\n# "
                         "dockerfile: Dockerfile\n");
    buffer_add(text, "\n# What it may reach, besides the hosts of its secrets.\nallow:\n");
    json_object_object_foreach (findings->rules, rule, unused) {
        (void)unused;
        buffer_printf(text, "  - %s\n", rule);
    }
    if (findings->variables.size > 0)
        buffer_printf(text, "\nenv:\n%s", buffer_text(&findings->variables));
    buffer_printf(text, "\n# It runs once, and again when one of its files changes.\nsetup:\n%s",
                  buffer_text(&findings->setup));
}

int command_init(const Arguments *arguments, Error *error) {
    AUTO_FREE char *top = repository_find(".");
    AUTO_JSON json_object *known = must(json_tokener_parse(ecosystems[0]));
    AUTO_JSON json_object *rules = json_empty();
    AUTO_CLOSE int directory = directory_open(AT_FDCWD, top ? top : ".");
    Findings findings = {directory, rules};
    AUTO_BUFFER Buffer text = {0};

    if (!arguments->values[OPTION_FORCE] &&
        faccessat(directory, PROJECT_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return ERROR_SET(error, ERR_ALREADY_EXISTS, PROJECT_FILE " exists; --force replaces it");
    if (repository_become_owner(&(Api){0}, top ? top : ".", error) < 0)
        return -EPERM;
    json_object_object_foreach (known, name, ecosystem) {
        examine(&findings, name, ecosystem);
    }
    write_text(&findings, &text);
    buffer_done(&findings.variables);
    buffer_done(&findings.setup);
    int r = file_replace(directory, PROJECT_FILE, buffer_text(&text), 0644);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot write " PROJECT_FILE);
    say("wrote " PROJECT_FILE "; read it, and then run `bulkhead work NAME -- codex`");
    return EXIT_SUCCESS;
}
