/* The page to which a browser comes back from a login. */
#include "cli/commands/callback.h"

#include <poll.h>
#include <sys/socket.h>

#include "libipc/loop.h"
#include "services/common/digest.h"
#include "services/common/http.h"

/* A browser opens connections that it never uses. */
#define CONNECTIONS_MAX 16
#define LINE_MAX_BYTES (16 * KIB)

/* Allocated, or NULL. */
static char *parameter(const char *query, const char *name) {
    for (const char *at = query; *at && *at != ' '; at += strcspn(at + 1, "& ") + 1) {
        const char *value = after_prefix(at + 1, name);
        if (value && *value == '=')
            return http_decode(value + 1, strcspn(value + 1, "& "), true);
    }
    return NULL;
}

static void reply(int fd, const char *status, const char *text) {
    AUTO_FREE char *response = text_format(
        "HTTP/1.1 %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n"
        "Cache-Control: no-store\r\nConnection: close\r\n\r\n%s",
        status, strlen(text), text);

    send(fd, response, strlen(response), MSG_NOSIGNAL);
}

/* Returns whether it is the awaited one. */
static int serve(int fd, const char *head, const char *state, char **ret, Error *error) {
    const char *query = after_prefix(head, "GET " CALLBACK_PATH);
    AUTO_FREE char *given = query && *query == '?' ? parameter(query, "state") : NULL;

    if (!secret_equals(given, state)) {
        reply(fd, "404 Not Found", "This is not the login that bulkhead is waiting for.\n");
        return false;
    }
    AUTO_FREE char *refusal = parameter(query, "error");
    *ret = refusal ? NULL : parameter(query, "code");
    reply(fd, "200 OK", "You can close this page, and go back to the terminal.\n");
    return *ret
               ? true
               : ERROR_SET(error, ERR_UNAUTHENTICATED, "the provider has refused the login: %.100s",
                           refusal ? refusal : "it sent no code");
}

int callback_await(int listener, const char *state, uint64_t deadline, char **ret, Error *error) {
    struct pollfd fds[CONNECTIONS_MAX + 1];
    Buffer heads[CONNECTIONS_MAX] = {0};
    int r = false;

    for (size_t i = 0; i < COUNT(fds); i++)
        fds[i] = (struct pollfd){i < CONNECTIONS_MAX ? -EBADF : listener, POLLIN};
    for (size_t next = 0; r == 0 && loop_now() < deadline;) {
        if (poll(fds, COUNT(fds), 1000) <= 0)
            continue;
        for (size_t i = 0; r == 0 && i < CONNECTIONS_MAX; i++) {
            if (!fds[i].revents)
                continue;
            int size = buffer_read(&heads[i], fds[i].fd, 4 * KIB);
            bool whole = strstr(buffer_text(&heads[i]), "\r\n\r\n");
            if (whole)
                r = serve(fds[i].fd, buffer_text(&heads[i]), state, ret, error);
            if (whole || size <= 0 || heads[i].size > LINE_MAX_BYTES)
                closep(&fds[i].fd);
        }
        if (fds[CONNECTIONS_MAX].revents) {
            size_t i = next++ % CONNECTIONS_MAX;
            closep(&fds[i].fd);
            buffer_done(&heads[i]);
            fds[i].fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        }
    }
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        closep(&fds[i].fd);
        buffer_done(&heads[i]);
    }
    return r != 0 ? MIN_OF(r, 0)
                  : ERROR_SET(error, ERR_UNAUTHENTICATED, "no browser has come back in time");
}
