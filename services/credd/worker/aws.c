/* Signs a guest's request to AWS again, with the real key. Only the region and the service are
 * taken from the guest's own signature. */
#include "services/credd/worker/aws.h"

#include <ctype.h>

#include "services/common/http.h"
#include "services/common/id.h"
#include "services/common/string_list.h"
#include "services/credd/worker/places.h"

#define REFUSE(error, ...) ERROR_SET(error, ERR_DENIED, __VA_ARGS__)
#define PAYLOAD_FIELD "X-Amz-Content-Sha256"
#define SIGNED_CHUNKS "STREAMING-" SIGV4_ALGORITHM "-PAYLOAD"
#define CHUNK_MARK ";chunk-signature="
#define TRAILER_MARK "x-amz-trailer-signature:"
#define SIGNATURE_LENGTH (DIGEST_TEXT_SIZE - 1)
#define CHUNK_MAX (4 * MIB)
#define CHUNK_HEAD_MAX 128
#define TRAILERS_MAX (4 * KIB)

/* The head */

bool aws_needs_body(const Fields *fields) {
    return !fields_get(fields, PAYLOAD_FIELD);
}

/* As in [BUCKET.]SERVICE[.REGION].amazonaws.com. A region's name ends in a digit, after a dash. */
char *aws_scope_of_host(const char *host, const char *service) {
    const char *end = strstr(host, ".amazonaws.com");
    AUTO_FREE char *labels = text_format(".%.*s", end ? (int)(end - host) : 0, host);
    const char *region = "us-east-1";
    char *last = strrchr(labels, '.');

    if (last > labels && strchr(last, '-') && isdigit((unsigned char)last[strlen(last) - 1])) {
        region = last + 1;
        *last = '\0';
        last = strrchr(labels, '.');
    }
    return text_format(SIGV4_ALGORITHM " Credential=any/any/%s/%s/aws4_request", region,
                       last[1] ? last + 1 : service);
}

static bool is_name(const char *text) {
    return text && *text && strlen(text) <= SIGV4_NAME_MAX && !text[strspn(text, TAG_LETTERS)];
}

/* The copy is of ALGORITHM Credential=KEY/DAY/REGION/SERVICE/aws4_request, ... */
static int read_scope(char *copy, const char **ret_region, const char **ret_service, Error *error) {
    char *rest = after_prefix(copy, SIGV4_ALGORITHM " ") ? strstr(copy, "Credential=") : NULL;

    strsep(&rest, "/");
    strsep(&rest, "/");
    *ret_region = strsep(&rest, "/");
    *ret_service = strsep(&rest, "/");
    return is_name(*ret_region) && is_name(*ret_service)
               ? 0
               : REFUSE(error, "a request with a secret of the kind aws must be signed with "
                               "" SIGV4_ALGORITHM " in its Authorization header, by any key");
}

static int compare_texts(const void *a, const void *b) {
    const char *first = *(char *const *)a;
    const char *second = *(char *const *)b;

    return strcmp(first, second);
}

static void add_normalized(const char *text, size_t size, Buffer *out) {
    AUTO_FREE char *decoded = http_decode(text, size, true);

    percent_encode(decoded ? decoded : text, decoded ? strlen(decoded) : size, "", out);
}

/* A space between name and value sorts before any character that a name has. */
static void add_query(const char *query, Buffer *out) {
    AUTO_STRINGS Strings pairs = {0};

    for (size_t size; *query; query += size + (query[size] == '&')) {
        AUTO_BUFFER Buffer pair = {0};
        size_t name = strcspn(query, "=&");

        if ((size = strcspn(query, "&")) == 0)
            continue;
        add_normalized(query, name, &pair);
        buffer_add(&pair, " ");
        add_normalized(query + name + (name < size), size - name - (name < size), &pair);
        STRINGS_ADD(&pairs, buffer_text(&pair));
    }
    if (pairs.count > 0)
        qsort(pairs.items, pairs.count, sizeof(char *), compare_texts);
    for (size_t i = 0; i < pairs.count; i++) {
        *strchr(pairs.items[i], ' ') = '=';
        buffer_add(out, i ? "&" : "");
        buffer_add(out, pairs.items[i]);
    }
}

