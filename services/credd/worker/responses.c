/* Keeps secrets out of a server's responses: finds from the heads how a body is to be read, and
 * makes the response's head describe what the guest will get. */
#include "services/credd/worker/responses.h"

#include "libipc/loop.h"
#include "services/common/relay/refetch.h"
#include "services/credd/worker/body.h"

/* For a stream to go on, before what is hardly a secret is passed on. */
#define QUIET (20 * MSEC)

typedef struct Filter {
    Body body;
    Ranges asked;
    bool withheld; /* the server has been asked for the whole file instead */
    int64_t received;
    sd_event_source *timer;
} Filter;

static Masks masks;

void responses_mask(const char *text) {
    masks_add(&masks, text);
}

void responses_unmask_all(void) {
    masks_done(&masks);
}

/* Requests */

/* Ranges in other units, such as a list's items, are the server's business. */
static void widen_range(Exchange *exchange, Filter *filter) {
    Fields *fields = &exchange->request.fields;
    /* Azure's own field takes precedence there. */
    const char *name = fields_get(fields, "x-ms-range") ? "x-ms-range" : "Range";
    bool refetches = fields_get(fields, REFETCH_FIELD);

    if (refetches)
        fields_remove(fields, REFETCH_FIELD);

    const char *value = fields_get(fields, name);
    if (!value || strncasecmp(value, "bytes", strlen("bytes")) != 0 ||
        !field_lists("GET, POST, QUERY", exchange->method))
        return;

    bool valid = ranges_parse(value, &filter->asked) >= 0;
    fields_remove(fields, "Range");
    fields_remove(fields, name);
    filter->withheld = refetches;
    if (valid && !refetches) {
        AUTO_FREE char *wider = ranges_widen(&filter->asked, masks.reach);
        fields_add(fields, name, wider);
    } else if (fields_get(fields, "If-Range")) {
        /* The server will not check that condition, so the guest gets the whole file. */
        ranges_done(&filter->asked);
    }
}

/* A response that is not compressed keeps its length, and costs less to read. */
void responses_prepare(Exchange *exchange) {
    Fields *fields = &exchange->request.fields;
    Filter *filter = exchange->userdata = NEW(Filter);

    filter->body.masks = &masks;
    widen_range(exchange, filter);
    fields_remove(fields, "Accept-Encoding");
    fields_remove(fields, "Sec-WebSocket-Extensions");
    fields_remove(fields, "grpc-accept-encoding");
    fields_add(fields, "Accept-Encoding", "identity");
}

/* Heads */

static void mask_fields(Fields *fields) {
    if (fields->size > 0)
        masks_apply(&masks, fields->data, fields->size);
}

static int refuse_coding(const char *field, Error *error) {
    return ERROR_SET(error, ERR_INTERNAL,
                     "the server has answered with a %s that is not known, so a secret in the "
                     "response could not be masked; gzip, deflate, zstd and br are read",
                     field);
}

