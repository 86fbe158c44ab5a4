/* Links: their sockets, their turns and their ends.
 *
 * sd-event handles one descriptor for each call of epoll_wait(), so the links share an epoll set of
 * their own, which is edge-triggered. */
#include "services/common/relay/link.h"

#include <malloc.h>
#include <stdarg.h>
#include <sys/socket.h>

#include "libipc/loop.h"
#include "services/common/reset.h"

#define READ_SIZE (128 * KIB)
/* After so many, the rest of the process gets a turn. */
#define TURNS_MAX 512
#define POLLS_MAX 4
#define SWEEP_INTERVAL (5 * SEC)
/* For a link without an exchange, and for a half-closed client that is sent nothing. */
#define CLIENT_PATIENCE (600 * SEC)
#define SERVER_PATIENCE (30 * SEC)
#define HTTP2_PREFACE "PRI "

const RelayHooks *relay_hooks;
const RelayWatcher *relay_watcher;

static TAILQ_HEAD(, Link) turns = TAILQ_HEAD_INITIALIZER(turns);
static TAILQ_HEAD(, Link) links = TAILQ_HEAD_INITIALIZER(links);
static int poller = -EBADF;
static sd_event_source *poll_source, *resumer, *sweeper;
static bool running;

static int on_sweep(sd_event_source *source, uint64_t now, void *userdata);

Link *link_new(bool is_client, void *userdata) {
    Link *link = NEW(Link);

    *link = (Link){.fd = -EBADF, .is_client = is_client, .status = 502, .userdata = userdata};
    TAILQ_INIT(&link->exchanges);
    if (TAILQ_EMPTY(&links))
        loop_timer(&sweeper, SWEEP_INTERVAL, on_sweep, NULL);
    TAILQ_INSERT_TAIL(&links, link, in_all);
    return link;
}

void link_attach(Link *link, int fd) {
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.ptr = link}};

    link->fd = fd;
    link->writable = true;
    link->idle_since = loop_now();
    if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) < 0)
        link_break(link, ERR_INTERNAL, "cannot watch a socket: %s", strerror(errno));
    link_wake(link);
}

void link_wake(Link *link) {
    if (!link || link->awake)
        return;
    link->awake = true;
    TAILQ_INSERT_TAIL(&turns, link, in_turn);
    if (!running)
        sd_event_source_set_enabled(resumer, SD_EVENT_ONESHOT);
}

bool link_has_room(const Link *link) {
    return link->out.size + link->sealed.size < BUFFER_FULL;
}

bool link_is_http2(const Link *link) {
    return link->session;
}

/* Ending */

static void close_socket(Link *link, bool reset) {
    if (link->fd < 0)
        return;
    if (reset)
        socket_reset(link->fd);
    /* Another process may still hold the socket, which would keep it in the set. */
    epoll_ctl(poller, EPOLL_CTL_DEL, link->fd, NULL);
    closep(&link->fd);
}

void link_break(Link *link, ErrorCode code, const char *format, ...) {
    char message[sizeof(link->error->message)];
    va_list arguments;

    if (link->dead)
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    if (!link->error)
        error_format(link->error = NEW(Error), code, "%s", message);
    link->dead = true;
    close_socket(link, true);
    link_wake(link);
}

void link_abort(Link *link) {
    link_break(link, ERR_ABORTED, "the gateway has closed the connection");
    if (link->peer)
        link_break(link->peer, ERR_ABORTED, "the gateway has closed the connection");
}

void link_finish(Link *link) {
    if (link->finished)
        return;
    link->finished = link->draining = true;
    link->idle_since = loop_now();
    link_wake(link);
}

void link_drain(Link *link) {
    link->draining = true;
    link_wake(link);
}

