/* `bulkhead forward` and `url`. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "cli/base/address.h"
#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/client/root_key.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "cli/exec/operands.h"
#include "cli/exec/tunnel.h"

/* One local connection, which a thread of its own serves. */
typedef struct Connection {
    const Api *api;
    const char *id;
    uint16_t port;
    int local;
} Connection;

static void *serve(void *userdata) {
    AUTO_FREE Connection *connection = userdata;

    tunnel_serve(connection->api, connection->id, connection->port, connection->local);
    return NULL;
}

/* Only a signal ends it, so the threads may go on using the Api and the id. */
static _Noreturn void accept_all(const Api *api, int listener, const char *id, uint16_t port) {
    for (;;) {
        pthread_t thread;

        poll(&(struct pollfd){listener, POLLIN}, 1, -1);
        int local = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (local < 0) {
            usleep(100 * MSEC);
            continue;
        }
        setsockopt(local, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        Connection *connection = NEW(Connection);
        *connection = (Connection){api, id, port, local};
        if (thread_start(&thread, serve, connection) >= 0) {
            pthread_detach(thread);
            continue;
        }
        close(local);
        free(connection);
    }
}

int command_forward(const Arguments *arguments, Error *error) {
    AUTO_FREE char *address = NULL;
    AUTO_FREE char *actual = NULL;
    AUTO_FREE char *path = NULL;
    AUTO_API Api api = {0};
    uint16_t port = 0;

    if (parse_forward(arguments->operands.items[1], &address, &port, error) < 0 ||
        sandbox_path(arguments->operands.items[0], "", &path, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        api_request(&api, &(Request){"GET", path}, NULL, error) < 0)
        return -EINVAL;
    AUTO_CLOSE int listener = address_listen(address, &actual, error);
    if (listener < 0)
        return listener;
    if (!address_is_loopback(actual))
        say("warning: whoever can reach %s can reach the sandbox's port", actual);
    puts(actual);
    fflush(stdout);

    signal(SIGPIPE, SIG_IGN);
    accept_all(&api, listener, arguments->operands.items[0], port);
}

static int pack_link(const Arguments *arguments, json_object **ret, Error *error) {
    const char *given = arguments->values[OPTION_HOST_HEADER];
    /* Development servers refuse every name but their own machine's. */
    const char *host = !given ? "localhost:${PORT}" : streq(given, "keep") ? NULL : given;
    json_object *expiry = NULL;

    if (expiry_pack(arguments, &expiry, error) < 0)
        return -EINVAL;
    *ret =
        JSON_PACK({"renew", json_boolean(arguments->values[OPTION_RENEW])}, {"expires_at", expiry},
                  {"host", json_str(host)}, {"frame", json_str(arguments->values[OPTION_FRAME])});
    return 0;
}

int port_link(Api *api, const char *id, uint16_t port, const Arguments *arguments, char **ret,
              Error *error) {
    AUTO_JSON json_object *answer = NULL;
    json_object *wish = NULL;

    if (pack_link(arguments, &wish, error) < 0 ||
        sandbox_request(api, id, "POST", "/port-token", wish, &answer, error) < 0)
        return -EINVAL;
    root_key_keep();

    AUTO_FREE char *scheme = url_part(api, CURLUPART_SCHEME);
    AUTO_FREE char *host = url_part(api, CURLUPART_HOST);
    AUTO_FREE char *api_port = url_part(api, CURLUPART_PORT);
    if (!url_is_loopback(api->url) &&
        (*host == '[' || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "a port's address is a name below the API's, but BULKHEAD_URL has only "
                         "%s; use a name there, or `bulkhead forward`",
                         host);
    /* Browsers and curl take every name below localhost for this machine. They keep no
     * cookie for localhost as a whole, so each sandbox gets a domain that its ports share. */
    AUTO_FREE char *local = text_format("%.*s.localhost", ID_LENGTH, id);
    *ret = text_format("%s://%u-%s.%s%s%s/?bulkhead_token=%s", scheme, port, id,
                       url_is_loopback(api->url) ? local : host, *api_port ? ":" : "", api_port,
                       json_string(answer, "token"));
    return 0;
}

int command_url(const Arguments *arguments, Error *error) {
    AUTO_FREE char *link = NULL;
    AUTO_API Api api = {0};
    uint16_t port = 0;

    if (parse_port(arguments->operands.items[1], &port, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        port_link(&api, arguments->operands.items[0], port, arguments, &link, error) < 0)
        return -EINVAL;
    print_line("%s", link);
    return EXIT_SUCCESS;
}
