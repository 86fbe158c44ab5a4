/* Makes the usual toolchains trust the gateway's CA, in any root file system. The image's own roots
 * stay, for the connections that the gateway passes unread. */
#include <fcntl.h>
#include <sys/stat.h>

#include "guest-image/agent/agent.h"
#include "services/common/guest.h"

/* Debian's and Alpine's, and the first that Go looks at. Where an image lacks it, it is made. */
#define BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"

/* Red Hat's old and new, SUSE's, Nix's, and the one of Alpine and Arch. */
static const char *const other_bundles[] = {
    "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem", "/etc/ssl/certs/ca-bundle.crt", "/etc/ssl/cert.pem"};
/* Where Red Hat, SUSE and Arch look for more roots when they write their bundles again. */
static const char *const anchors[] = {"/etc/pki/ca-trust/source/anchors/bulkhead.crt",
                                      "/etc/pki/trust/anchors/bulkhead.crt",
                                      "/etc/ca-certificates/trust-source/anchors/bulkhead.crt"};
/* guest-image/recipes/runc.py gives containers the same ones. */
static const char *const variables[][2] = {
    {"SSL_CERT_FILE", BUNDLE},
    {"CURL_CA_BUNDLE", BUNDLE},
    {"GIT_SSL_CAINFO", BUNDLE},
    {"REQUESTS_CA_BUNDLE", BUNDLE},
    {"PIP_CERT", BUNDLE},
    {"HTTPLIB2_CA_CERTS", BUNDLE},
    {"AWS_CA_BUNDLE", BUNDLE},
    {"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", BUNDLE},
    {"CARGO_HTTP_CAINFO", BUNDLE},
    {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", BUNDLE},
    {"HEX_CACERTS_PATH", BUNDLE},
    {"NIX_SSL_CERT_FILE", BUNDLE},
    {"PERL_LWP_SSL_CA_FILE", BUNDLE},
    {"NODE_EXTRA_CA_CERTS", GUEST_ROOT_FILE},
    {"DENO_CERT", GUEST_ROOT_FILE},
};

/* Adds lines to a file whose contents are known. */
static int append(const char *path, const char *old, const char *text, int flags) {
    if (!*text)
        return 0;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK | flags, 0644);
    if (fd < 0)
        return negative_errno();
    return checked(dprintf(fd, "%s%s", *old && old[strlen(old) - 1] != '\n' ? "\n" : "", text));
}

/* Adds to a bundle those of the certificates that it lacks. */
static int add_roots(const char *path, const char *roots, int flags) {
    AUTO_FREE char *old = get_file(path);
    AUTO_BUFFER Buffer missing = {0};
    size_t old_size = strlen(old);

    for (const char *begin, *end = roots;
         (begin = strstr(end, PEM_BEGIN)) && (end = strstr(begin, PEM_END));) {
        size_t size = (size_t)(end - begin) + strlen(PEM_END);
        if (memmem(old, old_size, begin, size))
            continue;
        buffer_append(&missing, begin, size);
        buffer_add(&missing, "\n");
    }
    return append(path, old, buffer_text(&missing), flags);
}

static void add_roots_of(const char *path) {
    struct stat from;
    struct stat to;

    if (stat(path, &from) < 0 ||
        (stat(BUNDLE, &to) == 0 && from.st_dev == to.st_dev && from.st_ino == to.st_ino))
        return;
    AUTO_FREE char *roots = get_file(path);
    add_roots(BUNDLE, roots, O_CREAT);
}

static bool has_other_roots(const char *ours) {
    AUTO_FREE char *bundle = get_file(BUNDLE);
    const char *first = strstr(bundle, PEM_BEGIN);

    return first && (strstr(first + 1, PEM_BEGIN) || !strstr(bundle, ours));
}

/* The variables lead tools away from the roots that they would have found, or brought along. So the
 * bundle must have the distribution's, and where the image has none, it gets Debian's. */
static void gather_roots(const char *ours) {
    if (access(BUNDLE, F_OK) < 0)
        unlink(BUNDLE); /* a link that leads nowhere */
    make_parents(BUNDLE);
    /* As a link, which is made only if there is no bundle, it follows the distribution's updates.
     */
    for (size_t i = 0; i < COUNT(other_bundles); i++)
        if (access(other_bundles[i], F_OK) == 0 && symlink(other_bundles[i], BUNDLE) < 0)
            add_roots_of(other_bundles[i]);
    if (!has_other_roots(ours)) {
        AUTO_FREE char *debians = drivers_path("ca-certificates.crt");
        add_roots_of(debians);
    }
}

/* sudo, su and sshd each start from an empty environment. */
static void keep_variables(void) {
    AUTO_FREE char *old = get_file("/etc/environment");
    AUTO_FREE char *lines = text_format("\n%s", old);
    AUTO_BUFFER Buffer assignments = {0};
    AUTO_BUFFER Buffer kept = {0};

    for (size_t i = 0; i < COUNT(variables); i++) {
        AUTO_FREE char *start = text_format("\n%s=", variables[i][0]);
        if (!strstr(lines, start))
            buffer_printf(&assignments, "%s=%s\n", variables[i][0], variables[i][1]);
        buffer_printf(&kept, "Defaults env_keep += %s\n", variables[i][0]);
    }
    append("/etc/environment", old, buffer_text(&assignments), O_CREAT);
    mkdir("/etc/sudoers.d", 0750);
    put_file("/etc/sudoers.d/bulkhead-ca", buffer_text(&kept));
    chmod("/etc/sudoers.d/bulkhead-ca", 0440);
}

int trust_install(const Frame *frame) {
    AUTO_FREE char *root = must(strndup(frame->data, frame->size));

    make_parents(GUEST_ROOT_FILE);
    gather_roots(root);
    int r = put_file(GUEST_ROOT_FILE, root);
    if (r < 0 || (r = add_roots(BUNDLE, root, O_CREAT)) < 0)
        return r;
    for (size_t i = 0; i < COUNT(other_bundles); i++)
        add_roots(other_bundles[i], root, 0);
    for (size_t i = 0; i < COUNT(anchors); i++)
        put_file(anchors[i], root);
    keep_variables();
    return 0;
}

/* ssh reads this file by default, and images leave it alone. */
void trust_ssh_hosts(const char *lines) {
    static const char path[] = "/etc/ssh/ssh_known_hosts2";
    AUTO_FREE char *copy = must(strdup(lines));
    AUTO_FREE char *old = get_file(path);
    AUTO_BUFFER Buffer missing = {0};

    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
        if (!strstr(old, line))
            buffer_printf(&missing, "%s\n", line);
    make_parents(path);
    append(path, old, buffer_text(&missing), O_CREAT);
}

void trust_set_environment(void) {
    for (size_t i = 0; i < COUNT(variables); i++)
        setenv(variables[i][0], variables[i][1], 1);
}