static bool is_signed(const char *name) {
    return strncasecmp(name, "x-amz-", strlen("x-amz-")) == 0 ||
           strcasecmp(name, "content-type") == 0 || strcasecmp(name, "content-md5") == 0;
}

static void add_values(const Fields *fields, const char *name, Buffer *out) {
    bool first = true;

    FIELDS_EACH (field, fields) {
        if (strcasecmp(field.name, name) != 0)
            continue;
        buffer_add(out, first ? "" : ",");
        first = false;
        for (const char *at = field.value; *at;) {
            size_t size = strcspn(at, " \t");
            buffer_append(out, at, size);
            at += size + strspn(at + size, " \t");
            buffer_add(out, *at ? " " : "");
        }
    }
}

static void add_headers(const AwsRequest *request, Buffer *out, Buffer *list) {
    AUTO_STRINGS Strings names = {0};

    STRINGS_ADD(&names, "host");
    FIELDS_EACH (field, request->fields) {
        if (!is_signed(field.name))
            continue;
        STRINGS_ADD(&names, field.name);
        for (char *at = names.items[names.count - 1]; *at; at++)
            *at = (char)tolower((unsigned char)*at);
    }
    qsort(names.items, names.count, sizeof(char *), compare_texts);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (i > 0 && streq(name, names.items[i - 1]))
            continue;
        buffer_add(list, i ? ";" : "");
        buffer_add(list, name);
        buffer_add(out, name);
        buffer_add(out, ":");
        buffer_add(out, streq(name, "host") ? request->authority : "");
        add_values(request->fields, name, out);
        buffer_add(out, "\n");
    }
}

static void add_canonical(const AwsRequest *request, bool is_s3, Buffer *out, Buffer *list) {
    size_t path = strcspn(request->target, "?");
    char digest[DIGEST_TEXT_SIZE];

    buffer_add(out, request->method);
    buffer_add(out, "\n");
    /* Every service but S3 has the path escaped a second time. */
    percent_encode(request->target, path, is_s3 ? "/%" : "/", out);
    buffer_add(out, "\n");
    add_query(request->target + path + (request->target[path] == '?'), out);
    buffer_add(out, "\n");
    add_headers(request, out, list);
    buffer_add(out, "\n");
    buffer_add(out, buffer_text(list));
    buffer_add(out, "\n");
    if (aws_needs_body(request->fields))
        digest_in_hex(request->body->size ? request->body->data : "", request->body->size, digest);
    buffer_add(out, aws_needs_body(request->fields) ? digest
                                                    : fields_get(request->fields, PAYLOAD_FIELD));
}

int aws_sign(const AwsRequest *request, const char *key_id, const char *secret, Signer *signer,
             Error *error) {
    Fields *fields = request->fields;
    const char *given = fields_get(fields, "Authorization");
    const char *payload = aws_needs_body(fields) ? "" : fields_get(fields, PAYLOAD_FIELD);
    bool has_chunks = streq(payload, SIGNED_CHUNKS) || streq(payload, SIGNED_CHUNKS "-TRAILER");
    AUTO_FREE char *copy = must(strdup(given ? given : ""));
    AUTO_BUFFER Buffer canonical = {0};
    AUTO_BUFFER Buffer list = {0};
    const char *region = NULL;
    const char *service = NULL;

    if (read_scope(copy, &region, &service, error) < 0)
        return -EACCES;
    if (request->by_wildcard && field_lists("sts, iam", service))
        return REFUSE(error,
                      "%s would give the guest credentials of its own, so a wildcard does "
                      "not cover it; bind the secret to that very host",
                      service);
    if (!has_chunks && after_prefix(payload, "STREAMING-AWS4"))
        return REFUSE(error, "a request whose body is a signed stream of events cannot be signed "
                             "again");
    /* The guest does not choose when a signature is valid, in case a server shows it one. */
    fields_remove(fields, "Authorization");
    fields_remove(fields, "X-Amz-Date");
    fields_remove(fields, "X-Amz-Security-Token");
    fields_add(fields, "X-Amz-Date", request->time);
    if (request->session_token && *request->session_token)
        fields_add(fields, "X-Amz-Security-Token", request->session_token);

    add_canonical(request, field_lists("s3, s3express, s3-object-lambda, s3-outposts", service),
                  &canonical, &list);
    signer_begin(signer, secret, request->time, region, service);
    AUTO_FREE char *authorization =
        signer_authorize(signer, key_id, buffer_text(&canonical), buffer_text(&list));
    fields_add(fields, "Authorization", authorization);
    return has_chunks;
}

