/* Checks a push against the refs that a binding allows. */
#include "services/credd/worker/pushes.h"

#include <fnmatch.h>

#include "services/common/base64.h"

#define LENGTH_SIZE 4
#define COMMAND_MAX 4096
#define HEX_DIGITS "0123456789abcdef"
#define BRANCHES "refs/heads/"
/* Of a packet in a side band, in the older and smaller form. */
#define BAND_BYTES 990

typedef struct Push {
    json_object *patterns;
    Buffer report; /* a packet for each ref */
    bool refused, has_bands, has_options;
} Push;

/* Returns the size of the packet, with its length. That is 0 for the end of the list. */
static int next_packet(const char *data, size_t size) {
    char digits[LENGTH_SIZE + 1] = "";
    uint8_t bytes[LENGTH_SIZE / 2];

    if (size < LENGTH_SIZE)
        return -EAGAIN;
    memcpy(digits, data, LENGTH_SIZE);
    if (hex_decode(digits, bytes, sizeof(bytes)) < 0)
        return -EPROTO;
    int length = bytes[0] << 8 | bytes[1];
    if (length != 0 && (length <= LENGTH_SIZE || length > COMMAND_MAX))
        return -EPROTO;
    return (size_t)length > size ? -EAGAIN : length;
}

static bool is_allowed(const char *ref, json_object *patterns) {
    const char *branch = after_prefix(ref, BRANCHES);

    for (size_t i = 0; patterns && i < json_object_array_length(patterns); i++) {
        const char *pattern = json_object_get_string(json_object_array_get_idx(patterns, i));
        const char *name = after_prefix(pattern, "refs/") ? ref : branch;
        if (name && fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return false;
}

/* git allows none of these in a ref, and a server might read them as something else. */
static bool is_plain_ref(const char *ref) {
    for (const unsigned char *at = (const unsigned char *)ref; *at; at++)
        if (*at <= ' ' || *at == 0x7f || strchr("~^:?*[\\", *at))
            return false;
    return after_prefix(ref, "refs/") && !strstr(ref, "..") && !strstr(ref, "//");
}

static void add_packet(Buffer *out, const char *text, size_t size) {
    buffer_printf(out, "%04zx", size + LENGTH_SIZE);
    buffer_append(out, text, size);
}

/* A command is OLD NEW REF, and the first is followed by a NUL and the client's capabilities. */
static int read_command(Push *push, const char *data, size_t size) {
    AUTO_FREE char *line = must(strndup(data, size - (data[size - 1] == '\n')));
    size_t digits = strspn(line, HEX_DIGITS);

    push->has_bands |=
        memmem(data + strlen(line), size - strlen(line), "side-band", strlen("side-band")) != NULL;
    /* With those, a server such as GitLab merges into other branches. */
    push->has_options |= memmem(data + strlen(line), size - strlen(line), "push-options",
                                strlen("push-options")) != NULL;
    if (after_prefix(line, "shallow "))
        return push->has_options ? -EPROTO : 0;
    if ((digits != 40 && digits != 64) || line[digits] != ' ')
        return -EPROTO;
    const char *wanted = line + digits + 1;
    if (strspn(wanted, HEX_DIGITS) != digits || wanted[digits] != ' ' ||
        !is_plain_ref(wanted + digits + 1))
        return -EPROTO;

    const char *ref = wanted + digits + 1;
    const char *reason = push->has_options                  ? "the secret allows no push options"
                         : !is_allowed(ref, push->patterns) ? "the secret does not allow this ref"
                         : strspn(wanted, "0") == digits    ? "the secret allows no deletes"
                                                            : NULL;
    AUTO_FREE char *status =
        text_format("ng %s egress denied: %s\n", ref, reason ? reason : "another ref is refused");
    add_packet(&push->report, status, strlen(status));
    push->refused |= reason != NULL;
    return 0;
}

static void write_refusal(Push *push, Buffer *out) {
    AUTO_BUFFER Buffer report = {0};

    add_packet(&report, "unpack ok\n", strlen("unpack ok\n"));
    buffer_move(&report, &push->report);
    buffer_add(&report, "0000");
    if (!push->has_bands) {
        buffer_move(out, &report);
        return;
    }
    for (size_t size; (size = MIN_OF(report.size, BAND_BYTES)); buffer_consume(&report, size)) {
        buffer_printf(out, "%04zx\1", size + LENGTH_SIZE + 1);
        buffer_append(out, report.data, size);
    }
    buffer_add(out, "0000");
}

int push_check(const char *data, size_t size, json_object *patterns, Buffer *refusal) {
    Push push = {patterns};
    size_t at = 0;
    int r;

    while ((r = next_packet(data + at, size - at)) > 0) {
        size_t length = (size_t)r;
        if ((r = read_command(&push, data + at + LENGTH_SIZE, length - LENGTH_SIZE)) < 0)
            break;
        at += length;
    }
    if (r == 0 && push.refused)
        write_refusal(&push, refusal);
    buffer_done(&push.report);
    return r == 0 && push.refused ? -EACCES : r;
}
