/* services/common/buffer.c */
#include <sys/socket.h>

#include "services/common/buffer.h"
#include "tests/unit/support.h"

static void an_empty_buffer_is_usable(void **state) {
    AUTO_BUFFER Buffer buffer = {0};

    buffer_append(&buffer, NULL, 0);
    buffer_consume(&buffer, 5);
    assert_int_equal(buffer_send(&buffer, -EBADF), 0);
    assert_string_equal(buffer_text(&buffer), "");
}

static void bytes_leave_in_the_order_they_came(void **state) {
    AUTO_BUFFER Buffer buffer = {0};
    uint8_t next_in = 0;
    uint8_t next_out = 0;

    /* The strides differ, so that the contents are moved and grown at every kind of offset. */
    for (size_t round = 0; round < 2000; round++) {
        uint8_t chunk[97];
        size_t size = round * 31 % sizeof(chunk);
        for (size_t i = 0; i < size; i++)
            chunk[i] = next_in++;
        buffer_append(&buffer, chunk, size);

        size = MIN_OF(round * 17 % 89, buffer.size);
        for (size_t i = 0; i < size; i++)
            assert_int_equal((uint8_t)buffer.data[i], next_out++);
        buffer_consume(&buffer, size);
    }
    assert_int_equal((uint8_t)(next_out + buffer.size), next_in);
}

static void a_queue_that_never_empties_does_not_grow(void **state) {
    AUTO_BUFFER Buffer buffer = {0};

    buffer_printf(&buffer, "x");
    for (int i = 0; i < 10000; i++) {
        buffer_printf(&buffer, "%08d", i);
        buffer_consume(&buffer, 8);
    }
    assert_string_equal(buffer_text(&buffer), "9");
    assert_in_range(buffer.capacity, 1, 64);
}

static void a_read_is_bounded_and_reports_the_end(void **state) {
    AUTO_BUFFER Buffer buffer = {0};
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(buffer_read(&buffer, ends[0], 4), -EAGAIN);
    assert_int_equal(write(ends[1], "abcdef", 6), 6);
    closep(&ends[1]);
    assert_int_equal(buffer_read(&buffer, ends[0], 4), 4);
    assert_int_equal(buffer_read(&buffer, ends[0], 4), 2);
    assert_int_equal(buffer_read(&buffer, ends[0], 4), 0);
    assert_string_equal(buffer_text(&buffer), "abcdef");
    assert_int_equal(buffer_send(&buffer, ends[0]), -EPIPE);
    closep(&ends[0]);
}

static void a_full_socket_leaves_the_rest_queued(void **state) {
    AUTO_BUFFER Buffer out = {0};
    AUTO_BUFFER Buffer in = {0};
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)), 0);
    for (int i = 0; i < 20000; i++)
        buffer_printf(&out, "%d,", i);
    AUTO_FREE char *expected = must(strdup(buffer_text(&out)));

    assert_int_equal(buffer_send(&out, ends[0]), 0);
    assert_int_equal(buffer_send(&out, ends[0]), 0);
    assert_in_range(out.size, 1, strlen(expected) - 1);
    while (in.size < strlen(expected)) {
        assert_true(buffer_read(&in, ends[1], MIB) > 0);
        assert_int_equal(buffer_send(&out, ends[0]), 0);
    }
    assert_string_equal(buffer_text(&in), expected);
    closep(&ends[0]);
    closep(&ends[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_buffer_is_usable),
        cmocka_unit_test(bytes_leave_in_the_order_they_came),
        cmocka_unit_test(a_queue_that_never_empties_does_not_grow),
        cmocka_unit_test(a_read_is_bounded_and_reports_the_end),
        cmocka_unit_test(a_full_socket_leaves_the_rest_queued),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
