/* The client's pure parts. */
#include <time.h>

#include "cli/base/human.h"
#include "cli/work/project_file.h"
#include "cli/work/remotes.h"
#include "services/common/buffer.h"
#include "services/common/tree_walk.h"
#include "tests/unit/support.h"

#define AUTO_PROJECT_FILE CLEANUP(project_file_done)

static void a_project_file_reads_the_same_however_it_was_saved(void **state) {
    static const char plain[] =
        "# a\nmemory: 2G\nallow: [a.test, GET b.test]\nauto_wake: false\nsecrets:\n"
        "env: {A: 010}\nsetup:\n- make\n- run: |\n    a\n    b\n  files: lock\n";

    for (int form = 0; form < 4; form++) {
        AUTO_PROJECT_FILE ProjectFile file = {0};
        AUTO_BUFFER Buffer text = {0};
        Error error = {0};

        buffer_add(&text, form == 1 ? "\xef\xbb\xbf" : form == 2 ? "\xff\xfe" : "");
        for (const char *at = plain; *at; at++) {
            buffer_add(&text, form == 3 && *at == '\n' ? "\r" : "");
            buffer_append(&text, (const char[]){*at, 0}, form == 2 ? 2 : 1);
        }
        assert_int_equal(project_file_parse("f", text.data, text.size, &file, &error), 0);
        assert_string_equal(file.options.values[OPTION_MEMORY], "2G");
        assert_string_equal(file.options.values[OPTION_AUTO_WAKE], "no");
        assert_string_equal(file.options.values[OPTION_ENV], "A=010");
        assert_int_equal(file.options.all[OPTION_ALLOW].count, 2);
        assert_string_equal(file.setup.items[1], "a\nb\n");
        assert_string_equal(file.setup_files.items[0], "lock");
    }
}

static void a_fault_in_a_project_file_has_its_line(void **state) {
    static const char *const cases[][2] = {
        {"\nprofile: a", "f:2: unknown key \"profile\"; the nearest is \"profiles\""},
        {"cpus: 1\ncpus: 2", "f:2: cpus is given twice"},
        {"\n\nmemory: 512", "f:3: memory:"},
        {"allow:\n- a.test\n- 'a b c'", "f:3: "},
        {"ports: [0]", "f:1: \"0\" is not a port"},
        {"dockerfile: /etc/passwd", "f:1: \"/etc/passwd\" is not a path within"},
        {"setup:\n- run: a\n  files: [a/../../b]", "f:3: \"a/../../b\" is not a path within"},
        {"setup:\n- echo a: b", "f:2: unknown key \"echo a\""},
        {"setup:\n- files: a", "f:2: this step has no"},
        {"template: a\ndockerfile: b", "f:2: give one of"},
        {"internet: maybe", "f:1: internet must be true or false"},
        {"env: [A=1]", "f:1: env must have"},
        {"env: {A: \"a\\0b\"}", "f:1: a variable's value must be"},
        {"setup: &a [*a]", "f:1: a command must be"},
        {"cpus: 1\n---\ncpus: 2", "f:3: the file must be one document"},
        {"env:\n\tA: 1", "f:2: found character that cannot start any token; indent with spaces"},
        {"cpus: 1\n# caf\xe9 au lait\n", "f:2: "},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_PROJECT_FILE ProjectFile file = {0};
        Error error = {0};

        if (project_file_parse("f", cases[i][0], strlen(cases[i][0]), &file, &error) >= 0 ||
            !after_prefix(error.message, cases[i][1]))
            fail_msg("%s gives: %s", cases[i][0], error.message);
    }
}

static void aliases_cannot_multiply_a_project_file(void **state) {
    AUTO_PROJECT_FILE ProjectFile file = {0};
    AUTO_FREE char *text = text_format("setup: [&a %050000d, *a, *a, *a, *a, *a]", 0);
    Error error = {0};

    assert_true(project_file_parse("f", text, strlen(text), &file, &error) < 0);
    assert_non_null(strstr(error.message, "aliases"));
}

static void a_remote_loses_its_credentials(void **state) {
    static const char *const cases[][2] = {
        {"https://a.test/b.git", "https://a.test/b.git"},
        {"https://token@a.test/b", "https://a.test/b"},
        {"https://me:p@s/s@a.test:8443/b?key=1", "https://a.test:8443/b"},
        {"ssh://git:secret@a.test/b", "ssh://git@a.test/b"},
        {"git@a.test:b.git", "git@a.test:b.git"},
        {"../local", NULL},
        {"file:///srv/b", NULL},
        {"ext::ssh -i key a.test", NULL},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *clean = remote_without_credentials(cases[i][0]);
        assert_string_equal(clean ? clean : "none", cases[i][1] ? cases[i][1] : "none");
    }
}

static void a_pattern_with_a_slash_is_for_the_whole_path(void **state) {
    AUTO_STRINGS Strings patterns = {0};

    STRINGS_ADD(&patterns, "*.o", "/top", "a/*/c", "cache/");
    assert_true(tree_excludes(&patterns, "x/y.o", false));
    assert_true(tree_excludes(&patterns, "top", false));
    assert_false(tree_excludes(&patterns, "x/top", false));
    assert_true(tree_excludes(&patterns, "a/b/c", false));
    assert_false(tree_excludes(&patterns, "a/b/b/c", false));
    assert_true(tree_excludes(&patterns, "x/cache", true));
    assert_false(tree_excludes(&patterns, "x/cache", false));
}

static void assert_text(json_object *value, const char *expected) {
    assert_string_equal(json_object_get_string(value), expected);
    json_object_put(value);
}

static void sizes_durations_and_dates_are_for_people(void **state) {
    uint64_t start = 0;
    uint64_t end = 0;
    Error error;

    assert_text(human_size(512 << 20), "512M");
    assert_text(human_size(1536 << 20), "1.5G");
    assert_text(human_duration(0), "0s");
    assert_text(human_duration(250), "250ms");
    assert_text(human_duration(7500000), "2h5m");

    /* The clocks go forward on that day. */
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    assert_int_equal(human_parse_time("2030-03-31", false, &start, &error), 0);
    assert_int_equal(human_parse_time("2030-03-31", true, &end, &error), 0);
    assert_int_equal(end - start, SEC * 3600 * 23);
    assert_int_equal(human_parse_time("2030-03-30T23:00:00Z", true, &end, &error), 0);
    assert_int_equal(end, start);
    assert_true(human_parse_time("2030-02-30", false, &end, &error) < 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_project_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_fault_in_a_project_file_has_its_line),
        cmocka_unit_test(aliases_cannot_multiply_a_project_file),
        cmocka_unit_test(a_remote_loses_its_credentials),
        cmocka_unit_test(a_pattern_with_a_slash_is_for_the_whole_path),
        cmocka_unit_test(sizes_durations_and_dates_are_for_people),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
