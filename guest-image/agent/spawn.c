/* Starts a command in a session of its own, as the user and with the environment it asks for. */
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <termios.h>

#include "guest-image/agent/command.h"
#include "services/common/guest.h"

/* The child's three standard streams, and its end of the report. */
typedef struct Ends {
    int fds[4];
} Ends;

static void ends_done(Ends *ends) {
    for (size_t i = 0; i < COUNT(ends->fds); i++)
        closep(&ends->fds[i]);
}

void description_done(Description *description) {
    strings_done(&description->arguments);
    strings_done(&description->variables);
    strings_done(&description->callers_names);
    buffer_done(&description->memo);
    free(TAKE(description->user));
    free(TAKE(description->directory));
}

static void set_environment(const Description *description, const struct passwd *account) {
    struct utsname system;

    uname(&system);
    clearenv();
    setenv("HOSTNAME", system.nodename, 1);
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
    setenv("LANG", "C.UTF-8", 1);
    setenv("HOME", account->pw_dir, 1);
    setenv("USER", account->pw_name, 1);
    setenv("LOGNAME", account->pw_name, 1);
    setenv("SHELL", account->pw_shell, 1);
    if (description->flags & RUN_TERMINAL)
        setenv("TERM", "xterm-256color", 1);
    trust_set_environment();
    for (size_t i = 0; i < description->variables.count; i++)
        putenv(description->variables.items[i]);
    login_set_environment(description);
}

/* Returns only on failure, with the step that failed and errno set. */
static FrameStep execute(const Description *description, const Ends *ends) {
    char *const *words = description->arguments.items;
    sigset_t none;

    sigemptyset(&none);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (dup2(ends->fds[fd], fd) < 0)
            return STEP_OTHER;
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        ((description->flags & RUN_TERMINAL) && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
        return STEP_OTHER;

    for (size_t i = 0; i < description->variables.count; i++) {
        const char *lines = after_prefix(description->variables.items[i], GUEST_KNOWN_HOSTS "=");
        if (lines)
            trust_ssh_hosts(lines);
    }

    const struct passwd *account = account_find(description->user);
    /* Lets the user open /dev/stdout and its like. */
    for (int fd = !(description->flags & RUN_INPUT); account && account->pw_uid && fd < 3; fd++)
        if (fchown(fd, account->pw_uid, (gid_t)-1) < 0)
            return STEP_OTHER;
    if (!account || account_become(account) < 0)
        return STEP_USER;
    if (description->directory && chdir(path_from_home(description->directory)) < 0)
        return STEP_DIRECTORY;

    set_environment(description, account);
    if (!(description->flags & RUN_SHELL) && streq(words[0], SFTP_COMMAND))
        sftp_serve();
    if (description->flags & RUN_SHELL) {
        execl("/bin/bash", "/bin/bash", "-l", "-c", words[0], NULL);
        execl("/bin/sh", "/bin/sh", "-c", words[0], NULL);
    } else {
        execvp(words[0], words);
    }
    return STEP_EXECUTE;
}

/* Our end does not block. */
static int open_pipe(int *ours, int *theirs, bool we_read) {
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *ours = ends[!we_read];
    *theirs = ends[we_read];
    return fcntl(*ours, F_SETFL, O_NONBLOCK);
}

static int open_pipes(Command *command, Ends *ends) {
    if (open_pipe(&command->streams[0], &ends->fds[1], true) < 0 ||
        open_pipe(&command->streams[1], &ends->fds[2], true) < 0)
        return -1;
    return command->description.flags & RUN_INPUT
               ? open_pipe(&command->input, &ends->fds[0], false)
               : (ends->fds[0] = open("/dev/null", O_RDONLY | O_CLOEXEC));
}

static int open_terminal(Command *command, Ends *ends) {
    const struct winsize size = {(uint16_t)command->description.rows,
                                 (uint16_t)command->description.columns};
    int master = command->streams[0] =
        open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    struct termios modes;

    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0 ||
        tcgetattr(master, &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if ((ends->fds[fd] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
            return -1;
    command->input = fcntl(master, F_DUPFD_CLOEXEC, 3);
    return command->input < 0 ? -1 : tcsetattr(master, TCSANOW, &modes);
}

int spawn(Command *command) {
    CLEANUP(ends_done) Ends ends = {{-EBADF, -EBADF, -EBADF, -EBADF}};

    if (command->description.arguments.count == 0)
        return -EINVAL;
    if (open_pipe(&command->report, &ends.fds[3], true) < 0 ||
        (command->description.flags & RUN_TERMINAL ? open_terminal : open_pipes)(command, &ends) <
            0)
        return negative_errno();

    command->pid = tree_fork(command->tree);
    if (command->pid == 0) {
        uint64_t failure[2] = {execute(&command->description, &ends)};
        failure[1] = (uint64_t)errno;
        _exit(write(ends.fds[3], failure, sizeof(failure)) < 0 ? 126 : 127);
    }
    return checked(command->pid);
}
