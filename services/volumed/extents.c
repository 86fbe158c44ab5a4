/* Where a volume's blocks are. */
#include "services/volumed/extents.h"

#include <linux/btrfs.h>
#include <sys/ioctl.h>

#include "services/common/files.h"
#include "services/common/storage.h"

static const char *const files[] = {STORED_FILES, FILE_DUMP};

int volume_status(const Volume *volume, VolumeStatus *ret) {
    /* The gateway writes the names, whose size is fixed. */
    static const char *const written[] = {FILE_DISK, FILE_MEMORY, FILE_DUMP};
    struct btrfs_ioctl_get_subvol_info_args info = {0};
    AUTO_CLOSE int directory = store_open_volume(volume);
    uint64_t flags = 0;
    struct stat status;

    if (directory < 0)
        return directory;
    if (ioctl(directory, BTRFS_IOC_GET_SUBVOL_INFO, &info) < 0 ||
        ioctl(directory, BTRFS_IOC_SUBVOL_GETFLAGS, &flags) < 0)
        return negative_errno();
    *ret = (VolumeStatus){info.treeid, info.generation, .read_only = flags & BTRFS_SUBVOL_RDONLY};
    for (size_t i = 0; i < COUNT(written); i++)
        if (fstatat(directory, written[i], &status, AT_SYMLINK_NOFOLLOW) >= 0)
            ret->written += (uint64_t)(status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec);
    return 0;
}

int volume_each_extent(const Volume *volume, void (*visit)(const Extent *extent, void *userdata),
                       void *userdata) {
    AUTO_CLOSE int directory = store_open_volume(volume);
    int r = MIN_OF(directory, 0);

    for (size_t i = 0; r >= 0 && i < COUNT(files); i++) {
        AUTO_CLOSE int file =
            checked(openat(directory, files[i], O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
        if (file != -ENOENT)
            r = file < 0 ? file : file_each_extent(file, visit, userdata);
    }
    return r;
}
