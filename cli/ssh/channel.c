/* One channel of SSH. Nothing is read that the other side has no room for. */
#include "cli/ssh/channel.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/base/terminal.h"
#include "cli/exec/execute.h"
#include "cli/exec/tunnel.h"
#include "cli/ssh/server.h"
#include "services/common/frame.h"

#define PIECE (64 * KIB)
#define IN_THE_USERS_SHELL "[ -x \"$SHELL\" ] || SHELL=/bin/sh; exec \"$SHELL\" -c \"$1\""

/* Requests. libssh takes 0 for yes. */

static int ask_for(Channel *channel, const char *const *words) {
    if (channel->is_ready)
        return 1;
    strings_extend(&channel->words, words);
    channel->is_ready = true;
    return 0;
}

static int on_exec(ssh_session session, ssh_channel unused, const char *command, void *channel) {
    return ask_for(channel, ARGV("/bin/sh", "-c", IN_THE_USERS_SHELL, "sh", command));
}

static int on_shell(ssh_session session, ssh_channel unused, void *channel) {
    return ask_for(channel, (const char *const[]){NULL});
}

static int on_subsystem(ssh_session session, ssh_channel unused, const char *name, void *channel) {
    return streq(name, "sftp") ? ask_for(channel, ARGV(SFTP_COMMAND)) : 1;
}

/* Clients send their locale by default, which the guest may not have. */
static int on_variable(ssh_session session, ssh_channel unused, const char *name, const char *value,
                       void *channel) {
    AUTO_FREE char *pair = text_format("%s=%s", name, value);

    if (streq(name, "LANG") || after_prefix(name, "LC_"))
        return 1;
    arguments_add(&((Channel *)channel)->options, OPTION_ENV, pair);
    return 0;
}

/* NOLINTNEXTLINE(readability-function-size): libssh fixes the parameters */
static int on_resize(ssh_session session, ssh_channel unused, int columns, int rows, int width,
                     int height, void *userdata) {
    Channel *channel = userdata;

    channel->size = (struct winsize){(uint16_t)rows, (uint16_t)columns};
    ioctl(channel->outputs[0], TIOCSWINSZ, &channel->size);
    return 0;
}

/* NOLINTNEXTLINE(readability-function-size): libssh fixes the parameters */
static int on_terminal(ssh_session session, ssh_channel unused, const char *type, int columns,
                       int rows, int width, int height, void *channel) {
    if (*type)
        on_variable(session, unused, "TERM", type, channel);
    arguments_add(&((Channel *)channel)->options, OPTION_TTY, "");
    return on_resize(session, unused, columns, rows, width, height, channel);
}

static void on_close(ssh_session session, ssh_channel unused, void *channel) {
    ((Channel *)channel)->client_has_closed = true;
}

Channel *channel_adopt(ssh_channel accepted, const char *user) {
    Channel *channel = NEW(Channel);

    *channel = (Channel){accepted,
                         {.size = sizeof(channel->callbacks),
                          .userdata = channel,
                          .channel_close_function = on_close,
                          .channel_exec_request_function = on_exec,
                          .channel_shell_request_function = on_shell,
                          .channel_subsystem_request_function = on_subsystem,
                          .channel_env_request_function = on_variable,
                          .channel_pty_request_function = on_terminal,
                          .channel_pty_window_change_function = on_resize},
                         .input = -EBADF,
                         .outputs = {-EBADF, -EBADF}};
    if (!streq(user, TEMPLATES_USER))
        arguments_add(&channel->options, OPTION_USER, user);
    ssh_set_channel_callbacks(accepted, &channel->callbacks);
    return channel;
}

void channel_close_fds(Channel *channel) {
    closep(&channel->input);
    closep(&channel->outputs[0]);
    closep(&channel->outputs[1]);
}

void channel_destroy(Channel *channel) {
    ssh_remove_channel_callbacks(channel->channel, &channel->callbacks);
    ssh_channel_free(channel->channel);
    channel_close_fds(channel);
    strings_done(&channel->words);
    arguments_done(&channel->options);
    buffer_done(&channel->pending);
    free(channel);
}

/* The child */

static _Noreturn void serve(Channel *channel, const Api *parents, const char *id,
                            const int fds[static 2]) {
    Api api = api_share(parents, NULL);
    Session session = {{&api, id}, .input = true, .no_escape = true};
    Error error;

    prctl(PR_SET_PDEATHSIG, SIGHUP);
    dup2(fds[0], STDIN_FILENO);
    dup2(fds[0], STDOUT_FILENO);
    if (channel->port) {
        fcntl(fds[0], F_SETFL, O_NONBLOCK);
        tunnel_serve(&api, id, channel->port, fds[0]);
        _exit(EXIT_SUCCESS);
    }
    dup2(fds[1] < 0 ? fds[0] : fds[1], STDERR_FILENO);
    /* So that a change of the terminal's size reaches it. */
    setsid();
    ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    int r = execute(&channel->options, &session, channel->words.items, &error);
    if (r < 0)
        say("%s", error.message);
    _exit(r < 0 ? EXIT_OWN_FAILURE : r);
}

