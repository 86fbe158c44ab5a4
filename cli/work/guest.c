/* The repository in a sandbox. */
#include "cli/work/guest.h"

#include <inttypes.h>

#include "cli/base/output.h"
#include "cli/client/follow.h"
#include "cli/commands/sandboxes.h"
#include "cli/work/programs.h"
#include "services/common/files.h"

/* Its value is a version, the base, the start and the directory, with a space between them. */
#define LABEL OWN_LABELS "work"
#define LINE_MAX_BYTES (64 * KIB)

/* Pairs of a file's name and its text. */
extern const char *const work_scripts[];

void guest_identify(Guest *guest, json_object *sandbox) {
    TEXT_COPY(guest->id, json_string(sandbox, "id"));
    guest->user = *json_string(sandbox, "user") ? must(strdup(json_string(sandbox, "user"))) : NULL;
}

int guest_from(Api *api, json_object *sandbox, Guest *guest, Error *error) {
    AUTO_FREE char *label = must(strdup(json_string(json_member(sandbox, "labels"), LABEL)));
    char *rest = label;
    const char *version = strsep(&rest, " ");
    const char *base = strsep(&rest, " ");
    const char *start = strsep(&rest, " ");

    guest->api = api;
    guest_identify(guest, sandbox);
    guest->name = must(strdup(json_string(sandbox, json_member(sandbox, "name") ? "name" : "id")));
    if (!rest || !streq(version, "1") || !git_is_object_name(base) || !git_is_object_name(start))
        return ERROR_SET(error, ERR_CONFLICT,
                         "the sandbox %s has no repository from `bulkhead work`", guest->name);
    guest->base = must(strdup(base));
    guest->start = must(strdup(start));
    guest->directory = must(strdup(rest));
    return name_check("sandbox", guest->name, error);
}

int guest_check_origin(const Guest *guest, const Module *top, Error *error) {
    if (GIT(IN(top->directory), error, "cat-file", "-e", guest->start) >= 0)
        return 0;
    return ERROR_SET(
        error, ERR_CONFLICT,
        "the sandbox %s has another repository, in %s: this one lacks its commit %.12s",
        guest->name, guest->directory, guest->start);
}

void guest_label(const Guest *guest, json_object *labels) {
    AUTO_FREE char *value = text_format("1 %s %s %s", guest->base, guest->start, guest->directory);

    json_object_object_add(labels, LABEL, json_str(value));
}

void guest_done(Guest *guest) {
    free(guest->name);
    free(guest->user);
    free(guest->directory);
    free(guest->base);
    free(guest->start);
}

const char *guest_script(const char *name) {
    const char *const *pair = work_scripts;

    while (!streq(pair[0], name))
        pair += 2;
    return pair[1];
}

void guest_print_line(char *line, size_t size, FILE *out) {
    for (char *nul; (nul = memchr(line, 0, size));)
        *nul = '?';
    line[size - (size > 0 && line[size - 1] == '\r')] = '\0';
    for (char *part; (part = strsep(&line, "\t"));) {
        text_sanitize(part);
        fprintf(out, "%s%s", part, line ? "\t" : "");
    }
}

typedef struct Output {
    const GuestRun *run;
    Buffer shown; /* an unfinished line */
    uint64_t size;
    bool has_gap;
} Output;

static void show_lines(Buffer *shown, size_t patience) {
    for (const char *end;
         (end = memchr(buffer_text(shown), '\n', shown->size)) || shown->size > patience;) {
        size_t size = end ? (size_t)(end - shown->data) : shown->size;
        guest_print_line(shown->data, size, stderr);
        fputc('\n', stderr);
        buffer_consume(shown, size + (end != NULL));
    }
}

static int on_output(Follower *follower, int fd, Buffer *bytes, Error *error) {
    Output *output = follower->userdata;

    if (fd == STDERR_FILENO || !output->run->output) {
        buffer_move(&output->shown, bytes);
        show_lines(&output->shown, LINE_MAX_BYTES);
        return 0;
    }
    if ((output->size += bytes->size) > output->run->output_max)
        return ERROR_SET(error, ERR_TOO_LARGE,
                         "the sandbox has sent more than the %" PRIu64 " MiB that are allowed",
                         output->run->output_max / MIB);
    int r = write_all(output->run->output, bytes->data, bytes->size);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot store what the sandbox has sent") : 0;
}

static void on_gap(Follower *follower, uint64_t bytes) {
    ((Output *)follower->userdata)->has_gap = true;
}

int guest_run(const Guest *guest, const GuestRun *run, Error *error) {
    AUTO_FREE char *directory =
        text_format("%s/%s", guest->directory, run->below ? run->below : ".");
    AUTO_STRINGS Strings argv = {0};
    Output output = {run};
    CLEANUP(follower_done)
    Follower follower = {guest->api, guest->id, .on_output = on_output, .on_gap = on_gap,
                         .userdata = &output};

    STRINGS_ADD(&argv, "/bin/sh", "-ec", run->script, "sh");
    strings_extend(&argv, run->words ? run->words : ARGV(NULL));
    AUTO_JSON json_object *command =
        JSON_PACK({"argv", json_from_strings(&argv)}, {"cwd", json_str(directory)},
                  {"kill_on_disconnect", json_boolean(true)});
    int r = follow(&follower, command, error);
    show_lines(&output.shown, 0);
    buffer_done(&output.shown);
    if (r < 0 && follower.started)
        follower_kill(&follower);
    if (r >= 0 && output.has_gap && run->output)
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "some of the sandbox's answer was lost; try again");
    return r < 0 ? r : (uint8_t)json_integer(follower.exit, "exit_code");
}
