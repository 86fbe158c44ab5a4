/* The connections from the host, and their requests. */
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "guest-image/agent/command.h"

#define SESSIONS_MAX 1024
#define KILL_POLL_MS 10

typedef enum Phase {
    LISTENING,
    STARTING,
    READING,
    WAITING,
    KILLING,
    WRITING,
} Phase;

typedef struct Session {
    int fd;
    Buffer in, out;
    Phase phase;
    Description description;
    Command *command; /* in any phase but the first */
    bool announced;   /* STARTED has been sent */
    Reader reader;
    Buffer unwritten;
    size_t slot;
    uint64_t thaws; /* how many there had been when it began */
    LIST_ENTRY(Session) link;
} Session;

static LIST_HEAD(, Session) sessions;
static size_t session_count;
static uint64_t thaws;

bool sessions_have_room(void) {
    return session_count < SESSIONS_MAX;
}

static void enter(Session *session, Phase phase, Command *command) {
    if (session->phase == READING)
        LIST_REMOVE(&session->reader, link);
    if (session->command)
        session->command->sessions--;
    session->phase = phase;
    session->command = command;
    if (command)
        command->sessions++;
    if (command && phase == READING)
        LIST_INSERT_HEAD(&command->output.readers, &session->reader, link);
}

static void answer(Session *session, int result) {
    if (result < 0)
        frame_put_numbers(&session->out, FRAME_FAILED, STEP_OTHER, (uint64_t)-result);
    else
        frame_put(&session->out, FRAME_DONE, NULL, 0);
}

/* Requests */

static void run(Session *session, Frame *frame) {
    Command *command = NULL;
    uint64_t numbers[4] = {0};

    frame_take_numbers(frame, numbers, COUNT(numbers));
    for (const char *name; (name = frame_take_string(frame));)
        STRINGS_ADD(&session->description.callers_names, name);
    session->description.flags = numbers[1];
    session->description.columns = numbers[2];
    session->description.rows = numbers[3];
    int r = command_start(&session->description, numbers[0], &command);
    if (r < 0) {
        answer(session, r);
        return;
    }
    /* It reads from the start, so that nothing is dropped before the command is known to run. */
    session->reader.offset = 0;
    enter(session, command->description.flags & RUN_DETACHED ? STARTING : READING, command);
    session->announced = false;
}

static int resize(const Command *command, const uint64_t *size) {
    return checked(
        ioctl(command->input, TIOCSWINSZ, &(struct winsize){(uint16_t)size[1], (uint16_t)size[0]}));
}

static void act_on_command(Session *session, FrameType type, Command *command,
                           const uint64_t *rest) {
    if (type == FRAME_ATTACH && rest[0] > command->output.end) {
        answer(session, -ERANGE);
    } else if (type == FRAME_ATTACH) {
        session->reader.offset = rest[0];
        session->announced = false;
        enter(session, READING, command);
    } else if (type == FRAME_WAIT) {
        enter(session, WAITING, command);
    } else if (type == FRAME_KILL) {
        command_signal(command, SIGKILL, true);
        enter(session, KILLING, command);
    } else if (command->ended) {
        answer(session, -ESRCH);
    } else if (type == FRAME_SIGNAL) {
        command_signal(command, (int)rest[0], rest[1]);
        answer(session, 0);
    } else if (type == FRAME_RESIZE) {
        answer(session,
               command->description.flags & RUN_TERMINAL ? resize(command, rest) : -ENOTTY);
    } else {
        answer(session, command->input < 0 ? -EPIPE : 0);
        enter(session, WRITING, command);
    }
}

static void address_command(Session *session, Frame *frame) {
    uint64_t numbers[3] = {0};

    frame_take_numbers(frame, numbers, COUNT(numbers));
    Command *command = command_find(numbers[0]);
    if (!command && (frame->type != FRAME_LIST || numbers[0] != 0)) {
        frame_put_numbers(&session->out, FRAME_FAILED, STEP_FIND, ENOENT);
    } else if (frame->type == FRAME_LIST) {
        commands_list(numbers[0], numbers[1], &session->out);
        answer(session, 0);
    } else {
        act_on_command(session, frame->type, command, numbers + 1);
    }
}

