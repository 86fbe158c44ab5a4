/* `bulkhead diff`, `pull` and `push`. */
#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "cli/work/receiving.h"

#define CONFLICT 3 /* merge.sh's status */

/* diff */

static void print_for_terminal(Buffer *patch, bool is_stat) {
    bool colours = !is_stat && !getenv_or("NO_COLOR", NULL);

    for (const char *end; (end = memchr(buffer_text(patch), '\n', patch->size));) {
        size_t size = (size_t)(end - patch->data);
        const char *colour = !colours                             ? ""
                             : after_prefix(patch->data, "diff ") ? "1"
                             : *patch->data == '+'                ? "32"
                             : *patch->data == '-'                ? "31"
                             : *patch->data == '@'                ? "36"
                                                                  : "";

        if (*colour)
            printf("\033[%sm", colour);
        guest_print_line(patch->data, size, stdout);
        puts(*colour ? "\033[0m" : "");
        buffer_consume(patch, size + 1);
    }
}

static int show_module(const Exchange *exchange, size_t number, bool is_stat, Error *error) {
    const Module *module = &exchange->repository.modules[number];
    AUTO_FREE char *here = text_format("%s/", module->path + 1);
    AUTO_FREE char *before = text_format("--src-prefix=a%s", here);
    AUTO_FREE char *after = text_format("--dst-prefix=b%s", here);
    bool is_watched = isatty(STDOUT_FILENO);
    AUTO_BUFFER Buffer patch = {0};

    if (!exchange->states[number] || !exchange->bases[number] ||
        streq(exchange->states[number], exchange->bases[number]))
        return 0;
    if (is_stat && number > 0)
        print_line("in %s:", here + 1);
    fflush(stdout);
    int r = git_run(&(Program){module->directory, .output_fd = is_watched ? 0 : STDOUT_FILENO},
                    ARGV("diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv",
                         "--no-color", "--ignore-submodules=none", before, after,
                         is_stat      ? "--stat"
                         : is_watched ? "--patch"
                                      : "--binary",
                         exchange->bases[number], exchange->states[number]),
                    &patch, error);
    print_for_terminal(&patch, is_stat);
    return r;
}

