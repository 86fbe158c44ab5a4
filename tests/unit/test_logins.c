/* What credd's workers read of SSH and PostgreSQL, and the options of each kind of secret. */
#include "services/credd/kinds.h"
#include "services/credd/worker/logins/pg_wire.h"
#include "services/credd/worker/logins/ssh_words.h"
#include "tests/unit/support.h"

/* Takes JSON with ' for ". */
static json_object *parsed(const char *json) {
    AUTO_FREE char *text = must(strdup(json));

    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    return must(json_tokener_parse(text));
}

static void only_what_git_sends_counts_as_its_command(void **state) {
    static const char *const others[] = {
        "git-upload-pack a",        "git-upload-pack 'a' 'b'",  "git-upload-pack 'a';id",
        "git-upload-pack '--help'", "git-upload-pack 'a/../b'", "git-upload-pack 'a'\\''b'",
        "git-upload-pack 'a b'",    "git-upload-pack ''",       "git-upload-packs 'a'",
        "git-upload-pack 'a'\nid",  " git-upload-pack 'a'",     "git-upload-pack 'a",
    };
    AUTO_JSON json_object *git = ssh_describe_command("git-receive-pack '~me/a.git'");

    assert_string_equal(json_string(git, "git"), "git-receive-pack");
    assert_string_equal(json_string(git, "repository"), "~me/a.git");
    for (size_t i = 0; i < COUNT(others); i++) {
        AUTO_JSON json_object *wish = ssh_describe_command(others[i]);
        assert_null(json_member(wish, "git"));
    }
}

static void a_command_that_is_shortened_or_cleaned_equals_no_other(void **state) {
    AUTO_FREE char *lengthy = repeated('a', 5000);
    const char *const commands[] = {"id\nreboot", "id\x7f", lengthy};

    for (size_t i = 0; i < COUNT(commands); i++) {
        AUTO_JSON json_object *wish = ssh_describe_command(commands[i]);
        assert_contains(json_string(wish, "command"), "\u2026");
    }
}

static void a_pin_is_a_whole_word_and_puts_its_algorithm_first(void **state) {
    AUTO_JSON json_object *pins = parsed("['a.test ssh-rsa AAAAkey note','SHA256:print']");
    AUTO_FREE char *algorithms = ssh_host_key_algorithms(pins);

    assert_true(ssh_is_pinned(pins, "AAAAkey", "SHA256:other"));
    assert_true(ssh_is_pinned(pins, "AAAAother", "SHA256:print"));
    assert_false(ssh_is_pinned(pins, "AAAAke", "SHA256:prin"));
    assert_non_null(after_prefix(algorithms, "rsa-sha2-512,rsa-sha2-256,ssh-ed25519,"));
}

static int parse_startup(const char *data, size_t size, json_object **ret) {
    AUTO_FREE char *copy = exact_copy(data, size);

    return pg_parse_startup(copy, size, ret);
}

static void a_startup_message_is_read_as_the_server_reads_it(void **state) {
    AUTO_JSON json_object *parameters = NULL;

    assert_int_equal(parse_startup(BYTES("\0\3\0\0"), &parameters), -EPROTO);
    assert_int_equal(parse_startup(BYTES("\0\2\0\0\0"), &parameters), -EPROTO);
    assert_int_equal(parse_startup(BYTES("\0\3\0\0user\0"), &parameters), -EPROTO);
    assert_int_equal(parse_startup(BYTES("\0\3\0\0user\0a\0"), &parameters), -EPROTO);
    assert_int_equal(parse_startup(BYTES("\0\3\0\0\0user\0a\0\0"), &parameters), -EPROTO);
    assert_int_equal(parse_startup(BYTES("\0\3\0\2user\0a\0user\0b\0x\0\0\0"), &parameters), 0);
    assert_string_equal(json_text(parameters), "{\"user\":\"b\",\"x\":\"\"}");
}

static void a_message_is_taken_only_whole_and_within_bounds(void **state) {
    AUTO_BUFFER Buffer whole = {0};
    AUTO_BUFFER Buffer in = {0};
    AUTO_BUFFER Buffer out = {0};
    char type = 0;

    pg_add_error(&whole, "28000", "no");
    for (size_t i = 0; i < whole.size; i++) {
        assert_int_equal(pg_take_message(&in, &type, &out), -EAGAIN);
        buffer_append(&in, whole.data + i, 1);
    }
    assert_int_equal(pg_take_message(&in, &type, &out), 0);
    assert_int_equal(type, 'E');
    assert_string_equal(pg_error_field(&out, 'M'), "no");
    buffer_append(&in, BYTES("R\0\1\0\0"));
    assert_int_equal(pg_take_message(&in, &type, &out), -EPROTO);
}

static void options_that_do_not_suit_a_kind_are_refused_by_name(void **state) {
#define OAUTH "'oauth-client','options':{'client_id':'a',"
#define APP "'github-app','options':{'app_id':'1','installation':'2',"
    static const char *const cases[][2] = {
        {OAUTH "'token_url':'https://a.test/token'}", NULL},
        {OAUTH "'token_url':'http://a.test/token'}", "token_url"},
        {OAUTH "'token_url':'https://a.test/a b'}", "token_url"},
        {OAUTH "'token_url':'https://a.test/\\r\\nA:b'}", "token_url"},
        {OAUTH "'token_url':'https://me@a.test/'}", "token_url"},
        {OAUTH "'token_url':'https://a.test','client_auth':'jwt'}", "basic or post"},
        {OAUTH "'token_url':'https://a.test','user':'me'}", "user"},
        {APP "'repositories':['a/b','A/c'],'permissions':{'issues':'read'}}", NULL},
        {APP "'repositories':['a/b','other/c']}", "the same owner"},
        {APP "'repositories':['a/b'],'permissions':{'issues':true}}", "read, write or admin"},
        {"'gcp','options':{'scope':'a','audience':'b'}", "give one"},
        {"'aws','options':{'access_key_id':'A','external_id':'b'}", "role_arn"},
        {"'identity'", "audience"},
        {"'ssh','options':{'user':'git','host_keys':['yes']}", "ssh-keyscan"},
        {"'header','options':{'from':'vault:a/b#c','vault_url':'https://a.test'}", NULL},
        {"'header','options':{'from':'vault:a?b#c','vault_url':'https://a.test'}", "PATH#FIELD"},
        {"'identity','options':{'audience':'a','from':'vault:a#b'}", "it has no value"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *text = text_format("{'kind':%s}", cases[i][0]);
        AUTO_JSON json_object *entry = parsed(text);
        Error error = {0};
        if ((kind_check_options(entry, &error) < 0) != (cases[i][1] != NULL))
            fail_msg("%s: %s", text, error.message);
        assert_contains(error.message, cases[i][1] ? cases[i][1] : "");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_git_sends_counts_as_its_command),
        cmocka_unit_test(a_command_that_is_shortened_or_cleaned_equals_no_other),
        cmocka_unit_test(a_pin_is_a_whole_word_and_puts_its_algorithm_first),
        cmocka_unit_test(a_startup_message_is_read_as_the_server_reads_it),
        cmocka_unit_test(a_message_is_taken_only_whole_and_within_bounds),
        cmocka_unit_test(options_that_do_not_suit_a_kind_are_refused_by_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
