/* cli/templates/ignore.c */
#include "cli/templates/ignore.h"
#include "tests/unit/support.h"

static void patterns_mean_what_they_do_to_docker(void **state) {
    static const struct {
        const char *file, *path;
        bool excluded;
    } cases[] = {
        {"a", "a", true},         {"a", "a/b/c", true},         {"a", "b/a", false},
        {"a", "ab", false},       {" /./a/ \r\n", "a/b", true}, {"# a\n\n", "# a", false},
        {"*.log", ".log", true},  {"*.log", "a/b.log", false},  {"*/t?[mn]*", "a/temp/b", true},
        {"**/a", "a", true},      {"**/a", "b/c/a/d", true},    {"**/a", "ba", false},
        {"a/**/b", "a/b", true},  {"a/**/b", "a/c/d/b", true},  {"a/**", "a/b", true},
        {"a/**", "a", false},     {"**.key", "a/b.key", true},  {"*\n!a/b", "a/b/c", false},
        {"*\n!a/b", "a/c", true}, {"!a\na", "a", true},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_STRINGS Strings patterns = {0};
        ignore_parse(cases[i].file, &patterns);
        if (ignore_excludes(&patterns, cases[i].path) != cases[i].excluded)
            fail_msg("\"%s\" is wrong about %s", cases[i].file, cases[i].path);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(patterns_mean_what_they_do_to_docker)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
