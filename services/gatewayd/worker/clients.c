/* The guest's connections. The address that it connects to names the host. */
#include "services/common/bucket.h"
#include "services/common/daemon.h"
#include "services/common/reset.h"
#include "services/gatewayd/worker/names.h"
#include "services/gatewayd/worker/sniff.h"
#include "services/gatewayd/worker/worker.h"

#define DNS_PORT 53
#define HTTP_PORT 80
#define HTTPS_PORT 443
#define TLS_HANDSHAKE 22
#define FIRST_BYTE_PATIENCE (30 * SEC)
/* On a port other than the web's. A client that waits for its server is reset only after this. */
#define DENIED_PATIENCE (3 * SEC)
/* For the rest of a first line or record. What comes later is checked in the tunnel. */
#define SNIFF_PATIENCE (100 * MSEC)
#define REASON_MAY_SHOW_SECRET "a secret's host might answer here, so only HTTP passes"

typedef struct Client {
    Party party;
    int fd; /* until the link has it */
    bool inspected, spoke_http, failed;
    Certificate *certificate; /* NULL without TLS */
    Buffer first_bytes;       /* of a tunnel, until it is `sniffed` */
    bool sniffed;
    Buffer last_bytes; /* of a tunnel, in which a decoy may have begun */
} Client;

static LIST_HEAD(, Party) clients;
static size_t client_count;

/* NULL unless the connection is read only because other hosts are denied or masked, and has brought
 * no request. */
static char *explain_unread(const Client *client) {
    Attempt attempt = {.port = client->party.port};
    Address literal;

    if (!client->inspected || client->spoke_http)
        return NULL;
    attempt_aim(&attempt, client->party.host, &literal);
    /* A name that is being read has matched no rule about addresses, and neither does this one. */
    attempt.address = attempt.name ? &(Address){0} : attempt.address;
    Verdict verdict = regime_decide(&regime, &attempt);
    if (verdict.screened || verdict.screened_by_ceiling)
        return verdict_explain_unread(&verdict, &attempt);
    if (verdict.passage != PASSAGE_OPAQUE || !party_may_alias_masked(&client->party))
        return NULL;

    attempt.scheme = SCHEME_TCP;
    AUTO_FREE char *rule = attempt_to_rule(&attempt);
    return text_format(REASON_MAY_SHOW_SECRET "; add --allow %s", rule);
}

/* A silent client waits for its server to speak first, unless it is a browser's spare connection.
 */
static void record_unread(const Client *client) {
    const Party *party = &client->party;
    AUTO_FREE char *remedy = explain_unread(client);

    if (remedy && (client->failed || (party->port != HTTP_PORT && party->port != HTTPS_PORT)))
        worker_record_refusal("connection", party->host, party->port, remedy);
}

static void client_free(Client *client) {
    record_unread(client);
    if (client->fd >= 0)
        socket_reset(client->fd);
    closep(&client->fd);
    certificate_release(client->certificate);
    buffer_done(&client->first_bytes);
    buffer_done(&client->last_bytes);
    LIST_REMOVE(&client->party, siblings);
    client_count--;
    free(client);
}

/* Whether the first bytes decide if a connection that is allowed to pass unread does. */
static bool depends_on_protocol(const Party *party) {
    return party_may_alias_masked(party) || party_is_at_bound_port(party);
}

/* A masked host may have addresses that the resolver does not give. So the guest must not name it
 * unread: in HTTP, in SNI, or within TLS on a port where it serves HTTP. */
static bool must_be_read(const Party *party, Protocol protocol, const char *name) {
    if (protocol == PROTOCOL_UNDECIDED || protocol == PROTOCOL_OTHER || !depends_on_protocol(party))
        return false;
    return protocol != PROTOCOL_TLS || regime_is_web_port(&regime, party->port) ||
           (*name && regime_masks(&regime, &(Attempt){.name = name}));
}

/* The relay's hooks */

