/* Logs in to PostgreSQL. GNU SASL does SCRAM. */
#include "services/credd/worker/logins/pg_login.h"

#include <gsasl.h>

#include "services/common/relay/relay.h"
#include "services/credd/worker/logins/pg_wire.h"

#define MECHANISM "SCRAM-SHA-256"
#define GREETING_MAX (64 * KIB)
#define FAILED(error, ...) ERROR_SET(error, ERR_HANDSHAKE, __VA_ARGS__)

enum {
    LOGGED_IN = 0,
    SASL_BEGIN = 10,
    SASL_CONTINUE = 11,
    SASL_FINAL = 12
};

typedef struct Login {
    BlockingSocket *server;
    const char *password;
    Gsasl *library;
    Gsasl_session *scram; /* NULL until the server has asked for it */
    bool proven;          /* the server has shown that it knows the password too */
    bool accepted;
} Login;

static void login_done(Login *login) {
    if (login->scram)
        gsasl_finish(login->scram);
    if (login->library)
        gsasl_done(login->library);
}

int pg_receive(BlockingSocket *socket, char *ret_type, Buffer *out, Error *error) {
    int r;

    while ((r = pg_take_message(&socket->in, ret_type, out)) == -EAGAIN)
        if (socket_receive(socket, error) < 0)
            return -EIO;
    return r < 0 ? FAILED(error, "that is not PostgreSQL's protocol") : 0;
}

int pg_connect_tls(BlockingSocket *server, const char *host, Error *error) {
    AUTO_BUFFER Buffer contents = {0};
    AUTO_BUFFER Buffer request = {0};

    pg_add_number(&contents, PG_WANTS_TLS);
    pg_add_message(&request, 0, contents.data, contents.size);
    socket_send(server, &request);
    if (socket_receive(server, error) < 0)
        return -EIO;
    if (server->in.data[0] != 'S')
        return FAILED(error, "it does not offer TLS");
    buffer_consume(&server->in, 1);
    return socket_connect_tls(server, host, relay_roots(), error);
}

static int begin_scram(Login *login, const char *offered, size_t size, Error *error) {
    if (login->scram || !memmem(offered, size, MECHANISM, sizeof(MECHANISM)))
        return FAILED(error, "it does not offer " MECHANISM);
    /* The server takes the user from the StartupMessage, and ignores this one. */
    if (gsasl_init(&login->library) != GSASL_OK ||
        gsasl_client_start(login->library, MECHANISM, &login->scram) != GSASL_OK ||
        gsasl_property_set(login->scram, GSASL_AUTHID, "user") != GSASL_OK ||
        gsasl_property_set(login->scram, GSASL_PASSWORD, login->password) != GSASL_OK)
        return FAILED(error, "cannot begin " MECHANISM);
    return 0;
}

static int step(Login *login, uint32_t request, const char *data, size_t size, Error *error) {
    AUTO_BUFFER Buffer contents = {0};
    AUTO_BUFFER Buffer message = {0};
    char *output = NULL;
    size_t length = 0;

    int r =
        login->scram ? gsasl_step(login->scram, data, size, &output, &length) : GSASL_NO_CALLBACK;
    if (request == SASL_BEGIN) {
        buffer_append(&contents, MECHANISM, sizeof(MECHANISM));
        pg_add_number(&contents, (uint32_t)length);
    }
    buffer_append(&contents, output, length);
    gsasl_free(output);
    if (r != (request == SASL_FINAL ? GSASL_OK : GSASL_NEEDS_MORE))
        return FAILED(error, MECHANISM " has failed: %s", gsasl_strerror(r));

    login->proven = request == SASL_FINAL;
    if (!login->proven)
        pg_add_message(&message, 'p', contents.data, contents.size);
    socket_send(login->server, &message);
    return 0;
}

static int authenticate(Login *login, const Buffer *message, Error *error) {
    if (message->size < sizeof(uint32_t) || login->accepted)
        return FAILED(error, "that is not PostgreSQL's protocol");

    uint32_t request = pg_number(message->data);
    const char *data = message->data + sizeof(uint32_t);
    size_t size = message->size - sizeof(uint32_t);
    switch (request) {
    case LOGGED_IN:
        login->accepted = !login->scram || login->proven;
        return login->accepted ? 0 : FAILED(error, "it has not shown that it knows the password");
    case SASL_BEGIN:
        return begin_scram(login, data, size, error) < 0 ? -EIO
                                                         : step(login, request, NULL, 0, error);
    case SASL_CONTINUE:
    case SASL_FINAL:
        return step(login, request, data, size, error);
    default:
        return FAILED(error, "it asks for the password by another method than " MECHANISM
                             "; see pg_hba.conf");
    }
}

/* The server is never sent the password, so its words cannot hold it. */
static int quote_refusal(Buffer *message, Error *error) {
    error_format(error, ERR_HANDSHAKE, "it refuses: %.300s", pg_error_field(message, 'M'));
    text_sanitize(error->message);
    return -EACCES;
}

int pg_log_in(BlockingSocket *server, Buffer *startup, const char *password, Buffer *greeting,
              Error *error) {
    CLEANUP(login_done) Login login = {server, password};
    AUTO_BUFFER Buffer message = {0};
    char type = 0;

    socket_send(server, startup);
    while (type != 'Z' && greeting->size < GREETING_MAX) {
        if (pg_receive(server, &type, &message, error) < 0 ||
            (type == 'R' && authenticate(&login, &message, error) < 0))
            return -EIO;
        if (type == 'E')
            return quote_refusal(&message, error);
        /* Only the answer about the protocol's version comes before the login. */
        if (login.accepted || type == 'v')
            pg_add_message(greeting, type, message.data, message.size);
    }
    return login.accepted && type == 'Z' ? 0 : FAILED(error, "that is not PostgreSQL's protocol");
}
