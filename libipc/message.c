/* One JSON object and its named descriptors in one SOCK_SEQPACKET datagram. */
#include "libipc/message.h"

#include <fcntl.h>
#include <sys/socket.h>

typedef union Control {
    struct cmsghdr align;
    char bytes[CMSG_SPACE(sizeof(int) * IPC_FDS_MAX)];
} Control;

int ipc_fds_put(IpcFds *fds, const char *name, int fd) {
    if (fd < 0)
        return fd;
    if (fds->count == IPC_FDS_MAX || strlen(name) >= sizeof(fds->items[0].name)) {
        close(fd);
        return -E2BIG;
    }
    TEXT_COPY(fds->items[fds->count].name, name);
    fds->items[fds->count++].fd = fd;
    return 0;
}

int ipc_fds_put_copy(IpcFds *fds, const char *name, int fd) {
    return ipc_fds_put(fds, name, checked(fcntl(fd, F_DUPFD_CLOEXEC, 3)));
}

int ipc_fds_get(const IpcFds *fds, const char *name) {
    for (size_t i = 0; i < fds->count; i++)
        if (streq(fds->items[i].name, name))
            return fds->items[i].fd;
    return -EBADF;
}

int ipc_fds_take(IpcFds *fds, const char *name) {
    for (size_t i = 0; i < fds->count; i++)
        if (streq(fds->items[i].name, name)) {
            int fd = fds->items[i].fd;
            fds->items[i] = fds->items[--fds->count];
            return fd;
        }
    return -EBADF;
}

IpcFds ipc_fds_move(IpcFds *fds) {
    IpcFds moved = {0};

    if (fds) {
        moved = *fds;
        fds->count = 0;
    }
    return moved;
}

void ipc_fds_done(IpcFds *fds) {
    while (fds->count > 0)
        closep(&fds->items[--fds->count].fd);
}

void ipc_message_done(IpcMessage *message) {
    json_object_put(TAKE(message->body));
    ipc_fds_done(&message->fds);
}

IpcMessage ipc_request(int64_t id, const char *method, json_object *params, IpcFds *fds) {
    json_object *body = JSON_PACK({"id", json_int(id)}, {"method", json_str(method)},
                                  {"params", params ? params : json_empty()});
    return (IpcMessage){body, ipc_fds_move(fds)};
}

IpcMessage ipc_result(int64_t id, json_object *result, IpcFds *fds) {
    json_object *body = JSON_PACK({"id", json_int(id)}, {"result", result ? result : json_empty()});
    return (IpcMessage){body, ipc_fds_move(fds)};
}

IpcMessage ipc_failure(int64_t id, const Error *error) {
    return (IpcMessage){.body = JSON_PACK({"id", json_int(id)}, {"error", json_from_error(error)})};
}

int ipc_parse_request(const IpcMessage *message, int64_t *id, const char **method,
                      json_object **params) {
    Error ignored;

    int r =
        JSON_UNPACK(message->body, &ignored, FIELD_INTEGER("id", id, REQUIRED, 1, INT64_MAX - 1),
                    FIELD_STRING("method", method, REQUIRED, 1, 64),
                    FIELD_OBJECT("params", params, REQUIRED, 0, 64));
    return r < 0 ? -EBADMSG : 0;
}

int ipc_parse_reply(const IpcMessage *message, json_object **result, Error *error) {
    json_object *failure = json_member(message->body, "error");
    json_object *value = json_member(message->body, "result");

    if (failure) {
        error_format(error, error_from_name(json_string(failure, "code")), "%s",
                     json_string(failure, "message"));
        return -EREMOTEIO;
    }
    if (!json_object_is_type(value, json_type_object))
        return ERROR_SET(error, ERR_INTERNAL, "a daemon's reply has no result");
    *result = value;
    return 0;
}

