/* A worker's jobs as text. */
#include "tests/unit/worker_script.h"

#include <endian.h>
#include <inttypes.h>

#include "services/api/wire/envelope.h"
#include "services/common/frame.h"
#include "tests/unit/support.h"

#define PLAIN (-1)  /* its payload is bytes */
#define SEEDED (-2) /* they follow a random seed */
#define HIDDEN (-3) /* it is never the same twice */
#define KIND(name, numbers) [FRAME_##name] = {#name, numbers}

// clang-format off
static const struct {
    const char *name;
    int numbers;
} kinds[256] = {
    KIND(SYNC, 0), KIND(IDENTITY, SEEDED), KIND(CLOCK, HIDDEN), KIND(TRUST, PLAIN), KIND(USAGE, 0),
    KIND(RESTORED, SEEDED), KIND(MOUNT, 1), KIND(FREEZE, 0), KIND(THAW, SEEDED),
    KIND(ARGUMENT, PLAIN), KIND(VARIABLE, PLAIN), KIND(USER, PLAIN), KIND(DIRECTORY, PLAIN),
    KIND(RUN, 4), KIND(ATTACH, 2), KIND(WAIT, 1), KIND(INPUT, 3), KIND(SIGNAL, 3), KIND(KILL, 3),
    KIND(RESIZE, 3), KIND(LIST, 2), KIND(FILE, 3), KIND(CONNECT, 2), KIND(DATA, PLAIN),
    KIND(END, 1), KIND(DONE, 0), KIND(FAILED, 2), KIND(STARTED, 1), KIND(STDOUT, PLAIN),
    KIND(STDERR, PLAIN), KIND(EXITED, 3), KIND(GAP, 1), KIND(COMMAND, COMMAND_NUMBERS),
    KIND(ENTRY, ENTRY_NUMBERS), KIND(CHANGE, 1), KIND(NUMBERS, 16), KIND(RESPONSE, 2),
    KIND(SAMPLES, 2), KIND(MEMO, PLAIN),
};
// clang-format on

static char *exchange(char *text, char from, char to) {
    for (char *at = text; (at = strchr(at, from));)
        *at = to;
    return text;
}

static char *with_quotes(const char *text) {
    return exchange(must(strdup(text)), '\'', '"');
}

/* As strsep(), for a separator of several characters. */
static char *cut(char **rest, const char *separator) {
    char *start = *rest;
    char *end = start ? strstr(start, separator) : NULL;

    *rest = end ? end + strlen(separator) : NULL;
    if (end)
        *end = '\0';
    return start;
}

/* Loading */

static void put_frame(char *text, Buffer *out) {
    const char *name = cut(&text, " ");
    AUTO_BUFFER Buffer payload = {0};
    size_t type = 0;

    if (text && streq(name, "RAW")) {
        buffer_add(out, text);
        return;
    }
    while (!kinds[type].name || !streq(kinds[type].name, name))
        assert_true(++type < COUNT(kinds));
    if (kinds[type].numbers == PLAIN && text)
        buffer_add(&payload, TAKE(text));
    for (int i = 0; text; i++) {
        const char *word = cut(&text, " ");
        uint64_t number = htobe64(strtoull(word, NULL, 0));
        if (i < kinds[type].numbers)
            buffer_append(&payload, &number, sizeof(number));
        else
            buffer_append(&payload, word + streq(word, "_"), strlen(word) + !streq(word, "_"));
    }
    frame_put(out, (FrameType)type, payload.data, payload.size);
}

static json_object *parse(const char *text) {
    AUTO_FREE char *json = with_quotes(text ? text : "{}");
    json_object *value = NULL;

    assert_int_equal(json_parse_object(json, strlen(json), &value, &(Error){0}), 0);
    return value;
}

static bool is_connect_stream(const char *type) {
    return type && streq(type, CONNECT_STREAM_TYPE);
}

static void load_request(const char *request, Play *play) {
    AUTO_FREE char *copy = with_quotes(request);
    char *body = copy;
    char *head = cut(&body, "\n\n");

    for (char *line; (line = cut(&head, "\n"));) {
        const char *name = cut(&line, play->head.size ? ": " : " ");
        fields_add(&play->head, name, line ? line : "");
    }
    if (!is_connect_stream(fields_get(&play->head, "Content-Type")))
        buffer_add(&play->body, body ? TAKE(body) : "");
    while (body)
        envelope_put(&play->body, parse(cut(&body, "\n")), false);
}

