/* What a build needs from this machine. */
#include "cli/templates/context.h"

#include <fts.h>
#include <iconv.h>
#include <nettle/sha2.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "cli/base/terminal.h"
#include "cli/templates/ignore.h"
#include "services/common/files.h"
#include "services/common/id.h"

#define CHUNK (256 * KIB)

static int open_input(const char *path) {
    return checked(streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                    : open(path, O_RDONLY | O_CLOEXEC));
}

static char *from_utf16(Buffer *bytes) {
    size_t room = 3 * bytes->size;
    AUTO_FREE char *text = must(calloc(room + 1, 1));
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    char *in = bytes->data;
    char *out = text;
    size_t left = bytes->size;

    if ((intptr_t)converter == -1)
        return NULL;
    iconv(converter, &in, &left, &out, &room);
    iconv_close(converter);
    return left == 0 && text_is_utf8(text, (size_t)(out - text)) ? TAKE(text) : NULL;
}

int text_load(const char *path, char **ret, Error *error) {
    AUTO_CLOSE int fd = open_input(path);
    AUTO_BUFFER Buffer bytes = {0};
    int r = fd;

    while (fd >= 0 && bytes.size <= MIB && (r = buffer_read(&bytes, fd, CHUNK)) > 0)
        continue;
    if (r != 0)
        return ERROR_ERRNO(error, r < 0 ? r : -EFBIG, "cannot read %s", path);

    const char *start = buffer_text(&bytes);
    bool wide = after_prefix(start, "\xff\xfe") || after_prefix(start, "\xfe\xff");
    char *text = text_is_utf8(start, bytes.size) ? must(strdup(start + text_bom_size(start)))
                 : wide                          ? from_utf16(&bytes)
                                                 : NULL;
    if (!text)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s is not UTF-8; save it as that", path);
    *ret = text;
    return 0;
}

/* Uploading */

static int upload(Api *api, int fd, char ret[static DIGEST_SIZE], Error *error) {
    AUTO_FREE char *chunk = must(malloc(CHUNK));
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx hash;
    int r;

    sha256_init(&hash);
    lseek(fd, 0, SEEK_SET);
    while ((r = produce_from_file(chunk, CHUNK, &fd, error)) > 0)
        sha256_update(&hash, (size_t)r, (const uint8_t *)chunk);
    if (r < 0)
        return r;
    sha256_digest(&hash, sizeof(digest), digest);
    hex_encode(digest, sizeof(digest), ret);

    AUTO_FREE char *path = text_format("/uploads/%s", ret);
    r = api_request(api, &(Request){"GET", path}, NULL, error);
    if (r >= 0 || !error_is(error, ERR_NOT_FOUND))
        return r;
    lseek(fd, 0, SEEK_SET);
    progress_begin("uploading", 2 * SEC);
    r = api_request(api, &(Request){"PUT", path, .userdata = &fd, .produce = produce_from_file},
                    NULL, error);
    progress_end();
    return r;
}

/* It is read twice, and may be larger than memory. */
static int open_temporary(Error *error) {
    AUTO_FREE char *name =
        text_format("%s/bulkhead.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/var/tmp");
    int fd = checked(mkostemp(name, O_CLOEXEC));

    if (fd < 0)
        return ERROR_ERRNO(error, fd, "cannot make the file %s; set TMPDIR", name);
    unlink(name);
    return fd;
}

static int run_filter(const char *const *argv, int in, int out, const char *what, Error *error) {
    posix_spawn_file_actions_t actions;
    int status = 0;
    pid_t pid = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    int r = -posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot run %s", argv[0]);
    return waitpid(pid, &status, 0) == pid && status == 0
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT, "cannot read all of %s", what);
}

int archive_upload(Api *api, const char *path, char ret[static DIGEST_SIZE], Error *error) {
    AUTO_CLOSE int fd = open_input(path);

    if (fd < 0)
        return ERROR_ERRNO(error, fd, "cannot read %s", path);
    if (lseek(fd, 0, SEEK_CUR) == 0)
        return upload(api, fd, ret, error);
    AUTO_CLOSE int copy = open_temporary(error);
    return copy < 0 || run_filter(ARGV("cat"), fd, copy, path, error) < 0
               ? -EIO
               : upload(api, copy, ret, error);
}

/* The context */

static int load_patterns(const char *directory, const char *dockerfile, Strings *patterns,
                         Error *error) {
    AUTO_FREE char *own = text_format("%s.dockerignore", dockerfile);
    AUTO_FREE char *usual = text_format("%s/.dockerignore", directory);
    const char *path = access(own, F_OK) == 0 ? own : usual;
    AUTO_FREE char *text = NULL;

    int r = access(path, F_OK) == 0 ? text_load(path, &text, error) : 0;
    if (text)
        ignore_parse(text, patterns);
    return r;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void fts_closep(FTS **walk) {
    if (*walk)
        fts_close(*walk);
}

/* In one order, so that equal trees give equal archives. Each name ends with NUL. */
static int list_files(const char *directory, const Strings *patterns, json_object *only,
                      Buffer *names, Error *error) {
    AUTO_FREE char *top = text_format("%s/.", directory);
    CLEANUP(fts_closep)
    FTS *walk = must(fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name));

    for (FTSENT *entry; (entry = fts_read(walk));) {
        const char *name = entry->fts_level > 0 ? entry->fts_path + strlen(top) + 1 : NULL;
        if (name && only && !json_member(only, name)) {
            fts_set(walk, entry, FTS_SKIP);
        } else if (name && ignore_excludes(patterns, name)) {
            if (!ignore_has_exceptions(patterns))
                fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS ||
                   entry->fts_info == FTS_ERR) {
            return ERROR_ERRNO(error, -entry->fts_errno, "cannot read %s",
                               name ? entry->fts_path : directory);
        } else if (name && entry->fts_info != FTS_DP && !S_ISSOCK(entry->fts_statp->st_mode)) {
            buffer_append(names, name, strlen(name) + 1);
        }
    }
    return 0;
}

int context_upload(Api *api, const char *directory, const char *dockerfile, json_object *only,
                   char ret[static DIGEST_SIZE], Error *error) {
    AUTO_STRINGS Strings patterns = {0};
    AUTO_BUFFER Buffer names = {0};

    if (load_patterns(directory, dockerfile, &patterns, error) < 0 ||
        list_files(directory, &patterns, only, &names, error) < 0)
        return -EINVAL;
    AUTO_CLOSE int list = checked(memfd_create("names", MFD_CLOEXEC));
    int r = list < 0 ? list : write_all(list, names.data, names.size);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot list %s", directory);
    lseek(list, 0, SEEK_SET);

    AUTO_CLOSE int archive = open_temporary(error);
    if (archive < 0 ||
        run_filter(ARGV("tar", "--create", "--file=-", "--format=gnu", "--owner=0", "--group=0",
                        "--numeric-owner", "--hard-dereference", "--no-unquote", "--directory",
                        directory, "--no-recursion", "--null", "--files-from=-"),
                   list, archive, directory, error) < 0)
        return -EIO;
    return upload(api, archive, ret, error);
}
