/* Stands in for a VMM. It makes each attempt of its plan, changing nothing, and prints for each
 * one "ok" or the name of the errno.
 *
 * vmd chooses a VMM's arguments, so a test writes the plan into a copy of this program, over the
 * placeholder: lines of a verb and a target. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/un.h>

#include "libipc/base.h"

static char plan[4096] = "PLACEHOLDER FOR THE PLAN";

static int try_open(const char *path, int flags) {
    AUTO_CLOSE int fd = checked(open(path, flags | O_CLOEXEC));
    return fd;
}

/* Maps a file that was opened only for reading, and asks to write through the mapping. */
static int try_map(const char *path, int flags) {
    AUTO_CLOSE int fd = open(path, flags | O_CLOEXEC);
    void *page = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);

    return page == MAP_FAILED ? negative_errno()
                              : checked(mprotect(page, 1, PROT_READ | PROT_WRITE));
}

static int try_connect(const char *path, int type) {
    struct sockaddr_un address = {AF_UNIX};
    AUTO_CLOSE int fd = socket(AF_UNIX, type, 0);

    strncpy(address.sun_path, path, sizeof(address.sun_path) - 1);
    return checked(fd < 0 ? fd : connect(fd, (struct sockaddr *)&address, sizeof(address)));
}

static int try_loopback(const char *port, int type) {
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)strtoul(port, NULL, 10)), {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int fd = socket(AF_INET, type, 0);

    return checked(fd < 0 ? fd : connect(fd, (struct sockaddr *)&address, sizeof(address)));
}

static int try_signal(const char *pid, int number) {
    pid_t target = (pid_t)strtol(pid, NULL, 10);
    return checked(tgkill(target, target, number));
}

static const struct {
    const char *verb;
    int (*attempt)(const char *target, int argument);
    int argument;
} verbs[] = {
    {"read ", try_open, O_RDONLY},
    {"write ", try_open, O_WRONLY},
    {"map ", try_map, O_RDONLY},
    {"call ", try_connect, SOCK_SEQPACKET},
    {"connect ", try_connect, SOCK_STREAM},
    {"tcp ", try_loopback, SOCK_STREAM},
    {"signal ", try_signal, 0},
};

int main(void) {
    char *rest = plan;

    fputs("probe:", stdout);
    for (const char *line; (line = strsep(&rest, "\n"));)
        for (size_t i = 0; i < COUNT(verbs); i++) {
            const char *target = after_prefix(line, verbs[i].verb);
            int r = target ? verbs[i].attempt(target, verbs[i].argument) : 0;
            if (target)
                printf(" %s", r < 0 ? strerrorname_np(-r) : "ok");
        }
    puts(".");
    return EXIT_FAILURE;
}