/* Yields our end and the child's. */
static int open_pair(Channel *channel, bool is_terminal, int *ours, int *theirs) {
    struct termios raw = {.c_cflag = CREAD};
    int ends[2];

    cfmakeraw(&raw);
    if ((is_terminal ? openpty(&ends[0], &ends[1], NULL, &raw, &channel->size)
                     : socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) < 0)
        return negative_errno();
    *ours = ends[0];
    *theirs = ends[1];
    return checked(fcntl(*ours, F_SETFL, O_NONBLOCK));
}

int channel_start(Channel *channel, const Api *api, const char *id, void (*leave)(void)) {
    bool is_terminal = channel->options.values[OPTION_TTY];
    AUTO_CLOSE int first = -EBADF;
    AUTO_CLOSE int second = -EBADF;

    int r = open_pair(channel, is_terminal, &channel->outputs[0], &first);
    if (r >= 0 && !is_terminal && !channel->port)
        r = open_pair(channel, false, &channel->outputs[1], &second);
    if (r >= 0)
        r = channel->input = checked(fcntl(channel->outputs[0], F_DUPFD_CLOEXEC, 0));
    channel->pid = r < 0 ? r : checked(fork());
    if (channel->pid == 0) {
        leave();
        serve(channel, api, id, (const int[]){first, second});
    }
    return MIN_OF(channel->pid, 0);
}

/* Bytes */

/* What a child that reads no more cannot take is dropped. */
static bool pass_input(Channel *channel) {
    Buffer *pending = &channel->pending;
    int waiting = pending->size ? 0 : ssh_channel_poll(channel->channel, 0);
    uint32_t size = (uint32_t)MIN_OF(PIECE, waiting > 0 ? (size_t)waiting : 0);

    int count = size ? ssh_channel_read_nonblocking(channel->channel, buffer_reserve(pending, size),
                                                    size, 0)
                     : 0;
    pending->size += count > 0 ? (size_t)count : 0;
    if (pending->size == 0 && channel->input >= 0 && ssh_channel_is_eof(channel->channel)) {
        shutdown(channel->input, SHUT_WR);
        closep(&channel->input);
    }
    ssize_t written = pending->size ? write(channel->input, pending->data, pending->size) : 0;
    buffer_consume(pending, written >= 0 ? (size_t)written : errno == EAGAIN ? 0 : pending->size);
    return count > 0 || written > 0;
}

static bool pass_output(Channel *channel, int stream) {
    static char piece[PIECE];
    size_t room = MIN_OF(sizeof(piece), ssh_channel_window_size(channel->channel));

    if (channel->outputs[stream] < 0 || room == 0)
        return false;
    ssize_t count = read(channel->outputs[stream], piece, room);
    if (count < 0 && errno == EAGAIN)
        return false;
    if (count > 0)
        (stream ? ssh_channel_write_stderr : ssh_channel_write)(channel->channel, piece,
                                                                (uint32_t)count);
    else
        closep(&channel->outputs[stream]);
    if (count <= 0 && channel->outputs[!stream] < 0)
        ssh_channel_send_eof(channel->channel);
    return true;
}

bool channel_exchange(Channel *channel) {
    bool moved = false;

    for (int stream = 0; channel->pid > 0 && stream < 2; stream++)
        moved |= pass_output(channel, stream);
    return (channel->pid > 0 && pass_input(channel)) || moved;
}

size_t channel_list_fds(const Channel *channel, struct pollfd *fds) {
    bool has_room = ssh_channel_window_size(channel->channel) > 0;

    fds[0] = (struct pollfd){channel->pending.size ? channel->input : -1, POLLOUT};
    fds[1] = (struct pollfd){has_room ? channel->outputs[0] : -1, POLLIN};
    fds[2] = (struct pollfd){has_room ? channel->outputs[1] : -1, POLLIN};
    return 3;
}

void channel_note_end(Channel *channel, int status) {
    channel->has_ended = true;
    channel->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* A forwarded connection that the client has closed still gets the last of its bytes. */
bool channel_finish(Channel *channel) {
    bool is_over = channel->pid < 0 ||
                   (channel->has_ended && channel->outputs[0] < 0 && channel->outputs[1] < 0);

    if (is_over && !channel->port)
        ssh_channel_request_send_exit_status(channel->channel,
                                             channel->pid < 0 ? EXIT_OWN_FAILURE : channel->status);
    if (!channel->client_has_closed || is_over)
        return is_over;
    if (channel->port)
        return channel->pending.size == 0 && ssh_channel_poll(channel->channel, 0) <= 0;
    if (channel->pid > 0 && !channel->has_ended)
        kill(channel->pid, SIGHUP);
    return true;
}
