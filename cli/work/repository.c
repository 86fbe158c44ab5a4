/* The developer's repository. */
#include "cli/work/repository.h"

#include <ctype.h>
#include <ftw.h>
#include <pwd.h>
#include <sys/sendfile.h>

#include "cli/base/terminal.h"
#include "cli/copy/confine.h"
#include "services/common/files.h"
#include "services/common/id.h"

#define MODULES_MAX 1024
#define GITLINK "160000 "

char *name_from(const char *text, size_t most) {
    AUTO_BUFFER Buffer name = {0};

    for (; *text && name.size < most; text++)
        if (isalnum((unsigned char)*text) || *text == '_')
            buffer_append(&name, &(char){(char)tolower((unsigned char)*text)},
                          name.size || *text != '_');
        else if (name.size > 0 && name.data[name.size - 1] != '-')
            buffer_add(&name, "-");
    name.size -= name.size > 0 && name.data[name.size - 1] == '-';
    return must(strdup(name.size ? buffer_text(&name) : "work"));
}

static bool has_git(const char *directory) {
    AUTO_FREE char *path = text_format("%s/.git", directory);

    return access(path, F_OK) == 0;
}

char *repository_find(const char *directory) {
    AUTO_FREE char *path = realpath(directory, NULL);

    for (char *slash; path && *path && (slash = strrchr(path, '/')); *slash = '\0')
        if (has_git(path))
            return TAKE(path);
    return NULL;
}

/* Opening */

int repository_become_owner(Api *api, const char *top, Error *error) {
    AUTO_CLOSE int directory = directory_open(AT_FDCWD, top);

    if (geteuid() != 0)
        return 0;
    if (copy_drop_privileges(api, directory, ".", error) < 0)
        return -EPERM;
    const struct passwd *account = geteuid() == 0 ? NULL : getpwuid(geteuid());
    if (geteuid() != 0) {
        setenv("HOME", account ? account->pw_dir : "/", 1);
        unsetenv("XDG_CONFIG_HOME");
    }
    return 0;
}

static int describe_module(Module *module, Error *error) {
    const Program *in = IN(module->directory);
    char **const fields[] = {&module->git_directory, &module->real_index, &module->object_format};
    AUTO_FREE char *lines = NULL;

    if (GIT_GET(in, &lines, error, "rev-parse", "--path-format=absolute", "--git-common-dir",
                "--git-path", "index", "--show-object-format") < 0)
        return -EIO;
    char *rest = lines;
    for (size_t i = 0; i < COUNT(fields); i++)
        *fields[i] = must(strdup(rest ? strsep(&rest, "\n") : ""));
    if (rest || *module->git_directory != '/')
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "this needs git 2.31 or later, and a path without a line break");
    GIT_GET(in, &module->head, &(Error){0}, "rev-parse", "--quiet", "--verify", "HEAD");
    GIT_GET(in, &module->branch, &(Error){0}, "symbolic-ref", "--quiet", "HEAD");
    return 0;
}

static Module *add_module(Repository *repository, const char *parent, const char *child,
                          const char *directory) {
    Module *module = &repository->modules[repository->count++];

    module->path = parent ? text_format("%s/%s", parent, child) : must(strdup("."));
    module->directory = must(strdup(directory));
    return module;
}

/* Adds the submodules that are checked out. One in conflict is in the index more than once. */
static int find_children(Repository *repository, Module *module, Error *error) {
    AUTO_BUFFER Buffer entries = {0};

    if (git_run(IN(module->directory), ARGV("ls-files", "--stage", "-z"), &entries, error) < 0)
        return -EIO;
    for (const char *entry = NULL; (entry = list_next(&entries, entry));) {
        const char *path = strchr(entry, '\t') + 1;
        AUTO_FREE char *directory =
            after_prefix(entry, GITLINK) ? text_format("%s/%s", module->directory, path) : NULL;
        AUTO_FREE char *real = directory ? realpath(directory, NULL) : NULL;

        if (!real || !streq(real, directory) || !has_git(directory) ||
            (module->children.count > 0 &&
             streq(module->children.items[module->children.count - 1], path)))
            continue;
        if (repository->count == MODULES_MAX)
            return ERROR_SET(error, ERR_TOO_LARGE, "a repository may have %d submodules",
                             MODULES_MAX);
        STRINGS_ADD(&module->children, path);
        if (describe_module(add_module(repository, module->path, path, directory), error) < 0)
            return -EIO;
    }
    return 0;
}

