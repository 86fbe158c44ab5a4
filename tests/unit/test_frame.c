/* services/common/frame.c */
#include "services/common/frame.h"
#include "tests/unit/support.h"

static int take_from(const char *data, size_t size) {
    AUTO_BUFFER Buffer in = {.allocation = exact_copy(data, size), .size = size, .capacity = size};
    Frame frame;

    in.data = in.allocation;
    int r = frame_take(&in, &frame);
    if (r < 0)
        assert_int_equal(in.size, size);
    return r;
}

/* Agents in old snapshots read exactly these bytes. */
static void the_layout_is_fixed(void **state) {
    static const char expected[] = "\1\x10\0\0\0\0\0\2ls"
                                   "\1\x14\0\0\0\0\0\x08\1\2\3\4\5\6\7\x08"
                                   "\1\x49\0\0\0\0\0\x0b\0\0\0\0\0\0\0\2/a\0"
                                   "\1\x40\0\0\0\0\0\0";
    AUTO_BUFFER Buffer out = {0};

    frame_put_text(&out, FRAME_ARGUMENT, "ls");
    frame_put_numbers(&out, FRAME_RUN, 0x0102030405060708);
    frame_put_record(&out, FRAME_CHANGE, NUMBERS(CHANGE_REMOVE), (const char *const[]){"/a", NULL});
    frame_put(&out, FRAME_DONE, NULL, 0);
    assert_int_equal(out.size, sizeof(expected) - 1);
    assert_memory_equal(out.data, expected, out.size);
}

static void frames_are_taken_one_at_a_time(void **state) {
    AUTO_BUFFER Buffer in = {0};
    Frame first, second;

    frame_put(&in, FRAME_STDOUT, BYTES("a\0\xff"));
    frame_put(&in, FRAME_DONE, NULL, 0);
    assert_int_equal(frame_take(&in, &first), 0);
    assert_int_equal(frame_take(&in, &second), 0);
    assert_int_equal(frame_take(&in, &second), -EAGAIN);

    assert_int_equal(first.type, FRAME_STDOUT);
    assert_int_equal(first.size, 3);
    assert_memory_equal(first.data, "a\0\xff", 3);
    assert_int_equal(second.type, FRAME_DONE);
    assert_int_equal(second.size, 0);
}

static void every_prefix_waits_for_more(void **state) {
    static const char frame[] = "\1\x43\0\0\0\0\0\3xyz";

    for (size_t size = 0; size < sizeof(frame) - 1; size++)
        assert_int_equal(take_from(frame, size), -EAGAIN);
    assert_int_equal(take_from(BYTES(frame)), 0);
}

static void a_bad_header_is_refused_before_its_payload_comes(void **state) {
    assert_int_equal(take_from(BYTES("\1\x43\0\0\0\1\xff\xff")), -EAGAIN);
    assert_int_equal(take_from(BYTES("\1\x43\0\0\0\2\0\0")), -EPROTO);
    assert_int_equal(take_from(BYTES("\1\x43\0\0\xff\xff\xff\xff")), -EPROTO);
    assert_int_equal(take_from(BYTES("\1\x43\1\0\0\0\0\0")), -EPROTO);
    assert_int_equal(take_from(BYTES("\1\x43\0\1\0\0\0\0")), -EPROTO);
    assert_int_equal(take_from(BYTES("\0\x43\0\0\0\0\0\0")), -EPROTO);
    assert_int_equal(take_from(BYTES("\2\x43\0\0\0\0\0\0")), -EPROTO);
}

static void a_record_stays_within_the_payload(void **state) {
    AUTO_FREE char *payload = exact_copy(BYTES("\xff\0\0\0\0\0\0\1a\0bc"));
    Frame frame = {FRAME_CHANGE, payload, 12};
    uint64_t value = 0;

    assert_int_equal(frame_take_numbers(&frame, &value, 1), 0);
    assert_int_equal(frame_take_numbers(&frame, &value, 1), -EPROTO);
    assert_int_equal(value, 0xff00000000000001);
    assert_string_equal(frame_take_string(&frame), "a");
    assert_null(frame_take_string(&frame));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_layout_is_fixed),
        cmocka_unit_test(frames_are_taken_one_at_a_time),
        cmocka_unit_test(every_prefix_waits_for_more),
        cmocka_unit_test(a_bad_header_is_refused_before_its_payload_comes),
        cmocka_unit_test(a_record_stays_within_the_payload),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
