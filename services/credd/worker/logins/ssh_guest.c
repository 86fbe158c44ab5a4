/* The guest's side of SSH. Any login is taken, since the connection says which sandbox it is. What
 * has no callback here, libssh refuses: forwarding of ports, of X11 and of an agent. */
#include "services/credd/worker/logins/ssh_bridge.h"

#define FAREWELL_MS 5000

static void replace(char **place, const char *text) {
    free(*place);
    *place = must(strdup(text));
}

/* The session */

static int ask_for(Bridge *bridge, const char *command, bool is_subsystem) {
    if (bridge->command)
        return SSH_ERROR;
    replace(&bridge->command, command);
    bridge->is_subsystem = is_subsystem;
    return SSH_OK;
}

static int on_exec(ssh_session session, ssh_channel channel, const char *command, void *bridge) {
    return ask_for(bridge, command, false) == SSH_OK ? 0 : 1;
}

static int on_shell(ssh_session session, ssh_channel channel, void *bridge) {
    return on_exec(session, channel, "", bridge);
}

static int on_subsystem(ssh_session session, ssh_channel channel, const char *name, void *bridge) {
    return ask_for(bridge, name, true) == SSH_OK ? 0 : 1;
}

static int on_variable(ssh_session session, ssh_channel channel, const char *name,
                       const char *value, void *bridge) {
    if (!streq(name, "GIT_PROTOCOL") || !streq(value, "version=2"))
        return 1;
    replace(&((Bridge *)bridge)->git_protocol, value);
    return 0;
}

/* NOLINTNEXTLINE(readability-function-size): libssh fixes the parameters */
static int on_resize(ssh_session session, ssh_channel channel, int columns, int rows, int width,
                     int height, void *userdata) {
    Bridge *bridge = userdata;

    bridge->columns = columns;
    bridge->rows = rows;
    bridge->resized = true;
    return 0;
}

/* NOLINTNEXTLINE(readability-function-size): libssh fixes the parameters */
static int on_terminal(ssh_session session, ssh_channel channel, const char *type, int columns,
                       int rows, int width, int height, void *bridge) {
    replace(&((Bridge *)bridge)->terminal, type);
    return on_resize(session, channel, columns, rows, width, height, bridge);
}

static void on_close(ssh_session session, ssh_channel channel, void *bridge) {
    ((Bridge *)bridge)->guest.has_closed = true;
}

static ssh_channel on_session(ssh_session session, void *userdata) {
    static struct ssh_channel_callbacks_struct callbacks = {
        .size = sizeof(callbacks),
        .channel_close_function = on_close,
        .channel_exec_request_function = on_exec,
        .channel_shell_request_function = on_shell,
        .channel_subsystem_request_function = on_subsystem,
        .channel_env_request_function = on_variable,
        .channel_pty_request_function = on_terminal,
        .channel_pty_window_change_function = on_resize};
    Bridge *bridge = callbacks.userdata = userdata;

    if (bridge->guest.channel)
        return NULL;
    bridge->guest.channel = must(ssh_channel_new(session));
    ssh_set_channel_callbacks(bridge->guest.channel, &callbacks);
    return bridge->guest.channel;
}

/* The login */

static int on_no_login(ssh_session session, const char *user, void *bridge) {
    replace(&((Bridge *)bridge)->user, user);
    return SSH_AUTH_SUCCESS;
}

static int on_password(ssh_session session, const char *user, const char *password, void *bridge) {
    return on_no_login(session, user, bridge);
}

static int on_key(ssh_session session, const char *user, struct ssh_key_struct *key, char state,
                  void *bridge) {
    return on_no_login(session, user, bridge);
}

int ssh_meet_guest(Bridge *bridge, int fd, const char *key) {
    static struct ssh_server_callbacks_struct callbacks = {.size = sizeof(callbacks),
                                                           .auth_none_function = on_no_login,
                                                           .auth_password_function = on_password,
                                                           .auth_pubkey_function = on_key,
                                                           .channel_open_request_session_function =
                                                               on_session};
    static ssh_bind listener;
    ssh_session session = bridge->guest.session = must(ssh_new());
    ssh_key own = NULL;

    listener = must(ssh_bind_new());
    callbacks.userdata = bridge;
    if (ssh_pki_import_privkey_base64(key, NULL, NULL, NULL, &own) != SSH_OK ||
        ssh_bind_options_set(listener, SSH_BIND_OPTIONS_PROCESS_CONFIG, &(bool){false}) < 0 ||
        ssh_bind_options_set(listener, SSH_BIND_OPTIONS_IMPORT_KEY, own) < 0 ||
        ssh_bind_accept_fd(listener, session, fd) != SSH_OK ||
        ssh_set_server_callbacks(session, &callbacks) != SSH_OK ||
        ssh_handle_key_exchange(session) != SSH_OK ||
        ssh_event_add_session(bridge->event, session) != SSH_OK)
        return -EPROTO;
    while (!bridge->command)
        if (ssh_event_dopoll(bridge->event, -1) == SSH_ERROR)
            return -ECONNRESET;
    return bridge->user ? 0 : -EPROTO;
}

void ssh_dismiss_guest(Bridge *bridge, int status, const char *message) {
    ssh_channel channel = bridge->guest.channel;
    AUTO_FREE char *line =
        message ? text_format("%s%s\n", message, bridge->terminal ? "\r" : "") : NULL;

    if (bridge->server.session)
        ssh_event_remove_session(bridge->event, bridge->server.session);
    if (line)
        ssh_channel_write_stderr(channel, line, (uint32_t)strlen(line));
    ssh_channel_request_send_exit_status(channel, status);
    ssh_channel_close(channel);
    /* The guest would take an end of the connection, before it has read that, for a failure. */
    while (ssh_is_connected(bridge->guest.session) &&
           ssh_event_dopoll(bridge->event, FAREWELL_MS) == SSH_OK)
        continue;
}
