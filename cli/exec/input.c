/* Passes standard input on to a command. Each burst is one request, so that no connection idles,
 * and one that breaks between bursts costs nothing. */
#include <poll.h>

#include "cli/base/terminal.h"
#include "cli/exec/escape.h"
#include "cli/exec/raw_mode.h"
#include "cli/exec/session.h"

#define READ_SIZE (128 * KIB)
#define BURST_GAP_MS 500
#define RETRY_INTERVAL_MS 200
#define END_OF_FILE_KEY "\004"

typedef struct Input {
    Session *session;
    Buffer pending;
    Escape escape;
    bool ended;
    bool in_flight; /* this request has taken some bytes */
} Input;

/* Ends the session. The signal, which does nothing else, wakes the thread that runs it. */
static void interrupt(const Session *session) {
    interrupted = SIGTERM;
    pthread_kill(session->thread, SIGURG);
}

/* Waits for more input, and adds it to what is pending. */
static void fill(Input *input, int timeout) {
    Session *session = input->session;
    struct pollfd fds[] = {{STDIN_FILENO, POLLIN}, {session->stop, POLLIN}};
    AUTO_BUFFER Buffer keys = {0};

    if (input->ended || poll(fds, COUNT(fds), timeout) <= 0 || session->stopping)
        return;

    int r = buffer_read(raw_mode_is_on() && !session->no_escape ? &keys : &input->pending,
                        STDIN_FILENO, READ_SIZE);
    if (r == -EAGAIN || r == -EINTR)
        return;
    if (r < 0 && !session->terminal)
        say("cannot read standard input: %s", strerror(-r));
    input->ended = r <= 0;

    /* A terminal cannot be closed in one direction. The first key ends an unfinished line. */
    if (input->ended && session->terminal && session->owner)
        buffer_append(&input->pending, END_OF_FILE_KEY END_OF_FILE_KEY, 2);
    if (keys.size > 0 && escape_filter(&input->escape, keys.data, keys.size, &input->pending)) {
        session->left = input->ended = true;
        interrupt(session);
    }
}

static int produce(char *data, size_t size, void *userdata, Error *error) {
    Input *input = userdata;

    if (input->pending.size == 0)
        fill(input, BURST_GAP_MS);
    size = MIN_OF(size, input->pending.size);
    if (size > 0)
        memcpy(data, input->pending.data, size);
    buffer_consume(&input->pending, size);
    input->in_flight |= size > 0;
    return (int)size;
}

/* Tries again for as long as that can neither lose nor repeat a byte. */
static int send_burst(Helper *helper, Input *input, const char *suffix, Error *error) {
    const Session *session = input->session;
    AUTO_FREE char *path = NULL;

    int r = process_path(session->follower.sandbox, session->follower.pid, suffix, &path, error);
    if (r < 0)
        return r;
    for (;;) {
        input->in_flight = false;
        r = api_request(&helper->api,
                        &(Request){"POST", path, .userdata = input, .produce = produce}, NULL,
                        error);
        /* A person sees which keys arrived, and types the rest again. */
        if (r >= 0 || session->stopping || interrupted || !error_is(error, ERR_UNAVAILABLE) ||
            (input->in_flight && !raw_mode_is_on()))
            return r;
        if (raw_mode_is_on())
            fill(input, RETRY_INTERVAL_MS);
        else
            poll(&(struct pollfd){session->stop, POLLIN}, 1, RETRY_INTERVAL_MS);
    }
}

void *input_forward(void *userdata) {
    Helper *helper = userdata;
    Session *session = helper->session;
    Input input = {.session = session};
    Error error;
    int r = 0;

    while (r >= 0 && !session->stopping && (!input.ended || input.pending.size > 0)) {
        if (input.pending.size > 0)
            r = send_burst(helper, &input, "/input", &error);
        else
            fill(&input, -1);
    }
    if (r >= 0 && !session->stopping && session->owner && !session->terminal)
        r = send_burst(helper, &input, "/input?close=true", &error);

    /* A conflict is a command that reads no more, like the far end of a pipe that has closed. */
    if (r < 0 && !session->stopping && !interrupted && !error_is(&error, ERR_CONFLICT)) {
        session->input_error = error;
        interrupt(session);
    }
    /* The escape must go on working. */
    while (raw_mode_is_on() && !session->stopping && !input.ended) {
        fill(&input, -1);
        buffer_consume(&input.pending, input.pending.size);
    }
    buffer_done(&input.pending);
    return NULL;
}
