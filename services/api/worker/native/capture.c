/* Gathers a command's output into one answer. */
#include "services/api/worker/native/capture.h"

#include "services/api/wire/arguments.h"
#include "services/api/worker/agent/launch.h"
#include "services/common/base64.h"

#define REPLACEMENT "\xef\xbf\xbd"

typedef struct Captured {
    Buffer bytes;
    uint64_t omitted;
} Captured;

static void captured_done(Captured *captured) {
    buffer_done(&captured->bytes);
}

static void keep(Captured *captured, const Output *output, size_t limit) {
    size_t size = MIN_OF(output->size, limit - captured->bytes.size);

    buffer_append(&captured->bytes, output->data, size);
    captured->omitted += output->size - size;
}

/* The size of the character at the start, or 0 if there is none. */
static size_t character_size(const char *data, size_t left) {
    for (size_t size = 1; size <= MIN_OF(left, 4); size++)
        if (text_is_utf8(data, size))
            return size;
    return 0;
}

static json_object *with_replacements(const char *data, size_t size) {
    AUTO_BUFFER Buffer text = {0};

    for (size_t at = 0, step; at < size; at += step ? step : 1) {
        step = character_size(data + at, size - at);
        buffer_append(&text, step ? data + at : REPLACEMENT, step ? step : strlen(REPLACEMENT));
    }
    return json_str(buffer_text(&text));
}

/* Returns how many bytes it leaves out. The limit cuts no character in two. */
static uint64_t describe(json_object *result, const char *name, Captured *captured) {
    const char *data = buffer_text(&captured->bytes);
    size_t cut = captured->omitted ? text_unfinished_size(data, captured->bytes.size) : 0;
    size_t size = captured->bytes.size - cut;

    if (text_is_utf8(data, size)) {
        json_object_object_add(result, name, must(json_object_new_string_len(data, (int)size)));
    } else {
        AUTO_FREE char *other = text_format("%s_base64", name);
        AUTO_FREE char *encoded = base64_encode(data, size);
        json_object_object_add(result, name, with_replacements(data, size));
        json_object_object_add(result, other, json_str(encoded));
    }
    return captured->omitted + cut;
}

int command_capture(Agent *agent, uint64_t pid, size_t limit, json_object **ret, Error *error) {
    CLEANUP(captured_done) Captured out = {0};
    CLEANUP(captured_done) Captured err = {0};
    uint64_t omitted = 0;
    Output output = {0};

    while (output.type != FRAME_EXITED) {
        if (command_follow(agent, pid, NEVER, &output, error) < 0)
            return -EIO;
        if (output.type == FRAME_GAP)
            omitted += output.size;
        else if (output.type != FRAME_EXITED)
            keep(output.type == FRAME_STDOUT ? &out : &err, &output, limit);
    }
    json_object *result = ending_describe(&output.ending);
    json_object_object_add(result, "pid", json_from_count(pid));
    omitted += describe(result, "stdout", &out);
    omitted += describe(result, "stderr", &err);
    json_object_object_add(result, "omitted_bytes", json_from_count(omitted));
    *ret = result;
    return 0;
}
