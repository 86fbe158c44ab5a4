/* services/common/record.c, with real processes. */
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "services/common/files.h"
#include "services/common/record.h"
#include "tests/unit/support.h"

static pid_t start_child(void) {
    pid_t pid = fork();

    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(EXIT_FAILURE);
    }
    assert_true(pid > 0);
    return pid;
}

static void a_record_finds_its_process_until_that_ends(void **state) {
    AUTO_CLOSE int directory = directory_open(AT_FDCWD, *state);
    pid_t child = start_child();
    pid_t found = 0;
    siginfo_t ending;

    assert_int_equal(record_open(directory, "child", &found), -ENOENT);
    assert_int_equal(record_write(directory, "child", child), 0);
    AUTO_CLOSE int pidfd = record_open(directory, "child", &found);
    assert_int_equal(found, child);
    assert_int_equal(pidfd_send_signal(pidfd, SIGKILL, NULL, 0), 0);

    /* First as a zombie, and then reaped. */
    assert_int_equal(waitid(P_PID, (id_t)child, &ending, WEXITED | WNOWAIT), 0);
    assert_int_equal(record_open(directory, "child", NULL), -ESRCH);
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_equal(record_open(directory, "child", NULL), -ESRCH);
    assert_int_equal(record_write(directory, "child", child), -ESRCH);
}

static void a_reused_pid_or_a_damaged_record_names_nobody(void **state) {
    AUTO_CLOSE int directory = directory_open(AT_FDCWD, *state);
    AUTO_FREE char *reused = text_format("%d 1", getpid());
    AUTO_FREE char *bare = text_format("%d", getpid());
    const char *const records[] = {reused, bare, "", "text", "0 0", "-1 0", "99999999999 1"};

    for (size_t i = 0; i < COUNT(records); i++) {
        assert_int_equal(file_replace(directory, "record", records[i], 0644), 0);
        assert_int_equal(record_open(directory, "record", NULL), -ESRCH);
    }
}

static void a_process_cannot_shed_its_record_by_renaming_itself(void **state) {
    AUTO_CLOSE int directory = directory_open(AT_FDCWD, *state);

    assert_int_equal(record_write(directory, "self", getpid()), 0);
    assert_int_equal(prctl(PR_SET_NAME, ") 1 2 3\n) 4"), 0);
    AUTO_CLOSE int pidfd = record_open(directory, "self", NULL);
    assert_true(pidfd >= 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        directory_test(a_record_finds_its_process_until_that_ends),
        directory_test(a_reused_pid_or_a_damaged_record_names_nobody),
        directory_test(a_process_cannot_shed_its_record_by_renaming_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
