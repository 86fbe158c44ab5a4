/* Sends a repository into a sandbox. */
#include "cli/work/sending.h"

#include "cli/copy/copy.h"
#include "cli/work/remotes.h"
#include "services/common/files.h"

#define LFS_LINE "oid sha256:"

/* What there is to send */

/* As a clone has them, but not the work of other sandboxes. */
static int list_refs(const Module *module, Buffer *out, Error *error) {
    AUTO_FREE char *lines = NULL;

    if (GIT_GET(IN(module->directory), &lines, error, "for-each-ref",
                "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags") < 0)
        return -EIO;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && *line;) {
        const char *name = strchr(line, ' ') + 1;
        if (!after_prefix(name, "refs/heads/bulkhead/") ||
            (module->branch && streq(name, module->branch)))
            buffer_printf(out, "%s\n", line);
    }
    return 0;
}

int manifest_make(const Repository *repository, json_object **ret, Error *error) {
    AUTO_JSON json_object *manifest = json_empty();

    for (const Module *module = repository->modules;
         module < repository->modules + repository->count; module++) {
        AUTO_BUFFER Buffer refs = {0};
        if (list_refs(module, &refs, error) < 0)
            return -EIO;
        json_object_object_add(
            manifest, module->path,
            JSON_PACK({"head", json_str(module->head)}, {"branch", json_str(module->branch)},
                      {"state", json_str(module->state)}, {"refs", json_str(buffer_text(&refs))}));
    }
    *ret = TAKE(manifest);
    return 0;
}

void manifest_list_tips(json_object *entry, const char *prefix, Buffer *out) {
    for (const char *line = json_string(entry, "refs"), *end; (end = strchr(line, '\n'));
         line = end + 1)
        buffer_printf(out, "%s%.*s\n", prefix, (int)strcspn(line, " "), line);
    if (json_member(entry, "head"))
        buffer_printf(out, "%s%s\n", prefix, json_string(entry, "head"));
}

static void add_remote(const char *key, const char *url, Strings *settings) {
    AUTO_FREE char *clean = remote_without_credentials(url);
    int name = (int)(strlen(key) - strlen("remote..url"));
    AUTO_FREE char *fetch = text_format("remote.%.*s.fetch", name, key + strlen("remote."));
    AUTO_FREE char *refs =
        text_format("+refs/heads/*:refs/remotes/%.*s/*", name, key + strlen("remote."));

    if (clean && !strpbrk(fetch, ":@"))
        STRINGS_ADD(settings, key, clean, fetch, refs);
}

int module_list_settings(const Module *module, Strings *ret, Error *error) {
    AUTO_BUFFER Buffer all = {0};
    const char *name = "Bulkhead";
    const char *email = "agent@bulkhead.invalid";

    if (git_run(IN(module->directory), ARGV("config", "--list", "-z"), &all, error) < 0)
        return -EIO;
    for (const char *entry = NULL; (entry = list_next(&all, entry));) {
        AUTO_FREE char *key = must(strndup(entry, strcspn(entry, "\n")));
        const char *value = entry + strlen(key) + (entry[strlen(key)] != '\0');

        name = streq(key, "user.name") && *value ? value : name;
        email = streq(key, "user.email") && *value ? value : email;
        if (after_prefix(key, "remote.") && strlen(key) > strlen("remote..url") &&
            streq(strrchr(key, '.'), ".url"))
            add_remote(key, value, ret);
    }
    STRINGS_ADD(ret, "user.name", name, "user.email", email);
    return 0;
}

/* The guest's .git */

void make_directories_for(const char *path) {
    AUTO_FREE char *copy = must(strdup(path));

    for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(copy, 0777);
    }
}

static int put(const char *directory, const char *name, const char *text, Error *error) {
    AUTO_FREE char *path = text_format("%s/%s", directory, name);

    make_directories_for(path);
    int r = file_replace(AT_FDCWD, path, text, 0644);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write %s", path) : 0;
}

