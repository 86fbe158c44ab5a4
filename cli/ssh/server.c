/* The connection of SSH. Any login is taken, since the API's key decides. What has no callback
 * here, libssh refuses: so a guest gets no agent, no X11 and no port of this machine. */
#include "cli/ssh/server.h"

#include <libssh/server.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/base/terminal.h"
#include "cli/ssh/channel.h"
#include "services/common/files.h"

#define CHANNELS_MAX 128

static struct {
    ssh_session session;
    ssh_event event;
    struct ssh_counter_struct traffic;
    char *user;
    int ends[2];  /* libssh's, and the one that is joined to our standard streams */
    int children; /* a signalfd */
    LIST_HEAD(, Channel) channels;
    size_t count;
} server;

/* libssh needs a socket, and ssh gives its ProxyCommand two pipes. */
static void *pump(void *inwards) {
    char piece[64 * KIB];
    int from = inwards ? STDIN_FILENO : server.ends[1];
    int to = inwards ? server.ends[1] : STDOUT_FILENO;

    for (ssize_t count; (count = read(from, piece, sizeof(piece))) > 0;)
        if (write_all(to, piece, (size_t)count) < 0)
            break;
    shutdown(server.ends[1], SHUT_RDWR);
    return NULL;
}

static int on_login(ssh_session session, const char *user, void *userdata) {
    free(server.user);
    server.user = must(strdup(user));
    return SSH_AUTH_SUCCESS;
}

static Channel *add_channel(ssh_channel accepted) {
    Channel *channel = channel_adopt(must(accepted), server.user);

    LIST_INSERT_HEAD(&server.channels, channel, link);
    server.count++;
    return channel;
}

static bool has_room(void) {
    return server.user && server.count < CHANNELS_MAX;
}

static ssh_channel on_session(ssh_session session, void *userdata) {
    return has_room() ? add_channel(ssh_channel_new(session))->channel : NULL;
}

/* Takes a connection to the sandbox's own ports. With 1, libssh refuses the message. */
static int on_message(ssh_session session, ssh_message message, void *userdata) {
    if (ssh_message_type(message) != SSH_REQUEST_CHANNEL_OPEN ||
        ssh_message_subtype(message) != SSH_CHANNEL_DIRECT_TCPIP || !has_room())
        return 1;
    const char *host = ssh_message_channel_request_open_destination(message);
    int port = ssh_message_channel_request_open_destination_port(message);
    if (port <= 0 || !(streq(host, "localhost") || streq(host, "127.0.0.1") || streq(host, "::1")))
        return 1;

    ssh_channel accepted = ssh_message_channel_request_open_reply_accept(message);
    if (accepted) {
        Channel *channel = add_channel(accepted);
        channel->port = (uint16_t)port;
        channel->is_ready = true;
    }
    return 0;
}

static int greet(Error *error) {
    static struct ssh_server_callbacks_struct callbacks = {.size = sizeof(callbacks),
                                                           .auth_none_function = on_login,
                                                           .channel_open_request_session_function =
                                                               on_session};
    static ssh_bind listener;
    ssh_key key = NULL;
    pthread_t thread;

    listener = must(ssh_bind_new());
    server.session = must(ssh_new());
    server.event = must(ssh_event_new());
    ssh_set_counters(server.session, &server.traffic, NULL);
    ssh_set_message_callback(server.session, on_message, NULL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, server.ends) < 0 ||
        thread_start(&thread, pump, NULL) < 0 || thread_start(&thread, pump, &server) < 0 ||
        ssh_pki_generate(SSH_KEYTYPE_ED25519, 0, &key) != SSH_OK ||
        ssh_bind_options_set(listener, SSH_BIND_OPTIONS_PROCESS_CONFIG, &(bool){false}) < 0 ||
        ssh_bind_options_set(listener, SSH_BIND_OPTIONS_IMPORT_KEY, key) < 0 ||
        ssh_bind_accept_fd(listener, server.session, server.ends[0]) != SSH_OK ||
        ssh_set_server_callbacks(server.session, &callbacks) != SSH_OK ||
        ssh_handle_key_exchange(server.session) != SSH_OK ||
        ssh_event_add_session(server.event, server.session) != SSH_OK)
        return ERROR_SET(error, ERR_BAD_REQUEST, "--stdio is for ssh's ProxyCommand: %s",
                         ssh_get_error(server.session));
    return 0;
}

static void leave_to_parent(void) {
    Channel *channel;
    sigset_t none;

    LIST_FOREACH (channel, &server.channels, link)
        channel_close_fds(channel);
    close(server.ends[0]);
    close(server.ends[1]);
    signal(SIGHUP, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void reap(void) {
    Channel *channel;
    int status;

    while (read(server.children, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) >
           0)
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            LIST_FOREACH (channel, &server.channels, link)
                if (channel->pid == pid)
                    channel_note_end(channel, status);
}

/* Any call of libssh's may take in packets, so this waits only if none has come meanwhile. */
static void serve_once(const Api *api, const char *id) {
    struct pollfd fds[2 + 3 * CHANNELS_MAX] = {{server.ends[0], POLLIN}, {server.children, POLLIN}};
    uint64_t seen = server.traffic.in_bytes;
    bool moved = false;
    size_t count = 2;

    ssh_event_dopoll(server.event, 0);
    reap();
    for (Channel *channel = LIST_FIRST(&server.channels), *next; channel; channel = next) {
        next = LIST_NEXT(channel, link);
        if (channel->is_ready && channel->pid == 0)
            channel_start(channel, api, id, leave_to_parent);
        moved |= channel_exchange(channel);
        if (!channel_finish(channel)) {
            count += channel_list_fds(channel, fds + count);
            continue;
        }
        LIST_REMOVE(channel, link);
        server.count--;
        channel_destroy(channel);
    }
    if (ssh_get_poll_flags(server.session) & SSH_WRITE_PENDING)
        fds[0].events |= POLLOUT;
    if (!moved && seen == server.traffic.in_bytes && ssh_is_connected(server.session))
        poll(fds, count, -1);
}

int ssh_serve(const Api *api, const char *id, Error *error) {
    sigset_t child;

    interrupts_catch();
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    server.children = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    if (greet(error) < 0)
        return -EPROTO;
    while (!interrupted && ssh_is_connected(server.session))
        serve_once(api, id);
    return EXIT_SUCCESS;
}
