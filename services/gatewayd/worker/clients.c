/* The guest's connections and requests. The address that it connects to names the host. */
#include "services/common/bucket.h"
#include "services/common/daemon.h"
#include "services/gatewayd/worker/names.h"
#include "services/gatewayd/worker/worker.h"

#define DNS_PORT 53
#define HTTP_PORT 80
#define TLS_HANDSHAKE 22
#define FIRST_BYTE_PATIENCE (30 * SEC)

typedef struct Client {
    Party party;
    int fd; /* until the link has it */
    bool opaque;
    Certificate *certificate; /* NULL without TLS */
} Client;

static LIST_HEAD(, Party) clients;
static size_t client_count;
/* What an exchange's userdata points to if it went through credd. */
static char through_credd;

static void client_free(Client *client) {
    if (client->fd >= 0)
        setsockopt(client->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    closep(&client->fd);
    certificate_release(client->certificate);
    LIST_REMOVE(&client->party, siblings);
    client_count--;
    free(client);
}

/* Requests */

static Attempt attempt_of(const Client *client, const Exchange *exchange, Address *storage) {
    Attempt attempt = {.port = client->party.port,
                       .scheme = client->certificate ? SCHEME_HTTPS : SCHEME_HTTP,
                       .method = exchange->method,
                       .target = exchange->target};

    attempt_aim(&attempt, client->party.host, storage);
    return attempt;
}

static void on_request(Exchange *exchange, void *userdata) {
    const Client *client = userdata;
    const Party *party = &client->party;
    Address literal;

    if (!authority_agrees(exchange->authority, party->host, party->port)) {
        AUTO_FREE char *reason = text_format("the request is for %.200s, on a connection to %s",
                                             exchange->authority, party->host);
        worker_record_refusal("request", party->host, party->port, reason);
        exchange_refuse(exchange, 403, "egress denied: %s", reason);
        return;
    }

    Attempt attempt = attempt_of(client, exchange, &literal);
    Verdict verdict = worker_decide(&attempt, party->host);
    if (verdict.passage == PASSAGE_DENIED) {
        AUTO_FREE char *reason = verdict_explain(&verdict, &attempt);
        if (verdict.passing)
            fields_add(&exchange->response.fields, "Retry-After", "1");
        exchange_refuse(exchange, verdict.passing ? 429 : 403, "egress denied: %s", reason);
        return;
    }
    exchange->userdata = verdict.credentialed ? &through_credd : NULL;
    exchange_forward(exchange,
                     servers_find(&(Route){party->host, party->port, client->certificate != NULL,
                                           link_is_http2(party->link), verdict.credentialed}));
}

static void on_malformed(const Error *error, void *userdata) {
    const Party *party = userdata;

    worker_record_refusal("request", party->host, party->port, error->message);
}

static void on_closed(const Error *error, void *userdata) {
    Party *party = userdata;

    if (error_is(error, "handshake"))
        worker_record_refusal("connection", party->host, party->port, error->message);
    if (party->is_server)
        server_closed(party);
    else
        client_free(userdata);
}

/* Connections */

static bool identify(Client *client) {
    Party *party = &client->party;
    struct sockaddr_in target = {0};

    if (getsockname(client->fd, (struct sockaddr *)&target, &(socklen_t){sizeof(target)}) < 0)
        return false;
    Address address = address_from_ipv4(target.sin_addr);
    party->port = ntohs(target.sin_port);
    address_format(&address, party->host);
    if (party->port == DNS_PORT || !is_stand_in(target.sin_addr) ||
        names_find(target.sin_addr, party->host))
        return party->port != 0;
    worker_record_refusal("connection", party->host, party->port,
                          "no name has this stand-in address; look the name up again");
    return false;
}

/* The parent records why it refuses. */
static void pass_unread(Client *client) {
    Party *party = &client->party;
    Error error;

    int server = worker_connect(party->host, party->port, true, &party->address, &error);
    client->opaque = party->has_address = server >= 0;
    if (server >= 0 && party_passage(party) == PASSAGE_OPAQUE)
        party->link = relay_tunnel(take_fd(&client->fd), take_fd(&server), client);
    closep(&server);
}

static void inspect(Client *client) {
    Party *party = &client->party;
    uint8_t first = 0;
    Error error;

    if (task_wait_fd(client->fd, POLLIN, loop_now() + FIRST_BYTE_PATIENCE) < 0 ||
        recv(client->fd, &first, 1, MSG_PEEK | MSG_DONTWAIT) <= 0)
        return;
    if (first == TLS_HANDSHAKE && certificate_get(party->host, &client->certificate, &error) < 0) {
        worker_record_refusal("connection", party->host, party->port, error.message);
        return;
    }
    party->link = relay_serve(take_fd(&client->fd),
                              client->certificate ? client->certificate->credentials : NULL,
                              party->host, client);
}

static void admit(Client *client) {
    Attempt attempt = {.port = client->party.port};
    Address literal;

    attempt_aim(&attempt, client->party.host, &literal);
    Passage passage = worker_decide(&attempt, client->party.host).passage;
    if (passage == PASSAGE_OPAQUE)
        pass_unread(client);
    /* Each request is judged again, and one in plain HTTP can be told why it is denied. */
    else if (passage == PASSAGE_INSPECTED || client->party.port == HTTP_PORT)
        inspect(client);
}

static void serve(void *userdata) {
    Client *client = userdata;

    if (identify(client) && client->party.port != DNS_PORT) {
        admit(client);
    } else if (client->party.port == DNS_PORT) {
        lookups_serve_stream(client->fd);
        closep(&client->fd);
    }
    if (!client->party.link)
        client_free(client);
}

/* Past the rate, connections wait in the kernel's queue. */
static void accept_clients(void *userdata) {
    uint64_t rate = this_daemon.settings.egress_connection_rate;
    const int *listener = userdata;
    Bucket accepted = {0};

    while (task_wait_fd(*listener, POLLIN, NEVER) >= 0) {
        uint64_t wait = bucket_take(&accepted, rate, SEC, loop_now());
        int fd = wait ? -1 : accept4(*listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            task_sleep(wait ? wait : MSEC);
            continue;
        }

        Client *client = NEW(Client);
        client->fd = fd;
        LIST_INSERT_HEAD(&clients, &client->party, siblings);
        if (++client_count <= CONNECTIONS_MAX) {
            task_start(serve, client);
            continue;
        }
        if (identify(client))
            worker_record_refusal("connection", client->party.host, client->party.port,
                                  "the sandbox has too many connections open");
        client_free(client);
    }
}

void clients_start(int listener) {
    static const RelayHooks hooks = {
        .request = on_request, .malformed = on_malformed, .closed = on_closed};
    static int socket;

    socket = listener;
    relay_start(&hooks);
    task_start(accept_clients, &socket);
}

static bool is_forbidden(const Exchange *exchange, void *userdata) {
    Address literal;
    Attempt attempt = attempt_of(userdata, exchange, &literal);
    Verdict verdict = regime_decide(&regime, &attempt);

    return verdict.passage == PASSAGE_DENIED || (exchange->userdata && !verdict.credentialed);
}

/* One without a link is still to be judged by the parent, or request by request. */
void clients_enforce(void) {
    Party *party;

    LIST_FOREACH (party, &clients, siblings) {
        if (!party->link)
            continue;
        if (party_passage(party) < (((Client *)party)->opaque ? PASSAGE_OPAQUE : PASSAGE_INSPECTED))
            link_abort(party->link);
        else
            link_cancel_if(party->link, is_forbidden, party);
    }
}
