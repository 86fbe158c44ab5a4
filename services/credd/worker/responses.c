/* Keeps secrets out of a server's responses. */
#include "services/credd/worker/responses.h"

#include "libipc/loop.h"
#include "services/credd/worker/mask.h"

/* For a stream to go on, before its tail is passed on. */
#define QUIET (20 * MSEC)

/* Follows a server's WebSocket frames, only to know where each ends. */
typedef struct Frames {
    uint8_t header[10];
    size_t header_size;
    uint64_t left;
} Frames;

typedef struct Filter {
    MaskStream stream;
    Frames frames;
    sd_event_source *timer;
} Filter;

static Masks masks;

void responses_mask(const char *text) {
    masks_add(&masks, text);
}

void responses_prepare(Exchange *exchange) {
    Fields *fields = &exchange->request.fields;

    fields_remove(fields, "Accept-Encoding");
    fields_remove(fields, "Sec-WebSocket-Extensions");
    fields_remove(fields, "grpc-accept-encoding");
    fields_add(fields, "Accept-Encoding", "identity");
}

static void mask_fields(Fields *fields) {
    if (fields->size > 0)
        masks_apply(&masks, fields->data, fields->size);
}

int responses_check_head(Exchange *exchange, Error *error) {
    static const char *const codings[] = {"Content-Encoding", "grpc-encoding",
                                          "Sec-WebSocket-Extensions"};

    FIELDS_EACH (field, &exchange->response.fields)
        for (size_t i = 0; i < COUNT(codings); i++)
            if (strcasecmp(field.name, codings[i]) == 0 && *field.value &&
                strcasecmp(field.value, "identity") != 0 && exchange->response.length != 0 &&
                !streq(exchange->method, "HEAD") && exchange->status != 304)
                return ERROR_SET(error, "internal",
                                 "the server compressed its response though it was asked not to, "
                                 "so a secret in it could not be masked");
    mask_fields(&exchange->response.fields);
    if (exchange->phrase)
        masks_apply(&masks, exchange->phrase, strlen(exchange->phrase));
    return 0;
}

/* Returns whether the bytes end where a message does. */
static bool follow_frames(Frames *frames, const uint8_t *data, size_t size) {
    while (size > 0) {
        size_t skipped = MIN_OF(frames->left, size);
        frames->left -= skipped;
        data += skipped;
        size -= skipped;
        if (size == 0)
            break;

        frames->header[frames->header_size++] = *data++;
        size--;
        uint8_t length = frames->header[1] & 0x7f;
        size_t whole = frames->header_size < 2 || length < 126 ? 2 : length == 126 ? 4 : 10;
        if (frames->header_size < whole)
            continue;
        frames->left = whole == 2 ? length : 0;
        for (size_t i = 2; i < whole; i++)
            frames->left = frames->left << 8 | frames->header[i];
        frames->header_size = 0;
    }
    return frames->left == 0 && frames->header_size == 0;
}

static int on_quiet(sd_event_source *source, uint64_t now, void *userdata) {
    Exchange *exchange = userdata;
    Filter *filter = exchange->userdata;

    /* While the guest does not read, the silence is of its making and not the server's. */
    if (exchange->response.body.size > 0) {
        loop_timer(&filter->timer, QUIET, on_quiet, exchange);
    } else {
        mask_relax(&filter->stream, &masks, &exchange->response.body);
        exchange_push(exchange);
    }
    return 0;
}

void responses_filter(Exchange *exchange, const char *data, size_t size) {
    Flow *response = &exchange->response;
    Filter *filter = exchange->userdata ? exchange->userdata : NEW(Filter);

    exchange->userdata = filter;
    if (size == 0)
        mask_fields(&response->trailers);
    else
        mask_feed(&filter->stream, &masks, data, size, &response->body);

    if (size == 0 ||
        (exchange->status == 101 && follow_frames(&filter->frames, (const uint8_t *)data, size)))
        mask_flush(&filter->stream, &response->body);
    /* The rest of a body whose length is known is on its way. */
    if (mask_holds_back(&filter->stream) && response->length < 0 && exchange->status != 101)
        loop_timer(&filter->timer, QUIET, on_quiet, exchange);
    else
        loop_cancel(&filter->timer);
}

void responses_end(Exchange *exchange) {
    AUTO_FREE Filter *filter = exchange->userdata;

    if (!filter)
        return;
    loop_cancel(&filter->timer);
    mask_done(&filter->stream);
}
