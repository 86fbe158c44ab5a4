/* What credd's worker does to a request: places.c, pushes.c and aws.c. */
#include "services/common/secret.h"
#include "services/credd/worker/aws.h"
#include "services/credd/worker/places.h"
#include "services/credd/worker/pushes.h"
#include "tests/unit/support.h"

#define OLD "1111111111111111111111111111111111111111"
#define NEW_ID "2222222222222222222222222222222222222222"
#define NONE "0000000000000000000000000000000000000000"

typedef bool (*Setter)(const char *, size_t, const char *, const char *, Buffer *);

static void assert_sets(Setter set, const char *text, const char *value, const char *expected) {
    AUTO_BUFFER Buffer out = {0};

    assert_int_equal(set(text, strlen(text), "key", value, &out),
                     strstr(text, "key=" SECRET_PLACEHOLDER) ||
                         strstr(text, "y\":\"" SECRET_PLACEHOLDER));
    /* The margins around a secret in JSON. */
    int margins = 0;
    AUTO_FREE char *margin = text_format("%256s", "");
    for (char *at; (at = strstr(buffer_text(&out), margin)); out.size -= 256, margins++)
        memmove(at, at + 256, strlen(at + 256));
    assert_int_equal(margins, set == json_set ? 2 : 0);
    assert_string_equal(buffer_text(&out), expected);
}

static void a_form_gets_the_value_first_and_keeps_the_rest(void **state) {
    assert_sets(form_set, "", "a&b=c d", "key=a%26b%3Dc%20d");
    assert_sets(form_set, "x=%zz&key=1&%6bey&keys=2+3", "v", "key=v&x=%zz&keys=2+3");
    assert_sets(form_set, "x=" SECRET_PLACEHOLDER, "v", "key=v&x=" SECRET_PLACEHOLDER);
    assert_sets(form_set, "key=" SECRET_PLACEHOLDER "a&x", "v", "key=v&x");
    assert_sets(form_set, "key=1&x=2&key=3", NULL, "x=2");
}

static void json_gets_the_value_first_and_keeps_the_rest(void **state) {
    assert_sets(json_set, " { } ", "a\"b", "{\"key\":\"a\\\"b\"} ");
    assert_sets(json_set,
                "{\"n\": 123456789012345678901234567890, \"\\u006bey\": {\"a\": [\"},\"]}}", "v",
                "{\"key\":\"v\",\"n\": 123456789012345678901234567890}");
    assert_sets(json_set, "{\"key\":\"" SECRET_PLACEHOLDER "a\",\"in\":{\"key\":1}}", "v",
                "{\"key\":\"v\",\"in\":{\"key\":1}}");
    /* A string that is left open cannot take the value in. */
    assert_sets(json_set, "{\"note\":\"see ", "v", "{\"key\":\"v\",\"note\":\"see ");
    assert_false(json_begins_as_object("[{}]", 4));
}

static int check_push(const char *command, const char *rest, Buffer *refusal) {
    AUTO_JSON json_object *patterns = json_tokener_parse("[\"agent/*\", \"refs/tags/try-*\"]");
    AUTO_FREE char *text = text_format("%04zx%s%s", strlen(command) + 4, command, rest);

    return push_check(text, strlen(text), patterns, refusal);
}

static void a_push_changes_only_the_refs_that_are_allowed(void **state) {
    static const struct {
        const char *command, *rest;
        int result;
    } cases[] = {
        {OLD " " NEW_ID " refs/heads/agent/a/b\n", "0000PACK", 0},
        {NONE " " NEW_ID " refs/tags/try-1", "0000", 0},
        {"shallow " OLD, "0000", 0},
        {OLD " " NEW_ID " refs/heads/agent/a", "00", -EAGAIN},
        {OLD " " NEW_ID " refs/heads/main", "0000", -EACCES},
        {OLD " " NEW_ID " refs/tags/agent/a", "0000", -EACCES},
        {OLD " " NONE " refs/heads/agent/a", "0000", -EACCES},
        {OLD " " NEW_ID " refs/heads/agent/a", "0065" OLD " " NEW_ID " refs/heads/main0000",
         -EACCES},
        {OLD " " NEW_ID " refs/heads/agent/../main", "0000", -EPROTO},
        {OLD " " NEW_ID " refs/heads/agent/a refs/heads/main", "0000", -EPROTO},
        {OLD " " NEW_ID " refs/heads/agent/a", "0001", -EPROTO},
        {"push-cert", "0000", -EPROTO},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_BUFFER Buffer refusal = {0};
        assert_int_equal(check_push(cases[i].command, cases[i].rest, &refusal), cases[i].result);
        assert_int_equal(refusal.size > 0, cases[i].result == -EACCES);
    }
}

/* The example in Amazon's "Signature calculation: transferring payload in multiple chunks". */
static void chunks_are_signed_as_in_amazons_example_however_they_arrive(void **state) {
    static const struct {
        size_t size;
        const char *signature;
    } parts[] = {
        {65536, "ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648"},
        {1024, "0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497"},
        {0, "b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9"},
    };
    CLEANUP(aws_chunks_done) AwsChunks chunks = {0};
    AUTO_BUFFER Buffer given = {0};
    AUTO_BUFFER Buffer wanted = {0};
    AUTO_BUFFER Buffer out = {0};
    Error error;

    for (size_t i = 0; i < COUNT(parts); i++) {
        AUTO_FREE char *data = must(calloc(parts[i].size + 1, 1));
        memset(data, 'a', parts[i].size);
        buffer_printf(&given, "%zx;chunk-signature=%064d\r\n%s\r\n", parts[i].size, 0, data);
        buffer_printf(&wanted, "%zx;chunk-signature=%s\r\n%s\r\n", parts[i].size,
                      parts[i].signature, data);
    }
    signer_begin(&chunks.signer, "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "20130524T000000Z",
                 "us-east-1", "s3");
    TEXT_COPY(chunks.signer.signature,
              "4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9");
    for (size_t at = 0; at < given.size; at += 7) {
        assert_true(aws_chunks_finish(&chunks, &out, &error) < 0 || chunks.has_ended);
        assert_int_equal(
            aws_chunks_feed(&chunks, given.data + at, MIN_OF(given.size - at, 7), &out, &error), 0);
    }
    assert_int_equal(aws_chunks_finish(&chunks, &out, &error), 0);
    assert_string_equal(buffer_text(&out), buffer_text(&wanted));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_form_gets_the_value_first_and_keeps_the_rest),
        cmocka_unit_test(json_gets_the_value_first_and_keeps_the_rest),
        cmocka_unit_test(a_push_changes_only_the_refs_that_are_allowed),
        cmocka_unit_test(chunks_are_signed_as_in_amazons_example_however_they_arrive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
