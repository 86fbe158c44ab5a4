/* The agent: PID 1 of every guest. It works for the host, and is not trusted by it. */
#pragma once

#include <dirent.h>
#include <poll.h>
#include <pwd.h>

#include "libipc/text.h"
#include "services/common/frame.h"
#include "services/common/string_list.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* boot.c: from the initramfs to the sandbox's own root file system. */
void boot(void);
_Noreturn void die(const char *action);
int put_file(const char *path, const char *text);
/* Allocated, and empty if it cannot be read. */
char *get_file(const char *path);
/* Of a longer file, that yields only the start. */
#define GET_FILE_MAX (16 * MIB)
char *get_file_at(int directory, const char *path);
void make_parents(const char *path);

/* drives.c: a driver that is loaded while they are held back takes no device. */
void drives_hold_back(bool held);
void drives_bind_root(void);
void drives_mount_drivers(void);
/* Of a file on the drive with the kernel's modules, allocated. */
char *drivers_path(const char *name);
int drives_mount(Frame *frame);
/* Grows the file system at that path to fill its device. */
void drives_fill(const char *device, const char *path);
/* The mount option by which ext4 tells the VMM of freed blocks. It does that in the background
 * after each commit of its journal, so a delete does not wait. It ignores the option on
 * Firecracker, whose drives cannot discard. */
#define DISCARD "discard"
/* Flushes every file system, and lets the discards that follow from that end. */
void drives_flush(void);

/* devices.c: the first returns a socket that becomes readable when the second has work. */
int devices_start(void);
void devices_dispatch(int fd);

/* layout.c: the standard files and directories. */
void layout_prepare(void);
/* Puts the name in /etc/hosts, in place of the last one. */
void layout_name_host(const char *name);

/* login.c: installs the scripts by which a login shell keeps a command's variables. */
void login_prepare(void);

/* sftp.c: takes the place of an exec, and serves standard input and output. */
_Noreturn void sftp_serve(void);

/* connections.c: ends those TCP connections whose peers no longer know them. */
void connections_probe(void);

/* processes.c */
typedef struct Processes {
    DIR *directory;
} Processes;

bool process_is_workload(pid_t pid);
/* Returns the next process of the workload, or 0 after the last. */
pid_t processes_next(Processes *processes);
void processes_done(Processes *processes);

/* network.c: returns the listening socket of the control channel. */
int network_start(void);

/* identity.c: what sets one clone of a snapshot apart from the others. */
int identity_prepare(void);
int identity_assume(Frame *frame);
int identity_reseed(const Frame *frame);
int identity_set_clock(Frame *frame);

/* freezer.c: stops every process but the agent's own. A freeze and a thaw may be repeated, and a
 * freeze that has failed still needs its thaw. */
void freezer_prepare(void);
int freezer_freeze(void);
/* Before a process is started below that child of the root cgroup, so that a freeze holds it too.
 */
void freezer_include(const char *group);
/* Whether the guest is frozen, and has no process but the agent's own. */
bool freezer_found_no_process(void);
void freezer_thaw(void);

/* trust.c: makes the usual toolchains trust the gateway's CA. */
int trust_install(const Frame *frame);
/* Sets the variables for those that look at no system file. */
void trust_set_environment(void);
/* Adds the lines that the system's known hosts lack. */
void trust_ssh_hosts(const char *lines);

/* reclaim.c: for each turn of the main loop, before a snapshot, and in a new sandbox from one. */
void reclaim_tend(void);
void reclaim_note_saved(void);
void reclaim_note_shared(void);

/* usage.c */
uint64_t usage_cpu_ms(bool idle);
/* In bytes: the page cache that no process has mapped. */
uint64_t usage_unmapped_cache(void);
void usage_read(uint64_t ret[static USAGE_NUMBERS]);
void usage_put(Buffer *out);

/* samples.c: for each turn of the main loop, after the host has set the clock, and for SAMPLES. */
void samples_tend(void);
void samples_note_clock(void);
void samples_put(Frame *request, Buffer *out);

/* accounts.c: the guest's own files, read directly, since a static program cannot load NSS. */
const struct passwd *account_find(const char *user);
/* Also enters its home. */
int account_become(const struct passwd *account);
/* The path is relative to the working directory, or starts with ~. Returns it whole, allocated. */
char *path_from_home(const char *path);
/* Returns root's if the guest has no such group. */
gid_t group_find(const char *name);
/* Each is valid until the next call. */
const char *user_name(uid_t uid);
const char *group_name(gid_t gid);

/* tree.c: a cgroup for each command, from which its descendants do not stray by forking. */
void trees_prepare(void);
/* Returns its number, or 0 if the guest's cgroups have been broken. */
uint64_t tree_create(void);
/* As fork(). */
pid_t tree_fork(uint64_t tree);
void tree_signal(uint64_t tree, pid_t leader, int signal);
/* Their pids, one a line, allocated. */
char *tree_members(uint64_t tree);
bool tree_is_empty(uint64_t tree);
bool tree_ran_out_of_memory(uint64_t tree);
/* Fails while it has a process. */
bool tree_remove(uint64_t tree);

/* jobs.c: whether one of its processes listens on a TCP port. */
bool tree_is_server(uint64_t tree);

/* main.c: each round of the loop, everything says what it waits for, and then looks at the result.
 */
int64_t now_ms(void);
/* Returns a slot. A negative descriptor is skipped. */
size_t wait_for(int fd, short events);
void wait_until(int64_t time_ms);
short waited(size_t slot);

/* session.c: the connections from the host. */
void session_begin(int fd);
bool sessions_have_room(void);
void sessions_prepare(void);
void sessions_dispatch(void);

/* worker.c: takes over the connection in a process of its own, since files, ports and a flush can
 * block. */
int worker_start(int fd, Buffer *in, const char *user, Frame *request);
