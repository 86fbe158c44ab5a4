/* `bulkhead changes`. A guest has chosen every name and line that it prints. */
#include <inttypes.h>

#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "services/common/quantity.h"

static int pack(const Arguments *arguments, json_object **ret, Error *error) {
    const Strings *operands = &arguments->operands;
    const char *skip = arguments->values[OPTION_SKIP];
    uint64_t count = 0;

    if (skip && parse_count(skip, &count, error) < 0)
        return ERROR_SET(error, ERR_USAGE, "--skip takes a number");
    *ret = JSON_PACK({"snapshot", json_str(arguments->values[OPTION_EARLIER_SNAPSHOT])},
                     {"path", json_str(operands->count > 1 ? operands->items[1] : NULL)},
                     {"patch", json_boolean(arguments->values[OPTION_PATCH] != NULL)},
                     {"skip", skip ? json_int((int64_t)count) : NULL});
    return 0;
}

/* Of the control characters, only tabs and the ends of lines get through. */
static void print_patch(const char *patch) {
    while (*patch) {
        size_t length = strcspn(patch, "\t\n");
        AUTO_FREE char *part = must(strndup(patch, length));

        text_sanitize(part);
        patch += length;
        printf("%s%c", part, *patch ? *patch++ : '\n');
    }
}

/* The path comes last, so that no name can pass for another column. */
static void print_change(json_object *change) {
    json_object *file = json_member(change, json_member(change, "after") ? "after" : "before");
    json_object *differs = json_member(change, "differs");
    const char *omitted = json_string(change, "no_patch");
    AUTO_BUFFER Buffer what = {0};

    for (size_t i = 0; i < json_length(differs); i++) {
        buffer_add(&what, i ? "," : "");
        buffer_add(&what, json_object_get_string(json_object_array_get_idx(differs, i)));
    }
    buffer_add(&what, json_string(change, "problem"));
    print_line("%-10s %-9s %-4s %-13s %s", json_string(change, "change"),
               file ? json_string(file, "type") : "-", file ? json_string(file, "mode") : "-",
               what.size ? buffer_text(&what) : "-", json_string(change, "path"));
    print_patch(json_string(change, "patch"));
    if (*omitted)
        print_line("\\ No patch: %s", streq(omitted, "too_large") ? "too large" : omitted);
}

static void print_caveats(json_object *answer) {
    fflush(stdout);
    if (json_object_get_boolean(json_member(answer, "version_assumed")))
        say("the sandbox's own version of its template is unknown or has been deleted, so it was "
            "compared with the present one");
    if (json_object_get_boolean(json_member(answer, "unflushed")))
        say("the guest did not flush its disk, so its latest writes may be missing");
    if (json_member(answer, "next_skip"))
        say("there are more changes; name a path, or add --skip %" PRId64,
            json_integer(answer, "next_skip"));
}

/* A list that may lack hidden files must not pass for an all-clear, even in a script. */
static int judge(json_object *answer) {
    if (!json_object_get_boolean(json_member(answer, "damaged")))
        return EXIT_SUCCESS;
    fflush(stdout);
    say("the sandbox's file system is damaged, so files may be hidden from this list");
    return EXIT_FAILURE;
}

int command_changes(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *wanted = NULL;
    AUTO_JSON json_object *answer = NULL;

    if (pack(arguments, &wanted, error) < 0 ||
        sandbox_call(arguments, &(Request){"POST", "/changes", wanted}, &answer, error) < 0)
        return -EINVAL;
    if (arguments->values[OPTION_JSON]) {
        print_json(answer);
        return judge(answer);
    }
    json_object *changes = json_member(answer, "changes");
    for (size_t i = 0; i < json_length(changes); i++)
        print_change(json_object_array_get_idx(changes, i));
    print_caveats(answer);
    return judge(answer);
}