void script_load(const Script *script, Play *ret) {
    AUTO_FREE char *agent = script->agent ? with_quotes(script->agent) : NULL;

    *ret = (Play){script->method,
                  parse(script->params),
                  parse(script->answers),
                  script->goes_on,
                  script->lingers,
                  .unfinished = script->unfinished,
                  .upgrades = script->upgrades};
    for (char *rest = agent, *turn; (turn = cut(&rest, " | ")); ret->turn_count++)
        while (turn)
            put_frame(cut(&turn, "; "), &ret->turns[ret->turn_count]);
    if (script->request)
        load_request(script->request, ret);
}

/* Verifying */

static void describe_frame(Frame frame, Buffer *out) {
    int numbers = kinds[frame.type].numbers;
    size_t skipped = numbers == SEEDED ? FRAME_SEED_SIZE : numbers == HIDDEN ? 8 : 0;
    uint64_t number = 0;

    assert_non_null(kinds[frame.type].name);
    assert_true(frame.size >= skipped);
    buffer_printf(out, "%s%s", out->size ? "; " : "", kinds[frame.type].name);
    if (numbers < 0 && frame.size > skipped)
        buffer_printf(out, " %.*s", (int)(frame.size - skipped), frame.data + skipped);
    for (int i = 0; i < numbers && frame_take_numbers(&frame, &number, 1) >= 0; i++)
        buffer_printf(out, " %" PRId64, (int64_t)number);
    for (const char *text; numbers >= 0 && (text = frame_take_string(&frame));)
        buffer_printf(out, " %s", *text ? text : "_");
}

/* A body is whole by its declared length, or else by END. */
static void describe_answer(const Play *play, Buffer *out) {
    Frame head = {0, play->response.data, play->response.size};
    Frame body = {0, play->output.data, play->output.size};
    uint64_t numbers[2];
    bool has_messages = false;

    if (frame_take_numbers(&head, numbers, COUNT(numbers)) >= 0) {
        buffer_printf(out, "%" PRIu64, numbers[0]);
        for (const char *value; frame_take_string(&head) && (value = frame_take_string(&head));) {
            buffer_printf(out, " %s", value);
            has_messages |= is_connect_stream(value);
        }
        buffer_add(out, "\n");
        if (!play->error.code)
            assert_true(numbers[1] == UNKNOWN_LENGTH ? play->ended : numbers[1] == body.size);
    }
    for (uint32_t size = 0; has_messages && body.size > 0;) {
        memcpy(&size, body.data + 1, sizeof(size));
        size = be32toh(size);
        buffer_printf(out, "%s%.*s\n", body.data[0] ? "last " : "", (int)size, body.data + 5);
        body = (Frame){0, body.data + 5 + size, body.size - 5 - size};
    }
    for (size_t i = 0; i < body.size; i++) {
        uint8_t byte = (uint8_t)body.data[i];
        buffer_printf(out, byte < '\n' ? "%d" : "%c", byte);
    }
    if (play->error.code)
        buffer_printf(out, "! %s: %s", error_name(play->error.code), play->error.message);
}

static bool matches(const Script *script, Buffer *actual, const char *expected) {
    if (!expected || streq(exchange(buffer_text(actual), '"', '\''), expected))
        return true;
    fprintf(stderr, "%s has made\n%s\nin place of\n%s\n\n", script->method, actual->data, expected);
    return false;
}

static bool goes_as_written(const Script *script, Play *play) {
    AUTO_BUFFER Buffer answer = {0};
    AUTO_BUFFER Buffer heard = {0};

    play_run(play);
    describe_answer(play, &answer);
    for (Frame frame; script->heard && frame_take(&play->heard, &frame) >= 0;)
        describe_frame(frame, &heard);
    bool good = matches(script, &answer, script->answer);
    good &= matches(script, &heard, script->heard);
    return matches(script, &play->told, script->told) && good;
}

void script_verify(const Script *script, Play *play) {
    assert_true(goes_as_written(script, play));
}

void scripts_check(const Script *scripts, size_t count) {
    size_t failures = 0;

    for (size_t i = 0; i < count; i++) {
        AUTO_PLAY Play play = {0};
        script_load(&scripts[i], &play);
        failures += !goes_as_written(&scripts[i], &play);
    }
    assert_int_equal(failures, 0);
}