int ipc_send(int fd, IpcMessage *message) {
    const IpcFds *fds = &message->fds;
    Control control = {0};
    struct iovec data = {0};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};

    if (fds->count > 0) {
        header.msg_control = control.bytes;
        header.msg_controllen = CMSG_SPACE(sizeof(int) * fds->count);
        control.align.cmsg_level = SOL_SOCKET;
        control.align.cmsg_type = SCM_RIGHTS;
        control.align.cmsg_len = CMSG_LEN(sizeof(int) * fds->count);

        json_object *names = json_array();
        for (size_t i = 0; i < fds->count; i++) {
            json_object_array_add(names, json_str(fds->items[i].name));
            memcpy(control.bytes + CMSG_LEN(i * sizeof(int)), &fds->items[i].fd, sizeof(int));
        }
        json_object_object_add(message->body, "fds", names);
    }

    data.iov_base = (char *)json_text(message->body);
    data.iov_len = strlen(data.iov_base);
    if (data.iov_len > IPC_MESSAGE_MAX)
        return -EMSGSIZE;
    return sendmsg(fd, &header, MSG_NOSIGNAL) < 0 ? negative_errno() : 0;
}

static void adopt_fds(struct msghdr *header, IpcFds *fds) {
    for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
            ipc_fds_put(fds, "", fd);
        }
    }
}

static int name_fds(IpcMessage *message) {
    json_object *names = json_member(message->body, "fds");
    size_t count =
        json_object_is_type(names, json_type_array) ? json_object_array_length(names) : 0;

    if (count != message->fds.count)
        return -EBADMSG;
    for (size_t i = 0; i < count; i++) {
        json_object *name = json_object_array_get_idx(names, i);
        size_t length = (size_t)json_object_get_string_len(name);
        if (length == 0 || length >= sizeof(message->fds.items[i].name) ||
            ipc_fds_get(&message->fds, json_object_get_string(name)) >= 0)
            return -EBADMSG;
        TEXT_COPY(message->fds.items[i].name, json_object_get_string(name));
    }
    json_object_object_del(message->body, "fds");
    return 0;
}

/* Linux can report the end ahead of queued datagrams: as a reset, if the peer has left input
 * unread, and as 0, if the peer sends and closes during a call that does not wait. */
ssize_t ipc_recvmsg(int fd, struct msghdr *header, int flags) {
    const struct msghdr blank = *header;

    ssize_t size = recvmsg(fd, header, flags);
    if (size < 0 ? errno != ECONNRESET : size > 0 || header->msg_controllen > 0)
        return size;
    *header = blank;
    size = recvmsg(fd, header, flags | MSG_DONTWAIT);
    if (size >= 0 || errno != EAGAIN)
        return size;
    /* It was an empty datagram, which counts as the end. */
    header->msg_controllen = 0;
    return 0;
}

int ipc_receive(int fd, IpcMessage *ret) {
    /* The programs that wipe what they free would wipe all of an allocation for each message. */
    static char text[IPC_MESSAGE_MAX];
    AUTO_MESSAGE IpcMessage message = {0};
    Control control;
    struct iovec data = {text, sizeof(text)};
    struct msghdr header = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = control.bytes,
                            .msg_controllen = sizeof(control)};
    Error ignored;

    ssize_t size = ipc_recvmsg(fd, &header, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return negative_errno();
    adopt_fds(&header, &message.fds);

    int r = header.msg_flags & (MSG_TRUNC | MSG_CTRUNC) ? -EMSGSIZE : size == 0 ? -ECONNRESET : 0;
    if (r >= 0 && (json_parse_object(text, (size_t)size, &message.body, &ignored) < 0 ||
                   name_fds(&message) < 0))
        r = -EBADMSG;
    explicit_bzero(text, (size_t)size);
    if (r < 0)
        return r;

    *ret = (IpcMessage){TAKE(message.body), ipc_fds_move(&message.fds)};
    return 0;
}

int ipc_pair(IpcFds *fds, const char *name) {
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return negative_errno();
    AUTO_CLOSE int ours = ends[0];
    int r = ipc_fds_put(fds, name, ends[1]);
    return r < 0 ? r : take_fd(&ours);
}

int ipc_address(const char *path, struct sockaddr_un *ret) {
    if (strlen(path) >= sizeof(ret->sun_path))
        return -ENAMETOOLONG;
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    TEXT_COPY(ret->sun_path, path);
    return 0;
}

int ipc_connect(const char *path, int type) {
    struct sockaddr_un address;

    int r = ipc_address(path, &address);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return negative_errno();
    return take_fd(&fd);
}

int ipc_listen(const char *path, int type) {
    struct sockaddr_un address;

    int r = ipc_address(path, &address);
    if (r < 0)
        return r;
    unlink(path);
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        (type != SOCK_DGRAM && listen(fd, SOMAXCONN) < 0))
        return negative_errno();
    return take_fd(&fd);
}