/* All work trees of one repository go by its name. */
static char *name_of(const Module *top) {
    AUTO_FREE char *path = must(strdup(top->git_directory));
    char *last = strrchr(path, '/');

    if (!streq(last, "/.git") || last == path)
        return name_from(strrchr(top->directory, '/'), 40);
    *last = '\0';
    return name_from(strrchr(path, '/'), 40);
}

int repository_open(Api *api, const char *top, Repository *repository, Error *error) {
    static const char *const inherited[] = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE",
                                            "GIT_COMMON_DIR"};

    if (!top)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "this is not a git repository; go to one, or run `git init`");
    for (size_t i = 0; i < COUNT(inherited); i++)
        unsetenv(inherited[i]);
    repository->modules = must(calloc(MODULES_MAX, sizeof(Module)));
    Module *first = add_module(repository, NULL, NULL, top);
    if (repository_become_owner(api, top, error) < 0 || describe_module(first, error) < 0)
        return -EIO;
    repository->name = name_of(first);

    AUTO_FREE char *scratch = text_format("%s/bulkhead-XXXXXX", first->git_directory);
    if (!mkdtemp(scratch))
        return ERROR_ERRNO(error, negative_errno(), "cannot write to %s", first->git_directory);
    repository->scratch = TAKE(scratch);
    return 0;
}

int repository_list_modules(Repository *repository, Error *error) {
    for (size_t i = 0; i < repository->count; i++)
        if (find_children(repository, &repository->modules[i], error) < 0)
            return -EIO;
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk) {
    remove(path);
    return 0;
}

void repository_done(Repository *repository) {
    if (repository->scratch)
        nftw(repository->scratch, remove_one, 16, FTW_DEPTH | FTW_PHYS);
    for (size_t i = 0; i < repository->count; i++) {
        Module *module = &repository->modules[i];
        char *const texts[] = {module->path,       module->directory,      module->git_directory,
                               module->real_index, module->object_format,  module->head,
                               module->branch,     module->index_variable, module->state};
        for (size_t j = 0; j < COUNT(texts); j++)
            free(texts[j]);
        strings_done(&module->children);
    }
    free(repository->modules);
    free(repository->name);
    free(repository->scratch);
    *repository = (Repository){0};
}

/* Commits */

int module_commit(const Module *module, const char *tree, char **ret, Error *error) {
    static const char *const nobody[] = {"GIT_AUTHOR_NAME=Bulkhead",
                                         "GIT_AUTHOR_EMAIL=",
                                         "GIT_AUTHOR_DATE=@1000000000 +0000",
                                         "GIT_COMMITTER_NAME=Bulkhead",
                                         "GIT_COMMITTER_EMAIL=",
                                         "GIT_COMMITTER_DATE=@1000000000 +0000",
                                         NULL};
    AUTO_FREE char *wanted = text_format("%s^{tree}", module->head ? module->head : "");
    AUTO_FREE char *committed = NULL;

    if (module->head && GIT_GET(IN(module->directory), &committed, error, "rev-parse", wanted) < 0)
        return -EIO;
    if (!committed || !streq(committed, tree))
        return GIT_GET((&(Program){module->directory, nobody}), ret, error, "commit-tree",
                       "--no-gpg-sign", "-m", "Uncommitted work", tree, module->head ? "-p" : NULL,
                       module->head);
    *ret = must(strdup(module->head));
    return 0;
}

