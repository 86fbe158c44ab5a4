/* Makes the usual toolchains trust the gateway's CA, in any root file system. The image's own roots
 * stay, for the connections that the gateway passes unread. */
#include <fcntl.h>
#include <sys/stat.h>

#include "guest-image/agent/agent.h"
#include "services/common/guest.h"

/* Debian's and Alpine's, and the first that Go looks at. Where an image lacks it, it is made. */
#define BUNDLE "/etc/ssl/certs/ca-certificates.crt"

static const char *const other_bundles[] = {"/etc/pki/tls/certs/ca-bundle.crt",
                                            "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
static const char *const variables[][2] = {
    {"SSL_CERT_FILE", BUNDLE},
    {"REQUESTS_CA_BUNDLE", BUNDLE},
    {"PIP_CERT", BUNDLE},
    {"AWS_CA_BUNDLE", BUNDLE},
    {"CARGO_HTTP_CAINFO", BUNDLE},
    {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", BUNDLE},
    {"NODE_EXTRA_CA_CERTS", GUEST_ROOT_FILE},
    {"DENO_CERT", GUEST_ROOT_FILE},
};

/* Adds the text unless the file has it, since several names may lead to one file. */
static int add_once(const char *path, const char *text, int flags) {
    AUTO_CLOSE int fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC | flags, 0644);

    if (fd < 0)
        return negative_errno();
    AUTO_FREE char *old = get_file(path);
    if (strstr(old, text))
        return 0;
    return checked(dprintf(fd, "%s%s", *old && old[strlen(old) - 1] != '\n' ? "\n" : "", text));
}

/* sudo, su and sshd each start from an empty environment. */
static void keep_variables(void) {
    AUTO_BUFFER Buffer assignments = {0};
    AUTO_BUFFER Buffer kept = {0};

    for (size_t i = 0; i < COUNT(variables); i++) {
        buffer_printf(&assignments, "%s=%s\n", variables[i][0], variables[i][1]);
        buffer_printf(&kept, "Defaults env_keep += %s\n", variables[i][0]);
    }
    add_once("/etc/environment", buffer_text(&assignments), O_CREAT);
    mkdir("/etc/sudoers.d", 0750);
    put_file("/etc/sudoers.d/bulkhead-ca", buffer_text(&kept));
    chmod("/etc/sudoers.d/bulkhead-ca", 0440);
}

int trust_install(const Frame *frame) {
    AUTO_FREE char *root = must(strndup(frame->data, frame->size));

    make_parents(GUEST_ROOT_FILE);
    make_parents(BUNDLE);
    int r = put_file(GUEST_ROOT_FILE, root);
    if (r < 0 || (r = add_once(BUNDLE, root, O_CREAT)) < 0)
        return r;
    for (size_t i = 0; i < COUNT(other_bundles); i++)
        add_once(other_bundles[i], root, 0);
    put_file("/etc/pki/ca-trust/source/anchors/bulkhead.crt", root);
    keep_variables();
    return 0;
}

void trust_set_environment(void) {
    for (size_t i = 0; i < COUNT(variables); i++)
        setenv(variables[i][0], variables[i][1], 1);
}
