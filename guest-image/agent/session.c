/* One connection from the host, and the command that it may have started. */
#include "guest-image/agent/agent.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <time.h>

#define CHUNK (64 * KIB)

enum {
    SLOT_SOCKET,
    SLOT_REPORT,
    SLOT_OUTPUT, /* stdout, then stderr */
};

typedef enum Phase {
    DESCRIBING,
    STARTING,
    RUNNING,
    /* The command's result is out. What its descendants still write is read and dropped, so that
     * they neither block nor die of SIGPIPE. */
    FINISHED,
} Phase;

struct Session {
    int fd;
    Buffer in, out;
    Phase phase;
    Command command;
    Child child;
    int64_t deadline; /* in milliseconds, or 0 */
    bool timed_out;
    bool exited;
    int status;
};

static int64_t now(void) {
    struct timespec time = {0};

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

Session *session_new(int fd) {
    Session *session = NEW(Session);

    *session = (Session){.fd = fd, .child = {0, -EBADF, {-EBADF, -EBADF}}};
    return session;
}

static void kill_command(const Session *session) {
    if (session->child.pid <= 0 || session->exited)
        return;
    kill(-session->child.pid, SIGKILL);
    kill(session->child.pid, SIGKILL); /* it may not lead its group yet */
}

static void hang_up(Session *session) {
    kill_command(session);
    closep(&session->fd);
    closep(&session->child.report);
    buffer_done(&session->in);
    buffer_done(&session->out);
    session->phase = FINISHED;
    session->deadline = 0;
}

static int run(Session *session, Frame *frame) {
    uint64_t limit = 0;

    int r = frame_take_integer(frame, 8, &limit);
    if (r >= 0)
        r = spawn(&session->command, &session->child);
    if (r < 0)
        return r;
    session->phase = STARTING;
    session->deadline = limit ? now() + (int64_t)limit : 0;
    return 0;
}

static char *payload_text(const Frame *frame) {
    return must(strndup(frame->data, frame->size));
}

/* Returns 1 where the host expects DONE. */
static int obey(Session *session, Frame *frame) {
    Command *command = &session->command;
    int r;

    switch (frame->type) {
    case FRAME_SYNC:
        sync();
        return 1;
    case FRAME_IDENTITY:
        r = identity_assume(frame);
        return r < 0 ? r : 1;
    case FRAME_CLOCK:
        r = identity_set_clock(frame);
        return r < 0 ? r : 1;
    case FRAME_TRUST:
        r = trust_install(frame);
        return r < 0 ? r : 1;
    case FRAME_ARGUMENT:
        strings_add(&command->arguments, payload_text(frame));
        return 0;
    case FRAME_VARIABLE:
        strings_add(&command->variables, payload_text(frame));
        return 0;
    case FRAME_USER:
        free(command->user);
        command->user = payload_text(frame);
        return 0;
    case FRAME_DIRECTORY:
        free(command->directory);
        command->directory = payload_text(frame);
        return 0;
    case FRAME_RUN:
        return run(session, frame);
    default:
        return -EOPNOTSUPP;
    }
}

static void receive(Session *session) {
    Frame frame;

    int r = buffer_read(&session->in, session->fd, 16 * KIB);
    if (r == -EAGAIN)
        return;
    if (r <= 0) {
        hang_up(session);
        return;
    }
    while ((r = frame_take(&session->in, &frame)) == 0) {
        int outcome = session->phase == DESCRIBING ? obey(session, &frame) : -EBUSY;
        if (outcome < 0)
            frame_put_pair(&session->out, FRAME_FAILED, STEP_OTHER, (uint32_t)-outcome);
        else if (outcome > 0)
            frame_put(&session->out, FRAME_DONE, NULL, 0);
    }
    if (r != -EAGAIN)
        hang_up(session);
}

static void read_report(Session *session) {
    SpawnFailure failure;

    ssize_t size = read(session->child.report, &failure, sizeof(failure));
    if (size < 0)
        return;
    closep(&session->child.report);
    if (size == 0)
        frame_put_u32(&session->out, FRAME_STARTED, (uint32_t)session->child.pid);
    else
        frame_put_pair(&session->out, FRAME_FAILED, failure.step, failure.code);
    session->phase = size == 0 ? RUNNING : FINISHED;
}

static ssize_t relay(Session *session, int stream, size_t most) {
    static char chunk[CHUNK];

    ssize_t size = read(session->child.output[stream], chunk, MIN_OF(most, CHUNK));
    if (size == 0)
        closep(&session->child.output[stream]);
    if (size > 0 && session->phase == RUNNING)
        frame_put(&session->out, stream ? FRAME_STDERR : FRAME_STDOUT, chunk, (size_t)size);
    return size;
}

/* All that the command wrote is in the pipes by now. Waiting for their end instead would wait for
 * whatever it left in the background. */
static void finish(Session *session) {
    for (int stream = 0; stream < 2; stream++) {
        int left = 0;
        ioctl(session->child.output[stream], FIONREAD, &left);
        for (ssize_t size = 1; left > 0 && size > 0; left -= (int)size)
            size = relay(session, stream, (size_t)left);
    }

    if (WIFEXITED(session->status))
        frame_put_pair(&session->out, FRAME_EXITED, ENDING_EXIT,
                       (uint32_t)WEXITSTATUS(session->status));
    else
        frame_put_pair(&session->out, FRAME_EXITED,
                       session->timed_out ? ENDING_TIMEOUT : ENDING_SIGNAL,
                       (uint32_t)WTERMSIG(session->status));
    session->phase = FINISHED;
}

int session_prepare(const Session *session, struct pollfd fds[static SESSION_FDS]) {
    /* A host that reads slowly makes the command wait. */
    bool wanted =
        session->phase == FINISHED || (session->phase == RUNNING && session->out.size < CHUNK);

    fds[SLOT_SOCKET] =
        (struct pollfd){session->fd, session->out.size ? POLLIN | POLLOUT : POLLIN, 0};
    fds[SLOT_REPORT] = (struct pollfd){session->child.report, POLLIN, 0};
    for (int stream = 0; stream < 2; stream++)
        fds[SLOT_OUTPUT + stream] =
            (struct pollfd){wanted ? session->child.output[stream] : -1, POLLIN, 0};

    if (session->deadline == 0)
        return -1;
    int64_t left = session->deadline - now();
    return left < 0 ? 0 : (int)MIN_OF(left, INT32_MAX);
}

bool session_dispatch(Session *session, const struct pollfd fds[static SESSION_FDS]) {
    if (fds[SLOT_SOCKET].revents & ~POLLOUT)
        receive(session);
    if (fds[SLOT_REPORT].revents && session->phase == STARTING)
        read_report(session);
    for (int stream = 0; stream < 2; stream++)
        if (fds[SLOT_OUTPUT + stream].revents)
            relay(session, stream, CHUNK);

    if (session->deadline && now() >= session->deadline) {
        session->deadline = 0;
        session->timed_out = !session->exited;
        kill_command(session);
    }
    if (session->phase == RUNNING && session->exited)
        finish(session);
    if (buffer_send(&session->out, session->fd) < 0)
        hang_up(session);

    if (session->fd >= 0 || session->child.output[0] >= 0 || session->child.output[1] >= 0)
        return true;
    command_done(&session->command);
    free(session);
    return false;
}

void session_reap(Session *session, pid_t pid, int status) {
    if (session->child.pid != pid || session->exited)
        return;
    session->exited = true;
    session->status = status;
}