int module_exclude_known(const Module *module, const char *names, Buffer *out, Error *error) {
    AUTO_FREE char *copy = must(strdup(names));
    AUTO_BUFFER Buffer asked = {0};
    AUTO_FREE char *answers = NULL;

    for (char *rest = copy, *word; (word = strsep(&rest, " \n"));)
        if (git_is_object_name(word))
            buffer_printf(&asked, "%s\n", word);
    if (asked.size > 0 && GIT_GET((&(Program){module->directory, .input = &asked}), &answers, error,
                                  "cat-file", "--batch-check=%(objectname)") < 0)
        return -EIO;
    for (char *rest = answers, *line; (line = strsep(&rest, "\n"));)
        if (git_is_object_name(line))
            buffer_printf(out, "^%s\n", line);
    return 0;
}

/* With its time, by which git tells whether a file may have changed unnoticed. */
static int copy_index(const char *from, const char *to, Error *error) {
    AUTO_CLOSE int in = checked(open(from, O_RDONLY | O_CLOEXEC));
    struct stat status;
    ssize_t count = 0;

    if (in == -ENOENT)
        return 0;
    AUTO_CLOSE int out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    while (in >= 0 && out >= 0 && (count = sendfile(out, in, NULL, GIB)) > 0)
        continue;
    if (in < 0 || out < 0 || count < 0 || fstat(in, &status) < 0 ||
        futimens(out, (const struct timespec[]){status.st_atim, status.st_mtim}) < 0)
        return ERROR_ERRNO(error, in < 0 ? in : negative_errno(), "cannot copy %s", from);
    return 0;
}

/* git lists an untracked repository as a directory. Its own settings may ignore what this one's do
 * not, so it stays here. */
static int list_paths_to_add(const Module *module, Buffer *out, Error *error) {
    AUTO_BUFFER Buffer untracked = {0};

    if (git_run(IN(module->directory), ARGV("ls-files", "--others", "--exclude-standard", "-z"),
                &untracked, error) < 0)
        return -EIO;
    for (const char *path = NULL; (path = list_next(&untracked, path));)
        if (path[strlen(path) - 1] == '/') {
            say("%s/%s is left out: it is a repository of its own, and no submodule", module->path,
                path);
            buffer_printf(out, ":(exclude,literal)%.*s%c", (int)strlen(path) - 1, path, 0);
        }
    return 0;
}

static int index_working_files(Repository *repository, size_t number, Error *error) {
    Module *module = &repository->modules[number];
    AUTO_BUFFER Buffer paths = {0};

    module->index_variable =
        text_format("GIT_INDEX_FILE=%s/index-%zu", repository->scratch, number);
    if (copy_index(module->real_index, strchr(module->index_variable, '=') + 1, error) < 0 ||
        list_paths_to_add(module, &paths, error) < 0)
        return -EIO;
    return GIT((&(Program){module->directory, ARGV(module->index_variable), &paths}), error, "add",
               "--all", "--pathspec-from-file=-", "--pathspec-file-nul");
}

const Module *repository_child(const Repository *repository, const Module *module, size_t index) {
    AUTO_FREE char *path = text_format("%s/%s", module->path, module->children.items[index]);

    while (module < repository->modules + repository->count - 1 && !streq(module->path, path))
        module++;
    return module;
}

/* Its gitlinks name the states of its submodules, so that one commit stands for everything. */
static int commit_state(const Repository *repository, Module *module, Error *error) {
    AUTO_BUFFER Buffer links = {0};
    const Program program = {module->directory, ARGV(module->index_variable), &links};
    AUTO_FREE char *tree = NULL;

    for (size_t i = 0; i < module->children.count; i++)
        buffer_printf(&links, GITLINK "%s\t%s%c", repository_child(repository, module, i)->state,
                      module->children.items[i], 0);
    if ((links.size > 0 && GIT(&program, error, "update-index", "-z", "--index-info") < 0) ||
        GIT_GET(&program, &tree, error, "write-tree") < 0)
        return -EIO;
    return module_commit(module, tree, &module->state, error);
}

int repository_capture(Repository *repository, Error *error) {
    if (repository_list_modules(repository, error) < 0)
        return -EIO;
    for (size_t i = 0; i < repository->count; i++)
        if (index_working_files(repository, i, error) < 0)
            return -EIO;
    for (size_t i = repository->count; i-- > 0;)
        if (commit_state(repository, &repository->modules[i], error) < 0)
            return -EIO;
    return 0;
}