char *lfs_path(const char *git_directory, const char *oid) {
    return text_format("%s/lfs/objects/%.2s/%.2s/%s", git_directory, oid, oid + 2, oid);
}

static bool has_lfs(const Module *module) {
    AUTO_FREE char *path = text_format("%s/lfs/objects", module->git_directory);

    return access(path, F_OK) == 0;
}

/* Finding none is a failure to git. */
static void list_lfs(const Module *module, const char *commit, char **ret) {
    const char *pattern = "^" LFS_LINE "[0-9a-f]{64}$";

    if (!*commit || GIT_GET(IN(module->directory), ret, &(Error){0}, "grep", "-h", "--no-color",
                            "--no-line-number", "--no-column", "--text", "-E", pattern, commit) < 0)
        *ret = must(strdup(""));
}

static int add_lfs(const Module *module, const char *git, const char *commit, const char *known,
                   Error *error) {
    AUTO_FREE char *wanted = NULL;
    AUTO_FREE char *present = NULL;

    list_lfs(module, commit, &wanted);
    list_lfs(module, known, &present);
    for (char *rest = wanted, *line;
         (line = strsep(&rest, "\n")) && after_prefix(line, LFS_LINE);) {
        AUTO_FREE char *from = lfs_path(module->git_directory, line + strlen(LFS_LINE));
        AUTO_FREE char *to = lfs_path(git, line + strlen(LFS_LINE));

        if (strstr(present, line) || access(from, F_OK) < 0)
            continue;
        make_directories_for(to);
        if (link(from, to) < 0 && errno != EEXIST &&
            program_run(IN("/"), ARGV("cp", from, to), NULL, error) < 0)
            return -EIO;
    }
    return 0;
}

int sending_add_objects(const Module *module, const char *directory, Buffer *revisions,
                        const char *commit, const char *known, Error *error) {
    AUTO_FREE char *git = text_format("%s/%s/.git", directory, module->path);
    AUTO_FREE char *packs = text_format("%s/objects/pack/pack", git);

    make_directories_for(packs);
    if (GIT((&(Program){module->directory, .input = revisions}), error, "pack-objects", "--quiet",
            "--revs", "--non-empty", "--delta-base-offset", packs) < 0)
        return -EIO;
    return has_lfs(module) ? add_lfs(module, git, commit, known, error) : 0;
}

static int configure(const Module *module, const char *git, Error *error) {
    AUTO_FREE char *file = text_format("%s/config", git);
    AUTO_FREE char *refs = text_format("%s/refs/heads/", git);
    AUTO_STRINGS Strings settings = {0};

    make_directories_for(refs);
    if (put(git, "config",
            streq(module->object_format, "sha256")
                ? "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
                : "[core]\n\trepositoryformatversion = 0\n",
            error) < 0 ||
        module_list_settings(module, &settings, error) < 0 ||
        (has_lfs(module) && put(git, "lfs/filter", guest_script("lfs.sh"), error) < 0))
        return -EIO;
    if (module->children.count > 0)
        STRINGS_ADD(&settings, "submodule.active", ".");
    if (has_lfs(module))
        STRINGS_ADD(&settings, "filter.lfs.clean", "sh .git/lfs/filter clean", "filter.lfs.smudge",
                    "sh .git/lfs/filter smudge", "lfs.skipdownloaderrors", "true");
    for (size_t i = 0; i < settings.count; i += 2)
        if (GIT(IN("/"), error, "config", "--file", file, "--", settings.items[i],
                settings.items[i + 1]) < 0)
            return -EIO;
    return 0;
}

static int add_shallow(const Module *module, const char *git, Error *error) {
    AUTO_FREE char *path = text_format("%s/shallow", module->git_directory);
    AUTO_FREE char *text = NULL;

    int r = file_read(AT_FDCWD, path, &text, NULL);
    return r == -ENOENT ? 0
           : r < 0      ? ERROR_ERRNO(error, r, "cannot read %s", path)
                        : put(git, "shallow", text, error);
}

