/* services/common/task.c */
#include "libipc/loop.h"
#include "services/common/buffer.h"
#include "services/common/task.h"
#include "tests/unit/support.h"

/* cmocka cannot leave a task's stack, so the tasks only write down what happens. */
static Buffer story;
static Lock lock;
static Event event;
static int ends[2];

static void expect_story(const char *expected) {
    while (story.size < strlen(expected))
        assert_true(sd_event_run(loop(), 60 * SEC) > 0);
    assert_string_equal(buffer_text(&story), expected);
    buffer_done(&story);
}

static void hold_lock(void *name) {
    lock_acquire(&lock, NEVER);
    buffer_printf(&story, "%s(", (char *)name);
    task_sleep(MSEC);
    buffer_printf(&story, ")");
    lock_release(&lock);
}

static void a_lock_admits_one_task_at_a_time(void **state) {
    for (int i = 0; i < 3; i++)
        task_start(hold_lock, "a");
    assert_int_equal(story.size, 0);
    expect_story("a()a()a()");
}

static void share_lock(void *userdata) {
    lock_acquire_shared(&lock, 2, NEVER);
    buffer_printf(&story, "(");
    task_wait(NULL, 0, &event, NEVER);
    buffer_printf(&story, ")");
    lock_release(&lock);
}

static void a_shared_lock_admits_as_many_as_asked(void **state) {
    for (int i = 0; i < 3; i++)
        task_start(share_lock, NULL);
    expect_story("((");
    while (sd_event_run(loop(), 0) > 0)
        assert_int_equal(story.size, 0);
    event_raise(&event);
    expect_story("))(");
    event_raise(&event);
    expect_story(")");
}

static void wait_for_each_cause(void *userdata) {
    struct pollfd fds[] = {{ends[0], POLLIN, 0}, {-1, POLLIN, 0}};
    uint64_t deadlines[] = {loop_now() + MSEC, NEVER, NEVER};

    for (size_t i = 0; i < COUNT(deadlines); i++) {
        int r = task_wait(fds, COUNT(fds), &event, deadlines[i]);
        buffer_printf(&story, r == -ETIMEDOUT ? "time" : fds[0].revents ? "input" : "event");
    }
}

static void a_wait_says_what_ended_it(void **state) {
    assert_int_equal(pipe(ends), 0);
    task_start(wait_for_each_cause, NULL);
    expect_story("time");
    event_raise(&event);
    expect_story("event");
    assert_int_equal(write(ends[1], "x", 1), 1);
    expect_story("input");
    assert_true(LIST_EMPTY(&event.waiters));
    close(ends[0]);
    close(ends[1]);
}

static void block_on_pipe(void *byte) {
    if (read(ends[0], byte, 1) != 1)
        abort();
}

static void offload(void *userdata) {
    char byte = '?';

    task_offload(block_on_pipe, &byte);
    buffer_printf(&story, "%c", byte);
}

static void unblock(void *userdata) {
    buffer_printf(&story, "%d", (int)write(ends[1], "x", 1));
}

static void offloaded_work_holds_up_no_other_task(void **state) {
    assert_int_equal(pipe(ends), 0);
    task_start(offload, NULL);
    task_start(unblock, NULL);
    expect_story("1x");
    close(ends[0]);
    close(ends[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lock_admits_one_task_at_a_time),
        cmocka_unit_test(a_shared_lock_admits_as_many_as_asked),
        cmocka_unit_test(a_wait_says_what_ended_it),
        cmocka_unit_test(offloaded_work_holds_up_no_other_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
