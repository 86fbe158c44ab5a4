/* From the initramfs to the sandbox's own root file system. */
#include "guest-image/agent/agent.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>

#define HIDDEN_RUN "/dev/run"

void die(const char *action) {
    fprintf(stderr, "agent: cannot %s: %s\n", action, strerror(errno));
    tcdrain(STDERR_FILENO);
    reboot(RB_AUTOBOOT); /* ends the VMM, which is how the host finds out */
    _exit(EXIT_FAILURE);
}

int put_file(const char *path, const char *text) {
    size_t size = strlen(text);

    /* Truncating first would make ext4 flush the file when it is closed. */
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644);
    if (fd < 0 || write(fd, text, size) < 0)
        return negative_errno();
    /* Without a change of size, ext4 has nothing to put in its journal. */
    return lseek(fd, 0, SEEK_END) > (off_t)size ? checked(ftruncate(fd, (off_t)size)) : 0;
}

char *get_file(const char *path) {
    return get_file_at(AT_FDCWD, path);
}

char *get_file_at(int directory, const char *path) {
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    Buffer text = {0};

    while (fd >= 0 && text.size < GET_FILE_MAX && buffer_read(&text, fd, 4 * KIB) > 0)
        continue;
    return buffer_text(&text);
}

void make_parents(const char *path) {
    AUTO_FREE char *copy = must(strdup(path));

    for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(copy, 0755);
        *slash = '/';
    }
}

static void load_modules(void) {
    glob_t modules;

    if (mkdir("/sys", 0755) < 0 || mount("sysfs", "/sys", "sysfs", 0, NULL) < 0)
        die("mount /sys");
    if (glob("/modules/*.ko", 0, NULL, &modules) != 0)
        die("find the kernel modules");
    for (size_t i = 0; i < modules.gl_pathc; i++) {
        AUTO_CLOSE int fd = open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        drives_hold_back(strstr(modules.gl_pathv[i], "virtio_blk"));
        if (fd < 0 || syscall(SYS_finit_module, fd, "", 0) < 0)
            die("load a kernel module");
        unlink(modules.gl_pathv[i]);
    }
    globfree(&modules);
    drives_bind_root();
    umount("/sys");
}

static void switch_root(void) {
    if (mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=0755") < 0)
        die("mount /dev");
    if (mount("/dev/vda", "/newroot", "ext4", MS_NOATIME | MS_LAZYTIME, "noinit_itable," DISCARD) <
        0)
        die("mount the disk");
    mkdir("/newroot/dev", 0755);
    if (mount("/dev", "/newroot/dev", NULL, MS_MOVE, NULL) < 0 || chdir("/newroot") < 0 ||
        mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 || chdir("/") < 0)
        die("switch to the disk");
}

/* An image may have put directories and small files in /run, which a tmpfs would hide. */
static int copy_to_run(const char *path, const struct stat *status, int kind, struct FTW *place) {
    AUTO_FREE char *copy = text_format("/run%s", path + strlen(HIDDEN_RUN));
    AUTO_FREE char *text = kind == FTW_F && S_ISREG(status->st_mode) ? get_file(path) : NULL;
    char target[PATH_MAX] = "";

    bool made = kind == FTW_D ? mkdir(copy, 0700) == 0
                : kind == FTW_SL
                    ? readlink(path, target, sizeof(target) - 1) > 0 && symlink(target, copy) == 0
                    : text && put_file(copy, text) >= 0;
    if (made && lchown(copy, status->st_uid, status->st_gid) == 0 && kind != FTW_SL)
        chmod(copy, status->st_mode & 07777);
    return 0;
}

static void mount_system(void) {
    static const struct {
        const char *type, *path, *options;
        unsigned long flags;
    } mounts[] = {
        {"proc", "/proc", NULL, MS_NOSUID | MS_NODEV | MS_NOEXEC},
        {"sysfs", "/sys", NULL, MS_NOSUID | MS_NODEV | MS_NOEXEC},
        {"cgroup2", CGROUP_ROOT, NULL, MS_NOSUID | MS_NODEV | MS_NOEXEC},
        {"devpts", "/dev/pts", "gid=5,mode=0620,ptmxmode=0666", MS_NOSUID | MS_NOEXEC},
        {"tmpfs", "/dev/shm", "mode=1777", MS_NOSUID | MS_NODEV},
        {"mqueue", "/dev/mqueue", NULL, MS_NOSUID | MS_NODEV | MS_NOEXEC},
        {"tmpfs", "/run", "mode=0755", MS_NOSUID | MS_NODEV},
    };

    mkdir(HIDDEN_RUN, 0700);
    mount("/run", HIDDEN_RUN, NULL, MS_BIND, NULL);
    for (size_t i = 0; i < COUNT(mounts); i++) {
        mkdir(mounts[i].path, 0755);
        if (mount(mounts[i].type, mounts[i].path, mounts[i].type, mounts[i].flags,
                  mounts[i].options) < 0)
            die("mount a system directory");
    }
    nftw(HIDDEN_RUN, copy_to_run, 16, FTW_PHYS);
    umount(HIDDEN_RUN);
    rmdir(HIDDEN_RUN);
}

/* An image without an init has neither command. The signals are those of BusyBox's. */
static void provide_power_commands(void) {
    static const char *const commands[][2] = {{"/sbin/reboot", "#!/bin/sh\nkill -TERM 1\n"},
                                              {"/sbin/poweroff", "#!/bin/sh\nkill -USR2 1\n"}};

    for (size_t i = 0; i < COUNT(commands); i++)
        if (access("/bin/sh", X_OK) == 0 && access(commands[i][0], F_OK) < 0 &&
            put_file(commands[i][0], commands[i][1]) >= 0)
            chmod(commands[i][0], 0755);
}

void boot(void) {
    umask(0022);
    load_modules();
    switch_root();
    mount_system();
    drives_fill("/dev/vda", "/");
    drives_mount_drivers();
    layout_prepare();
    login_prepare();
    provide_power_commands();
    /* A pid names a command for as long as it is remembered, so it should not come round soon. */
    put_file("/proc/sys/kernel/pid_max", "4194304");
    /* As in Docker, any user may listen on any port, and ping. */
    put_file("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    put_file("/proc/sys/net/ipv4/ping_group_range", "0 2147483647");
    /* Debian 12's curl, 7.88, sends part of an HTTP/2 upload twice if it finds its socket full.
     * With this much room, the gateway's window for a stream always closes first. */
    put_file("/proc/sys/net/ipv4/tcp_wmem", "4096 1048576 4194304");
    trees_prepare();
    freezer_prepare();
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){65536, 1048576});
    if (identity_prepare() < 0)
        die("prepare the boot id");
}
