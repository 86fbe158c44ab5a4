/* What api's processes say to each other. */
#include "services/api/wire/packet.h"

#include <linux/sock_diag.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "libipc/message.h"

/* For the other side to take a call, or its answer. */
#define PATIENCE (120 * SEC)

typedef union Ancillary {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} Ancillary;

int packet_put(int fd, PacketType type, const void *data, size_t size, int socket) {
    Ancillary ancillary = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec parts[] = {{&(char){(char)type}, 1}, {(void *)data, size}};
    const struct msghdr header = {.msg_iov = parts,
                                  .msg_iovlen = COUNT(parts),
                                  .msg_control = &ancillary,
                                  .msg_controllen = socket < 0 ? 0 : sizeof(ancillary)};

    memcpy(ancillary.bytes + CMSG_LEN(0), &socket, sizeof(socket));
    return sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? negative_errno() : 0;
}

int packet_take(int fd, Buffer *payload, int *ret_socket) {
    /* So that a small packet costs its request only its own size. */
    static char scratch[PACKET_MAX];
    bool has_room = payload->capacity > payload->size + PACKET_MAX;
    Ancillary ancillary = {0};
    uint8_t type = 0;
    struct iovec parts[] = {{&type, 1},
                            {has_room ? buffer_reserve(payload, PACKET_MAX) : scratch, PACKET_MAX}};
    /* Without its padding, there is room for just one descriptor. */
    struct msghdr header = {.msg_iov = parts,
                            .msg_iovlen = COUNT(parts),
                            .msg_control = &ancillary,
                            .msg_controllen = ret_socket ? CMSG_LEN(sizeof(int)) : 0};

    ssize_t size = ipc_recvmsg(fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return negative_errno();
    if (ret_socket && ancillary.header.cmsg_len == CMSG_LEN(sizeof(int))) {
        closep(ret_socket);
        memcpy(ret_socket, ancillary.bytes + CMSG_LEN(0), sizeof(int));
    }
    if (size == 0)
        return -ECONNRESET;
    if (has_room) {
        payload->size += (size_t)size - 1;
    } else {
        buffer_append(payload, scratch, (size_t)size - 1);
        explicit_bzero(scratch, (size_t)size - 1); /* it may be a secret's plain value */
    }
    return header.msg_flags & MSG_TRUNC ? -EMSGSIZE : type;
}

static int send_parts(int fd, PacketType type, const char *data, size_t size, int socket,
                      uint64_t deadline) {
    for (;;) {
        bool last = size <= PACKET_MAX;
        int r = last ? packet_put(fd, type, data, size, socket)
                     : packet_put(fd, PACKET_MORE, data, PACKET_MAX, -EBADF);
        if (r >= 0 && !last) {
            data += PACKET_MAX;
            size -= PACKET_MAX;
        } else if (r != -EAGAIN || (r = task_wait_fd(fd, POLLOUT, deadline)) < 0) {
            return r;
        }
    }
}

int packet_send(int fd, PacketType type, const void *data, size_t size) {
    /* The front has the deadline for a slow client. */
    return send_parts(fd, type, data, size, -EBADF, NEVER);
}

int packet_send_json(int fd, PacketType type, json_object *value, int socket) {
    AUTO_JSON json_object *owned = value;
    const char *text = value ? json_text(value) : "{}";

    return send_parts(fd, type, text, strlen(text), socket, loop_now() + PATIENCE);
}

int packet_answer(int fd, int result, json_object *value, int socket, const Error *error) {
    if (result >= 0)
        return packet_send_json(fd, PACKET_RESULT, value, socket);
    json_object_put(value);
    return packet_send_json(fd, PACKET_FAILED, json_from_error(error), -EBADF);
}

void packet_done(Packet *packet) {
    AUTO_CLOSE int socket = packet_socket(packet);

    buffer_done(&packet->bytes);
    json_object_put(TAKE(packet->json));
    packet->type = 0;
}

int packet_socket(Packet *packet) {
    int socket = packet->has_socket ? packet->socket : -EBADF;

    packet->has_socket = false;
    return socket;
}

static bool has_json(PacketType type) {
    return type == PACKET_CALL || type == PACKET_NOTICE || type == PACKET_RESULT ||
           type == PACKET_FAILED || type == PACKET_CLAIM || type == PACKET_HANDOVER;
}

static int receive_part(int fd, Packet *packet, uint64_t deadline) {
    AUTO_CLOSE int socket = -EBADF;
    size_t before = packet->bytes.size;
    int r;

    while ((r = packet_take(fd, &packet->bytes, packet->takes_socket ? &socket : NULL)) == -EAGAIN)
        if (!deadline || task_wait_fd(fd, POLLIN, deadline) < 0)
            return -ETIMEDOUT;
    if (r < 0 || packet->bytes.size > (packet->most ? packet->most : PACKET_MAX))
        return r < 0 ? r : -EMSGSIZE;
    packet->type = r;
    packet->has_socket = socket >= 0 && r != PACKET_MORE;
    packet->socket = packet->has_socket ? take_fd(&socket) : -EBADF;
    /* Only a whole part makes progress towards the limit. */
    return r == PACKET_MORE && packet->bytes.size != before + PACKET_MAX ? -EBADMSG : 0;
}

int packet_receive(int fd, Packet *packet, uint64_t deadline) {
    if (packet->type != PACKET_MORE)
        packet_done(packet);
    do {
        int r = receive_part(fd, packet, deadline);
        if (r < 0)
            return r;
    } while (packet->type == PACKET_MORE);

    if (!has_json(packet->type))
        return 0;
    AUTO_BUFFER Buffer text = {0};
    buffer_move(&text, &packet->bytes);
    return json_parse_bounded(buffer_text(&text), text.size, &packet->json, &(Error){0}) < 0
               ? -EBADMSG
               : 0;
}

int packet_failure(const Packet *packet, Error *error) {
    if (packet->type != PACKET_FAILED)
        return ERROR_SET(error, ERR_INTERNAL, "a process of api has sent an unexpected packet");
    error_format(error, error_from_name(json_string(packet->json, "code")), "%s",
                 json_string(packet->json, "message"));
    return -EREMOTEIO;
}

int packet_await(int fd, Packet *packet, uint64_t deadline, Error *error) {
    int r = packet_receive(fd, packet, deadline);

    if (r < 0) {
        error_format(error, ERR_UNAVAILABLE, "a process of api has not answered: %s", strerror(-r));
        return r;
    }
    return packet->type == PACKET_RESULT ? 0 : packet_failure(packet, error);
}

json_object *call_pack(const char *method, json_object *params) {
    return JSON_PACK({"method", json_str(method)}, {"params", params ? params : json_empty()});
}

bool packet_is_unread(int fd) {
    uint32_t counts[SK_MEMINFO_VARS] = {0};

    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, counts, &(socklen_t){sizeof(counts)});
    return counts[SK_MEMINFO_WMEM_ALLOC] > 0;
}

