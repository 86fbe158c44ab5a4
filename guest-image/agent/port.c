/* Connects the host to a port in the guest. A server's HTTP is parsed here, so that the host reads
 * only frames. */
#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "guest-image/agent/worker.h"
#include "services/common/guest.h"
#include "services/common/http.h"

typedef enum Stage {
    STAGE_HEAD,
    STAGE_BODY,
    STAGE_RAW,
    STAGE_OVER,
} Stage;

typedef struct Server {
    int fd;
    Buffer in, out;
    Stage stage;
    FramePortMode mode;
    HttpMessage response;
    bool host_ended, shut;
} Server;

static int try_address(const void *address, socklen_t size) {
    AUTO_CLOSE int fd =
        socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, address, size) < 0)
        return -ECONNREFUSED;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return take_fd(&fd);
}

static int connect_to(uint16_t port) {
    struct sockaddr_in ipv4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const struct sockaddr_in6 ipv6 = {AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT};

    int fd = try_address(&ipv4, sizeof(ipv4));
    if (fd < 0)
        fd = try_address(&ipv6, sizeof(ipv6));
    ipv4.sin_addr.s_addr = inet_addr(EGRESS_GUEST_ADDRESS);
    return fd < 0 ? try_address(&ipv4, sizeof(ipv4)) : fd;
}

static int read_head(Server *server) {
    HttpMessage *response = &server->response;
    AUTO_STRINGS Strings fields = {0};
    Error ignored;
    int r;

    while ((r = http_parse_head(response, &server->in, &ignored)) == 0 && response->status < 200 &&
           response->status != 101)
        http_message_reset(response, HTTP_RESPONSE);
    if (r < 0)
        return r == -EAGAIN ? 0 : -EBADMSG;

    bool sized = http_header(response, "Content-Length");
    for (size_t i = 0; i < response->header_count; i++)
        STRINGS_ADD(&fields, response->headers[i].name, response->headers[i].value);
    frame_put_record(&host.out, FRAME_RESPONSE,
                     NUMBERS((uint64_t)response->status, sized ? response->length : FRAME_NONE),
                     (const char *const *)fields.items);
    bool empty = server->mode == PORT_HTTP_HEAD || response->status == 204 ||
                 response->status == 304 || (sized && response->length == 0);
    server->stage = response->status == 101      ? STAGE_RAW
                    : empty                      ? STAGE_OVER
                    : sized || response->chunked ? STAGE_BODY
                                                 : STAGE_RAW;
    return 0;
}

static int read_server(Server *server) {
    AUTO_BUFFER Buffer body = {0};
    Error ignored;

    int size = buffer_read(&server->in, server->fd, FRAME_DATA_MAX);
    int r = server->stage == STAGE_HEAD ? read_head(server) : 0;
    if (server->stage == STAGE_BODY && server->in.size > 0) {
        r = http_parse_body(&server->response, &server->in, &body, &ignored) < 0 ? -EBADMSG : 0;
        server->stage = server->response.complete ? STAGE_OVER : STAGE_BODY;
    }
    frame_put_data(&host.out, server->stage == STAGE_RAW ? &server->in : &body);
    if (size == 0 && server->stage == STAGE_RAW)
        server->stage = STAGE_OVER;
    if (server->stage == STAGE_OVER)
        frame_put(&host.out, FRAME_END, NULL, 0);
    return r < 0 || size > 0 || server->stage == STAGE_OVER ? r : -ECONNRESET;
}

static int read_host(Server *server, bool readable) {
    Frame frame;

    if (readable && buffer_read(&host.in, host.fd, FRAME_DATA_MAX) <= 0)
        return -EPIPE;
    while (frame_take(&host.in, &frame) == 0) {
        buffer_append(&server->out, frame.data, frame.type == FRAME_DATA ? frame.size : 0);
        server->host_ended |= frame.type == FRAME_END;
    }
    /* A server that reads no more may still answer. */
    if (buffer_send(&server->out, server->fd) < 0)
        buffer_done(&server->out);
    if (server->host_ended && server->out.size == 0 && !server->shut)
        server->shut = shutdown(server->fd, SHUT_WR) == 0 || errno == ENOTCONN;
    return 0;
}

int port_serve(Frame *request) {
    static Server server;
    uint64_t numbers[2] = {0};

    int r = frame_take_numbers(request, numbers, COUNT(numbers));
    if (r < 0 || (r = server.fd = connect_to((uint16_t)numbers[0])) < 0)
        return r;
    server.mode = (FramePortMode)numbers[1];
    server.stage = server.mode == PORT_TCP ? STAGE_RAW : STAGE_HEAD;
    http_message_reset(&server.response, HTTP_RESPONSE);
    frame_put(&host.out, FRAME_DONE, NULL, 0);

    r = read_host(&server, false);
    while (r >= 0 && (r = buffer_send(&host.out, host.fd)) >= 0 &&
           (server.stage != STAGE_OVER || (server.mode == PORT_TCP && !server.shut))) {
        bool reads = host.out.size == 0 && server.stage != STAGE_OVER;
        short wanted = (short)((reads ? POLLIN : 0) | (server.out.size ? POLLOUT : 0));
        struct pollfd fds[] = {
            {host.fd, (short)((server.out.size ? 0 : POLLIN) | (host.out.size ? POLLOUT : 0))},
            {wanted ? server.fd : -1, wanted}};
        poll(fds, COUNT(fds), -1);
        r = read_host(&server, fds[0].revents & ~POLLOUT);
        if (r >= 0 && reads && (fds[1].revents & ~POLLOUT))
            r = read_server(&server);
    }
    return r;
}