static void destroy(Link *link) {
    const char *cause = link->error ? link->error->message : "the server closed the connection";
    Exchange *exchange;

    link->draining = true;
    if (link->session)
        nghttp2_session_del(TAKE(link->session));
    while ((exchange = TAILQ_FIRST(&link->exchanges)))
        if (link->is_client)
            exchange_leave_client(exchange);
        else
            exchange_lose_server(exchange, false, cause);
    if (link->upstream)
        upstream_remove(link);
    if (link->peer) {
        link->peer->peer = NULL;
        if (link->error)
            link_break(link->peer, link->error->code, "%s", cause);
        link_wake(link->peer);
    }
    close_socket(link, link->cut);
    if (relay_hooks->closed && link->userdata)
        relay_hooks->closed(link->error, link->userdata);

    if (link->awake)
        TAILQ_REMOVE(&turns, link, in_turn);
    TAILQ_REMOVE(&links, link, in_all);
    if (link->tls)
        gnutls_deinit(link->tls);
    if (link->message)
        http_message_done(link->message);
    buffer_done(&link->in);
    buffer_done(&link->out);
    buffer_done(&link->sealed);
    free(link->message);
    free(link->host);
    free(link->error);
    free(link);
}

/* A turn */

static bool wants_input(const Link *link) {
    bool awaits_head = link->message && !link->message->head;

    return link->readable && !link->at_end &&
           link->in.size < (awaits_head ? RELAY_HEAD_MAX : BUFFER_FULL);
}

static void receive(Link *link) {
    static char data[READ_SIZE];
    ssize_t size = recv(link->fd, data, sizeof(data), MSG_DONTWAIT);

    if (size < 0 && errno != EAGAIN) {
        /* What came before a reset may be a whole response, so that is still handled. */
        if (!link->error)
            error_format_errno(link->error = NEW(Error), negative_errno(), "the connection failed");
        size = 0;
    }
    /* A short read has emptied the socket, but may have left its end to be read. */
    link->readable = size == sizeof(data) || (size > 0 && link->hung_up);
    if (size == 0)
        link->at_end = true;
    else if (size > 0 && link->tls)
        tls_receive(link, data, (size_t)size);
    else if (size > 0)
        buffer_append(&link->in, data, (size_t)size);
    if (link->at_end && link->exchange_count > 0)
        link->idle_since = loop_now();
}

static int send_pending(const Link *link, Buffer *pending) {
    if (!relay_watcher || link->is_client)
        return buffer_send(pending, link->fd);
    relay_watcher->sending((ssize_t)pending->size);
    int r = buffer_send(pending, link->fd);
    relay_watcher->sending(-(ssize_t)pending->size);
    return r;
}

static void transmit(Link *link) {
    Buffer *pending = link->tls ? &link->sealed : &link->out;

    if (link->tls && !link->handshaking)
        tls_seal(link);
    if (link->at_end && link->writable && pending->size > 0)
        link->idle_since = loop_now();
    int r = link->writable ? send_pending(link, pending) : 0;
    if (r < 0 && !link->is_client && link->exchange_count > 0 && !link->at_end) {
        /* A server may refuse an upload and close. Its answer is still to be read. */
        buffer_consume(pending, pending->size);
        link->draining = link->readable = link->hung_up = true;
    } else if (r < 0) {
        link_break(link, ERR_INTERNAL, "the connection failed: %s", strerror(-r));
    } else if (pending->size > 0) {
        link->writable = false;
    } else if ((link->finished || link->half_closing) && !link->shut && !link->cut) {
        link->shut = true;
        shutdown(link->fd, SHUT_WR);
    }
    /* Closing with a client's input unread would reset the connection, and cost it our answer. */
    if (link->finished && pending->size == 0 &&
        (link->cut || (link->at_end && link->in.size == 0) || link->upstream))
        link->dead = true;
}

static void choose_protocol(Link *link) {
    size_t length = strlen(HTTP2_PREFACE);

    if (link->handshaking) {
        if (link->at_end)
            link_break(link, ERR_HANDSHAKE, "the connection ended during the TLS handshake");
    } else if (!link->is_client && link->at_end) {
        /* It would get no exchange, and so be dialled again and again. */
        link_break(link, ERR_DIAL, "the server closed the connection");
    } else if (!link->is_client) {
        upstream_establish(link, tls_chose_http2(link));
    } else if (link->tls
                   ? tls_chose_http2(link)
                   : link->in.size >= length && !memcmp(link->in.data, HTTP2_PREFACE, length)) {
        http2_start(link);
    } else if (link->tls || link->in.size >= length || link->at_end || link->draining) {
        link->advance = http1_advance_client;
    }
}