static void replace(char **text, const Frame *frame) {
    free(*text);
    *text = must(strndup(frame->data, frame->size));
}

static void describe(Session *session, const Frame *frame) {
    Description *description = &session->description;

    if (frame->type == FRAME_MEMO) {
        buffer_done(&description->memo);
        buffer_append(&description->memo, frame->data, frame->size);
        answer(session, 0);
    } else if (frame->type == FRAME_ARGUMENT || frame->type == FRAME_VARIABLE) {
        strings_add(frame->type == FRAME_ARGUMENT ? &description->arguments
                                                  : &description->variables,
                    must(strndup(frame->data, frame->size)));
    } else {
        replace(frame->type == FRAME_USER ? &description->user : &description->directory, frame);
    }
}

/* A guest that has been restored has a new host side, which knows none of its connections. A reader
 * on one of them would hold its command up. */
static void end_others(const Session *current) {
    const Session *session;

    LIST_FOREACH (session, &sessions, link)
        if (session != current)
            shutdown(session->fd, SHUT_RDWR);
}

/* Returns false if the connection is no longer this process's. */
static bool obey(Session *session, Frame *frame) {
    int r;

    switch (frame->type) {
    case FRAME_SYNC:
        /* A long flush must not keep a FREEZE waiting, unless the guest can start no process. */
        if (worker_start(session->fd, &session->in, NULL, frame) >= 0)
            return false;
        sync();
        answer(session, 0);
        break;
    case FRAME_FREEZE:
        /* If the host has given up on this one and sent its THAW, no other will follow. */
        answer(session, session->thaws == thaws ? freezer_freeze() : -ESTALE);
        reclaim_note_saved();
        break;
    case FRAME_THAW:
        answer(session, identity_reseed(frame));
        freezer_thaw();
        thaws++;
        break;
    case FRAME_IDENTITY:
    case FRAME_RESTORED:
        end_others(session);
        connections_probe();
        if (frame->type == FRAME_IDENTITY)
            reclaim_note_shared();
        answer(session,
               frame->type == FRAME_IDENTITY ? identity_assume(frame) : identity_reseed(frame));
        break;
    case FRAME_CLOCK:
        answer(session, identity_set_clock(frame));
        samples_note_clock();
        break;
    case FRAME_TRUST:
        answer(session, trust_install(frame));
        break;
    case FRAME_MOUNT:
        answer(session, drives_mount(frame));
        break;
    case FRAME_USAGE:
        usage_put(&session->out);
        break;
    case FRAME_SAMPLES:
        samples_put(frame, &session->out);
        break;
    case FRAME_RUN:
        run(session, frame);
        break;
    case FRAME_FILE:
    case FRAME_CONNECT:
        r = worker_start(session->fd, &session->in, session->description.user, frame);
        if (r >= 0)
            return false;
        answer(session, r);
        break;
    default:
        if (frame->type >= FRAME_ATTACH && frame->type <= FRAME_LIST)
            address_command(session, frame);
        else if (frame->type == FRAME_MEMO ||
                 (frame->type >= FRAME_ARGUMENT && frame->type < FRAME_RUN))
            describe(session, frame);
        else
            answer(session, -EOPNOTSUPP);
    }
    return true;
}

/* Input */

/* Returns whether all of it has gone. PID 1 gets no SIGPIPE. */
static bool write_input(Session *session) {
    Buffer *bytes = &session->unwritten;
    ssize_t size = bytes->size > 0 ? write(session->command->input, bytes->data, bytes->size) : 0;

    if (size < 0 && errno != EAGAIN) {
        answer(session, -EPIPE);
        buffer_done(bytes);
    }
    buffer_consume(bytes, size > 0 ? (size_t)size : 0);
    return bytes->size == 0;
}