static int on_tunnel_data(const char *data, size_t size, void *userdata) {
    Client *client = userdata;
    Buffer *first = &client->first_bytes;
    char name[HOST_SIZE];

    if (regime.has_tripwires)
        decoys_check_stream(&client->last_bytes, data, size, client->party.host);
    if (client->sniffed)
        return 0;
    buffer_append(first, data, MIN_OF(size, SNIFF_BYTES_MAX - first->size));
    Protocol protocol = sniff_protocol(first->data, first->size, name);
    if (protocol == PROTOCOL_UNDECIDED)
        return 0;
    buffer_done(first);
    client->sniffed = true;
    client->party.other_protocol = protocol == PROTOCOL_OTHER;
    if (!must_be_read(&client->party, protocol, name))
        return 0;
    worker_record_refusal("connection", client->party.host, client->party.port,
                          "it might name a secret's host, and began too late to be read");
    return -EACCES;
}

static void on_request(Exchange *exchange, void *userdata) {
    Client *client = userdata;

    client->spoke_http = true;
    request_judge(exchange, &client->party, client->certificate != NULL);
}

static void on_malformed(Error *error, void *userdata) {
    Client *client = userdata;
    AUTO_FREE char *remedy = explain_unread(client);

    client->failed = true;
    worker_record_refusal("request", client->party.host, client->party.port, error->message);
    if (remedy)
        error_format(error, error_is(error, ERR_TOO_LARGE) ? ERR_TOO_LARGE : ERR_BAD_REQUEST,
                     "%s; %s", error->message, remedy);
}

