/* The guest's drives. A base is saved with the spare ones empty, and a VM that is restored from it
 * may have a disk in their place. The driver reads a size only when it takes a device, and
 * Firecracker cannot reset one, so each is given to the driver when it is first wanted. */
#include <fcntl.h>
#include <glob.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

#include "guest-image/agent/agent.h"
#include "services/common/guest.h"

#define BUS "/sys/bus/virtio"
#define BLOCK_DEVICE "0x0002\n"
#define ROOT_DRIVE (-1)
/* In a line of /proc/diskstats, counted from 1. */
#define FIELD_IN_FLIGHT 12
#define FIELD_DISCARDS 15
#define QUIET_MS 20
#define DISCARD_PATIENCE_MS 1000

void drives_hold_back(bool held) {
    put_file(BUS "/drivers_autoprobe", held ? "0" : "1");
}

/* Yields the path of its device, allocated. */
static int bind_drive(int drive, char **ret) {
    for (int number = 0, found = ROOT_DRIVE; number < 64; number++) {
        AUTO_FREE char *name = text_format("virtio%d", number);
        AUTO_FREE char *kind_file = text_format(BUS "/devices/%s/device", name);
        AUTO_FREE char *kind = get_file(kind_file);
        if (!streq(kind, BLOCK_DEVICE) || found++ != drive)
            continue;

        AUTO_FREE char *pattern = text_format(BUS "/devices/%s/block/vd*", name);
        CLEANUP(globfree) glob_t nodes = {0};
        if (glob(pattern, 0, NULL, &nodes) != 0) {
            put_file(BUS "/drivers/virtio_blk/bind", name);
            if (glob(pattern, 0, NULL, &nodes) != 0)
                return -ENODEV;
        }
        *ret = text_format("/dev%s", strrchr(nodes.gl_pathv[0], '/'));
        return 0;
    }
    return -ENODEV;
}

void drives_bind_root(void) {
    AUTO_FREE char *device = NULL;

    drives_hold_back(false);
    if (bind_drive(ROOT_DRIVE, &device) < 0)
        die("find the disk");
}

void drives_fill(const char *device, const char *path) {
    AUTO_CLOSE int disk = open(device, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statvfs status;
    uint64_t bytes = 0;

    if (ioctl(disk, BLKGETSIZE64, &bytes) < 0 || fstatvfs(top, &status) < 0 ||
        ioctl(top, _IOW('f', 16, uint64_t) /* EXT4_IOC_RESIZE_FS */,
              &(uint64_t){bytes / status.f_bsize}) < 0)
        perror("agent: cannot grow the file system");
}

static int mount_drive(int drive, const char *path) {
    AUTO_FREE char *link = text_format(DRIVE_LINK, drive);
    AUTO_FREE char *inside = text_format("%s/", path);
    AUTO_FREE char *device = NULL;
    bool writable = drive < DRIVES_OF_EACH_KIND;

    if (access(link, F_OK) == 0)
        return 0;
    int r = bind_drive(drive, &device);
    if (r >= 0 && *path) {
        make_parents(inside);
        r = checked(mount(device, path, "ext4", MS_NOATIME | (writable ? 0 : MS_RDONLY),
                          writable ? DISCARD : NULL));
    }
    if (r >= 0 && *path && writable)
        drives_fill(device, path);
    return r < 0 ? r : checked(symlink(device, link));
}

/* The sum of one field over all block devices. */
static uint64_t count_requests(const char *table, int field) {
    uint64_t sum = 0;

    for (const char *at = table; *at; at += *at == '\n') {
        for (int i = 1; i < field; i++) {
            at += strspn(at, " ");
            at += strcspn(at, " \n");
        }
        sum += *at == ' ' ? strtoull(at, NULL, 10) : 0;
        at = strchrnul(at, '\n');
    }
    return sum;
}

/* The VM may be saved or ended next, and ext4 has no call that waits for its discards. So this
 * waits until their count stops rising. A guest that has deleted nothing does not wait at all. */
void drives_flush(void) {
    AUTO_FREE char *first = get_file("/proc/diskstats");
    uint64_t seen = count_requests(first, FIELD_DISCARDS);

    sync();
    for (int64_t deadline = now_ms() + DISCARD_PATIENCE_MS; now_ms() < deadline;) {
        uint64_t before = seen;
        AUTO_FREE char *table = get_file("/proc/diskstats");
        seen = count_requests(table, FIELD_DISCARDS);
        if (seen == before && count_requests(table, FIELD_IN_FLIGHT) == 0)
            return;
        usleep(QUIET_MS * 1000);
    }
}

/* It may be repeated. */
int drives_mount(Frame *frame) {
    const char *path = NULL;
    uint64_t drive = 0;

    if (frame_take_numbers(frame, &drive, 1) < 0 || drive >= DRIVES ||
        !(path = frame_take_string(frame)))
        return -EINVAL;
    return mount_drive((int)drive, path);
}

char *drivers_path(const char *name) {
    struct utsname system;

    uname(&system);
    return text_format("/lib/modules/%s/%s", system.release, name);
}

/* The kernel runs modprobe itself, for a file system or a protocol that it lacks. */
void drives_mount_drivers(void) {
    AUTO_FREE char *path = drivers_path("");
    AUTO_FREE char *modprobe = drivers_path("modprobe");

    if (mount_drive(DRIVES, path) < 0)
        return;
    put_file("/proc/sys/kernel/modprobe", modprobe);

    /* A link that an earlier kernel's boot made leads nowhere now. */
    if (access("/sbin/modprobe", X_OK) < 0) {
        make_parents("/sbin/modprobe");
        unlink("/sbin/modprobe");
        if (symlink(modprobe, "/sbin/modprobe") < 0)
            perror("agent: cannot provide modprobe");
    }
}