int command_diff(const Arguments *arguments, Error *error) {
    AUTO_EXCHANGE Exchange exchange = {0};

    if (exchange_open(&exchange, arguments, error) < 0 ||
        exchange_receive(&exchange, false, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < exchange.repository.count; i++)
        if (show_module(&exchange, i, arguments->values[OPTION_STAT], error) < 0)
            return -EIO;
    return EXIT_SUCCESS;
}

/* pull */

/* The last pull's commit of uncommitted work is replaced, and nothing else may be. */
static int check_replaceable(const Module *module, const char *branch, const char *mark,
                             const char *state, Error *error) {
    const Program *in = IN(module->directory);
    AUTO_FREE char *ref = text_format("refs/heads/%s", branch);
    AUTO_FREE char *present = NULL;
    AUTO_FREE char *pulled = NULL;

    GIT_GET(in, &present, error, "rev-parse", "--quiet", "--verify", ref);
    GIT_GET(in, &pulled, error, "rev-parse", "--quiet", "--verify", mark);
    if (!present || (pulled && streq(present, pulled)) ||
        GIT(in, error, "merge-base", "--is-ancestor", present, state) >= 0)
        return 0;
    return ERROR_SET(error, ERR_CONFLICT,
                     "the branch %s in %s has commits that did not come from this sandbox; rename "
                     "it, or add --force",
                     branch, module->directory);
}

static bool is_pulled(const Exchange *exchange, size_t number) {
    const char *state = exchange->states[number];
    const char *head = exchange->repository.modules[number].head;

    return number == 0 || (state && (!head || !streq(state, head)));
}

int command_pull(const Arguments *arguments, Error *error) {
    AUTO_EXCHANGE Exchange exchange = {0};

    if (exchange_open(&exchange, arguments, error) < 0 ||
        exchange_receive(&exchange, true, error) < 0)
        return -EINVAL;
    const Module *modules = exchange.repository.modules;
    AUTO_FREE char *branch = text_format("bulkhead/%s", exchange.guest.name);
    AUTO_FREE char *mark = text_format("refs/bulkhead/pulled/%s", exchange.guest.id);
    for (size_t i = 0; !arguments->values[OPTION_FORCE] && i < exchange.repository.count; i++)
        if (is_pulled(&exchange, i) &&
            check_replaceable(&modules[i], branch, mark, exchange.states[i], error) < 0)
            return -EINVAL;
    /* git refuses to move a branch that is checked out anywhere. */
    for (size_t i = 0; i < exchange.repository.count; i++)
        if (is_pulled(&exchange, i) &&
            (GIT(IN(modules[i].directory), error, "branch", "--force", "--no-track", branch,
                 exchange.states[i]) < 0 ||
             GIT(IN(modules[i].directory), error, "update-ref", mark, exchange.states[i]) < 0))
            return -EIO;
    print_line("%s", branch);
    return EXIT_SUCCESS;
}

/* push */

/* What was sent before, with the newer commits, so that `diff` goes on showing only the sandbox's
 * own changes. Where those conflict it is the head. */
static int next_base(const Module *module, const char *base, char **ret, Error *error) {
    AUTO_FREE char *tree = NULL;

    if (base && GIT_GET(IN(module->directory), &tree, error, "merge-tree", "--write-tree",
                        "--allow-unrelated-histories", base, module->head) >= 0)
        return module_commit(module, tree, ret, error);
    *ret = must(strdup(module->head));
    return 0;
}

/* Returns whether the sandbox has that module. */
static int list_theirs(const Exchange *exchange, const Module *module, Buffer *revisions,
                       Error *error) {
    AUTO_BUFFER Buffer tips = {0};

    AUTO_CLOSE int fd = exchange_open_file(exchange, error);
    int r =
        fd < 0
            ? fd
            : guest_run(&exchange->guest,
                        &(GuestRun){
                            "[ ! -d \"$1/.git\" ] || git -C \"$1\" rev-list --max-count=2000 --all",
                            ARGV(module->path), .output = fd, .output_max = MIB},
                        error);
    if (r != 0)
        return r < 0 ? r : ERROR_SET(error, ERR_GUEST_FAILED, "git has failed in the sandbox");
    lseek(fd, 0, SEEK_SET);
    buffer_read(&tips, fd, MIB);
    return module_exclude_known(module, buffer_text(&tips), revisions, error) < 0 ? -EIO
                                                                                  : tips.size > 0;
}

static int push_module(Exchange *exchange, size_t number, Error *error) {
    const Module *module = &exchange->repository.modules[number];
    const char *branch = module->branch ? module->branch + strlen("refs/heads/") : "HEAD";
    AUTO_FREE char *directory = text_format("%s/push-%zu", exchange->repository.scratch, number);
    char **base = &exchange->bases[number];
    AUTO_BUFFER Buffer revisions = {0};

    int r = module->head ? list_theirs(exchange, module, &revisions, error) : 0;
    if (r <= 0)
        return r < 0 || number > 0
                   ? r
                   : ERROR_SET(error, ERR_CONFLICT,
                               "there is no commit here, or no repository in the sandbox");
    if (next_base(module, number == 0 ? exchange->guest.base : NULL, base, error) < 0)
        return -EIO;
    buffer_printf(&revisions, "%s\n", *base);
    if (sending_add_objects(module, directory, &revisions, module->head,
                            number == 0 ? exchange->guest.base : "", error) < 0 ||
        sending_upload(&exchange->guest, directory, error) < 0)
        return -EIO;
    r = exchange_run(exchange, "merge.sh",
                     (GuestRun){.words = ARGV(module->head, branch, *base), .below = module->path},
                     error);
    if (r == CONFLICT)
        return ERROR_SET(error, ERR_CONFLICT,
                         "the commits are in the sandbox as host/%s, and are not merged, since "
                         "they conflict with its work; run `git merge host/%s` in %s%s there",
                         branch, branch, exchange->guest.directory, module->path + 1);
    return r > 0 ? ERROR_SET(error, ERR_GUEST_FAILED,
                             "git could not merge the commits in the sandbox")
                 : r;
}

int command_push(const Arguments *arguments, Error *error) {
    AUTO_EXCHANGE Exchange exchange = {0};

    if (exchange_open(&exchange, arguments, error) < 0)
        return -EINVAL;
    for (size_t i = exchange.repository.count; i-- > 0;)
        if (push_module(&exchange, i, error) < 0)
            return -EIO;

    json_object *labels = json_empty();
    free(exchange.guest.base);
    exchange.guest.base = TAKE(exchange.bases[0]);
    free(exchange.guest.start);
    exchange.guest.start = must(strdup(exchange.repository.modules->head));
    guest_label(&exchange.guest, labels);
    return sandbox_request(&exchange.api, exchange.guest.id, "PATCH", "",
                           JSON_PACK({"labels", labels}), NULL, error);
}
