/* A guest's request, as credd's worker reads it to add a secret. The first byte chooses the reader.
 * The secret stays the first member, and signing chunks changes no length. */
#include "services/credd/worker/aws.h"
#include "services/credd/worker/places.h"
#include "services/credd/worker/pushes.h"
#include "tests/fuzz/fuzz.h"

static void sign_head(const char *text, size_t size) {
    AUTO_FREE char *copy = must(strndup(text, size));
    AUTO_BUFFER Fields fields = {0};
    char *rest = copy;
    const char *target = strsep(&rest, "\n");
    Signer signer;

    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, ":");
        fields_add(&fields, name, line ? line : "");
    }
    const AwsRequest request = {"PUT", "a.test", target, &fields, &(Buffer){0}, "20300131T120000Z"};
    if (aws_sign(&request, "ID", "secret", &signer, &(Error){0}) >= 0)
        require(
            after_prefix(fields_get(&fields, "Authorization"), SIGV4_ALGORITHM " Credential=ID/"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CLEANUP(aws_chunks_done) AwsChunks chunks = {0};
    AUTO_JSON json_object *patterns = json_tokener_parse("[\"agent/*\"]");
    AUTO_BUFFER Buffer out = {0};
    Error error;

    if (size-- == 0)
        return 0;
    const char *text = (const char *)data + 1;
    if (data[0] == 'f') {
        form_set(text, size, "key", "v", &out);
        require(streq(buffer_text(&out), "key=v") || after_prefix(out.data, "key=v&"));
    } else if (data[0] == 'j' && json_begins_as_object(text, size)) {
        json_set(text, size, "key", "v", &out);
        require(after_prefix(buffer_text(&out) + 1 + strspn(out.data + 1, " "), "\"key\":\"v\" "));
    } else if (data[0] == 'p') {
        bool refused = push_check(text, size, patterns, &out) == -EACCES;
        require(refused == (out.size > 0));
    } else if (data[0] == 'h') {
        sign_head(text, size);
    } else if (aws_chunks_feed(&chunks, text, size / 2, &out, &error) >= 0 &&
               aws_chunks_feed(&chunks, text + size / 2, size - size / 2, &out, &error) >= 0 &&
               aws_chunks_finish(&chunks, &out, &error) >= 0) {
        require(out.size == size);
    }
    return 0;
}
