/* Messages, progress and interrupts. */
#include "cli/base/terminal.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <termios.h>

#include "libipc/loop.h"

#define PROGRESS_INTERVAL (10 * SEC)

volatile sig_atomic_t interrupted;
static int deferred;

static struct {
    const char *title;
    uint64_t delay;
    pthread_t thread;
    int stop;
} progress = {.stop = -EBADF};

void say(const char *format, ...) {
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_sanitize(message);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
}

static void *report_progress(void *unused) {
    struct pollfd stop = {.fd = progress.stop, .events = POLLIN};
    uint64_t started = loop_now();

    if (poll(&stop, 1, (int)(progress.delay / MSEC)) != 0)
        return NULL;
    say("%s", progress.title);
    while (poll(&stop, 1, PROGRESS_INTERVAL / MSEC) == 0)
        say("%s (%u s)", progress.title, (unsigned)((loop_now() - started) / SEC));
    return NULL;
}

int thread_start(pthread_t *ret, void *(*run)(void *userdata), void *userdata) {
    sigset_t all;
    sigset_t before;

    /* Reading the terminal from the background must still stop the job. */
    sigfillset(&all);
    sigdelset(&all, SIGTTIN);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = pthread_create(ret, NULL, run, userdata);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -r;
}

void progress_begin(const char *title, uint64_t delay) {
    progress.title = title;
    progress.delay = delay;
    progress.stop = eventfd(0, EFD_CLOEXEC);
    if (progress.stop >= 0 && thread_start(&progress.thread, report_progress, NULL) < 0)
        closep(&progress.stop);
}

void progress_end(void) {
    if (progress.stop < 0)
        return;
    eventfd_write(progress.stop, 1);
    pthread_join(progress.thread, NULL);
    closep(&progress.stop);
}

void terminal_init(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            abort();
}

static void on_interrupt(int number) {
    interrupted = number;
}

void interrupts_catch(void) {
    const struct sigaction action = {.sa_handler = on_interrupt};

    signal(SIGPIPE, SIG_IGN);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* nohup(1) is respected. */
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
}

void interrupts_block(void) {
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (interrupted)
        deferred = interrupted;
    interrupted = 0;
}

void interrupts_reraise(void) {
    int number = interrupted ? interrupted : deferred;
    sigset_t signals;

    if (!number)
        return;
    signal(number, SIG_DFL);
    sigemptyset(&signals);
    sigaddset(&signals, number);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    raise(number);
    _exit(128 + number);
}

bool terminal_can_ask(void) {
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

char terminal_ask(const char *question) {
    char answer[256] = "";

    /* What was typed before the question is no answer to it. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    fputs(question, stderr);
    if (read(STDIN_FILENO, answer, sizeof(answer) - 1) <= 0)
        return '\0';
    return (char)tolower((unsigned char)answer[strspn(answer, " \t")]);
}
