/* `bulkhead evidence`. */
#include "cli/commands/evidence.h"

#include <inttypes.h>

#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/commands/evidence_check.h"
#include "cli/commands/sandboxes.h"
#include "cli/commands/saving.h"

/* The file is as it was signed, and says itself that records may be lacking. */
#define EXIT_INCOMPLETE 3

static int download(const Arguments *arguments, int fd, Error *error) {
    return sandbox_call(arguments, &(Request){"GET", "/evidence", NULL, consume_into_file, &fd},
                        NULL, error);
}

int command_evidence_export(const Arguments *arguments, Error *error) {
    const char *name = arguments->values[OPTION_OUTPUT];

    return name ? download_save(arguments, name, download, error)
                : ERROR_SET(error, ERR_USAGE, "give -o FILE, or -o - for standard output");
}

static void print_summary(json_object *summary, bool complete) {
    print_line("%" PRId64 " records of the sandbox %s in %s/%s are as they were signed at %s",
               json_integer(summary, "records"), json_string(summary, "sandbox"),
               json_string(summary, "organisation"), json_string(summary, "project"),
               json_string(summary, "time"));
    print_line(complete ? "it is complete up to %s, when its export began"
                        : "its export began at %s",
               json_string(summary, "until"));
    print_line("key: %s", json_string(summary, "key"));
    if (json_length(json_member(summary, "hosts")) > 0)
        print_line("hosts: %s", json_text(json_member(summary, "hosts")));
    if (json_member(summary, "since"))
        print_line("any records from before %s may have expired", json_string(summary, "since"));
}

int command_evidence_verify(const Arguments *arguments, Error *error) {
    const char *name = arguments->operands.items[0];
    AUTO_JSON json_object *summary = NULL;
    AUTO_BUFFER Buffer keys = {0};

    if (!arguments->values[OPTION_PUBLIC_KEY])
        return ERROR_SET(error, ERR_USAGE, "give --key FILE, from `bulkhead evidence key`");
    if (evidence_keys_read(arguments->values[OPTION_PUBLIC_KEY], &keys, error) < 0)
        return -EINVAL;
    AUTO_FCLOSE FILE *file = streq(name, "-") ? NULL : fopen(name, "re");
    if (!file && !streq(name, "-"))
        return ERROR_ERRNO(error, negative_errno(), "cannot read %s", name);
    if (evidence_check(file ? file : stdin, &keys, &summary, error) < 0)
        return ERROR_SET(error, error->code, "%.200s does not verify: %.500s", name,
                         error->message);

    bool intact = json_object_get_boolean(json_member(summary, "intact"));
    json_object *missing = json_member(summary, "missing");
    bool complete = intact && json_length(missing) == 0;
    if (arguments->values[OPTION_JSON])
        print_json(summary);
    else
        print_summary(summary, complete);
    if (!intact)
        say("it may be incomplete: an audit chain was damaged when it was exported");
    if (json_length(missing) > 0)
        say("it may be incomplete: the hosts %s did not answer", json_text(missing));
    return complete ? EXIT_SUCCESS : EXIT_INCOMPLETE;
}

int command_evidence_key(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *answer = NULL;

    if (api_call(arguments, &(Request){"GET", "/evidence/keys"}, &answer, error) < 0)
        return -EIO;
    json_object *keys = json_member(answer, "keys");
    if (arguments->values[OPTION_JSON]) {
        print_json(keys);
        return 0;
    }
    for (size_t i = 0; i < json_length(keys); i++) {
        AUTO_FREE char *pem = must(strdup(json_string(json_object_array_get_idx(keys, i), "pem")));
        for (char *rest = pem, *line; (line = strsep(&rest, "\n")) && *line;)
            print_line("%s", line);
    }
    return 0;
}
