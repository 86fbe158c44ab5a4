/* A client's connection, plain or TLS. */
#include "services/api/front/transport.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "services/api/front/tickets.h"
#include "services/api/memory/budget.h"
#include "services/common/task.h"

/* The content type of a handshake record, with which no HTTP method begins. */
#define TLS_FIRST_BYTE 0x16
#define RECORD_MAX (16 * KIB)
#define PRIORITIES                                                                                 \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-KX-ALL:+ECDHE-ECDSA:+ECDHE-RSA:-MAC-ALL:+AEAD"
/* The only servers are other hosts. With TLS 1.2 on offer, GnuTLS would let a server "resume" a
 * session of TLS 1.3 by echoing its id, with no certificate and no secret. */
#define CLIENT_PRIORITIES PRIORITIES ":-VERS-TLS1.2:-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1"

static int begin_session(Transport *transport, unsigned side) {
    static const gnutls_datum_t protocol = {(unsigned char *)"http/1.1", 8};
    static gnutls_priority_t of_server, of_client;
    gnutls_priority_t *priorities = side == GNUTLS_SERVER ? &of_server : &of_client;
    const char *text = side == GNUTLS_SERVER ? PRIORITIES : CLIENT_PRIORITIES;

    if (tls_identity_get(&transport->identity) < 0 ||
        (!*priorities && gnutls_priority_init(priorities, text, NULL) < 0) ||
        gnutls_init(&transport->session,
                    side | GNUTLS_KEY_SHARE_TOP | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0 ||
        gnutls_priority_set(transport->session, *priorities) < 0 ||
        gnutls_alpn_set_protocols(transport->session, &protocol, 1, 0) < 0 ||
        gnutls_credentials_set(transport->session, GNUTLS_CRD_CERTIFICATE,
                               tls_identity_credentials(transport->identity)) < 0)
        return -EIO;
    gnutls_transport_set_int(transport->session, transport->fd);
    return 0;
}

static int shake_hands(Transport *transport, uint64_t deadline) {
    for (;;) {
        budget_enforce();
        int r = gnutls_handshake(transport->session);
        if (r >= 0)
            return 0;
        if (r != GNUTLS_E_AGAIN && r != GNUTLS_E_INTERRUPTED) {
            gnutls_alert_send_appropriate(transport->session, r);
            return r == GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR ? -EKEYREJECTED : -EPROTO;
        }
        r = task_wait_fd(transport->fd,
                         gnutls_record_get_direction(transport->session) ? POLLOUT : POLLIN,
                         deadline);
        if (r < 0)
            return r;
    }
}

/* A name in a hello follows its length. A wrong guess only makes the handshake fail. */
static bool asks_for(const char *hello, size_t size, const char *host) {
    AUTO_FREE char *wanted = text_format("%c%s", (int)strlen(host), host);

    return memmem(hello, size, wanted, strlen(wanted));
}

int transport_greeting(const Transport *transport, const char *own_name, uint64_t deadline) {
    char hello[2 * KIB];
    int r = -EAGAIN;

    while (r == -EAGAIN) {
        r = task_wait_fd(transport->fd, POLLIN, deadline);
        if (r >= 0)
            r = checked(recv(transport->fd, hello, sizeof(hello), MSG_PEEK));
    }
    if (r <= 0)
        return r == 0 ? -ECONNRESET : r;
    return hello[0] != TLS_FIRST_BYTE                         ? GREETING_PLAIN
           : own_name && asks_for(hello, (size_t)r, own_name) ? GREETING_FROM_HOST
                                                              : GREETING_TLS;
}

int transport_accept(Transport *transport, bool from_host, uint64_t deadline) {
    if (begin_session(transport, GNUTLS_SERVER) < 0 ||
        (from_host && tickets_offer(transport->session) < 0))
        return -EIO;
    if (from_host) {
        gnutls_certificate_server_set_request(transport->session, GNUTLS_CERT_REQUIRE);
        gnutls_session_set_verify_cert(transport->session, NULL, 0);
    }
    return shake_hands(transport, deadline);
}

int transport_connect(Transport *transport, const char *host, uint64_t deadline) {
    if (begin_session(transport, GNUTLS_CLIENT) < 0 ||
        gnutls_server_name_set(transport->session, GNUTLS_NAME_DNS, host, strlen(host)) < 0)
        return -EIO;
    gnutls_session_set_verify_cert(transport->session, host, 0);
    ticket_present(transport->session, host);
    return shake_hands(transport, deadline);
}

/* An IPv4 address is given in its mapped form. */
static struct in6_addr widen(const struct sockaddr_storage *address) {
    struct in6_addr wide = {.s6_addr = {[10] = 0xff, [11] = 0xff}};

    if (address->ss_family == AF_INET6)
        return ((const struct sockaddr_in6 *)address)->sin6_addr;
    memcpy(&wide.s6_addr[12], &((const struct sockaddr_in *)address)->sin_addr, 4);
    return wide;
}

const char *transport_peer(const Transport *transport, char out[static ADDRESS_TEXT_SIZE]) {
    struct in6_addr peer = widen(&transport->peer);

    if (transport->peer.ss_family == AF_UNIX || transport->peer.ss_family == AF_UNSPEC)
        return NULL;
    return IN6_IS_ADDR_V4MAPPED(&peer)
               ? inet_ntop(AF_INET, &peer.s6_addr[12], out, ADDRESS_TEXT_SIZE)
               : inet_ntop(AF_INET6, &peer, out, ADDRESS_TEXT_SIZE);
}

static bool is_from_this_host(const Transport *transport) {
    struct sockaddr_storage ours = {0};

    if (getsockname(transport->fd, (struct sockaddr *)&ours, &(socklen_t){sizeof(ours)}) < 0)
        return false;

    struct in6_addr local = widen(&ours);
    struct in6_addr peer = widen(&transport->peer);
    return transport->peer.ss_family == AF_UNIX || IN6_ARE_ADDR_EQUAL(&local, &peer) ||
           IN6_IS_ADDR_LOOPBACK(&peer) ||
           (IN6_IS_ADDR_V4MAPPED(&peer) && peer.s6_addr[12] == IN_LOOPBACKNET);
}

bool transport_is_private(const Transport *transport) {
    return transport->session || is_from_this_host(transport);
}

int transport_receive(Transport *transport, Buffer *in, size_t most) {
    char record[RECORD_MAX];

    budget_enforce();
    if (!transport->session)
        return budget_read(in, transport->fd, most);

    ssize_t count = gnutls_record_recv(transport->session, record, MIN_OF(most, sizeof(record)));
    if (count == GNUTLS_E_AGAIN || count == GNUTLS_E_INTERRUPTED)
        return -EAGAIN;
    if (count < 0)
        return -ECONNRESET;
    buffer_append(in, record, (size_t)count);
    explicit_bzero(record, (size_t)count); /* it may be a secret's plain value */
    return (int)count;
}

bool transport_pending(const Transport *transport) {
    return transport->session && gnutls_record_check_pending(transport->session) > 0;
}

int transport_send(Transport *transport, Buffer *out) {
    if (!transport->session)
        return buffer_send(out, transport->fd);

    while (out->size > 0) {
        ssize_t count = transport->interrupted
                            ? gnutls_record_send(transport->session, NULL, 0)
                            : gnutls_record_send(transport->session, out->data, out->size);
        transport->interrupted = count == GNUTLS_E_AGAIN || count == GNUTLS_E_INTERRUPTED;
        if (count <= 0)
            return transport->interrupted ? 0 : -EPIPE;
        buffer_consume(out, (size_t)count);
    }
    return 0;
}

void transport_shutdown(Transport *transport) {
    if (transport->session && !transport->interrupted)
        gnutls_bye(transport->session, GNUTLS_SHUT_WR);
    shutdown(transport->fd, SHUT_WR);
}

void transport_close(Transport *transport) {
    if (transport->session)
        gnutls_deinit(TAKE(transport->session));
    tls_identity_release(TAKE(transport->identity));
    closep(&transport->fd);
}
