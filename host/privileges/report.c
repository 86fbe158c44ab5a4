/* `bulkhead privileges`. */
#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "host/commands/commands.h"
#include "host/privileges/privileges.h"
#include "host/setup/up_config.h"

/* Raised only when a member of the JSON changes its meaning or goes away. */
#define REPORT_FORMAT 1
#define LINE_WIDTH 100
#define INDENT 26

static void print_row(const char *label, const char *side, const char *text) {
    printf("  %-14s%-10s%s\n", label, side, text);
}

static void print_words(const char *label, const char *side, const char *first,
                        json_object *words) {
    int column = printf("  %-14s%-10s%s", label, side, first);

    for (size_t i = 0; i < json_length(words); i++) {
        AUTO_FREE char *word =
            must(strdup(json_object_get_string(json_object_array_get_idx(words, i))));

        text_sanitize(word);
        if (column + (int)strlen(word) >= LINE_WIDTH)
            column = printf("\n%*s", INDENT, "") - 1;
        column += printf("%s%s", column > INDENT ? " " : "", word);
    }
    puts(json_length(words) > 0 ? "" : "none");
}

/* Each entry has a name and a list. */
static void print_entries(const char *label, json_object *entries, const char *name,
                          const char *list, const char *otherwise) {
    for (size_t i = 0; i < json_length(entries); i++) {
        json_object *entry = json_object_array_get_idx(entries, i);
        AUTO_FREE char *first = text_format("%s:", json_string(entry, name));
        print_words(i == 0 ? label : "", i == 0 ? "declared" : "", first, json_member(entry, list));
    }
    if (json_length(entries) == 0)
        print_row(label, "declared", otherwise);
}

static void print_comparison(json_object *declared, json_object *observed) {
    const char *filter = json_string(observed, "filter");
    json_object *mounts = json_member(observed, "writable_mounts");
    json_object *socket = json_member(observed, "socket");

    print_row("user", "declared",
              json_member(declared, "user") ? json_string(declared, "user") : "a uid of its own");
    print_words("", "kernel", "uid", json_member(observed, "uids"));
    print_words("capabilities", "declared", "", json_member(declared, "capabilities"));
    print_words("", "kernel", "", json_member(json_member(observed, "capabilities"), "permitted"));
    print_words("system calls", "declared", "", json_member(declared, "system_calls"));
    print_row("", "kernel",
              streq(filter, "declared")    ? "exactly that filter is loaded"
              : streq(filter, "different") ? "that filter is not loaded"
                                           : "a filter is loaded, which cannot be read from here");
    print_entries("paths", json_member(declared, "paths"), "path", "access", "any");
    if (mounts)
        print_words("", "kernel", "mounted writable:", mounts);
    print_entries("peers", json_member(declared, "peers"), "user", "methods", "it has no socket");
    if (socket) {
        AUTO_FREE char *text =
            text_format("its socket has mode %s and group %s", json_string(socket, "mode"),
                        json_string(socket, "group"));
        print_row("", "kernel", text);
    }
    print_words("namespaces", "kernel", "", json_member(observed, "namespaces"));
}

static void print_process(json_object *process, json_object *declarations) {
    const char *name = json_string(process, "policy");
    json_object *observed = json_member(process, "observed");
    json_object *drift = json_member(process, "drift");

    printf("%s", *name ? name : "unknown process");
    if (json_member(process, "sandbox"))
        printf(" of %s", json_string(process, "sandbox"));
    if (json_member(process, "pid"))
        printf(" (pid %d)", (int)json_integer(process, "pid"));
    puts(json_length(drift) > 0 ? ": DRIFT" : ": as declared");
    for (size_t i = 0; i < json_length(drift); i++)
        print_line("  ! %s", json_object_get_string(json_object_array_get_idx(drift, i)));
    if (json_member(observed, "filter"))
        print_comparison(json_member(declarations, name), observed);
    putchar('\n');
}

static void print_report(json_object *report, size_t drifting) {
    json_object *processes = json_member(report, "processes");

    for (size_t i = 0; i < json_length(processes); i++)
        print_process(json_object_array_get_idx(processes, i), json_member(report, "policies"));
    if (*json_string(report, "waived"))
        printf("WARNING: confinement.waive names %s\n", json_string(report, "waived"));
    printf("%zu of %zu processes differ from their declarations\n", drifting,
           json_length(processes));
}

int privileges_report(const char *state_dir, json_object **ret, Error *error) {
    Installation installation;
    Settings settings;
    size_t drifting = 0;

    if (geteuid() != 0)
        return ERROR_SET(error, ERR_UNAUTHENTICATED, NEEDS_ROOT);
    if (installation_find(state_dir, &installation, error) < 0 ||
        settings_in_effect(&installation, &settings, error) < 0)
        return -EINVAL;

    json_object *declarations = json_empty();
    for (const Policy *const *policy = policies; *policy; policy++)
        json_object_object_add(declarations, (*policy)->name, policy_describe(*policy));

    json_object *processes = json_array();
    ProcessList list = processes_find(&installation);
    for (size_t i = 0; i < list.count; i++) {
        json_object *process = process_inspect(&installation, &settings, &list.items[i]);
        if (process) {
            json_object_array_add(processes, process);
            drifting += json_length(json_member(process, "drift")) > 0;
        }
    }
    free(list.items);

    *ret = JSON_PACK({"format", json_int(REPORT_FORMAT)}, {"ok", json_boolean(drifting == 0)},
                     {"waived", json_str(settings.confinement_waive)}, {"policies", declarations},
                     {"processes", processes});
    return (int)drifting;
}

int command_privileges(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *report = NULL;

    int drifting = privileges_report(arguments->values[OPTION_STATE_DIR], &report, error);
    if (drifting < 0)
        return drifting;
    if (arguments->values[OPTION_JSON])
        print_json(report);
    else
        print_report(report, (size_t)drifting);
    return drifting == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
