/* The worker for one connection to PostgreSQL. It asks the guest for no password. */
#include <poll.h>
#include <sys/socket.h>

#include "services/common/leaf.h"
#include "services/credd/worker/logins/broker.h"
#include "services/credd/worker/logins/pg_login.h"
#include "services/credd/worker/logins/pg_wire.h"

#define TLS_HANDSHAKE 22
/* SQLSTATEs */
#define NOT_AUTHORISED "28000"
#define CANNOT_CONNECT "08001"

typedef struct Connection {
    json_object *params;
    IpcFds *fds;
    BlockingSocket guest, server;
    uint32_t version;
    json_object *wanted; /* the parameters of the guest's StartupMessage */
} Connection;

/* The guest */

static int accept_tls(Connection *connection, Error *error) {
    gnutls_certificate_credentials_t credentials = NULL;
    json_object *answer = NULL;
    json_object *key = NULL;

    return leaf_public_key(&key, error) < 0 ||
                   broker_ask(connection->fds, "certificate",
                              JSON_PACK({"key", json_object_get(key)}), &answer, error) < 0 ||
                   leaf_credentials(json_string(answer, "chain"), &credentials, error) < 0
               ? -EIO
               : socket_accept_tls(&connection->guest, credentials, "postgresql", error);
}

static bool begins_with_tls(int fd) {
    uint8_t first = 0;

    return poll(&(struct pollfd){fd, POLLIN}, 1, -1) > 0 && recv(fd, &first, 1, MSG_PEEK) == 1 &&
           first == TLS_HANDSHAKE;
}

/* Yields the contents of the first message that does not ask for encryption. */
static int greet_guest(Connection *connection, Buffer *ret, Error *error) {
    BlockingSocket *guest = &connection->guest;

    if (begins_with_tls(guest->fd) && accept_tls(connection, error) < 0)
        return -EIO;
    for (;;) {
        AUTO_BUFFER Buffer answer = {0};

        if (pg_receive(guest, NULL, ret, error) < 0)
            return -EIO;
        connection->version = pg_number(ret->data);
        if (connection->version != PG_WANTS_TLS && connection->version != PG_WANTS_GSS)
            return 0;
        bool agrees = connection->version == PG_WANTS_TLS && !guest->session;
        buffer_add(&answer, agrees ? "S" : "N");
        if (!socket_send(guest, &answer) || (agrees && accept_tls(connection, error) < 0))
            return -EIO;
    }
}

/* The server */

static int reach_server(Connection *connection, Error *error) {
    return pg_connect_tls(&connection->server, json_string(connection->params, "host"), error);
}

/* It needs no login: its key is proof enough. The guest waits for the server to close. */
static void pass_cancel(Connection *connection, const Buffer *contents) {
    AUTO_BUFFER Buffer message = {0};
    Error error;

    pg_add_message(&message, 0, contents->data, contents->size);
    if (broker_check_server(connection->params, &error) >= 0 &&
        reach_server(connection, &error) >= 0 && socket_send(&connection->server, &message))
        socket_receive(&connection->server, &error);
}

/* A client that was given no database names its user there. */
static json_object *describe_wish(json_object *wanted) {
    AUTO_FREE char *user = must(strndup(json_string(wanted, "user"), 256));
    AUTO_FREE char *database = must(strndup(json_string(wanted, "database"), 256));

    text_sanitize(user);
    text_sanitize(database);
    return JSON_PACK({"user", json_str(user)}, {"database", json_str(*database ? database : user)});
}

static int log_in(Connection *connection, Buffer *greeting, Error *error) {
    json_object *wanted = connection->wanted;
    AUTO_BUFFER Buffer startup = {0};
    AUTO_JSON json_object *login = NULL;

    if (json_member(wanted, "replication"))
        return ERROR_SET(error, ERR_DENIED, "a secret is not used for replication");
    if (broker_check_server(connection->params, error) < 0 ||
        broker_ask(connection->fds, "login", describe_wish(wanted), &login, error) < 0)
        return -EACCES;

    if (streq(json_string(wanted, "database"), json_string(wanted, "user")))
        json_object_object_del(wanted, "database");
    JSON_COPY(wanted, json_member(login, "options"), "user", "database");
    pg_add_startup(&startup, connection->version, wanted);
    if (reach_server(connection, error) < 0 ||
        pg_log_in(&connection->server, &startup, json_string(login, "value"), greeting, error) < 0)
        return ERROR_SET(error, ERR_HANDSHAKE, "cannot log in to %s: %.500s",
                         json_string(connection->params, "host"), error->message);
    return 0;
}

/* Returns 1 if there is no more to do. */
static int read_wish(Connection *connection, Error *error) {
    AUTO_BUFFER Buffer first = {0};

    if (greet_guest(connection, &first, error) < 0)
        return 1;
    if (connection->version == PG_CANCEL) {
        pass_cancel(connection, &first);
        return 1;
    }
    return pg_parse_startup(first.data, first.size, &connection->wanted) < 0
               ? ERROR_SET(error, ERR_DENIED, "only version 3 of PostgreSQL's protocol passes")
               : 0;
}

void postgres_worker_run(json_object *params, IpcFds *fds) {
    int guest = ipc_fds_get(fds, "client");
    Connection connection = {
        params, fds, {guest >= 0, guest}, {true, ipc_fds_get(fds, "server")}, PG_VERSION_3};
    AUTO_BUFFER Buffer greeting = {0};
    Error error;

    connection.wanted = guest < 0 ? json_empty() : NULL;
    int r = guest < 0 ? 0 : read_wish(&connection, &error);
    if (r > 0)
        return;
    r = r < 0 ? r : log_in(&connection, &greeting, &error);
    broker_report(fds, r < 0 ? &error : NULL);
    if (r < 0) {
        AUTO_FREE char *text = broker_explain(&error);
        buffer_done(&greeting);
        pg_add_error(&greeting, error_is(&error, ERR_DENIED) ? NOT_AUTHORISED : CANNOT_CONNECT,
                     text);
    }
    if (guest >= 0 && socket_send(&connection.guest, &greeting) && r >= 0)
        sockets_join(&connection.guest, &connection.server);
}
