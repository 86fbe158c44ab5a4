/* A worker's jobs, between a client and an agent that both say anything. An input has parts, with
 * SEPARATOR between them: the job's name and its parameters, the request's head as Fields, its
 * body, and each of the agent's turns. An operation has an empty head. */
#include "services/common/frame.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/worker_rig.h"

#define SEPARATOR "\n====\n"

/* The controller is trusted, so its parameters are sound. Only these choices are the input's. */
enum {
    WITH_ID = 1,
    REPEATABLE = 2,
    REPEATED = 4,
    UPGRADES = 8,
    UNFINISHED = 16,
    IN_PIECES = 32,
    WITH_PATH = 64,
};

static const char *const operations[] = {"sync",        "clock", "freeze", "thaw", "reseed",
                                         "trust",       "mount", "usage",  "run",  "wait",
                                         "close_input", "tool",  "samples"};

static void take_part(Frame *input, Buffer *out) {
    const char *end = memmem(input->data, input->size, SEPARATOR, strlen(SEPARATOR));
    size_t taken = end ? (size_t)(end - input->data) + strlen(SEPARATOR) : input->size;

    buffer_append(out, input->data, end ? (size_t)(end - input->data) : input->size);
    input->data += taken;
    input->size -= taken;
}

static json_object *params_for(unsigned flags, const char *verb) {
    json_object *argv = json_array();

    json_object_array_add(argv, json_str("true"));
    return JSON_PACK({"id", json_str(flags & WITH_ID ? "7" : NULL)},
                     {"repeatable", json_boolean(flags & REPEATABLE)},
                     {"query", JSON_PACK({"path", json_str(flags & WITH_PATH ? "a" : NULL)})},
                     {"order", JSON_PACK({"verb", json_str(verb)})},
                     {"recorded", json_boolean(true)}, {"user", json_str("user")},
                     {"port", json_int(80)}, {"pid", json_int(7)}, {"argv", argv},
                     {"most", json_int(4096)});
}

static bool is_operation(const char *name) {
    for (size_t i = 0; i < COUNT(operations); i++)
        if (streq(operations[i], name))
            return true;
    return false;
}

/* The front lets through no other head. */
static bool is_printable(const Fields *head) {
    for (size_t i = 0; i < head->size; i++)
        if (head->data[i] && (head->data[i] < ' ' || head->data[i] > '~'))
            return false;
    return head->size <= 16 * KIB;
}

static void check_outcome(Play *play) {
    Frame head = {0, play->response.data, play->response.size};
    uint64_t numbers[2];
    Frame frame;

    if (play->error.code)
        require_printable(&play->error);
    /* Whatever the client has said, the agent gets only frames. */
    for (int r = 0; r != -EAGAIN; r = frame_take(&play->heard, &frame))
        require(r >= 0);
    if (frame_take_numbers(&head, numbers, COUNT(numbers)) < 0)
        return;
    require(play->output.size <= numbers[1]);
    /* What a worker writes itself is text, whatever the guest's names are. */
    for (const char *text; !strstr(play->method, "port.") && (text = frame_take_string(&head));)
        if (streq(text, "application/json") || streq(text, "text/event-stream"))
            require(text_is_utf8(buffer_text(&play->output), play->output.size));
}

/* A watcher outlives the job that has made it. */
static void use_watcher(const Buffer *named) {
    static const char *const methods[] = {"envd.watcher_poll", "envd.watcher_remove"};

    for (size_t i = 0; i < COUNT(methods); i++) {
        AUTO_PLAY Play play = {methods[i], .turn_count = 1};
        fields_add(&play.head, "POST", "");
        fields_add(&play.head, "Content-Type", "application/json");
        buffer_append(&play.body, named->data, named->size);
        frame_put_record(&play.turns[0], i == 0 ? FRAME_ENTRY : FRAME_DONE, NUMBERS(0, 0, 0, 0),
                         (const char *const[]){"/", "", "", "", NULL});
        play_run(&play);
        check_outcome(&play);
        require(i == 0 || !play.error.code);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Frame input = {0, (const char *)data, size};
    AUTO_BUFFER Buffer job = {0};
    AUTO_PLAY Play play = {.goes_on = true};

    /* A byte of flags, the name, and after a space the tool's verb. */
    take_part(&input, &job);
    take_part(&input, &play.head);
    take_part(&input, &play.body);
    while (input.size > 0 && play.turn_count < TURNS_MAX)
        take_part(&input, &play.turns[play.turn_count++]);
    if (job.size < 2 || job.size > 64 || !is_printable(&play.head))
        return 0;
    unsigned flags = (uint8_t)job.data[0];
    char *verb = buffer_text(&job) + 1;
    text_sanitize(verb);
    play.method = strsep(&verb, " ");
    if (is_operation(play.method) != (play.head.size == 0))
        return 0;

    play.params = params_for(flags, verb);
    if (flags & REPEATED)
        play.answers = JSON_PACK(
            {"command.prepare", JSON_PACK({"pid", json_int(7)}, {"started", json_int(1)})});
    play.upgrades = flags & UPGRADES;
    play.unfinished = flags & UNFINISHED;
    play.piece = flags & IN_PIECES ? 3 + play.body.size / 32 : 0;
    play_run(&play);
    check_outcome(&play);
    if (streq(play.method, "envd.watcher_create") && !play.error.code)
        use_watcher(&play.output);
    return 0;
}
