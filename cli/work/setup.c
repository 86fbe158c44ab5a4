/* Setup, and its cache. A record is {"format": 1, "snapshot", "template", "manifest"}, in the file
 * bulkhead/setup-KEY of git's directory. */
#include "cli/work/setup.h"

#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/client/secrets.h"
#include "cli/commands/sandboxes.h"
#include "cli/templates/context.h"
#include "services/common/clock.h"
#include "services/common/files.h"

#define FORMAT 1
#define LIFE (SEC * 86400 * 7)
#define WORD_ENDS " \t\r\n\"'`;&|<>()=[],"

/* The key */

/* A command names the files that stand in it as words. A directory there is only a place. */
static void add_named_files(Setup *setup, const char *command) {
    AUTO_FREE char *copy = must(strdup(command));
    struct stat status;

    for (char *rest = copy, *word; (word = strsep(&rest, WORD_ENDS));) {
        AUTO_FREE char *path = text_format("%s/%s", setup->repository->modules->directory, word);
        if (path_stays_below(word) && stat(path, &status) == 0 && S_ISREG(status.st_mode))
            strings_add(&setup->paths, text_format(":(literal)%s", word));
    }
}

/* An instruction may go on over several lines. Its last word is a place in the image. */
static void add_copied_files(Setup *setup, char *dockerfile) {
    for (char *joint;
         (joint = strstr(dockerfile, "\\\n")) || (joint = strstr(dockerfile, "\\\r\n"));)
        memset(joint, ' ', strcspn(joint, "\n") + 1);
    for (char *line; (line = strsep(&dockerfile, "\n"));) {
        line += strspn(line, " \t");
        if (strncasecmp(line, "COPY ", 5) != 0 && strncasecmp(line, "ADD ", 4) != 0)
            continue;
        strsep(&line, " ");
        for (const char *source = "", *word; (word = strsep(&line, WORD_ENDS));) {
            if (*word && path_stays_below(source))
                strings_add(&setup->paths, text_format("./%s", source));
            source = *word ? word : source;
        }
    }
}

static int list_paths(Setup *setup, Error *error) {
    const ProjectFile *file = setup->file;
    const Module *top = setup->repository->modules;
    AUTO_FREE char *path =
        text_format("%s/%s", top->directory, file->dockerfile ? file->dockerfile : "");
    AUTO_FREE char *dockerfile = NULL;

    for (size_t i = 0; i < file->setup.count; i++)
        add_named_files(setup, file->setup.items[i]);
    for (size_t i = 0; i < file->setup_files.count; i++)
        strings_add(&setup->paths, text_format("./%s", file->setup_files.items[i]));
    for (size_t i = 0; i < top->children.count; i++)
        strings_add(&setup->paths, text_format(":(literal)%s", top->children.items[i]));
    if (!file->dockerfile)
        return 0;
    if (text_load(path, &dockerfile, error) < 0)
        return -EINVAL;
    strings_add(&setup->paths, text_format(":(literal)%s", file->dockerfile));
    add_copied_files(setup, dockerfile);
    return 0;
}

static int git_with_paths(const Setup *setup, const Program *program, const char *const *words,
                          Buffer *output, Error *error) {
    AUTO_STRINGS Strings all = {0};

    if (setup->paths.count == 0)
        return 0;
    strings_extend(&all, words);
    STRINGS_ADD(&all, "--");
    strings_extend(&all, (const char *const *)setup->paths.items);
    return git_run(program, (const char *const *)all.items, output, error);
}

/* What setup has fetched before it was marked must not reach later tasks without the mark. */
static int list_markings(Api *api, json_object *attachments, json_object *markings, Error *error) {
    AUTO_JSON json_object *secrets = json_array();
    AUTO_JSON json_object *caller = NULL;
    AUTO_JSON json_object *answer = NULL;

    if (api_request(api, &(Request){"GET", "/project"}, &caller, error) < 0)
        return -EIO;
    AUTO_FREE char *path = text_format("/projects/%s/ceiling", json_string(caller, "project"));
    if (api_request(api, &(Request){"GET", path}, &answer, error) < 0 ||
        (attachments && (api_list(api, "/secrets", "secrets", secrets, error) < 0 ||
                         secrets_list_wider(api, secrets, error) < 0)))
        return -EIO;
    json_array_extend(markings, json_member(json_member(answer, "ceiling"), "narrow"));
    for (size_t i = 0; i < json_length(secrets); i++) {
        json_object *secret = json_object_array_get_idx(secrets, i);
        if (json_member(secret, "narrow"))
            json_object_array_add(markings, JSON_PACK({json_string(secret, "name"),
                                                       json_str(json_string(secret, "narrow"))}));
    }
    return 0;
}

