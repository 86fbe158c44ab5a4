/* What each kind of process may do. Whatever is not listed here is refused. */
#include "policy/policy.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/capability.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/if_tun.h>
#include <linux/kvm.h>
#include <linux/netlink.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

#define ALLOW(list)                                                                                \
    { .names = (list) }
#define ALLOW_IF(list, index, constant)                                                            \
    { list, #constant, index, UINT32_MAX, constant }
#define ALLOW_MASKED(list, text, index, mask, value)                                               \
    { list, text, index, mask, value }

#define NAMESPACES                                                                                 \
    (CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER |  \
     CLONE_NEWUTS)

/* Groups of system calls */

static const PolicyCalls basic[] = {
    ALLOW("brk munmap mremap madvise futex sched_yield getrandom exit exit_group restart_syscall"),
    ALLOW("rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack"),
    ALLOW("getpid gettid getuid geteuid getgid getegid"),
    ALLOW("clock_gettime clock_nanosleep gettimeofday time"),
    ALLOW("read readv pread64 write writev lseek close fcntl openat fstat newfstatat statx"),
    ALLOW("poll ppoll epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2"),
    ALLOW("eventfd2 signalfd4 timerfd_create timerfd_settime"),
    ALLOW("accept4 recvfrom recvmsg sendto sendmsg shutdown getsockname getsockopt setsockopt"),
    ALLOW_IF("socket", 0, AF_UNIX),
    {0},
};

static const PolicyCalls data_memory[] = {
    ALLOW_MASKED("mmap mprotect", "not executable", 2, PROT_EXEC, 0),
    {0},
};

/* Only the kinds that RLIMIT_DATA counts. */
static const PolicyCalls private_memory[] = {
    {"mmap",
     "private, and not executable",
     2,
     PROT_EXEC,
     0,
     {3, MAP_TYPE | MAP_GROWSDOWN, MAP_PRIVATE}},
    ALLOW_MASKED("mprotect", "not executable", 2, PROT_EXEC, 0),
    {0},
};

static const PolicyCalls threads[] = {
    ALLOW_MASKED("clone", "threads only", 0, CLONE_THREAD | NAMESPACES, CLONE_THREAD),
    ALLOW("rseq set_robust_list sched_getaffinity"),
    {0},
};

/* TCP, and libraries that load modules: the C library's resolver, and libpq's TLS. */
static const PolicyCalls client_calls[] = {
    ALLOW_MASKED("mmap", "not writable", 2, PROT_WRITE, 0),
    ALLOW_IF("socket", 0, AF_INET),
    ALLOW_IF("socket", 0, AF_INET6),
    ALLOW_IF("ioctl", 1, FIONREAD),
    ALLOW("connect getpeername sendmmsg uname access getdents64 sysinfo"),
    {0},
};

static const PolicyCalls api_calls[] = {
    /* For a build's upload, to the file that volumed has opened. */
    ALLOW("pwrite64"),
    /* For its children, a resolver's answer and a mover's. */
    ALLOW("socketpair"),
    {0},
};

static const PolicyCalls netd_calls[] = {
    ALLOW_IF("unshare", 0, CLONE_NEWNET),
    ALLOW_IF("setns", 1, CLONE_NEWNET),
    ALLOW_IF("socket", 0, AF_INET),
    ALLOW_IF("socket", 0, AF_NETLINK),
    ALLOW_IF("ioctl", 1, TUNSETIFF),
    ALLOW_IF("ioctl", 1, TUNSETGROUP),
    ALLOW_IF("ioctl", 1, TUNSETPERSIST),
    ALLOW_IF("ioctl", 1, SIOCGIFINDEX),
    ALLOW_IF("ioctl", 1, SIOCGSKNS),
    ALLOW("bind connect listen"),
    {0},
};

static const PolicyCalls volumed_calls[] = {
    ALLOW_IF("ioctl", 1, BTRFS_IOC_SUBVOL_CREATE_V2),
    ALLOW_IF("ioctl", 1, BTRFS_IOC_SNAP_CREATE_V2),
    ALLOW_IF("ioctl", 1, BTRFS_IOC_SNAP_DESTROY),
    ALLOW_IF("ioctl", 1, BTRFS_IOC_SUBVOL_GETFLAGS),
    ALLOW_IF("ioctl", 1, BTRFS_IOC_SUBVOL_SETFLAGS),
    ALLOW_IF("ioctl", 1, BTRFS_IOC_GET_SUBVOL_INFO),
    ALLOW_IF("ioctl", 1, BTRFS_IOC_SYNC),
    ALLOW_IF("ioctl", 1, FICLONE),
    ALLOW_IF("ioctl", 1, FS_IOC_FIEMAP),
    ALLOW("pwrite64 ftruncate fchmod fsync fstatfs getdents64 mkdirat unlinkat renameat utimensat"),
    ALLOW("fadvise64"),
    {0},
};

static const PolicyCalls vmd_calls[] = {
    ALLOW("connect ftruncate fstatfs getdents64"),
    {0},
};

static const PolicyCalls launcher_calls[] = {
    ALLOW_MASKED("clone unshare", "no user namespace", 0, CLONE_NEWUSER, 0),
    ALLOW("setns sethostname setsid pidfd_open pidfd_send_signal"),
    ALLOW("fsopen fsconfig fsmount open_tree move_mount mount_setattr mount umount2 pivot_root"),
    ALLOW("mkdirat mknodat symlinkat unlinkat renameat fchmod getdents64 fchdir chdir"),
    ALLOW("setfsuid setfsgid setgroups getgroups setresuid setresgid capget capset prctl"),
    ALLOW("prlimit64 umask pipe2 dup2 close_range flock"),
    ALLOW("landlock_create_ruleset landlock_add_rule landlock_restrict_self"),
    {0},
};

static const PolicyCalls watchdog_calls[] = {
    ALLOW("brk munmap mremap madvise futex getrandom exit_group restart_syscall rt_sigreturn"),
    ALLOW("getpid gettid getppid clock_gettime clock_nanosleep poll flock pidfd_open"),
    ALLOW("read close fstat newfstatat getdents64"),
    ALLOW_MASKED("openat", "only to read", 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY),
    ALLOW_IF("fcntl", 1, F_GETFL),
    ALLOW_IF("fcntl", 1, F_SETFD),
    ALLOW_IF("pidfd_send_signal", 1, SIGSTOP),
#ifdef __SANITIZE_ADDRESS__
    ALLOW("sigaltstack"),
#endif
    {0},
};

/* All that a process which reads a guest's bytes needs: it uses the descriptors that it is given.
 * Sending with MSG_FASTOPEN would connect one anew, and F_SETOWN would send signals. With SO_LINGER
 * it could pass its parent a socket that blocks whoever closes it. */
static const PolicyCalls worker_calls[] = {
    ALLOW("brk munmap mremap madvise futex getrandom exit exit_group restart_syscall"),
    ALLOW("rt_sigprocmask rt_sigreturn getpid gettid clock_gettime gettimeofday time"),
    ALLOW("read pread64 pwrite64 write writev close recvfrom recvmsg shutdown accept4 getsockname"),
    ALLOW("poll epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2"),
    ALLOW("timerfd_create timerfd_settime"),
    ALLOW_MASKED("sendmsg", "not MSG_FASTOPEN", 2, MSG_FASTOPEN, 0),
    ALLOW_MASKED("sendto", "not MSG_FASTOPEN", 3, MSG_FASTOPEN, 0),
    /* No address is that short, so this can only reset a connection. */
    ALLOW_IF("connect", 2, sizeof(sa_family_t)),
    ALLOW_IF("fcntl", 1, F_DUPFD_CLOEXEC),
#ifdef __SANITIZE_ADDRESS__
    ALLOW("sigaltstack"),
#endif
    {0},
};

/* libssh makes its socket blocking. */
static const PolicyCalls injector_calls[] = {
    {"fcntl", "F_SETFL, to no flags", 1, UINT32_MAX, F_SETFL, {2, UINT32_MAX, 0}},
    {0},
};

/* To find a file's size and holes, and to hear that a thread has ended. */
static const PolicyCalls mover_calls[] = {
    ALLOW("fstat lseek eventfd2 fadvise64 sync_file_range"),
    ALLOW_IF("ioctl", 1, FS_IOC_FIEMAP),
    {0},
};

/* To read no more than has arrived. */
static const PolicyCalls metered_calls[] = {
    ALLOW_IF("ioctl", 1, FIONREAD),
    {0},
};

/* A pair of sockets for each request. One of this type can send only to its other end. */
static const PolicyCalls front_calls[] = {
    {"socketpair", "AF_UNIX and SOCK_SEQPACKET", 1, 0xf, SOCK_SEQPACKET, {0, UINT32_MAX, AF_UNIX}},
    ALLOW("getsockopt"),
    ALLOW_IF("setsockopt", 2, TCP_NODELAY),
    ALLOW_IF("setsockopt", 2, SO_SNDBUF),
    ALLOW_IF("setsockopt", 2, SO_RCVBUF),
    ALLOW_IF("setsockopt", 2, SO_RCVLOWAT),
    {0},
};

static const PolicyCalls spawner_calls[] = {
    ALLOW_MASKED("clone", "no namespace", 0, NAMESPACES, 0),
    ALLOW("set_robust_list wait4 signalfd4 getppid pidfd_open pidfd_send_signal"),
    ALLOW("dup2 prlimit64 seccomp"),
    ALLOW_IF("prctl", 0, PR_SET_NAME),
    ALLOW_IF("prctl", 0, PR_SET_PDEATHSIG),
    {0},
};

static const PolicyCalls landlock_calls[] = {
    ALLOW("landlock_create_ruleset landlock_add_rule landlock_restrict_self"),
    {0},
};

static const PolicyCalls outbound_calls[] = {
    ALLOW_IF("socket", 0, AF_INET),
    ALLOW_IF("socket", 0, AF_INET6),
    ALLOW("connect"),
    {0},
};

static const PolicyCalls gatewayd_calls[] = {
    /* To ask the kernel whether an address is this host's. */
    ALLOW_IF("socket", 0, AF_NETLINK),
    ALLOW("socketpair"),
    /* For the records and the trips that api has yet to store. */
    ALLOW("pwrite64 ftruncate fchmod fsync fstatfs getdents64 unlinkat renameat"),
    {0},
};

static const PolicyCalls credd_calls[] = {
    ALLOW("socketpair mlock fchmod fsync fdatasync fstatfs ftruncate getdents64 mkdirat unlinkat "
          "renameat"),
    {0},
};

/* What both VMMs need, beginning with their dynamic loader. */
static const PolicyCalls vmm_calls[] = {
    ALLOW("execve arch_prctl set_tid_address access readlink open stat uname sysinfo getcwd"),
    ALLOW("mmap mprotect mincore msync memfd_create bind listen dup tkill tgkill seccomp"),
    ALLOW("pwrite64 preadv pwritev fsync fdatasync ftruncate"),
    ALLOW_IF("prlimit64", 2, 0),
    ALLOW_IF("prctl", 0, PR_SET_NAME),
    ALLOW_IF("prctl", 0, PR_SET_NO_NEW_PRIVS),
    ALLOW_IF("prctl", 0, PR_SET_SECCOMP),
    ALLOW_MASKED("ioctl", "KVM_*", 1, _IOC_TYPEMASK << _IOC_TYPESHIFT, KVMIO << _IOC_TYPESHIFT),
    ALLOW_IF("ioctl", 1, TUNSETIFF),
    ALLOW_IF("ioctl", 1, TUNSETOFFLOAD),
    ALLOW_IF("ioctl", 1, TUNSETVNETHDRSZ),
    ALLOW_IF("ioctl", 1, FIONBIO),
    {0},
};

/* It grows its table of descriptors once with the first, or else each growth stalls a restore. The
 * second is how musl, which its releases are built for, sleeps before it repeats KVM_CREATE_VM. */
static const PolicyCalls firecracker_calls[] = {
    ALLOW("dup2 nanosleep"),
    {0},
};

static const PolicyCalls qemu_calls[] = {
    ALLOW("fallocate statfs fstatfs getdents64 getpeername pipe2 rt_sigtimedwait rt_sigpending"),
    ALLOW("membarrier unlink"),
    ALLOW_IF("prctl", 0, PR_SET_TIMERSLACK),
    ALLOW_IF("ioctl", 1, TUNGETFEATURES),
    ALLOW_IF("ioctl", 1, TUNGETIFF),
    ALLOW_IF("ioctl", 1, TUNGETVNETHDRSZ),
    ALLOW_IF("ioctl", 1, TUNSETSNDBUF),
    ALLOW_IF("ioctl", 1, TUNSETVNETLE),
    {0},
};

#define CALLS(...) ((const PolicyCalls *const[]){__VA_ARGS__, NULL})
#define PATHS(...) ((const PolicyPath[]){__VA_ARGS__, {0}})
#define PEERS(...) ((const PolicyPeer[]){__VA_ARGS__, {0}})

#define NEEDS(name, rights)                                                                        \
    { name, rights, false }
#define USES(name, rights)                                                                         \
    { name, rights, true }

/* Processes */

const Policy policy_api = {
    .name = "api",
    .user = "bulkhead-api",
    .memory = {.bytes = API_MEMORY_MAX},
    .calls = CALLS(basic, data_memory, threads, client_calls, api_calls),
    .paths = PATHS(USES("$config", ACCESS_READ),
                   /* To verify the certificate of an external database. */
                   USES("/etc/ssl/certs", ACCESS_READ), USES("/etc/ssl/openssl.cnf", ACCESS_READ),
                   USES("/usr/lib/x86_64-linux-gnu", ACCESS_READ)),
    .peers = PEERS({"root", "status key.create key.list key.revoke template.import pool.set "
                            "sandbox.quarantine sandbox.release host.suspend host.report "
                            "sandbox.list project.list project.enter project.leave project.remove "
                            "node.list node.drain node.admit held.list held.confirm "
                            "node.recover node.audit storage.report organisation.limit "
                            "host.record engine.usage"}),
};

/* Forks api's fronts or its workers, which inherit its filter and its empty list of paths. */
const Policy policy_forkserver = {
    .name = "forkserver",
    .user = "bulkhead-api",
    .calls = CALLS(worker_calls, private_memory, metered_calls, front_calls, spawner_calls),
    .paths = PATHS({0}),
};

/* Reads clients' TLS and HTTP. */
const Policy policy_front = {
    .name = "front",
    .user = "bulkhead-api",
    .calls = CALLS(worker_calls, private_memory, metered_calls, front_calls),
    .paths = PATHS({0}),
};

/* The same for the other hosts of a cluster. */
const Policy policy_peerfront = {
    .name = "peerfront",
    .user = "bulkhead-api",
    .calls = CALLS(worker_calls, private_memory, metered_calls, front_calls),
    .paths = PATHS({0}),
};

/* Reads one sandbox's frames, and the bodies of the requests for it. */
const Policy policy_guestworker = {
    .name = "guestworker",
    .user = "bulkhead-api",
    .calls = CALLS(worker_calls, private_memory, metered_calls),
    .paths = PATHS({0}),
};

/* Forks api's resolvers, and reads nothing but api's requests for one. A resolver's paths must lie
 * within these, and /etc/resolv.conf may be a link to anywhere. */
const Policy policy_starter = {
    .name = "starter",
    .user = "bulkhead-api",
    .calls = CALLS(basic, data_memory, client_calls, spawner_calls, landlock_calls),
    .paths = PATHS(NEEDS("/", ACCESS_READ)),
};

/* Looks up one name, and ends. */
const Policy policy_resolver = {
    .name = "resolver",
    .user = "bulkhead-api",
    .calls = CALLS(basic, data_memory, client_calls),
    .paths = PATHS(USES("/etc/hosts", ACCESS_READ), USES("/etc/resolv.conf", ACCESS_READ),
                   USES("/etc/nsswitch.conf", ACCESS_READ),
                   USES("/usr/lib/x86_64-linux-gnu", ACCESS_READ)),
};

const Policy policy_netd = {
    .name = "netd",
    .user = "bulkhead-netd",
    /* It is charged for the namespaces that it makes, and the queues of the sockets that it opens.
     */
    .memory = {.percent = 25},
    /* Making and entering a network namespace takes CAP_SYS_ADMIN. The filter leaves it no other
       use. CAP_NET_BIND_SERVICE is for port 53 in there. */
    .capabilities = CAPABILITY(NET_ADMIN) | CAPABILITY(NET_BIND_SERVICE) | CAPABILITY(SYS_ADMIN),
    .calls = CALLS(basic, data_memory, netd_calls),
    .paths = PATHS(USES("$config", ACCESS_READ), NEEDS("$devices/tun", ACCESS_READ | ACCESS_WRITE)),
    .peers = PEERS({"root", "status"},
                   {"bulkhead-api", "status network.create network.connect network.listen"}),
};

const Policy policy_gatewayd = {
    .name = "gatewayd",
    .user = "bulkhead-gatewayd",
    /* At the limit the kernel ends the largest process, a worker, which is then replaced. */
    .memory = {.percent = 25},
    .calls = CALLS(basic, data_memory, threads, outbound_calls, gatewayd_calls),
    .paths = PATHS(USES("$config", ACCESS_READ),
                   NEEDS("$state/gatewayd", ACCESS_READ | ACCESS_WRITE | ACCESS_MANAGE)),
    .peers =
        PEERS({"root", "status selftest.connect"},
              {"bulkhead-api", "status sandbox.attach sandbox.update policy.expand address.check "
                               "audit.read lease.renew errand.connect questions.open "
                               "tripwire.read"}),
};

/* Is to gatewayd's dialers what the starter is to api's resolvers. */
const Policy policy_forker = {
    .name = "forker",
    .user = "bulkhead-gatewayd",
    .calls = CALLS(basic, data_memory, outbound_calls, spawner_calls, landlock_calls),
    .paths = PATHS(NEEDS("/", ACCESS_READ)),
};

/* Reads what the resolver and the upstream proxy answer. It knows no policy. */
const Policy policy_dialer = {
    .name = "dialer",
    .user = "bulkhead-gatewayd",
    .calls = CALLS(basic, data_memory, outbound_calls),
    .paths = PATHS(USES("/etc/hosts", ACCESS_READ), USES("/etc/resolv.conf", ACCESS_READ),
                   USES("/dev/urandom", ACCESS_READ)),
};

/* Forks gatewayd's workers, which inherit its filter and its empty list of paths. */
const Policy policy_zygote = {
    .name = "zygote",
    .user = "bulkhead-gatewayd",
    .calls = CALLS(worker_calls, data_memory, spawner_calls),
    .paths = PATHS({0}),
};

const Policy policy_worker = {
    .name = "worker",
    .user = "bulkhead-gatewayd",
    .calls = CALLS(worker_calls, data_memory),
    .paths = PATHS({0}),
};

const Policy policy_credd = {
    .name = "credd",
    .user = "bulkhead-credd",
    .memory = {.percent = 25},
    .calls = CALLS(basic, data_memory, threads, credd_calls),
    .paths = PATHS(USES("$config", ACCESS_READ),
                   NEEDS("$state/credd", ACCESS_READ | ACCESS_WRITE | ACCESS_MANAGE)),
    .peers = PEERS(
        {"root", "status public.keys master.rotate store.export ca.rotate tls.import audit.verify "
                 "cluster.reload issuer.rotate evidence.rotate "
                 "held.list held.remove held.confirm selftest.trust"},
        {"bulkhead-api",
         "status public.keys tls.certificate tls.sign secret.set "
         "secret.copy secret.delete secret.list secret.owned secret.test "
         "sandbox.register sandbox.preview sink.set sink.delete sink.list sink.send "
         "courier.open issuer.describe oidc.begin oidc.finish oidc.renew oidc.verify "
         "snapshot.sign snapshot.verify audit.append audit.read audit.verify "
         "evidence.begin evidence.read evidence.text evidence.sign evidence.keys "
         "cluster.found cluster.enter node.certificate replica.outbox replica.apply "
         "held.all s3.sign s3.renew chunk.keys manifest.key audit.export audit.import"}),
};

/* The same pair for credd. The nursery is forked before the master key is read. */
const Policy policy_nursery = {
    .name = "nursery",
    .user = "bulkhead-credd",
    .calls = CALLS(worker_calls, data_memory, injector_calls, spawner_calls),
    .paths = PATHS({0}),
};

const Policy policy_injector = {
    .name = "injector",
    .user = "bulkhead-credd",
    .calls = CALLS(worker_calls, data_memory, injector_calls),
    .paths = PATHS({0}),
};

const Policy policy_volumed = {
    .name = "volumed",
    .user = "bulkhead-volumed",
    /* Mostly the page cache of snapshots that it has checked, which guests then map. */
    .memory = {.percent = 50},
    .calls = CALLS(basic, data_memory, threads, volumed_calls),
    .paths = PATHS(USES("$config", ACCESS_READ),
                   NEEDS("$state/storage", ACCESS_READ | ACCESS_WRITE | ACCESS_MANAGE)),
    .peers = PEERS({"root", "status"},
                   {"bulkhead-api",
                    "status storage.check storage.list storage.measure "
                    "template.create template.delete base.create base.delete snapshot.create "
                    "snapshot.verify snapshot.open snapshot.delete sandbox.create "
                    "sandbox.blank sandbox.clear sandbox.trim sandbox.names "
                    "sandbox.delete disk.create disk.seal disk.revert disk.delete "
                    "replica.open replica.stage replica.commit mover.start"}),
};

/* Forks volumed's movers, which inherit its filter and its empty list of paths. */
const Policy policy_spawner = {
    .name = "spawner",
    .user = "bulkhead-volumed",
    .calls = CALLS(worker_calls, data_memory, threads, mover_calls, spawner_calls),
    .paths = PATHS({0}),
};

/* Does one export, import or exchange with the object store, on descriptors that api gives it. */
const Policy policy_mover = {
    .name = "mover",
    .user = "bulkhead-volumed",
    .calls = CALLS(worker_calls, data_memory, threads, mover_calls),
    .paths = PATHS({0}),
};

const Policy policy_vmd = {
    .name = "vmd",
    .user = "bulkhead-vmd",
    /* VMMs have cgroups of their own. Where those are waived they stay here, with all guests'
       memory. */
    .memory = {.percent = 95},
    .calls = CALLS(basic, data_memory, vmd_calls),
    .paths = PATHS(USES("$config", ACCESS_READ), USES("$state/engines", ACCESS_READ)),
    .peers = PEERS({"root", "status"},
                   {"bulkhead-api",
                    "status vm.start vm.pause vm.resume vm.save vm.attach vm.stop vm.list "
                    "lease.renew storage.watched"}),
};

/* Children inherit a filter, so the launcher's covers the VMMs' calls. Landlock forbids mounting,
 * so the launcher has none. Its one peer is vmd, over a socket pair. */
const Policy policy_launcher = {
    .name = "launcher",
    .user = "bulkhead-vmd",
    .capabilities = CAPABILITY(DAC_OVERRIDE) | CAPABILITY(KILL) | CAPABILITY(SETGID) |
                    CAPABILITY(SETUID) | CAPABILITY(SETPCAP) | CAPABILITY(SYS_ADMIN) |
                    CAPABILITY(MKNOD),
    .calls = CALLS(basic, threads, launcher_calls, vmm_calls, qemu_calls),
};

/* In a cluster, it stops the VMMs when the lease has ended. Landlock would forbid the signal. */
const Policy policy_watchdog = {
    .name = "watchdog",
    .user = "bulkhead-vmd",
    .capabilities = CAPABILITY(KILL),
    .calls = CALLS(watchdog_calls, data_memory),
};

/* These are paths in the jail, where only the sandbox's own files are mounted writable. */
#define JAIL_PATHS                                                                                 \
    NEEDS("/vmm", ACCESS_READ | ACCESS_EXECUTE), USES("/usr", ACCESS_READ | ACCESS_EXECUTE),       \
        NEEDS("/vm", ACCESS_READ | ACCESS_WRITE), NEEDS("/dev", ACCESS_READ | ACCESS_WRITE),       \
        NEEDS("/run", ACCESS_LISTEN)

const Policy policy_qemu = {
    .name = "qemu",
    .calls = CALLS(basic, threads, vmm_calls, qemu_calls),
    .paths = PATHS(JAIL_PATHS),
};

const Policy policy_firecracker = {
    .name = "firecracker",
    .calls = CALLS(basic, threads, vmm_calls, firecracker_calls),
    .paths = PATHS(JAIL_PATHS),
};

const Policy *const policies[] = {
    &policy_api,
    &policy_forkserver,
    &policy_front,
    &policy_peerfront,
    &policy_guestworker,
    &policy_netd,
    &policy_volumed,
    &policy_spawner,
    &policy_mover,
    &policy_vmd,
    &policy_launcher,
    &policy_qemu,
    &policy_firecracker,
    &policy_gatewayd,
    &policy_dialer,
    &policy_zygote,
    &policy_worker,
    &policy_credd,
    &policy_nursery,
    &policy_injector,
    &policy_starter,
    &policy_resolver,
    &policy_forker,
    &policy_watchdog,
    NULL,
};

const Policy *policy_find(const char *name) {
    for (const Policy *const *policy = policies; *policy; policy++)
        if (streq((*policy)->name, name))
            return *policy;
    return NULL;
}

const Policy *policy_daemon(const Policy *policy) {
    return policy_find(after_prefix(policy->user, "bulkhead-"));
}