/* Chunks */

static int malformed(Error *error) {
    return REFUSE(error, "the body is not in signed chunks of up to %d MiB",
                  (int)(CHUNK_MAX / MIB));
}

static void sign_chunk(Signer *signer, const char *data, size_t size, char *place) {
    char of_nothing[DIGEST_TEXT_SIZE];
    char digest[DIGEST_TEXT_SIZE];

    digest_text("", of_nothing);
    digest_in_hex(data, size, digest);
    AUTO_FREE char *text = text_format("%s\n%s\n%s", signer->signature, of_nothing, digest);
    signer_sign(signer, "-PAYLOAD", text);
    memcpy(place, signer->signature, SIGNATURE_LENGTH);
}

/* A chunk is SIZE;chunk-signature=SIGNATURE and its data, each on a line. The last has no data.
 * Returns its size, or 0 if it is not whole yet. */
static int take_chunk(AwsChunks *chunks) {
    char *text = buffer_text(&chunks->pending);
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    size_t head = digits + strlen(CHUNK_MARK) + SIGNATURE_LENGTH + 2;

    if (head > CHUNK_HEAD_MAX)
        return -EPROTO;
    if (chunks->pending.size < head)
        return 0;
    size_t size = strtoul(text, NULL, 16);
    if (digits == 0 || size > CHUNK_MAX || !after_prefix(text + digits, CHUNK_MARK) ||
        !after_prefix(text + head - 2, "\r\n"))
        return -EPROTO;
    size_t whole = head + (size > 0 ? size + 2 : 0);
    if (chunks->pending.size < whole)
        return 0;
    sign_chunk(&chunks->signer, text + head, size, text + digits + strlen(CHUNK_MARK));
    chunks->has_ended = size == 0;
    return (int)whole;
}

int aws_chunks_feed(AwsChunks *chunks, const char *data, size_t size, Buffer *out, Error *error) {
    int r = 0;

    buffer_append(&chunks->pending, data, size);
    while (!chunks->has_ended && (r = take_chunk(chunks)) > 0) {
        buffer_append(out, chunks->pending.data, (size_t)r);
        buffer_consume(&chunks->pending, (size_t)r);
    }
    return r < 0 || (chunks->has_ended && chunks->pending.size > TRAILERS_MAX) ? malformed(error)
                                                                               : 0;
}

int aws_chunks_finish(AwsChunks *chunks, Buffer *out, Error *error) {
    char *trailers = buffer_text(&chunks->pending);
    char *mark = strstr(trailers, TRAILER_MARK);
    AUTO_BUFFER Buffer lines = {0};
    char digest[DIGEST_TEXT_SIZE];

    if (!chunks->has_ended || (mark && strlen(mark) < strlen(TRAILER_MARK) + SIGNATURE_LENGTH))
        return malformed(error);
    if (mark) {
        for (const char *at = trailers; (at += strspn(at, "\r\n")) < mark;
             at += strcspn(at, "\r\n")) {
            buffer_append(&lines, at, strcspn(at, "\r\n"));
            buffer_add(&lines, "\n");
        }
        digest_text(buffer_text(&lines), digest);
        AUTO_FREE char *text = text_format("%s\n%s", chunks->signer.signature, digest);
        signer_sign(&chunks->signer, "-TRAILER", text);
        memcpy(mark + strlen(TRAILER_MARK), chunks->signer.signature, SIGNATURE_LENGTH);
    }
    buffer_append(out, trailers, chunks->pending.size);
    buffer_done(&chunks->pending);
    return 0;
}

void aws_chunks_done(AwsChunks *chunks) {
    signer_done(&chunks->signer);
    buffer_done(&chunks->pending);
}
