/* bulkhead-agent: boots the guest, reaps its orphans, and serves the host.
 *
 * All of it happens in PID 1, which no process in the guest can kill. */
#include "guest-image/agent/agent.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define SESSIONS_MAX 1024

enum {
    SLOT_LISTENER,
    SLOT_CHILDREN,
    SLOT_SESSIONS,
};

static Session *sessions[SESSIONS_MAX];
static size_t session_count;
static struct pollfd fds[SLOT_SESSIONS + SESSIONS_MAX * SESSION_FDS];

static int watch_children(void) {
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        die("watch for children");
    return fd;
}

static void reap(int children) {
    struct signalfd_siginfo signal;
    int status;

    if (read(children, &signal, sizeof(signal)) < 0)
        return;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t i = 0; i < session_count; i++)
            session_reap(sessions[i], pid, status);
}

static struct pollfd *session_fds(size_t index) {
    return &fds[SLOT_SESSIONS + index * SESSION_FDS];
}

static void serve_once(int listener, int children) {
    int timeout = -1;
    size_t kept = 0;

    fds[SLOT_LISTENER] = (struct pollfd){session_count < SESSIONS_MAX ? listener : -1, POLLIN, 0};
    fds[SLOT_CHILDREN] = (struct pollfd){children, POLLIN, 0};
    for (size_t i = 0; i < session_count; i++) {
        int most = session_prepare(sessions[i], session_fds(i));
        if (most >= 0 && (timeout < 0 || most < timeout))
            timeout = most;
    }
    if (poll(fds, SLOT_SESSIONS + session_count * SESSION_FDS, timeout) < 0)
        return;

    if (fds[SLOT_CHILDREN].revents)
        reap(children);
    for (size_t i = 0; i < session_count; i++)
        if (session_dispatch(sessions[i], session_fds(i)))
            sessions[kept++] = sessions[i];
    session_count = kept;

    int fd = fds[SLOT_LISTENER].revents
                 ? accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)
                 : -1;
    if (fd >= 0)
        sessions[session_count++] = session_new(fd);
}

int main(void) {
    if (getpid() != 1) {
        fputs("bulkhead-agent is the first process of a guest, and not meant to be run\n", stderr);
        return 2;
    }

    boot();
    int children = watch_children();
    int listener = network_start();
    for (;;)
        serve_once(listener, children);
}