int packet_pair(int *ret_other) {
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return negative_errno();
    *ret_other = ends[1];
    return ends[0];
}

/* Channels */

int channel_call(int channel, const char *method, json_object *params, int socket) {
    AUTO_JSON json_object *call = call_pack(method, params);
    uint64_t deadline = loop_now() + PATIENCE;
    const char *text = json_text(call);
    size_t size = strlen(text);
    AUTO_CLOSE int other = -EBADF;
    AUTO_CLOSE int fd = packet_pair(&other);

    /* Sent ahead, it saves the other side a wait. A long one would fill the socket. */
    int r = fd < 0 || size > PACKET_MAX ? fd : packet_put(fd, PACKET_CALL, text, size, socket);
    /* Many tasks share the channel, and only one may wait on a descriptor. */
    for (uint64_t pause = MSEC;
         r >= 0 && (r = packet_put(channel, PACKET_CALL, NULL, 0, other)) == -EAGAIN &&
         loop_now() < deadline;
         pause = MIN_OF(2 * pause, SEC), r = 0)
        task_sleep(pause);
    closep(&other);
    if (r >= 0 && size > PACKET_MAX)
        r = send_parts(fd, PACKET_CALL, text, size, socket, deadline);
    return r < 0 ? r : take_fd(&fd);
}

typedef struct Served {
    size_t count;
    LIST_HEAD(, Accepted) calls;
} Served;

typedef struct Accepted {
    int fd;
    void (*serve)(int fd);
    Served *served; /* NULL once its channel has ended */
    LIST_ENTRY(Accepted) link;
} Accepted;

static void serve_accepted(void *userdata) {
    AUTO_FREE Accepted *accepted = userdata;

    accepted->serve(accepted->fd);
    close(accepted->fd);
    if (accepted->served) {
        accepted->served->count--;
        LIST_REMOVE(accepted, link);
    }
}

/* The loop would abort on a descriptor that cannot be polled. */
static bool is_local_socket(int fd) {
    struct sockaddr address = {0};

    return getsockname(fd, &address, &(socklen_t){sizeof(address)}) == 0 &&
           address.sa_family == AF_UNIX;
}

void channel_serve(int channel, size_t most, void (*serve)(int fd)) {
    Served served = {0};
    Accepted *accepted;

    for (size_t turn = 1;; turn++) {
        AUTO_BUFFER Buffer nothing = {0};
        AUTO_CLOSE int fd = -EBADF;

        int r = packet_take(channel, &nothing, &fd);
        if (r < 0 && r != -EAGAIN)
            break;
        if (fd >= 0 && served.count < most && is_local_socket(fd)) {
            accepted = NEW(Accepted);
            *accepted = (Accepted){take_fd(&fd), serve, &served};
            LIST_INSERT_HEAD(&served.calls, accepted, link);
            served.count++;
            task_start(serve_accepted, accepted);
        }
        if (r == -EAGAIN || turn % 256 == 0)
            task_wait_fd(channel, POLLIN, NEVER);
    }
    /* If the other side has passed both ends of a pair, nothing else would end those calls. */
    LIST_FOREACH (accepted, &served.calls, link) {
        shutdown(accepted->fd, SHUT_RDWR);
        accepted->served = NULL;
    }
}
