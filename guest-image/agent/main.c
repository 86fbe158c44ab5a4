/* bulkhead-agent: boots the guest, reaps its orphans, and serves the host.
 *
 * Commands are kept in PID 1, which no process in the guest can kill. */
#include <signal.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "guest-image/agent/command.h"

static struct pollfd *fds;
static size_t count, capacity;
static int64_t wake_at;

int64_t now_ms(void) {
    struct timespec time = {0};

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

size_t wait_for(int fd, short events) {
    if (count == capacity)
        fds = must(reallocarray(fds, capacity += 256, sizeof(*fds)));
    fds[count] = (struct pollfd){fd, events, 0};
    return count++;
}

void wait_until(int64_t time_ms) {
    wake_at = MIN_OF(wake_at, time_ms);
}

short waited(size_t slot) {
    return fds[slot].revents;
}

static int watch_signals(void) {
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        die("watch for signals");
    return fd;
}

static void handle_signal(int signals) {
    struct signalfd_siginfo signal;
    int status;

    if (read(signals, &signal, sizeof(signal)) < 0)
        return;
    if (signal.ssi_signo != SIGCHLD) {
        kill(-1, SIGKILL);
        sync();
        reboot(signal.ssi_signo == SIGTERM ? RB_AUTOBOOT : RB_POWER_OFF);
    }
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        commands_reap(pid, status);
}

static void serve_once(int listener, int signals, int devices) {
    count = 0;
    wake_at = INT64_MAX;
    size_t arrivals = wait_for(sessions_have_room() ? listener : -1, POLLIN);
    size_t signalled = wait_for(signals, POLLIN);
    size_t plugged = wait_for(devices, POLLIN);
    commands_prepare();
    sessions_prepare();
    samples_tend();
    reclaim_tend();

    int64_t left = wake_at == INT64_MAX ? -1 : wake_at - MIN_OF(wake_at, now_ms());
    if (poll(fds, count, (int)MIN_OF(left, INT32_MAX)) < 0)
        return;
    if (waited(signalled))
        handle_signal(signals);
    if (waited(plugged))
        devices_dispatch(devices);
    commands_dispatch();
    sessions_dispatch();

    int fd = waited(arrivals) ? accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK) : -1;
    if (fd >= 0)
        session_begin(fd);
}

int main(void) {
    if (getpid() != 1) {
        fputs("bulkhead-agent is the first process of a guest, and not meant to be run\n", stderr);
        return 2;
    }

    boot();
    int signals = watch_signals();
    int devices = devices_start();
    int listener = network_start();
    for (;;)
        serve_once(listener, signals, devices);
}
