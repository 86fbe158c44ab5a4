/* services/api/control/sandbox/history.c */
#include "services/api/control/sandbox/history.h"
#include "tests/unit/support.h"

/* Five seconds on, of which the guest has worked for so long. */
#define NOW 1000

static bool parse(const char *text, int64_t ret[static SAMPLE_FIELDS]) {
    AUTO_JSON json_object *given = json_tokener_parse(text);

    return sample_parse(given, NOW, ret);
}

static void a_sample_has_the_share_of_the_time_that_was_busy(void **state) {
    static const int64_t expected[SAMPLE_FIELDS] = {NOW, 2500, 1, 2, 3, 4, 5};
    int64_t sample[SAMPLE_FIELDS];

    assert_true(parse("[1000, 1250, 3750, 1, 2, 3, 4, 5]", sample));
    assert_memory_equal(sample, expected, sizeof(expected));
    assert_true(parse("[1000, 0, 0, 1, 2, 3, 4, 5]", sample));
    assert_int_equal(sample[SAMPLE_CPU_HUNDREDTHS], 0);
}

static void an_absurd_sample_is_dropped(void **state) {
    static const char *const absurd[] = {"[1001, 0, 0, 1, 2, 3, 4, 5]", "[1000, 0, 0, 1, 2, 3, 4]",
                                         "[1000, 1, -1, 1, 2, 3, 4, 5]",
                                         "[1000, 9223372036854775807, 1, 1, 2, 3, 4, 5]", "{}"};
    int64_t sample[SAMPLE_FIELDS];

    for (size_t i = 0; i < COUNT(absurd); i++)
        assert_false(parse(absurd[i], sample));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_has_the_share_of_the_time_that_was_busy),
        cmocka_unit_test(an_absurd_sample_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
