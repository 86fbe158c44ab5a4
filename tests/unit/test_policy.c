/* policy/: the declarations, and the filters and peer lists that they become. */
#include <pwd.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "policy/policy.h"
#include "tests/unit/support.h"

static void every_policy_compiles_and_is_found_by_name(void **state) {
    assert_non_null(policies[0]);
    for (const Policy *const *policy = policies; *policy; policy++) {
        scmp_filter_ctx filter = NULL;
        Error error;

        if (policy_compile(*policy, &filter, &error) < 0)
            fail_msg("%s", error.message);
        seccomp_release(filter);
        assert_ptr_equal(policy_find((*policy)->name), *policy);
    }
    assert_null(policy_find("absent"));
}

static void a_misspelt_call_fails_the_policy(void **state) {
    const PolicyCalls calls[] = {{"read wirte"}, {0}};
    const Policy policy = {.name = "typo", .calls = (const PolicyCalls *const[]){calls, NULL}};
    scmp_filter_ctx filter = NULL;
    Error error;

    assert_true(policy_compile(&policy, &filter, &error) < 0);
    assert_contains(error.message, "typo");
    assert_null(filter);
}

static int stop_at(const char *name, const PolicyCalls *calls, void *wanted) {
    return streq(name, wanted) ? -EEXIST : 0;
}

static bool allows(const Policy *policy, const char *name) {
    return policy_each_call(policy, stop_at, (void *)name) == -EEXIST;
}

static void no_policy_has_the_calls_that_reach_into_the_kernel_or_others(void **state) {
    static const char *const names[] = {
        "add_key",
        "bpf",
        "finit_module",
        "init_module",
        "io_uring_setup",
        "keyctl",
        "kexec_load",
        "open_by_handle_at",
        "perf_event_open",
        "process_vm_readv",
        "process_vm_writev",
        "ptrace",
        "reboot",
        "userfaultfd",
    };

    for (const Policy *const *policy = policies; *policy; policy++) {
        assert_true(allows(*policy, "read"));
        for (size_t i = 0; i < COUNT(names); i++)
            if (allows(*policy, names[i]))
                fail_msg("%s may call %s", (*policy)->name, names[i]);
    }
}

/* Makes one call in a child under the policy's filter, or none, and returns its errno or 0. */
static int outcome(const Policy *policy, const long call[static 7]) {
    scmp_filter_ctx filter = NULL;
    int status = 0;
    Error error;

    if (policy)
        assert_int_equal(policy_compile(policy, &filter, &error), 0);
    pid_t pid = fork();
    if (pid == 0) {
        if (filter && seccomp_load(filter) < 0)
            abort();
        long result = syscall(call[0], call[1], call[2], call[3], call[4], call[5], call[6]);
        /* The sanitizers' own work at exit would run into the filter. */
        syscall(SYS_exit_group, result < 0 ? errno : 0);
    }
    seccomp_release(filter);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

#define OUTCOME(policy, ...) outcome(policy, (const long[7]){__VA_ARGS__})
#define ASSERT_FILTERED(policy, ...)                                                               \
    do {                                                                                           \
        assert_int_not_equal(OUTCOME(NULL, __VA_ARGS__), EPERM);                                   \
        assert_int_equal(OUTCOME(policy, __VA_ARGS__), EPERM);                                     \
    } while (0)

static void daemons_cannot_run_new_code(void **state) {
    const Policy *const daemons[] = {&policy_api, &policy_netd, &policy_volumed, &policy_vmd};
    const long anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

    for (size_t i = 0; i < COUNT(daemons); i++) {
        assert_int_equal(OUTCOME(daemons[i], SYS_mmap, 0, 4096, PROT_WRITE, anonymous, -1), 0);
        ASSERT_FILTERED(daemons[i], SYS_mmap, 0, 4096, PROT_WRITE | PROT_EXEC, anonymous, -1);
        ASSERT_FILTERED(daemons[i], SYS_mprotect, 0, 0, PROT_EXEC);
        ASSERT_FILTERED(daemons[i], SYS_execve, (long)"");
    }
}

static void only_some_processes_may_open_network_sockets(void **state) {
    const Policy *const offline[] = {&policy_volumed, &policy_vmd, &policy_qemu,
                                     &policy_firecracker};

    assert_int_equal(OUTCOME(&policy_api, SYS_socket, AF_INET, SOCK_STREAM), 0);
    for (size_t i = 0; i < COUNT(offline); i++) {
        assert_int_equal(OUTCOME(offline[i], SYS_socket, AF_UNIX, SOCK_STREAM), 0);
        ASSERT_FILTERED(offline[i], SYS_socket, AF_INET, SOCK_STREAM);
    }
}

/* The kernel itself refuses these flags together, with EINVAL, so no process is ever made. */
static void no_policy_can_clone_a_user_namespace(void **state) {
    for (const Policy *const *policy = policies; *policy; policy++) {
        ASSERT_FILTERED(*policy, SYS_clone, CLONE_NEWUSER | CLONE_FS | CLONE_THREAD);
        assert_int_equal(OUTCOME(*policy, SYS_clone3), ENOSYS);
    }
}

static void peers_are_admitted_method_by_method(void **state) {
    const Policy policy = {
        .name = "test",
        .paths = (const PolicyPath[]){{"/absent/path", ACCESS_READ}, {0}},
        .peers = (const PolicyPeer[]){
            {"root", "status"}, {"no-such-user", "vm.boot"}, {"nobody", "vm.stop vm.save"}, {0}}};
    uid_t nobody = ((struct passwd *)must(getpwnam("nobody")))->pw_uid;
    Error error;

    /* This looks the peers up, and stops at the path before it has confined anything. */
    assert_true(policy_apply(&policy, &(PolicyContext){0}, &error) < 0);

    assert_true(policy_admits(&policy, 0, NULL));
    assert_true(policy_admits(&policy, 0, "status"));
    assert_true(policy_admits(&policy, nobody, "vm.stop"));
    assert_true(policy_admits(&policy, nobody, "vm.save"));
    assert_false(policy_admits(&policy, 0, "vm.stop"));
    assert_false(policy_admits(&policy, 0, "vm.boot"));
    assert_false(policy_admits(&policy, nobody, "status"));
    assert_false(policy_admits(&policy, nobody, "vm.s"));
    assert_false(policy_admits(&policy, nobody, "vm.stop vm.save"));
    assert_false(policy_admits(&policy, nobody, ""));
    assert_false(policy_admits(&policy, nobody - 1, NULL));
    assert_false(policy_admits(&policy_launcher, 0, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_policy_compiles_and_is_found_by_name),
        cmocka_unit_test(a_misspelt_call_fails_the_policy),
        cmocka_unit_test(no_policy_has_the_calls_that_reach_into_the_kernel_or_others),
        cmocka_unit_test(daemons_cannot_run_new_code),
        cmocka_unit_test(only_some_processes_may_open_network_sockets),
        cmocka_unit_test(no_policy_can_clone_a_user_namespace),
        cmocka_unit_test(peers_are_admitted_method_by_method),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
