/* Starts a command in a session of its own, as the user and with the environment it asks for. */
#include "guest-image/agent/agent.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>

#define GROUPS_MAX 64

void command_done(Command *command) {
    strings_done(&command->arguments);
    strings_done(&command->variables);
    free(TAKE(command->user));
    free(TAKE(command->directory));
}

/* Reads the files themselves, since a static program cannot load the guest's NSS modules. */
static const struct passwd *find_account(const char *user) {
    static struct passwd root = {.pw_name = "root", .pw_dir = "/root", .pw_shell = "/bin/sh"};
    AUTO_FCLOSE FILE *file = fopen("/etc/passwd", "re");
    char *end;

    unsigned long number = strtoul(user, &end, 10);
    for (const struct passwd *account; file && (account = fgetpwent(file));)
        if (streq(account->pw_name, user) || (*end == '\0' && account->pw_uid == number))
            return account;
    errno = ENOENT;
    return streq(user, "root") ? &root : NULL;
}

static int become(const struct passwd *account) {
    gid_t groups[GROUPS_MAX] = {account->pw_gid};
    size_t count = 1;

    if (account->pw_uid == 0)
        return 0;

    AUTO_FCLOSE FILE *file = fopen("/etc/group", "re");
    for (const struct group *group; file && (group = fgetgrent(file));)
        for (char **member = group->gr_mem; *member; member++)
            if (streq(*member, account->pw_name) && count < GROUPS_MAX)
                groups[count++] = group->gr_gid;

    /* Lets the user open /dev/stdout and /dev/stderr. */
    if (fchown(STDOUT_FILENO, account->pw_uid, account->pw_gid) < 0 ||
        fchown(STDERR_FILENO, account->pw_uid, account->pw_gid) < 0)
        return -1;
    return setgroups(count, groups) < 0 || setgid(account->pw_gid) < 0 ? -1
                                                                       : setuid(account->pw_uid);
}

static void set_environment(const Command *command, const struct passwd *account) {
    clearenv();
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
    setenv("LANG", "C.UTF-8", 1);
    setenv("HOME", account->pw_dir, 1);
    setenv("USER", account->pw_name, 1);
    setenv("LOGNAME", account->pw_name, 1);
    setenv("SHELL", account->pw_shell, 1);
    trust_set_environment();
    for (size_t i = 0; i < command->variables.count; i++)
        putenv(command->variables.items[i]);
}

/* Returns only on failure, with the step that failed and errno set. */
static FrameStep execute(const Command *command, int out, int err) {
    sigset_t none;

    sigemptyset(&none);
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(out, STDOUT_FILENO) < 0 ||
        dup2(err, STDERR_FILENO) < 0 || setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return STEP_OTHER;

    const struct passwd *account = find_account(command->user ? command->user : "root");
    if (!account || become(account) < 0)
        return STEP_USER;

    /* A relative directory starts from home, or from / for an account without one. */
    if (chdir(account->pw_dir) < 0 && chdir("/") < 0)
        return STEP_DIRECTORY;
    if (command->directory && chdir(command->directory) < 0)
        return STEP_DIRECTORY;

    set_environment(command, account);
    execvp(command->arguments.items[0], command->arguments.items);
    return STEP_EXECUTE;
}

typedef struct Pipe {
    int ends[2];
} Pipe;

static void pipe_done(Pipe *pipe) {
    closep(&pipe->ends[0]);
    closep(&pipe->ends[1]);
}

static int pipe_open(Pipe *pipe) {
    return pipe2(pipe->ends, O_CLOEXEC) < 0 ? -1 : fcntl(pipe->ends[0], F_SETFL, O_NONBLOCK);
}

int spawn(const Command *command, Child *ret) {
    CLEANUP(pipe_done) Pipe report = {{-EBADF, -EBADF}};
    CLEANUP(pipe_done) Pipe out = {{-EBADF, -EBADF}};
    CLEANUP(pipe_done) Pipe err = {{-EBADF, -EBADF}};

    if (command->arguments.count == 0)
        return -EINVAL;
    if (pipe_open(&report) < 0 || pipe_open(&out) < 0 || pipe_open(&err) < 0)
        return negative_errno();

    pid_t pid = fork();
    if (pid < 0)
        return negative_errno();
    if (pid == 0) {
        SpawnFailure failure = {.step = execute(command, out.ends[1], err.ends[1])};
        failure.code = (uint32_t)errno;
        _exit(write(report.ends[1], &failure, sizeof(failure)) < 0 ? 126 : 127);
    }
    *ret = (Child){pid, take_fd(&report.ends[0]), {take_fd(&out.ends[0]), take_fd(&err.ends[0])}};
    return 0;
}
