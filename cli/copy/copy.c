/* `bulkhead cp`. */
#include "cli/copy/copy.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdarg.h>

#include "cli/base/terminal.h"
#include "cli/client/names.h"
#include "cli/commands/commands.h"
#include "cli/exec/operands.h"
#include "libipc/loop.h"
#include "services/common/tree_archive.h"

#define PROGRESS_INTERVAL (200 * MSEC)

char *copy_path(const Copy *copy, const char *suffix, const char *path) {
    char *whole = text_format("/sandboxes/%s/files%s", copy->sandbox, suffix);

    query_add(&whole, "path", path);
    query_add(&whole, "user", copy->user);
    return whole;
}

int copy_stat(Copy *copy, const char *path, json_object **ret, Error *error) {
    AUTO_FREE char *route = copy_path(copy, "/stat", path);
    return api_request(&copy->api, &(Request){"GET", route}, ret, error);
}

char *copy_archive_path(const Copy *copy, const char *path) {
    char *route = copy_path(copy, "/archive", path);
    AUTO_BUFFER Buffer lines = {0};

    for (size_t i = 0; copy->excluded && i < copy->excluded->count; i++)
        buffer_printf(&lines, "%s\n", copy->excluded->items[i]);
    query_add(&route, "report", "true");
    query_add(&route, "exclude", lines.size ? buffer_text(&lines) : NULL);
    return route;
}

char *entry_bytes(json_object *entry, const char *member) {
    AUTO_FREE char *other = text_format("%s_encoded", member);

    if (!json_member(entry, other))
        return must(strdup(json_string(entry, member)));
    char *decoded = must(curl_easy_unescape(NULL, json_string(entry, other), 0, NULL));
    char *copy = must(strdup(decoded));
    curl_free(decoded);
    return copy;
}

bool entry_leads_to_directory(json_object *entry) {
    return streq(json_string(entry, "type"), "directory") ||
           streq(json_string(entry, "target_type"), "directory");
}

char *copy_name(const char *source) {
    AUTO_FREE char *scratch = must(strdup(source));
    const char *name = basename(scratch);

    return must(strdup(streq(name, "..") || streq(name, "/") || streq(name, "~") ? "." : name));
}

static void show_progress(Copy *copy) {
    fprintf(stderr, "\r\033[K%" PRIu64 " file%s, %.1f MiB", copy->files,
            copy->files == 1 ? "" : "s", (double)copy->bytes / MIB);
    copy->shown = true;
    copy->shown_at = loop_now();
}

static void end_progress(Copy *copy) {
    if (!copy->shown)
        return;
    show_progress(copy);
    fputc('\n', stderr);
    copy->shown = false;
}

void copy_advance(Copy *copy, uint64_t bytes) {
    copy->bytes += bytes;
    if (copy->watched && loop_now() - copy->shown_at > PROGRESS_INTERVAL)
        show_progress(copy);
}

void copy_warn(Copy *copy, const char *format, ...) {
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    end_progress(copy);
    say("%s", message);
    copy->incomplete = true;
}

void copy_report(Copy *copy, Buffer *report) {
    for (char *rest = buffer_text(report), *line; (line = strsep(&rest, "\n"));)
        if (*line)
            copy_warn(copy, "%s", line);
}

int copy_complain(const char *path, int number, void *copy) {
    AUTO_FREE char *line = tree_describe_complaint(path, number);

    copy_warn(copy, "%s", line);
    return 0;
}

void copy_skip(Copy *copy, const char *path) {
    copy_complain(path, ESPIPE, copy);
}

/* A local file may have a colon in its name too. */
static bool goes_into_sandbox(const Strings *operands) {
    char name[NAME_LENGTH_MAX + 1];

    if (!parse_remote(operands->items[operands->count - 1], name))
        return false;
    return !parse_remote(operands->items[0], name) ||
           (!id_is_valid(name) && access(operands->items[0], F_OK) == 0);
}

/* Yields the sources' paths and the sandbox's name, and returns the destination's path. */
static const char *read_operands(const Strings *operands, bool uploads, Strings *sources,
                                 char name[static NAME_LENGTH_MAX + 1]) {
    const char *last = operands->items[operands->count - 1];
    const char *remote = parse_remote(uploads ? last : operands->items[0], name);
    char other[NAME_LENGTH_MAX + 1];

    if (!remote ||
        (!uploads && parse_remote(last, other) && (id_is_valid(other) || streq(other, name))))
        return NULL;
    for (size_t i = 0; i + 1 < operands->count; i++) {
        const char *path = uploads ? operands->items[i] : parse_remote(operands->items[i], other);
        if (!path || (!uploads && !streq(other, name)))
            return NULL;
        STRINGS_ADD(sources, *path || uploads ? path : ".");
    }
    return !uploads ? last : *remote ? remote : ".";
}

int command_cp(const Arguments *arguments, Error *error) {
    Copy copy = {.user = arguments->values[OPTION_USER],
                 .excluded = &arguments->all[OPTION_EXCLUDE],
                 .unsafe_links = arguments->values[OPTION_UNSAFE_LINKS],
                 .no_landlock = arguments->values[OPTION_NO_LANDLOCK],
                 .watched = isatty(STDERR_FILENO)};
    bool uploads = goes_into_sandbox(&arguments->operands);
    AUTO_STRINGS Strings from = {0};
    char name[NAME_LENGTH_MAX + 1];

    const char *to = read_operands(&arguments->operands, uploads, &from, name);
    if (!to)
        return ERROR_SET(
            error, ERR_USAGE,
            "exactly one side must be ID:PATH: the destination, or every source, in one sandbox");
    int r = api_open(&copy.api, arguments->values[OPTION_STATE_DIR], error);
    if (r >= 0)
        r = sandbox_resolve(&copy.api, name, copy.sandbox, error);
    interrupts_catch();
    if (r >= 0)
        r = (uploads ? copy_upload : copy_download)(&copy, &from, to, error);
    end_progress(&copy);
    api_done(&copy.api);
    return r < 0 ? r : copy.incomplete;
}
