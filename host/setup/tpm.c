/* Seals credd's master keys to the TPM. Their text is that of services/credd/master.h. */
#include "host/setup/tpm.h"

#include "host/base/process.h"
#include "host/setup/setup.h"
#include "services/common/cipher.h"
#include "services/common/files.h"
#include "services/common/id.h"
#include "services/common/restore.h"

#define DEVICE "/dev/tpmrm0"
/* Where systemd looks for the name that credd's unit gives. */
#define DIRECTORY "/etc/credstore.encrypted"
#define SEALED DIRECTORY "/bulkhead-master-key"
#define NEXT (SEALED ".new")
#define NAME "--name=master-key"
#define LINE_SIZE (2 * KEY_SIZE + 1)

static bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool tpm_has_keys(const Installation *installation) {
    return installation->is_default && exists(SEALED);
}

static void add_new_key(Buffer *keys) {
    uint8_t key[KEY_SIZE];

    random_bytes(key, sizeof(key));
    hex_encode(key, sizeof(key), buffer_reserve(keys, LINE_SIZE));
    keys->size += LINE_SIZE - 1;
    buffer_add(keys, "\n");
    explicit_bzero(key, sizeof(key));
}

static int flush(const char *path) {
    AUTO_CLOSE int fd = checked(open(path, O_RDONLY | O_CLOEXEC));

    return fd < 0 ? fd : checked(fsync(fd));
}

static int unseal(const char *path, Buffer *keys, Error *error) {
    return process_run_own((const char *[]){"systemd-creds", "decrypt", NAME, path, "-", NULL},
                           keys, error);
}

/* No measurement of the boot may count, so that an update of the firmware cannot lose the key. But
 * systemd 252 cannot open what it sealed to no register at all. Register 22 changes only with a
 * dynamic launch, and no program can extend it. The file is replaced once it is known to open. */
static int seal(const char *keys, Error *error) {
    const char *const argv[] = {"systemd-creds",  "encrypt", NAME, "--with-key=host+tpm2",
                                "--tpm2-pcrs=22", "-",       NEXT, NULL};
    AUTO_BUFFER Buffer opened = {0};

    mkdir(DIRECTORY, 0700);
    if (process_run(argv, keys, error) < 0 || unseal(NEXT, &opened, error) < 0)
        return -EIO;
    int r = flush(NEXT);
    if (r < 0 || (r = checked(rename(NEXT, SEALED))) < 0 || (r = flush(DIRECTORY)) < 0 ||
        (r = flush("/etc")) < 0)
        return ERROR_ERRNO(error, r, "cannot write " SEALED);
    return 0;
}

/* A file that is there already may be all that opens some store, so it is never replaced. */
int setup_seal(const Installation *installation, const Settings *settings, Error *error) {
    AUTO_FREE char *store = state_path(installation, "credd/store");
    AUTO_FREE char *restored = state_path(installation, "credd/" RESTORED_DIRECTORY);
    AUTO_BUFFER Buffer keys = {0};

    if (!installation->is_default || streq(settings->secrets_tpm, "off") || !exists(DEVICE) ||
        exists(SEALED) || (exists(store) && !exists(restored)))
        return 0;
    add_new_key(&keys);
    return seal(buffer_text(&keys), error) < 0
               ? ERROR_SET(error, ERR_INTERNAL,
                           "cannot seal the master key to the TPM: %.500s; mend that, or set "
                           "secrets.tpm = off to keep the key in a file",
                           error->message)
               : 0;
}

/* The credential lists both keys for as long as the store may be under either. */
int tpm_rotate(const Installation *installation, Error *error) {
    AUTO_BUFFER Buffer old = {0};
    AUTO_BUFFER Buffer keys = {0};

    AUTO_CLOSE int lock = installation_lock(installation, error);
    if (lock < 0 || unseal(SEALED, &old, error) < 0)
        return -EIO;
    if (old.size <= LINE_SIZE + 1)
        add_new_key(&keys);
    buffer_add(&keys, buffer_text(&old));
    if (seal(buffer_text(&keys), error) < 0 ||
        installation_call_credd(installation, "master.rotate",
                                JSON_PACK({"keys", json_str(buffer_text(&keys))}), NULL, error) < 0)
        return -EIO;
    keys.size = LINE_SIZE;
    return seal(buffer_text(&keys), error);
}
