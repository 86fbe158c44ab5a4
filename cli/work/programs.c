/* Runs programs of this machine. Their streams are files in memory, so nothing can deadlock. */
#include "cli/work/programs.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "services/common/files.h"

static int open_memory(const Buffer *contents) {
    AUTO_CLOSE int fd = checked(memfd_create("stream", MFD_CLOEXEC));

    int r = fd < 0 || !contents ? fd : write_all(fd, contents->data, contents->size);
    lseek(fd, 0, SEEK_SET);
    return r < 0 ? r : take_fd(&fd);
}

static void read_back(int fd, Buffer *out) {
    lseek(fd, 0, SEEK_SET);
    while (buffer_read(out, fd, 256 * KIB) > 0)
        continue;
    buffer_text(out);
}

static bool is_set_in(const char *const *variables, const char *pair) {
    for (; variables && *variables; variables++)
        if (strncmp(*variables, pair, strcspn(pair, "=") + 1) == 0)
            return true;
    return false;
}

/* Returns the status, as waitpid() has it. */
static int spawn_and_wait(const Program *program, const char *const *argv,
                          const int fds[static 3]) {
    AUTO_STRINGS Strings variables = {0};
    posix_spawn_file_actions_t actions;
    int status = 0;
    pid_t pid = 0;

    strings_extend(&variables, program->variables ? program->variables : ARGV(NULL));
    for (char *const *pair = environ; *pair; pair++)
        if (!is_set_in(program->variables, *pair) && !after_prefix(*pair, "BULKHEAD_API_KEY="))
            STRINGS_ADD(&variables, *pair);
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_adddup2(&actions, fds[fd], fd);
    posix_spawn_file_actions_addchdir_np(&actions, program->directory);
    int r = -posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, variables.items);
    posix_spawn_file_actions_destroy(&actions);
    while (r >= 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return r < 0 ? r : status;
}

int program_run(const Program *program, const char *const *argv, Buffer *output, Error *error) {
    AUTO_CLOSE int in = open_memory(program->input);
    AUTO_CLOSE int out = open_memory(NULL);
    AUTO_CLOSE int errors = open_memory(NULL);
    AUTO_BUFFER Buffer complaint = {0};

    int r = MIN_OF(MIN_OF(in, out), errors);
    if (r >= 0)
        r = spawn_and_wait(program, argv,
                           (const int[]){program->input_fd ? program->input_fd : in,
                                         program->output_fd ? program->output_fd : out, errors});
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot run %s", argv[0]);
    if (output)
        read_back(out, output);
    if (r == 0)
        return 0;
    read_back(errors, &complaint);
    for (char *end; (end = strchr(complaint.data, '\n'));)
        *end = end[1] ? ' ' : '\0';
    return ERROR_SET(error, ERR_TOOL_FAILED, "%s failed: %.600s", argv[0], complaint.data);
}

int git_run(const Program *program, const char *const *words, Buffer *output, Error *error) {
    AUTO_STRINGS Strings argv = {0};

    STRINGS_ADD(&argv, "git", "-c", "core.hooksPath=/dev/null", "-c", "core.splitIndex=false", "-c",
                "core.safecrlf=false");
    strings_extend(&argv, words);
    return program_run(program, (const char *const *)argv.items, output, error);
}

int git_get(const Program *program, const char *const *words, char **ret, Error *error) {
    AUTO_BUFFER Buffer output = {0};

    if (git_run(program, words, &output, error) < 0)
        return -EIO;
    *ret = must(strndup(output.data,
                        output.size - (output.size > 0 && output.data[output.size - 1] == '\n')));
    return 0;
}

bool git_is_object_name(const char *text) {
    size_t length = strspn(text, "0123456789abcdef");

    return !text[length] && (length == 40 || length == 64);
}

const char *list_next(const Buffer *list, const char *previous) {
    const char *next = previous ? previous + strlen(previous) + 1 : list->data;

    return list->size > 0 && next < list->data + list->size ? next : NULL;
}