static void on_closed(const Error *error, void *userdata) {
    Party *party = userdata;

    if (error_is(error, ERR_HANDSHAKE))
        worker_record_refusal("connection", party->host, party->port, error->message);
    if (party->is_server) {
        server_closed(party);
        return;
    }
    Client *client = userdata;
    client->failed |= error_is(error, ERR_HANDSHAKE);
    client_free(client);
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

/* Waits until the client or the server, if there is one yet, has spoken. It consumes nothing. A
 * client that has not spoken by then counts as one of another protocol. */
static Protocol peek_protocol(const Client *client, int server, uint64_t patience,
                              char ret_name[static HOST_SIZE]) {
    static char data[SNIFF_BYTES_MAX];
    struct pollfd fds[] = {{client->fd, POLLIN}, {server, POLLIN}};

    task_wait(fds, COUNT(fds), NULL, loop_now() + patience);
    for (uint64_t deadline = loop_now() + SNIFF_PATIENCE;; task_sleep(5 * MSEC)) {
        ssize_t size = recv(client->fd, data, sizeof(data), MSG_PEEK | MSG_DONTWAIT);
        if (size <= 0)
            return PROTOCOL_OTHER;
        Protocol protocol = sniff_protocol(data, (size_t)size, ret_name);
        if (protocol != PROTOCOL_UNDECIDED || loop_now() >= deadline)
            return protocol;
    }
}

static bool begins_as_one_to_read(const Client *client, int server) {
    char name[HOST_SIZE] = "";
    Protocol protocol = peek_protocol(client, server, FIRST_BYTE_PATIENCE, name);

    return must_be_read(&client->party, protocol, name);
}

static bool may_speak_http(const Client *client) {
    bool web = client->party.port == HTTP_PORT || client->party.port == HTTPS_PORT;
    char name[HOST_SIZE];

    return peek_protocol(client, -EBADF, web ? FIRST_BYTE_PATIENCE : DENIED_PATIENCE, name) !=
           PROTOCOL_OTHER;
}

/* The parent records why it refuses. Returns false if the connection is to be read instead. */
static bool pass_unread(Client *client) {
    Party *party = &client->party;
    bool bound = party_is_at_bound_port(party);
    bool web = bound ? party->port == HTTPS_PORT : regime_is_web_port(&regime, party->port);
    Error error;

    /* There the client speaks first, which saves a connection that would not be used. */
    if (web && depends_on_protocol(party) && begins_as_one_to_read(client, -EBADF))
        return false;
    party->opaque = true;
    AUTO_CLOSE int server = worker_connect(party, NULL, &error);
    if (server >= 0 && !web && depends_on_protocol(party) &&
        begins_as_one_to_read(client, server)) {
        party->opaque = party->has_address = false;
        return false;
    }
    party->opaque = server >= 0;
    if (server >= 0 && party_passage(party) == PASSAGE_OPAQUE)
        party->link = relay_tunnel(take_fd(&client->fd), take_fd(&server), client);
    return server >= 0 ||
           !(error_is(&error, ERR_INSPECT) || (bound && !web && may_speak_http(client)));
}

/* credd's worker speaks the protocol to both sides, and tells the guest why it fails. */
static void pass_to_broker(Client *client) {
    Party *party = &client->party;
    AUTO_JSON json_object *masked_hosts = NULL;
    AUTO_ANSWER Answer answer = {0};
    AUTO_FDS IpcFds fds = {0};
    Error error;

    party->verifies = party->other_protocol = client->sniffed = true;
    int server = worker_connect(party, &masked_hosts, &error);
    ipc_fds_put(&fds, "server", server);
    if (worker_ask_credd("broker.open",
                         JSON_PACK({"host", json_str(party->host)}, {"port", json_int(party->port)},
                                   {"failure", server < 0 ? json_str(error.message) : NULL}),
                         &fds, &answer, &error) < 0)
        worker_record_refusal("connection", party->host, party->port, error.message);
    else if (party_passage(party) != PASSAGE_DENIED)
        party->link =
            relay_tunnel(take_fd(&client->fd), ipc_fds_take(&answer.fds, "client"), client);
}

static void inspect(Client *client) {
    Party *party = &client->party;
    uint8_t first = 0;
    Error error;

    client->inspected = true;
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

static bool still_waits(void *userdata) {
    const Client *client = userdata;
    struct pollfd end = {client->fd, POLLRDHUP};

    return poll(&end, 1, 0) == 0;
}

/* What speaks HTTP is asked about request by request, unless the rule is for whole connections. */
static bool needs_approval_unread(const Client *client, const Verdict *verdict) {
    return (verdict->asks || verdict->once) && verdict->may_ask_unread &&
           (verdict->must_ask_unread || verdict->brokered || !may_speak_http(client));
}

static bool await_approval(Client *client, const Attempt *attempt) {
    Party *party = &client->party;
    Error error;

    int r = hold_for_approval(attempt, party->host, still_waits, client, &error);
    party->approved = r > 0;
    if (r < 0)
        worker_record_refusal("connection", party->host, party->port, error.message);
    return r >= 0;
}

static bool await_marks(const Client *client, const Attempt *attempt) {
    Error error;

    int r = hold_for_marks(attempt, &error);
    if (r < 0)
        worker_record_refusal("connection", client->party.host, client->party.port, error.message);
    return r >= 0;
}

static void admit(Client *client) {
    Attempt attempt = {.port = client->party.port};
    Address literal;

    attempt_aim(&attempt, client->party.host, &literal);
    Verdict verdict = worker_decide(&attempt, client->party.host);
    bool asked = needs_approval_unread(client, &verdict);
    if (asked && !await_approval(client, &attempt))
        return;
    /* The orders may have changed during either wait. */
    if (asked)
        verdict = worker_decide(&attempt, client->party.host);
    /* Where requests are read, each is held instead. */
    if (verdict.narrows && (verdict.brokered || verdict.passage == PASSAGE_OPAQUE)) {
        if (!await_marks(client, &attempt))
            return;
        verdict = worker_decide(&attempt, client->party.host);
    }
    bool may_pass = !verdict.once || client->party.approved;
    if (verdict.brokered && may_pass) {
        pass_to_broker(client);
        return;
    }
    if (verdict.passage == PASSAGE_OPAQUE && may_pass && pass_unread(client))
        return;
    /* Each request is judged again, and can be told why it is denied. */
    if (verdict.passage != PASSAGE_DENIED || may_speak_http(client))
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
    static const RelayHooks hooks = {.request = on_request,
                                     .request_body = request_judge_body,
                                     .response = servers_check_response,
                                     .malformed = on_malformed,
                                     .ended = request_ended,
                                     .tunnel_data = on_tunnel_data,
                                     .closed = on_closed};
    static int socket;

    socket = listener;
    relay_start(&hooks);
    task_start(accept_clients, &socket);
}

/* One without a link is still to be judged by the parent, or request by request. */
void clients_enforce(void) {
    Party *party;

    LIST_FOREACH (party, &clients, siblings) {
        if (!party->link)
            continue;
        bool carries_web = ((Client *)party)->sniffed && !party->other_protocol;
        if (party_passage(party) < (party->opaque ? PASSAGE_OPAQUE : PASSAGE_INSPECTED) ||
            (carries_web && party_is_at_bound_port(party)))
            link_abort(party->link);
        else
            link_cancel_if(party->link, request_is_forbidden, NULL);
    }
}
