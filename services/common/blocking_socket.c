/* A socket whose calls wait. */
#include "services/common/blocking_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include "services/common/clock.h"
#include "services/common/hosts.h"

#define PRIORITIES                                                                                 \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-KX-ALL:+ECDHE-ECDSA:+ECDHE-RSA:-MAC-ALL:+AEAD"
/* For any progress at all. */
#define PATIENCE_MS 20000
#define READ_SIZE (256 * KIB)
#define FAILED(error, ...) ERROR_SET(error, ERR_UNAVAILABLE, __VA_ARGS__)

static bool is_unfinished(ssize_t result) {
    return result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED;
}

/* After a call that could not go on. With TLS, a read may have to write, and the reverse. */
static bool await(const BlockingSocket *socket, bool writes) {
    writes = socket->session ? gnutls_record_get_direction(socket->session) : writes;
    return poll(&(struct pollfd){socket->fd, writes ? POLLOUT : POLLIN}, 1, PATIENCE_MS) > 0;
}

/* TLS */

static bool begin(BlockingSocket *socket, unsigned role,
                  gnutls_certificate_credentials_t credentials) {
    if (gnutls_init(&socket->session, role | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0)
        return false;
    gnutls_transport_set_int(socket->session, socket->fd);
    return gnutls_priority_set_direct(socket->session, PRIORITIES, NULL) >= 0 &&
           gnutls_credentials_set(socket->session, GNUTLS_CRD_CERTIFICATE, credentials) >= 0;
}

static int shake_hands(BlockingSocket *socket, const char *host, Error *error) {
    int r;

    /* Bytes from before the handshake would pass for protected ones. */
    if (socket->in.size > 0)
        return FAILED(error, "bytes came before the TLS handshake");
    while (is_unfinished(r = gnutls_handshake(socket->session)) && await(socket, false))
        continue;
    if (r == GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR)
        return FAILED(error, "its certificate is not trusted, or is not for %s", host);
    return r < 0 ? FAILED(error, "the TLS handshake failed: %s",
                          is_unfinished(r) ? strerror(ETIMEDOUT) : gnutls_strerror(r))
                 : 0;
}

int socket_connect_tls(BlockingSocket *socket, const char *host,
                       gnutls_certificate_credentials_t roots, Error *error) {
    if (!begin(socket, GNUTLS_CLIENT, roots) ||
        (!address_parse(host, &(Address){0}) &&
         gnutls_server_name_set(socket->session, GNUTLS_NAME_DNS, host, strlen(host)) < 0))
        return FAILED(error, "cannot prepare TLS");
    gnutls_session_set_verify_cert(socket->session, host, 0);
    return shake_hands(socket, host, error);
}

int socket_accept_tls(BlockingSocket *socket, gnutls_certificate_credentials_t credentials,
                      const char *protocol, Error *error) {
    const gnutls_datum_t name = {(unsigned char *)protocol, (unsigned)strlen(protocol)};

    if (!begin(socket, GNUTLS_SERVER, credentials) ||
        gnutls_alpn_set_protocols(socket->session, &name, 1, 0) < 0)
        return FAILED(error, "cannot prepare TLS");
    return shake_hands(socket, "", error);
}

/* Bytes. Neither of the first two waits. */

/* As buffer_read(). */
static int read_some(BlockingSocket *socket) {
    ssize_t count;

    if (!socket->session)
        return buffer_read(&socket->in, socket->fd, READ_SIZE);
    /* It also says "again" after a message of its own, such as a ticket. */
    char *room = buffer_reserve(&socket->in, READ_SIZE);
    do
        count = gnutls_record_recv(socket->session, room, READ_SIZE);
    while (is_unfinished(count) && gnutls_record_check_pending(socket->session) > 0);
    if (count < 0)
        return is_unfinished(count) ? -EAGAIN : -ECONNRESET;
    socket->in.size += (size_t)count;
    return (int)count;
}

/* The buffer must not change until it is empty. A full socket is no failure. */
static int send_some(BlockingSocket *socket, Buffer *out) {
    if (!socket->session)
        return buffer_send(out, socket->fd);
    while (out->size > 0) {
        ssize_t count = gnutls_record_send(socket->session, out->data, out->size);
        if (count < 0)
            return is_unfinished(count) ? 0 : -ECONNRESET;
        buffer_consume(out, (size_t)count);
    }
    return 0;
}

bool socket_send(BlockingSocket *socket, Buffer *out) {
    while (send_some(socket, out) >= 0 && out->size > 0 && await(socket, true))
        continue;
    return out->size == 0;
}

int socket_receive(BlockingSocket *socket, Error *error) {
    int r;

    while ((r = read_some(socket)) == -EAGAIN && await(socket, false))
        continue;
    r = r == 0 ? -ECONNRESET : r == -EAGAIN ? -ETIMEDOUT : r;
    return r > 0 ? 0 : FAILED(error, "no whole answer came: %s", strerror(-r));
}

bool socket_end_tls(BlockingSocket *socket, uint64_t pause) {
    uint64_t deadline = time_now() + pause;
    char byte = 0;
    ssize_t r;

    for (uint64_t now; (now = time_now()) < deadline && deadline - now <= pause;) {
        poll(&(struct pollfd){socket->fd, POLLIN}, 1, (int)((deadline - now) / MSEC) + 1);
        if (read_some(socket) != -EAGAIN)
            return false;
    }
    while (is_unfinished(r = gnutls_bye(socket->session, GNUTLS_SHUT_WR)) && await(socket, true))
        continue;
    if (r < 0)
        return false;
    while (is_unfinished(r = gnutls_record_recv(socket->session, &byte, 1)) && await(socket, false))
        continue;
    if (r != 0 && r != GNUTLS_E_PREMATURE_TERMINATION)
        return false;
    /* A server that has closed with bytes unread resets the connection instead. */
    shutdown(socket->fd, SHUT_WR);
    while ((r = recv(socket->fd, &byte, 1, MSG_DONTWAIT)) < 0 && errno == EAGAIN &&
           poll(&(struct pollfd){socket->fd, POLLIN}, 1, PATIENCE_MS) > 0)
        continue;
    return r == 0;
}

static int pass_on(BlockingSocket *from, BlockingSocket *to) {
    int count = from->in.size > 0 ? -EAGAIN : read_some(from);

    if (count != -EAGAIN && count <= 0)
        return -ECONNRESET;
    return from->in.size > 0 ? send_some(to, &from->in) : 0;
}

static struct pollfd awaited(const BlockingSocket *socket, const BlockingSocket *other) {
    short events = (short)((socket->in.size ? 0 : POLLIN) | (other->in.size ? POLLOUT : 0));

    /* Otherwise a hang-up would be reported again and again. */
    return (struct pollfd){events ? socket->fd : -1, events};
}

static bool has_decrypted(const BlockingSocket *socket) {
    return socket->session && !socket->in.size && gnutls_record_check_pending(socket->session) > 0;
}

void sockets_join(BlockingSocket *first, BlockingSocket *second) {
    while (pass_on(first, second) >= 0 && pass_on(second, first) >= 0) {
        struct pollfd fds[] = {awaited(first, second), awaited(second, first)};
        if (!has_decrypted(first) && !has_decrypted(second))
            poll(fds, COUNT(fds), -1);
    }
    /* A server's last message says why it has ended. */
    if (socket_send(first, &second->in) && read_some(second) > 0)
        socket_send(first, &second->in);
}

void socket_close(BlockingSocket *socket) {
    if (socket->session)
        gnutls_deinit(socket->session);
    if (socket->open)
        close(socket->fd);
    buffer_done(&socket->in);
    *socket = (BlockingSocket){0};
}