int setup_begin(Setup *setup, Api *api, json_object *wanted, Error *error) {
    const Module *top = setup->repository->modules;
    AUTO_STRINGS Strings settings = {0};
    AUTO_JSON json_object *markings = json_array();
    AUTO_BUFFER Buffer all = {0};
    char key[DIGEST_TEXT_SIZE];

    if (list_markings(api, json_member(wanted, "secrets"), markings, error) < 0 ||
        list_paths(setup, error) < 0 || module_list_settings(top, &settings, error) < 0 ||
        git_with_paths(setup, &(Program){top->directory, ARGV(top->index_variable)},
                       ARGV("ls-files", "--stage", "-z"), &setup->entries, error) < 0)
        return -EIO;
    AUTO_JSON json_object *terms = JSON_PACK(
        {"setup", json_from_strings(&setup->file->setup)}, {"git", json_from_strings(&settings)},
        {"markings", TAKE(markings)}, {"directory", json_str(setup->repository->name)});
    JSON_COPY(terms, wanted, "template", "cpus", "memory_mib", "disk_mib", "env", "egress",
              "secrets");
    buffer_add(&all, json_text(terms));
    buffer_append(&all, buffer_text(&setup->entries), setup->entries.size);
    digest_in_hex(all.data, all.size, key);
    setup->record = text_format("%s/bulkhead/setup-%s", top->git_directory, key);
    return 0;
}

void setup_done(Setup *setup) {
    strings_done(&setup->paths);
    buffer_done(&setup->entries);
    free(setup->record);
}

int setup_narrow(const Setup *setup, json_object *whole, json_object **ret, Error *error) {
    const Module *top = setup->repository->modules;
    AUTO_FREE char *index =
        text_format("GIT_INDEX_FILE=%s/index-setup", setup->repository->scratch);
    Buffer entries = setup->entries;
    const Program program = {top->directory, ARGV(index), &entries};
    AUTO_FREE char *tree = NULL;
    AUTO_FREE char *state = NULL;
    AUTO_BUFFER Buffer committed = {0};

    if (GIT(&program, error, "read-tree", top->head ? top->head : "--empty") < 0 ||
        git_with_paths(setup, &program, ARGV("ls-files", "-z"), &committed, error) < 0 ||
        GIT((&(Program){top->directory, ARGV(index), &committed}), error, "update-index",
            "--force-remove", "-z", "--stdin") < 0 ||
        GIT(&program, error, "update-index", "-z", "--index-info") < 0 ||
        GIT_GET(&program, &tree, error, "write-tree") < 0 ||
        module_commit(top, tree, &state, error) < 0)
        return -EIO;
    json_object_deep_copy(whole, ret, NULL);
    json_object_object_add(json_member(must(*ret), top->path), "state", json_str(state));
    return 0;
}

/* Running */

static void suggest_rules(const Guest *guest) {
    AUTO_JSON json_object *answer = NULL;
    AUTO_JSON json_object *rules = json_array();
    AUTO_JSON json_object *shown = json_empty();

    sandbox_request(guest->api, guest->id, "GET", "/egress/suggestions", NULL, &answer,
                    &(Error){0});
    json_array_extend(rules, json_member(answer, "rules"));
    for (size_t i = 0; i < json_object_array_length(rules); i++) {
        json_object *rule = json_object_array_get_idx(rules, i);
        if (!json_object_get_boolean(json_member(rule, "denied")))
            continue;
        if (json_object_object_length(shown) == 0)
            say("setup was denied these. If it should have one, add it to \"allow\" "
                "in " PROJECT_FILE ":");
        json_object_object_add(shown, json_string(rule, "rule"), NULL);
        say("  - %s", json_text(json_member(rule, "rule")));
    }
}

int setup_run(const ProjectFile *file, const Guest *guest, Error *error) {
    for (size_t i = 0; i < file->setup.count; i++) {
        const char *command = file->setup.items[i];

        say("setup: %.*s", (int)strcspn(command, "\n"), command);
        int r = guest_run(guest, &(GuestRun){command}, error);
        if (r > 0)
            suggest_rules(guest);
        if (r != 0)
            return r < 0 ? r
                         : ERROR_SET(error, ERR_TOOL_FAILED,
                                     "that command of setup ended with status %d", r);
    }
    return 0;
}