/* As lines of packed-refs. The state is the head or a child of it, so that has a ref too. */
static char *all_refs(json_object *entry) {
    return text_format("%s%s refs/bulkhead/base\n", json_string(entry, "refs"),
                       json_string(entry, "state"));
}

static int prepare_module(const Module *module, const char *directory, json_object *earlier,
                          json_object *entry, Error *error) {
    AUTO_FREE char *git = text_format("%s/%s/.git", directory, module->path);
    AUTO_FREE char *head = text_format("%s%s\n", module->branch ? "ref: " : "",
                                       module->branch ? module->branch : module->head);
    AUTO_FREE char *refs = all_refs(entry);
    AUTO_FREE char *known = all_refs(earlier);
    AUTO_BUFFER Buffer revisions = {0};

    manifest_list_tips(entry, "", &revisions);
    buffer_printf(&revisions, "%s\n", json_string(entry, "state"));
    if (put(git, "HEAD", head, error) < 0 || put(git, "packed-refs", refs, error) < 0 ||
        add_shallow(module, git, error) < 0 || (!earlier && configure(module, git, error) < 0) ||
        module_exclude_known(module, known, &revisions, error) < 0)
        return -EIO;
    return sending_add_objects(module, directory, &revisions, json_string(entry, "state"),
                               json_string(earlier, "state"), error);
}

int sending_prepare(const Repository *repository, json_object *earlier, json_object *manifest,
                    char **ret, Error *error) {
    static unsigned count;
    AUTO_FREE char *directory = text_format("%s/sending-%u", repository->scratch, ++count);

    for (const Module *module = repository->modules;
         module < repository->modules + repository->count; module++) {
        json_object *entry = json_member(manifest, module->path);
        json_object *before = json_member(earlier, module->path);
        if (!json_object_equal(entry, before) &&
            prepare_module(module, directory, before, entry, error) < 0)
            return -EIO;
    }
    *ret = access(directory, F_OK) == 0 ? TAKE(directory) : NULL;
    return 0;
}

/* In the sandbox */

int sending_upload(const Guest *guest, const char *directory, Error *error) {
    AUTO_STRINGS Strings from = {0};
    Copy copy = {*guest->api, .user = guest->user, .excluded = &(Strings){0}};

    TEXT_COPY(copy.sandbox, guest->id);
    strings_add(&from, text_format("%s/.", directory));
    int r = copy_upload(&copy, &from, guest->directory, error);
    *guest->api = copy.api;
    return r >= 0 && copy.incomplete
               ? ERROR_SET(error, ERR_INTERNAL, "the repository was not sent whole")
               : r;
}

static const char *or_dash(json_object *entry, const char *member) {
    return json_member(entry, member) ? json_string(entry, member) : "-";
}

int sending_check_out(const Guest *guest, json_object *earlier, json_object *manifest,
                      bool after_setup, Error *error) {
    AUTO_STRINGS Strings words = {0};

    STRINGS_ADD(&words, after_setup ? "yes" : "no");
    json_object_object_foreach (manifest, path, entry) {
        json_object *before = json_member(earlier, path);
        if (after_setup || !streq(or_dash(before, "state"), or_dash(entry, "state")) ||
            !streq(or_dash(before, "head"), or_dash(entry, "head")))
            STRINGS_ADD(&words, path, or_dash(before, "state"), or_dash(entry, "state"),
                        or_dash(entry, "head"));
    }
    int r =
        words.count == 1
            ? 0
            : guest_run(guest,
                        &(GuestRun){guest_script("checkout.sh"), (const char *const *)words.items},
                        error);
    return r > 0 ? ERROR_SET(error, ERR_GUEST_FAILED,
                             "git could not check the repository out in the sandbox")
                 : r;
}