static void take_turn(Link *link) {
    if (wants_input(link))
        receive(link);
    if (!link->dead && !link->advance && !link->finished)
        choose_protocol(link);
    if (!link->dead && link->advance)
        link->advance(link);
    if (link->finished && !link->peer)
        buffer_consume(&link->in, link->in.size);
    if (link->dead)
        return;

    bool was_full = !link_has_room(link);
    transmit(link);
    if (wants_input(link) || (was_full && link_has_room(link)))
        link_wake(link);
}

static int on_activity(sd_event_source *source, void *userdata) {
    Link *link;

    running = true;
    for (int count = 0; count < TURNS_MAX && (link = TAILQ_FIRST(&turns)); count++) {
        TAILQ_REMOVE(&turns, link, in_turn);
        link->awake = false;
        if (!link->dead && link->fd >= 0)
            take_turn(link);
        if (link->dead)
            destroy(link);
    }
    running = false;
    return sd_event_source_set_enabled(resumer,
                                       TAILQ_EMPTY(&turns) ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

/* Returns whether any socket has had an event. */
static bool poll_links(void) {
    struct epoll_event events[64];
    int count = epoll_wait(poller, events, COUNT(events), 0);

    running = true;
    for (int i = 0; i < count; i++) {
        Link *link = events[i].data.ptr;
        link->hung_up |= (events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
        link->gone |= (events[i].events & (EPOLLHUP | EPOLLERR)) != 0;
        link->readable |= (events[i].events & EPOLLIN) || link->hung_up;
        link->writable |= (events[i].events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
        link_wake(link);
    }
    return count > 0;
}

/* A round of sd-event costs more than a request does, so a busy relay has several turns in one. */
static int on_sockets(sd_event_source *source, int fd, uint32_t revents, void *userdata) {
    for (int polls = 0; polls < POLLS_MAX && poll_links(); polls++)
        on_activity(NULL, NULL);
    running = false;
    return 0;
}

static void shrink(Buffer *buffer) {
    if (buffer->size == 0)
        buffer_done(buffer);
}

static int on_sweep(sd_event_source *source, uint64_t now, void *userdata) {
    Link *link;

    TAILQ_FOREACH (link, &links, in_all) {
        bool patient = link->is_client && !link->handshaking && !link->finished;
        shrink(&link->in);
        shrink(&link->out);
        shrink(&link->sealed);
        if (link->is_client && link->at_end && link->exchange_count > 0 &&
            now > link->idle_since + CLIENT_PATIENCE)
            link_abort(link);
        if (link->fd < 0 || link->peer || link->exchange_count > 0 ||
            now < link->idle_since + (patient ? CLIENT_PATIENCE : SERVER_PATIENCE))
            continue;
        if (link->handshaking)
            link_break(link, ERR_HANDSHAKE, "the TLS handshake took too long");
        else if (link->finished && now > link->idle_since + CLIENT_PATIENCE)
            link_abort(link);
        else if (link->shut)
            link->dead = true;
        link_drain(link);
    }
    malloc_trim(0);
    if (!TAILQ_EMPTY(&links))
        loop_timer(&sweeper, SWEEP_INTERVAL, on_sweep, NULL);
    return 0;
}

void relay_start(const RelayHooks *hooks) {
    relay_hooks = hooks;
    /* Buffers come and go with each request. The sweep returns their memory instead. */
    mallopt(M_TRIM_THRESHOLD, 64 * MIB);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    poller = epoll_create1(EPOLL_CLOEXEC);
    if (poller < 0 || sd_event_add_defer(loop(), &resumer, on_activity, NULL) < 0)
        abort();
    loop_watch(&poll_source, poller, EPOLLIN, on_sockets, NULL);
}

void relay_watch(const RelayWatcher *watcher) {
    relay_watcher = watcher;
}

/* The servers' come first, so that nothing is still leaving once the client can tell. */
void relay_reset_all(void) {
    const Link *link;

    for (int of_clients = 0; of_clients < 2; of_clients++)
        TAILQ_FOREACH (link, &links, in_all)
            if (link->fd >= 0 && link->is_client == of_clients)
                socket_reset(link->fd);
}

Link *relay_serve(int fd, gnutls_certificate_credentials_t credentials, const char *host,
                  void *userdata) {
    Link *link = link_new(true, userdata);

    link_attach(link, fd);
    if (credentials)
        tls_accept(link, credentials, host);
    return link;
}
