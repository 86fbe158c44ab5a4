/* Joins a local socket to a port of a sandbox. */
#include "cli/exec/tunnel.h"

#include <gnutls/gnutls.h>
#include <poll.h>
#include <sys/socket.h>

#include "cli/base/terminal.h"

#define PIECE (64 * KIB)
#define ANSWER_MS 120000

typedef struct Tunnel {
    Api api;
    int local;
    curl_socket_t remote;
    Buffer up, down;
    bool local_ended, remote_ended;
} Tunnel;

char *url_part(const Api *api, CURLUPart which) {
    CURLU *parsed = must(curl_url());
    char *part = NULL;

    if (curl_url_set(parsed, CURLUPART_URL, api->url, 0) == CURLUE_OK)
        curl_url_get(parsed, which, &part, 0);
    char *copy = must(strdup(part && !streq(part, "/") ? part : ""));
    curl_free(part);
    curl_url_cleanup(parsed);
    return copy;
}

/* Moves what it can between the buffers and the API. Returns whether anything moved. */
static int exchange_remote(Tunnel *tunnel) {
    size_t sent = 0;
    size_t received = 0;
    CURLcode code = tunnel->up.size
                        ? curl_easy_send(tunnel->api.curl, tunnel->up.data, tunnel->up.size, &sent)
                        : CURLE_OK;

    if (code != CURLE_OK && code != CURLE_AGAIN)
        return -EPIPE;
    buffer_consume(&tunnel->up, sent);
    if (tunnel->remote_ended || tunnel->down.size >= PIECE)
        return sent > 0;

    code = curl_easy_recv(tunnel->api.curl, buffer_reserve(&tunnel->down, PIECE), PIECE, &received);
    if (code != CURLE_OK && code != CURLE_AGAIN)
        return -ECONNRESET;
    tunnel->down.size += received;
    tunnel->remote_ended = code == CURLE_OK && received == 0;
    return sent > 0 || code == CURLE_OK;
}

static short remote_events(const Tunnel *tunnel) {
    return (short)((tunnel->up.size ? POLLOUT : 0) |
                   (tunnel->remote_ended || tunnel->down.size >= PIECE ? 0 : POLLIN));
}

/* Leaves what follows the answer's head in the buffer. A refusal is read to its end. */
static int upgrade(Tunnel *tunnel, Error *error) {
    Buffer *answer = &tunnel->down;
    const char *end = NULL;
    long status = 0;

    if (api_connect(&tunnel->api, error) < 0)
        return -EIO;
    curl_easy_getinfo(tunnel->api.curl, CURLINFO_ACTIVESOCKET, &tunnel->remote);
    while (!end || (status != 101 && !strchr(end, '}'))) {
        int r = exchange_remote(tunnel);

        if (r < 0 || tunnel->remote_ended ||
            (r == 0 &&
             poll(&(struct pollfd){tunnel->remote, remote_events(tunnel)}, 1, ANSWER_MS) <= 0))
            return ERROR_SET(error, ERR_UNAVAILABLE, "%s gave no whole answer", tunnel->api.url);
        end = strstr(buffer_text(answer), "\r\n\r\n");
        status = end ? strtol(answer->data + strcspn(answer->data, " "), NULL, 10) : 0;
    }
    buffer_consume(answer, (size_t)(end - answer->data) + 4);
    return status == 101 ? 0 : api_parse_error(&tunnel->api, status, answer, error);
}

/* libcurl cannot end one direction. Under TLS that takes an alert, or it looks like a truncation.
 */
static void end_sending(const Tunnel *tunnel) {
    const struct curl_tlssessioninfo *tls = NULL;

    curl_easy_getinfo(tunnel->api.curl, CURLINFO_TLS_SSL_PTR, &tls);
    if (!tls || !tls->internals || tls->backend != CURLSSLBACKEND_GNUTLS) {
        shutdown(tunnel->remote, SHUT_WR);
        return;
    }
    while (gnutls_bye(tls->internals, GNUTLS_SHUT_WR) == GNUTLS_E_AGAIN)
        poll(&(struct pollfd){tunnel->remote, POLLOUT}, 1, -1);
}

/* As exchange_remote(), for the local connection. */
static int exchange_local(Tunnel *tunnel) {
    size_t waiting = tunnel->down.size;
    int r = waiting ? buffer_send(&tunnel->down, tunnel->local) : 0;

    if (r < 0 || tunnel->local_ended || tunnel->up.size > 0)
        return r < 0 ? r : tunnel->down.size < waiting;
    r = buffer_read(&tunnel->up, tunnel->local, PIECE);
    if (r == 0) {
        tunnel->local_ended = true;
        end_sending(tunnel);
    }
    return r == -EAGAIN ? tunnel->down.size < waiting : r < 0 ? r : 1;
}

/* Each direction ends by itself, as in TCP. */
static int relay(Tunnel *tunnel) {
    while (!tunnel->local_ended || !tunnel->remote_ended || tunnel->down.size > 0) {
        int remote = exchange_remote(tunnel);
        int local = exchange_local(tunnel);
        short wanted = (short)((tunnel->down.size ? POLLOUT : 0) |
                               (tunnel->local_ended || tunnel->up.size ? 0 : POLLIN));
        struct pollfd fds[] = {{remote_events(tunnel) ? tunnel->remote : -1, remote_events(tunnel)},
                               {wanted ? tunnel->local : -1, wanted}};

        if (remote < 0 || local < 0)
            return -ECONNRESET;
        if (tunnel->remote_ended && tunnel->down.size == 0)
            shutdown(tunnel->local, SHUT_WR);
        if (!remote && !local && (fds[0].events || wanted))
            poll(fds, COUNT(fds), -1);
    }
    return 0;
}

void tunnel_serve(const Api *api, const char *id, uint16_t port, int local) {
    AUTO_FREE char *prefix = url_part(api, CURLUPART_PATH);
    AUTO_FREE char *host = url_part(api, CURLUPART_HOST);
    Tunnel tunnel = {api_share(api, NULL), local};
    Error error;

    buffer_printf(&tunnel.up,
                  "GET %s/api/v1/sandboxes/%s/ports/%u HTTP/1.1\r\nHost: %s\r\n"
                  "Connection: Upgrade\r\nUpgrade: tcp\r\n",
                  prefix, id, port, host);
    api_add_headers(api, &tunnel.up);
    buffer_add(&tunnel.up, "\r\n");
    int r = upgrade(&tunnel, &error);
    if (r < 0)
        say("%s", error.message);
    /* A reset tells the program that what it got may not be everything. */
    if (r < 0 || relay(&tunnel) < 0)
        setsockopt(local, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    close(local);
    api_done(&tunnel.api);
    buffer_done(&tunnel.up);
    buffer_done(&tunnel.down);
}