static bool is_word(const char *text, size_t length, const char *word) {
    return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

/* Removes the fields of that name, and returns how many codings they list, in their order. Some
 * stores repeat "aws-chunked" from an upload, whose chunks they have undone. */
static int take_codings(Fields *fields, const char *name, int *ret, int most) {
    bool found = false;
    int count = 0;

    FIELDS_EACH (field, fields) {
        if (strcasecmp(field.name, name) != 0)
            continue;
        found = true;
        for (const char *at = field.value; *(at += strspn(at, ", \t")); at += strcspn(at, ", \t")) {
            size_t length = strcspn(at, ", \t");
            if (is_word(at, length, "identity") || is_word(at, length, "aws-chunked"))
                continue;
            if (count == most || (ret[count++] = coding_parse(at, length)) < 0)
                return -ENOTSUP;
        }
    }
    if (found)
        fields_remove(fields, name);
    return count;
}

/* These are about the bytes that the server sent. */
static void remove_digests(Fields *fields) {
    fields_remove(fields, "Content-MD5");
    fields_remove(fields, "Content-Digest");
    fields_remove(fields, "x-amz-checksum-*");
}

static int read_codings(Exchange *exchange, Body *body, Error *error) {
    Flow *response = &exchange->response;
    int codings[BODY_CODINGS_MAX];

    int count = take_codings(&response->fields, "Content-Encoding", codings, BODY_CODINGS_MAX);
    if (count < 0 && exchange_response_has_body(exchange) && response->length != 0)
        return refuse_coding("Content-Encoding", error);
    if (count <= 0 || response->length == 0)
        return 0;
    while (count > 0)
        body->decoders[body->decoder_count++] = decoder_new((Coding)codings[--count]);
    response->length = -1;
    remove_digests(&response->fields);
    fields_remove(&response->fields, "Repr-Digest");
    fields_remove(&response->fields, "Digest");
    fields_remove(&response->fields, "Accept-Ranges");
    return 0;
}

static int read_extensions(Fields *fields, Body *body, Error *error) {
    static const char name[] = "Sec-WebSocket-Extensions";

    body->framing = FRAMING_WEBSOCKET;
    FIELDS_EACH (field, fields) {
        if (strcasecmp(field.name, name) != 0 || !*field.value)
            continue;
        if (body->websocket.inflater || strchr(field.value, ',') ||
            !field_lists(field.value, "permessage-deflate"))
            return ERROR_SET(error, ERR_INTERNAL,
                             "the server uses a WebSocket extension other than permessage-deflate, "
                             "so a secret in its messages could not be masked");
        body->websocket.inflater = decoder_new(CODING_RAW_DEFLATE);
    }
    fields_remove(fields, name);
    return 0;
}

static int read_grpc(Flow *response, Body *body, Error *error) {
    const char *type = fields_get(&response->fields, "Content-Type");
    bool is_connect = type && after_prefix(type, "application/connect+");
    const char *name = is_connect ? "connect-content-encoding" : "grpc-encoding";

    if (!is_connect && !(type && after_prefix(type, "application/grpc")) &&
        !fields_get(&response->fields, name))
        return 0;
    body->framing = FRAMING_GRPC;
    body->grpc.coding = -1;

    int count = take_codings(&response->fields, name, &body->grpc.coding, 1);
    if (count > 0)
        response->length = -1;
    return count < 0 ? refuse_coding(name, error) : 0;
}

static void set_status(Exchange *exchange, int status) {
    if (status != exchange->status)
        free(TAKE(exchange->phrase));
    exchange->status = status;
}

static bool cut_ranges(Exchange *exchange, Filter *filter, const Extent *extent) {
    Flow *response = &exchange->response;
    Body *body = &filter->body;

    if (ranges_resolve(&filter->asked, extent, masks.reach) < 0)
        return false;
    body->ranges = filter->asked;
    body->framing = FRAMING_NONE;
    filter->asked = (Ranges){0};
    remove_digests(&response->fields);
    set_status(exchange, ranges_describe(&body->ranges, &response->fields, &response->length));
    if (body->ranges.count == 0)
        exchange_cut_response(exchange);
    return true;
}

/* Takes a 206, and returns false if its edges might cut a secret, or it cannot be decoded. */
static bool read_slice(Exchange *exchange, Filter *filter, const Extent *extent) {
    Flow *response = &exchange->response;
    bool decodes = response->length != exchange->server_length || filter->body.decoder_count > 0;
    bool is_extent = response->length < 0 || response->length == extent->last + 1 - extent->first;

    if (decodes && extent_is_whole(extent)) {
        fields_remove(&response->fields, "Content-Range");
        set_status(exchange, 200);
        return true;
    }
    /* The answer to an upload may say which bytes have arrived, without having them. */
    if (filter->asked.count == 0)
        return extent_is_whole(extent) || !is_extent;
    return !decodes && is_extent && cut_ranges(exchange, filter, extent);
}

/* Some APIs answer with 206 for a page of a list. */
static bool is_in_bytes(const Fields *fields) {
    const char *range = fields_get(fields, "Content-Range");
    const char *type = fields_get(fields, "Content-Type");

    return (range && strcasestr(range, "bytes")) || (type && strcasestr(type, "byteranges"));
}

/* Returns false if the whole file must be fetched instead. The extent may be NULL. */
static bool read_part(Exchange *exchange, Filter *filter, const Extent *extent) {
    int64_t length = exchange->response.length;
    bool wanted = filter->asked.count > 0;

    /* The server may have measured the range against a compressed file. */
    if (exchange->status == 416)
        return !wanted || filter->withheld;
    if (extent && (exchange->status == 206 || (exchange->status == 200 && wanted)))
        return read_slice(exchange, filter, extent);
    if (exchange->status == 206)
        return !wanted && !is_in_bytes(&exchange->response.fields);
    if (exchange->status == 200 && wanted && filter->withheld && length >= 0)
        return cut_ranges(exchange, filter, &(Extent){0, length - 1, length});
    return true;
}

static void refuse_part(Exchange *exchange) {
    exchange_cut_response(exchange);
    buffer_done(&exchange->response.fields);
    fields_add(&exchange->response.fields, REFETCH_FIELD, "1");
    exchange_refuse(exchange, 502,
                    "egress failed: the server has answered with a part of a file, in which a "
                    "secret could not be masked; ask for all of it, or use Range with GET");
}

int responses_check_head(Exchange *exchange, Error *error) {
    Flow *response = &exchange->response;
    Filter *filter = exchange->userdata;
    const char *range = fields_get(&response->fields, "Content-Range");
    Extent extent;
    bool has_extent = range && extent_parse(range, &extent) >= 0;

    if (exchange->status == 101 ? read_extensions(&response->fields, &filter->body, error) < 0
                                : read_codings(exchange, &filter->body, error) < 0 ||
                                      read_grpc(response, &filter->body, error) < 0)
        return -ENOTSUP;
    mask_fields(&response->fields);
    if (exchange->phrase)
        masks_apply(&masks, exchange->phrase, strlen(exchange->phrase));
    if (exchange_response_has_body(exchange) &&
        !read_part(exchange, filter, has_extent ? &extent : NULL))
        refuse_part(exchange);
    return 0;
}

/* Bodies */

static int on_quiet(sd_event_source *source, uint64_t now, void *userdata) {
    Exchange *exchange = userdata;
    Filter *filter = exchange->userdata;

    /* While the guest does not read, the silence is of its making and not the server's. */
    if (exchange->response.body.size > 0) {
        loop_timer(&filter->timer, QUIET, on_quiet, exchange);
    } else {
        body_relax(&filter->body, &exchange->response.body);
        exchange_push(exchange);
    }
    return 0;
}

int responses_filter(Exchange *exchange, const char *data, size_t size) {
    Flow *response = &exchange->response;
    Filter *filter = exchange->userdata;
    Body *body = &filter->body;

    filter->received += (int64_t)size;
    if (response->ended)
        mask_fields(&response->trailers);

    int r =
        body_feed(body, data, size, response->ended || filter->received == exchange->server_length,
                  &response->body);
    if (filter->withheld && body->ranges.count > 0 && ranges_are_served(&body->ranges))
        exchange_cut_response(exchange);
    /* The rest of a body whose length is known is on its way. */
    if (r == 0 && body_holds_back(body) && exchange->server_length < 0)
        loop_timer(&filter->timer, QUIET, on_quiet, exchange);
    else
        loop_cancel(&filter->timer);
    return r;
}

void responses_end(Exchange *exchange) {
    AUTO_FREE Filter *filter = exchange->userdata;

    if (!filter)
        return;
    loop_cancel(&filter->timer);
    body_done(&filter->body);
    ranges_done(&filter->asked);
}
