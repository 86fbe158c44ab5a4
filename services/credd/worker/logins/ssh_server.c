/* The server's side of SSH. */
#include "services/credd/worker/logins/ssh_bridge.h"
#include "services/credd/worker/logins/ssh_words.h"

#define FAILED(error, ...) ERROR_SET(error, ERR_HANDSHAKE, __VA_ARGS__)

static void key_freep(ssh_key *key) {
    ssh_key_free(*key);
}
#define AUTO_KEY CLEANUP(key_freep)

/* It reads no file: with those options, libssh looks for no home directory either. */
static int connect_on(ssh_session session, int fd, const char *host, json_object *options) {
    AUTO_FREE char *algorithms = ssh_host_key_algorithms(json_member(options, "host_keys"));
    const struct {
        enum ssh_options_e name;
        const void *value;
    } settings[] = {{SSH_OPTIONS_PROCESS_CONFIG, &(bool){false}},
                    {SSH_OPTIONS_SSH_DIR, "/nonexistent"},
                    {SSH_OPTIONS_HOST, host},
                    {SSH_OPTIONS_USER, json_string(options, "user")},
                    {SSH_OPTIONS_HOSTKEYS, algorithms},
                    {SSH_OPTIONS_FD, &fd}};

    for (size_t i = 0; i < COUNT(settings); i++)
        if (ssh_options_set(session, settings[i].name, settings[i].value) < 0)
            return SSH_ERROR;
    return ssh_connect(session);
}

static int check_host_key(ssh_session session, json_object *pins, Error *error) {
    AUTO_KEY ssh_key key = NULL;
    AUTO_FREE unsigned char *hash = NULL;
    AUTO_FREE char *text = NULL;
    size_t size = 0;

    if (ssh_get_server_publickey(session, &key) != SSH_OK ||
        ssh_pki_export_pubkey_base64(key, &text) != SSH_OK ||
        ssh_get_publickey_hash(key, SSH_PUBLICKEY_HASH_SHA256, &hash, &size) < 0)
        return FAILED(error, "it shows no host key");

    AUTO_FREE char *fingerprint =
        must(ssh_get_fingerprint_hash(SSH_PUBLICKEY_HASH_SHA256, hash, size));
    return ssh_is_pinned(pins, text, fingerprint)
               ? 0
               : FAILED(error,
                        "its host key is not the pinned one: it shows %s %s; if it has really "
                        "changed, set the secret again with the new --host-key",
                        ssh_key_type_to_char(ssh_key_type(key)), fingerprint);
}

static int read_key(const char *value, ssh_key *ret) {
    AUTO_BUFFER Buffer text = {0};

    for (const char *at = value; *at; at++)
        buffer_append(&text, at, *at != '\r');
    buffer_add(&text, "\n");
    /* With a passphrase, even a wrong one, OpenSSL does not ask a terminal. */
    return ssh_pki_import_privkey_base64(buffer_text(&text), "", NULL, NULL, ret);
}

int ssh_log_in(Bridge *bridge, int fd, const char *host, json_object *login, Error *error) {
    json_object *options = json_member(login, "options");
    ssh_session session = bridge->server.session = must(ssh_new());
    AUTO_KEY ssh_key key = NULL;

    if (read_key(json_string(login, "value"), &key) != SSH_OK)
        return FAILED(error, "the secret is no private key that is without a passphrase");
    if (connect_on(session, fd, host, options) != SSH_OK) {
        error_format(error, ERR_HANDSHAKE, "the handshake failed: %.200s", ssh_get_error(session));
        text_sanitize(error->message);
        return -EPROTO;
    }
    if (check_host_key(session, json_member(options, "host_keys"), error) < 0)
        return -EACCES;
    return ssh_userauth_publickey(session, NULL, key) == SSH_AUTH_SUCCESS
               ? 0
               : FAILED(error, "it does not take the secret's key for the user %s",
                        json_string(options, "user"));
}

static void on_status(ssh_session session, ssh_channel channel, int status, void *bridge) {
    ((Bridge *)bridge)->status = status & UINT8_MAX;
}

static void on_close(ssh_session session, ssh_channel channel, void *bridge) {
    ((Bridge *)bridge)->server.has_closed = true;
}

int ssh_start_command(Bridge *bridge, Error *error) {
    static struct ssh_channel_callbacks_struct callbacks = {.size = sizeof(callbacks),
                                                            .channel_close_function = on_close,
                                                            .channel_exit_status_function =
                                                                on_status};
    ssh_channel channel = bridge->server.channel = must(ssh_channel_new(bridge->server.session));

    callbacks.userdata = bridge;
    ssh_set_channel_callbacks(channel, &callbacks);
    if (ssh_channel_open_session(channel) != SSH_OK)
        return FAILED(error, "it opens no session");
    /* A server may refuse either, and still run the command. */
    if (bridge->git_protocol)
        ssh_channel_request_env(channel, "GIT_PROTOCOL", bridge->git_protocol);
    if (bridge->terminal)
        ssh_channel_request_pty_size(channel, bridge->terminal, bridge->columns, bridge->rows);
    bridge->resized = false;

    int r = bridge->is_subsystem ? ssh_channel_request_subsystem(channel, bridge->command)
            : *bridge->command   ? ssh_channel_request_exec(channel, bridge->command)
                                 : ssh_channel_request_shell(channel);
    return r == SSH_OK && ssh_event_add_session(bridge->event, bridge->server.session) == SSH_OK
               ? 0
               : FAILED(error, "it does not start the command");
}
