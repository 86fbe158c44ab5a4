/* Operands and option values that name something in a sandbox. */
#include "cli/exec/operands.h"

#include <signal.h>

static bool read_number(const char *text, unsigned long most, unsigned long *ret) {
    *ret = strtoul(text, NULL, 10);
    return *text && !text[strspn(text, "0123456789")] && *ret <= most;
}

int parse_signal(const char *text, int *ret, Error *error) {
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    unsigned long given = 0;
    bool numeric = read_number(text, NSIG, &given);

    for (int number = 1; number < NSIG; number++)
        if (numeric ? given == (unsigned long)number
                    : sigabbrev_np(number) && strcasecmp(sigabbrev_np(number), name) == 0) {
            *ret = number;
            return 0;
        }
    return ERROR_SET(error, ERR_USAGE, "\"%.32s\" is not a signal, such as TERM or 15", text);
}

int parse_port(const char *text, uint16_t *ret, Error *error) {
    unsigned long port = 0;

    if (!read_number(text, UINT16_MAX, &port) || port == 0)
        return ERROR_SET(error, ERR_USAGE, "\"%.32s\" is not a port from 1 to 65535", text);
    *ret = (uint16_t)port;
    return 0;
}

int parse_forward(const char *text, char **ret_address, uint16_t *ret_port, Error *error) {
    const char *colon = strrchr(text, ':');
    AUTO_FREE char *local = must(strndup(text, colon ? (size_t)(colon - text) : SIZE_MAX));
    const char *host_end = strrchr(local, ':');
    unsigned long port = 0;

    if (parse_port(colon ? colon + 1 : text, ret_port, error) < 0)
        return -EINVAL;
    if (host_end == local || !read_number(host_end ? host_end + 1 : local, UINT16_MAX, &port))
        return ERROR_SET(error, ERR_USAGE, "\"%.80s\" is not PORT, LOCAL:PORT or HOST:LOCAL:PORT",
                         text);
    *ret_address = host_end ? TAKE(local) : text_format("127.0.0.1:%s", local);
    return 0;
}

const char *parse_remote(const char *text, char name[static NAME_LENGTH_MAX + 1]) {
    size_t length = strcspn(text, ":");
    AUTO_FREE char *before = must(strndup(text, length));

    if (!text[length] || name_check("", before, &(Error){0}) < 0)
        return NULL;
    text_copy(name, NAME_LENGTH_MAX + 1, before);
    return text + length + 1;
}