/* The cache */

/* Changes when the template is built again, or its tags move. */
static json_object *stamp_of(Api *api, const char *template) {
    AUTO_FREE char *path = text_format("/templates/%.*s", (int)strcspn(template, ":"), template);
    AUTO_JSON json_object *answer = NULL;
    AUTO_JSON json_object *versions = json_array();
    json_object *stamp = json_empty();

    if (*template && name_check("", path + strlen("/templates/"), &(Error){0}) >= 0)
        api_request(api, &(Request){"GET", path}, &answer, &(Error){0});
    json_array_extend(versions, json_member(answer, "versions"));
    for (size_t i = 0; i < json_object_array_length(versions); i++) {
        json_object *version = json_object_array_get_idx(versions, i);
        json_object_object_add(stamp, json_string(version, "version"),
                               json_object_get(json_member(version, "tags")));
    }
    return stamp;
}

/* A commit that has been taken back since, perhaps for a secret in it, must not reach another task.
 */
static bool has_lost_commits(const Repository *repository, json_object *earlier, json_object *now) {
    for (size_t i = 0; i < repository->count; i++) {
        const Module *module = &repository->modules[i];
        json_object *before = json_member(earlier, module->path);
        json_object *entry = json_member(now, module->path);
        AUTO_BUFFER Buffer revisions = {0};
        AUTO_FREE char *lost = NULL;

        if (streq(json_string(before, "refs"), json_string(entry, "refs")) &&
            streq(json_string(before, "head"), json_string(entry, "head")))
            continue;
        manifest_list_tips(before, "", &revisions);
        manifest_list_tips(entry, "^", &revisions);
        if (GIT_GET((&(Program){module->directory, .input = &revisions}), &lost, &(Error){0},
                    "rev-list", "--max-count=1", "--stdin") < 0 ||
            *lost)
            return true;
    }
    return false;
}

json_object *setup_recall(const Setup *setup, Api *api, const char *template,
                          json_object *manifest) {
    AUTO_JSON json_object *record = json_object_from_file(setup->record);

    if (json_integer(record, "format") != FORMAT ||
        !json_object_is_type(json_member(record, "manifest"), json_type_object) ||
        has_lost_commits(setup->repository, json_member(record, "manifest"), manifest))
        return NULL;
    AUTO_JSON json_object *stamp = stamp_of(api, template);
    return json_object_equal(stamp, json_member(record, "template")) ? TAKE(record) : NULL;
}

static int remove_if_expired(const char *entry, void *directory) {
    struct stat status;

    if (after_prefix(entry, "setup-") && fstatat(*(int *)directory, entry, &status, 0) == 0 &&
        (uint64_t)status.st_mtime * SEC + LIFE < time_now())
        unlinkat(*(int *)directory, entry, 0);
    return 0;
}

void setup_remember(const Setup *setup, const Guest *guest, const char *template,
                    json_object *manifest) {
    AUTO_FREE char *name = text_format("setup-%s-%.8s", setup->repository->name, guest->id);
    AUTO_FREE char *place = text_format("%s/bulkhead", setup->repository->modules->git_directory);
    AUTO_JSON json_object *snapshot = NULL;
    char expiry[TIME_TEXT_SIZE];
    Error error;

    if (sandbox_request(guest->api, guest->id, "POST", "/snapshots",
                        JSON_PACK({"name", json_str(name)},
                                  {"expires_at", json_str(time_format(time_now() + LIFE, expiry))}),
                        &snapshot, &error) < 0) {
        say("the result of setup is not kept: %s", error.message);
        return;
    }
    AUTO_JSON json_object *record = JSON_PACK(
        {"format", json_int(FORMAT)}, {"snapshot", json_str(json_string(snapshot, "id"))},
        {"template", stamp_of(guest->api, template)}, {"manifest", json_object_get(manifest)});
    make_directories_for(setup->record);
    AUTO_CLOSE int directory = directory_open(AT_FDCWD, place);
    directory_each(directory, ".", remove_if_expired, &directory);
    int r = file_replace(AT_FDCWD, setup->record, json_text(record), 0600);
    if (r < 0)
        say("the result of setup is not kept: cannot write %s: %s", setup->record, strerror(-r));
}
