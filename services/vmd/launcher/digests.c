/* Hashes a VM's VMM and kernel. Each file is read once, and never parsed. */
#include "services/vmd/launcher/digests.h"

#include "services/common/digest.h"
#include "services/common/files.h"
#include "services/common/storage.h"
#include "services/vmd/launcher/launcher.h"

/* The kernel's file is volumed's, which must not be able to stall the launcher. */
#define FILE_BYTES_MAX (256 * MIB)

/* btrfs keeps all of this in a snapshot, so the copies of one kernel share an entry. */
typedef struct Known {
    ino_t inode;
    off_t size;
    struct timespec modified;
    char digest[DIGEST_TEXT_SIZE];
} Known;

static int hash(int fd, off_t size, char ret[static DIGEST_TEXT_SIZE]) {
    static uint8_t chunk[64 * KIB];
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx context;

    sha256_init(&context);
    for (ssize_t got; size > 0; size -= got) {
        if ((got = read(fd, chunk, sizeof(chunk))) <= 0)
            return -EIO;
        sha256_update(&context, (size_t)got, chunk);
    }
    sha256_digest(&context, sizeof(digest), digest);
    hex_encode(digest, sizeof(digest), ret);
    return 0;
}

/* Takes the descriptor, which may be negative. */
static json_object *digest_of(int file) {
    static Known known[32];
    static size_t added;
    AUTO_CLOSE int fd = file;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || (uint64_t)status.st_size > FILE_BYTES_MAX)
        return NULL;
    for (size_t i = 0; i < MIN_OF(added, COUNT(known)); i++)
        if (known[i].inode == status.st_ino && known[i].size == status.st_size &&
            known[i].modified.tv_sec == status.st_mtim.tv_sec &&
            known[i].modified.tv_nsec == status.st_mtim.tv_nsec)
            return json_str(known[i].digest);

    Known fresh = {status.st_ino, status.st_size, status.st_mtim};
    if (hash(fd, status.st_size, fresh.digest) < 0)
        return NULL;
    known[added++ % COUNT(known)] = fresh;
    return json_str(fresh.digest);
}

json_object *digests_describe(const VmSpec *spec) {
    AUTO_FREE char *program = vmm_program_for(spec);

    return JSON_PACK({"vmm_sha256", digest_of(open(program, O_RDONLY | O_CLOEXEC))},
                     {"kernel_sha256", digest_of(storage_open(spec, FILE_KERNEL, true, O_RDONLY))});
}
