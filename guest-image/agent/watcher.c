/* Watchers, which the host polls. Each is a worker that has left its connection, and so lasts
 * through a suspend. The worker of each later request reaches it on a socket that has its name. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "guest-image/agent/worker.h"

/* Past this, changes wait in the kernel's queue, which reports its own overflow. */
#define UNPOLLED_BYTES_MAX (4 * MIB)
#define BYTES_PER_POLL (256 * KIB)

/* Abstract, so it is in the agent's network namespace and out of the workload's sight. */
static struct sockaddr_un address_of(const FileRequest *request) {
    struct sockaddr_un address = {AF_UNIX};

    snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "watcher %s", request->second);
    return address;
}

/* The changes that wait are in host.out. The state is negative if the watch has failed. */
static void answer_poll(int fd, const Buffer *entry, int state) {
    AUTO_BUFFER Buffer answer = {0};
    size_t count = 0;

    buffer_append(&answer, entry->data, entry->size);
    for (Frame change; count < CHANGES_PER_POLL && answer.size < BYTES_PER_POLL &&
                       frame_take(&host.out, &change) == 0;
         count++)
        frame_put(&answer, FRAME_CHANGE, change.data, change.size);
    if (state < 0 && count == 0)
        frame_put_numbers(&answer, FRAME_FAILED, STEP_OTHER, (uint64_t)-state);
    else
        frame_put(&answer, FRAME_END, NULL, 0);
    for (ssize_t size; answer.size > 0 && (size = write(fd, answer.data, answer.size)) > 0;)
        buffer_consume(&answer, (size_t)size);
}

static bool wants_changes(int state) {
    return state >= 0 && host.out.size < UNPOLLED_BYTES_MAX;
}

/* Returns the connection that has asked for its removal. */
static int serve(const FileRequest *request, int listener, int notifier, const Buffer *entry) {
    for (int state = 0;;) {
        struct pollfd fds[] = {{listener, POLLIN}, {wants_changes(state) ? notifier : -1, POLLIN}};
        uint8_t verb = 0;

        poll(fds, COUNT(fds), -1);
        /* So a poll has all that happened before it. */
        while (wants_changes(state) && (state = watch_collect(request)) > 0)
            continue;
        AUTO_CLOSE int fd = fds[0].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -EBADF;
        if (fd < 0 || read(fd, &verb, 1) != 1)
            continue;
        if (verb == FILE_WATCHER_REMOVE)
            return take_fd(&fd);
        answer_poll(fd, entry, state);
    }
}

int watcher_create(const FileRequest *request) {
    const struct sockaddr_un address = address_of(request);
    struct stat status;

    int notifier = watch_begin(request);
    if (notifier < 0)
        return notifier;
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, SOMAXCONN) < 0 || stat(request->path, &status) < 0)
        return negative_errno();

    entry_put(request, request->path, &status);
    AUTO_BUFFER Buffer entry = host.out;
    host.out = (Buffer){0};
    frame_put(&host.out, FRAME_DONE, NULL, 0);
    host_flush();
    close(host.fd);

    host.fd = serve(request, listener, notifier, &entry);
    closep(&listener);
    buffer_done(&host.out);
    frame_put(&host.out, FRAME_DONE, NULL, 0);
    host_flush();
    _exit(EXIT_SUCCESS);
}

int watcher_ask(FrameFileVerb verb, const FileRequest *request) {
    const struct sockaddr_un address = address_of(request);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        write(fd, &(uint8_t){(uint8_t)verb}, 1) < 0)
        return negative_errno();
    while (buffer_read(&host.out, fd, BYTES_PER_POLL) > 0)
        continue;
    return host.out.size > 0 ? 0 : -ECONNREFUSED;
}
