/* services/api/lifecycle/state.c and capacity.c */
#include "services/api/capacity.h"
#include "services/api/lifecycle/state.h"
#include "tests/unit/support.h"

static void any_sandbox_can_be_deleted_and_none_comes_back(void **unused) {
    for (State state = 0; state < STATE_COUNT; state++) {
        State parsed = STATE_COUNT;

        assert_int_equal(state_parse(state_name(state), &parsed), 0);
        assert_int_equal(parsed, state);
        assert_int_equal(state_may_become(state, STATE_DELETING), state != STATE_DELETING);
        assert_false(state_may_become(STATE_DELETING, state));
        assert_false(state_may_become(state, STATE_CREATING));
    }
    assert_int_equal(state_parse("lost", &(State){0}), -EINVAL);
}

static void each_limit_admits_exactly_up_to_itself(void **unused) {
    const Hardware host = {.cpus = 4, .memory_mib = 2048};
    Settings settings = {.limits_sandboxes = 3};
    Error error;

    assert_int_equal(
        capacity_check(&settings, &host, &(Load){2, 1024}, &(Hardware){4, 1024}, &error), 0);
    assert_true(capacity_check(&settings, &host, &(Load){2, 1024}, &(Hardware){5, 1024}, &error) <
                0);
    assert_error(&error, "no_capacity", "5 CPUs");
    assert_true(capacity_check(&settings, &host, &(Load){3, 1024}, &(Hardware){4, 1024}, &error) <
                0);
    assert_error(&error, "no_capacity", "limits.sandboxes");
    assert_true(capacity_check(&settings, &host, &(Load){2, 1024}, &(Hardware){4, 1025}, &error) <
                0);
    assert_error(&error, "no_capacity", "1024 of 2048 MiB are free");

    settings.limits_memory = 512 * MIB;
    assert_true(capacity_check(&settings, &host, &(Load){2, 1024}, &(Hardware){1, 128}, &error) <
                0);
    assert_error(&error, "no_capacity", " 0 of 512 MiB are free");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_sandbox_can_be_deleted_and_none_comes_back),
        cmocka_unit_test(each_limit_admits_exactly_up_to_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
