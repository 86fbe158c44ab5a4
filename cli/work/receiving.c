/* Brings a sandbox's work into the repository. git checks each object as it would a stranger's. */
#include "cli/work/receiving.h"

#include "cli/base/terminal.h"
#include "cli/commands/sandboxes.h"
#include "services/common/digest.h"
#include "services/common/files.h"

/* For a module's pack, and for its objects of LFS together. */
#define RECEIVED_MAX (4 * GIB)
#define HEAD_MAX (8 * MIB)
#define KNOWN_MAX "--count=500"

int exchange_open(Exchange *exchange, const Arguments *arguments, Error *error) {
    AUTO_FREE char *top = repository_find(".");
    AUTO_JSON json_object *sandbox = NULL;

    interrupts_catch();
    if (api_open(&exchange->api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        sandbox_request(&exchange->api, arguments->operands.items[0], "GET", "", NULL, &sandbox,
                        error) < 0 ||
        guest_from(&exchange->api, sandbox, &exchange->guest, error) < 0 ||
        repository_open(&exchange->api, top, &exchange->repository, error) < 0 ||
        (!arguments->values[OPTION_FORCE] &&
         guest_check_origin(&exchange->guest, exchange->repository.modules, error) < 0) ||
        repository_list_modules(&exchange->repository, error) < 0)
        return -EINVAL;
    exchange->states = must(calloc(exchange->repository.count, sizeof(char *)));
    exchange->bases = must(calloc(exchange->repository.count, sizeof(char *)));
    return 0;
}

void exchange_done(Exchange *exchange) {
    for (size_t i = 0; exchange->states && i < exchange->repository.count; i++) {
        free(exchange->states[i]);
        free(exchange->bases[i]);
    }
    free(exchange->states);
    free(exchange->bases);
    repository_done(&exchange->repository);
    guest_done(&exchange->guest);
    api_done(&exchange->api);
}

int exchange_run(const Exchange *exchange, const char *name, GuestRun run, Error *error) {
    AUTO_FREE char *script = text_format("%s%s", guest_script("state.sh"), guest_script(name));

    run.script = script;
    return guest_run(&exchange->guest, &run, error);
}

int exchange_open_file(const Exchange *exchange, Error *error) {
    AUTO_FREE char *path = text_format("%s/received", exchange->repository.scratch);

    unlink(path);
    int fd = checked(open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    return fd < 0 ? ERROR_ERRNO(error, fd, "cannot write %s", path) : fd;
}

/* LFS */

typedef struct LfsObject {
    int fd;
    struct sha256_ctx hash;
    uint64_t *room;
} LfsObject;

static int take_piece(const char *data, size_t size, void *userdata, Error *error) {
    LfsObject *object = userdata;

    if (size > *object->room)
        return ERROR_SET(error, ERR_TOO_LARGE,
                         "the sandbox has more than %d GiB of new files in LFS",
                         (int)(RECEIVED_MAX / GIB));
    *object->room -= size;
    sha256_update(&object->hash, size, (const uint8_t *)data);
    int r = write_all(object->fd, data, size);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot store a file of LFS") : 0;
}

static int receive_lfs(Exchange *exchange, const Module *module, const char *oid, uint64_t *room,
                       Error *error) {
    AUTO_FREE char *git = text_format("%s/%s/.git", exchange->guest.directory, module->path);
    AUTO_FREE char *theirs = lfs_path(git, oid);
    AUTO_FREE char *ours = lfs_path(module->git_directory, oid);
    AUTO_FREE char *draft = text_format("%s/received", exchange->repository.scratch);
    AUTO_FREE char *route = text_format("/sandboxes/%s/files", exchange->guest.id);
    uint8_t digest[SHA256_DIGEST_SIZE];
    char text[DIGEST_TEXT_SIZE];

    if (access(ours, F_OK) == 0)
        return 0;
    AUTO_CLOSE int fd = exchange_open_file(exchange, error);
    LfsObject object = {fd};
    object.room = room;
    sha256_init(&object.hash);
    query_add(&route, "path", theirs);
    query_add(&route, "user", exchange->guest.user);
    if (fd < 0 || api_request(&exchange->api, &(Request){"GET", route, NULL, take_piece, &object},
                              NULL, error) < 0)
        return -EIO;
    sha256_digest(&object.hash, sizeof(digest), digest);
    hex_encode(digest, sizeof(digest), text);
    if (!streq(text, oid))
        return ERROR_SET(error, ERR_GUEST_FAILED,
                         "the sandbox's file %s of LFS is not what its name says", oid);
    make_directories_for(ours);
    return fsync(fd) < 0 || rename(draft, ours) < 0
               ? ERROR_ERRNO(error, negative_errno(), "cannot write %s", ours)
               : 0;
}

/* Objects */

static int list_known(const Exchange *exchange, const Module *module, Buffer *out, Error *error) {
    AUTO_FREE char *tips = NULL;

    if (GIT_GET(IN(module->directory), &tips, error, "for-each-ref", KNOWN_MAX,
                "--sort=-committerdate", "--format=%(objectname)") < 0)
        return -EIO;
    AUTO_FREE char *all =
        text_format("%s %s %s", tips, module->head ? module->head : "", exchange->guest.base);
    return module_exclude_known(module, all, out, error);
}

static int check_whole(const Module *module, const char *commit, Error *error) {
    AUTO_FREE char *type = NULL;

    if (GIT_GET(IN(module->directory), &type, error, "cat-file", "-t", commit) >= 0 &&
        streq(type, "commit") &&
        GIT(IN(module->directory), error, "rev-list", "--objects", "--quiet", commit, "--not",
            "--all") >= 0)
        return 0;
    return ERROR_SET(error, ERR_GUEST_FAILED, "the sandbox has not sent the whole of the commit %s",
                     commit);
}

/* Returns the file with the answer of collect.sh, at its start. */
static int collect(const Exchange *exchange, const Module *module, Error *error) {
    AUTO_STRINGS Strings words = {0};
    AUTO_BUFFER Buffer known = {0};

    AUTO_CLOSE int fd = exchange_open_file(exchange, error);
    if (fd < 0 || list_known(exchange, module, &known, error) < 0)
        return -EIO;
    STRINGS_ADD(&words, module->path, buffer_text(&known));
    for (size_t i = 0; i < module->children.count; i++)
        STRINGS_ADD(&words, module->children.items[i]);
    int r = exchange_run(exchange, "collect.sh",
                         (GuestRun){.words = (const char *const *)words.items,
                                    .output = fd,
                                    .output_max = RECEIVED_MAX},
                         error);
    lseek(fd, 0, SEEK_SET);
    return r > 0 ? ERROR_SET(error, ERR_GUEST_FAILED, "git could not pack the work in the sandbox")
           : r < 0 ? r
                   : take_fd(&fd);
}

static int receive_module(Exchange *exchange, size_t number, bool with_lfs, Error *error) {
    const Module *module = &exchange->repository.modules[number];
    AUTO_BUFFER Buffer start = {0};
    uint64_t room = RECEIVED_MAX;

    AUTO_CLOSE int fd = collect(exchange, module, error);
    if (fd < 0 || (buffer_read(&start, fd, HEAD_MAX) == 0 && number > 0))
        return MIN_OF(fd, 0);
    char *rest = buffer_text(&start);
    const char *state = strsep(&rest, "\n");
    char *oids = strsep(&rest, "\n");
    if (!rest || !git_is_object_name(state))
        return ERROR_SET(error, ERR_GUEST_FAILED, "the sandbox has no repository in %s/%s",
                         exchange->guest.directory, module->path);

    lseek(fd, rest - start.data, SEEK_SET);
    bool is_empty = start.data + start.size >= rest + 12 && memcmp(rest + 8, "\0\0\0", 4) == 0;
    if (!is_empty && GIT((&(Program){module->directory, .input_fd = fd}), error, "index-pack",
                         "--stdin", "--strict") < 0)
        return ERROR_SET(error, ERR_GUEST_FAILED, "the sandbox's objects are refused: %s",
                         error->message);
    for (const char *oid; with_lfs && (oid = strsep(&oids, " "));)
        if (strlen(oid) == 64 && git_is_object_name(oid) &&
            receive_lfs(exchange, module, oid, &room, error) < 0)
            return -EIO;
    exchange->states[number] = must(strdup(state));
    return check_whole(module, state, error);
}

/* The top's is in a label, and each submodule's is in its parent's. So the guest chooses none. */
static int find_bases(Exchange *exchange, Error *error) {
    const Repository *repository = &exchange->repository;

    exchange->bases[0] = must(strdup(exchange->guest.base));
    for (size_t i = 0; i < repository->count; i++) {
        const Module *module = &repository->modules[i];
        if (!exchange->bases[i] || !exchange->states[i])
            continue;
        if (check_whole(module, exchange->bases[i], error) < 0)
            return -EIO;
        for (size_t j = 0; j < module->children.count; j++) {
            AUTO_FREE char *link =
                text_format("%s:%s", exchange->bases[i], module->children.items[j]);
            GIT_GET(IN(module->directory),
                    &exchange->bases[repository_child(repository, module, j) - repository->modules],
                    error, "rev-parse", "--quiet", "--verify", link);
        }
    }
    return 0;
}

int exchange_receive(Exchange *exchange, bool with_lfs, Error *error) {
    for (size_t i = exchange->repository.count; i-- > 0;)
        if (receive_module(exchange, i, with_lfs, error) < 0)
            return -EIO;
    return find_bases(exchange, error);
}