static void take_input(Session *session, Frame *frame) {
    uint64_t closes = 0;

    if (frame->type == FRAME_DATA) {
        buffer_append(&session->unwritten, frame->data, frame->size);
        return;
    }
    frame_take_numbers(frame, &closes, 1);
    if (closes && !(session->command->description.flags & RUN_TERMINAL))
        closep(&session->command->input);
    answer(session, 0);
    enter(session, LISTENING, NULL);
}

/* Each round */

static bool handle_frames(Session *session) {
    Frame frame;
    int r = -EAGAIN;

    while ((session->phase == LISTENING || (session->phase == WRITING && write_input(session))) &&
           (r = frame_take(&session->in, &frame)) == 0)
        if (session->phase == WRITING)
            take_input(session, &frame);
        else if (!obey(session, &frame))
            return false;
    return r != -EPROTO;
}

/* Returns whether the request has had its whole answer. */
static bool report(Session *session) {
    const Command *command = session->command;
    Buffer *out = &session->out;

    if (session->phase == KILLING) {
        if (command->ended && tree_is_empty(command->tree))
            answer(session, 0);
        return out->size > 0;
    }
    if (command->report >= 0)
        return false;
    if (command->failure[1]) {
        frame_put_record(out, FRAME_FAILED, command->failure, COUNT(command->failure), NULL);
        return true;
    }
    if (session->phase != WAITING && !session->announced)
        frame_put_numbers(out, FRAME_STARTED, (uint64_t)command->pid);
    session->announced = true;
    if (session->phase == READING && out->size < 64 * KIB)
        output_read(&command->output, &session->reader, out);
    if (session->phase == STARTING)
        return true;
    if (!command->ended ||
        (session->phase == READING && session->reader.offset < command->output.end))
        return false;
    frame_put_record(out, FRAME_EXITED, command->ending, COUNT(command->ending), NULL);
    return true;
}

static bool serve(Session *session, bool readable) {
    int r = readable ? buffer_read(&session->in, session->fd, 128 * KIB) : -EAGAIN;

    if ((r <= 0 && r != -EAGAIN) || !handle_frames(session))
        return false;
    if (session->phase != LISTENING && session->phase != WRITING && report(session))
        enter(session, LISTENING, NULL);
    return buffer_send(&session->out, session->fd) >= 0;
}

static void session_end(Session *session) {
    enter(session, LISTENING, NULL);
    LIST_REMOVE(session, link);
    session_count--;
    description_done(&session->description);
    buffer_done(&session->in);
    buffer_done(&session->out);
    buffer_done(&session->unwritten);
    close(session->fd);
    free(session);
}

void session_begin(int fd) {
    Session *session = NEW(Session);

    session->fd = fd;
    session->thaws = thaws;
    LIST_INSERT_HEAD(&sessions, session, link);
    session_count++;
    if (!serve(session, true))
        session_end(session);
}

void sessions_prepare(void) {
    Session *session;

    LIST_FOREACH (session, &sessions, link) {
        bool blocked = session->unwritten.size > 0;
        bool behind = session->phase == READING && session->announced &&
                      session->reader.offset < session->command->output.end;
        session->slot = wait_for(session->fd, (short)((blocked ? 0 : POLLIN) |
                                                      (session->out.size || behind ? POLLOUT : 0)));
        wait_for(blocked ? session->command->input : -1, POLLOUT);
        if (session->phase == KILLING || (blocked && session->command->input < 0))
            wait_until(now_ms() + KILL_POLL_MS);
    }
}

void sessions_dispatch(void) {
    for (Session *session = LIST_FIRST(&sessions), *next; session; session = next) {
        next = LIST_NEXT(session, link);
        if (!serve(session, waited(session->slot) & ~POLLOUT))
            session_end(session);
    }
}
