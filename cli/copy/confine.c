/* What `bulkhead cp` gives up before it reads anything that a guest has sent. */
#include "cli/copy/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "cli/client/root_key.h"
#include "policy/policy.h"

static bool is_sudo_caller(uid_t uid) {
    const char *caller = getenv("SUDO_UID");

    return caller && strtoul(caller, NULL, 10) == uid;
}

static int become_owner(int directory, const char *name) {
    struct stat owner;
    struct stat existing;

    if (fstat(directory, &owner) < 0)
        return negative_errno();
    /* In a directory such as /tmp, anyone could have made one of that name to get the files. */
    if (fstatat(directory, name, &existing, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(existing.st_mode) &&
        (!(owner.st_mode & S_IWOTH) || is_sudo_caller(existing.st_uid)))
        owner = existing;
    if (owner.st_uid == 0)
        return 0;

    const struct passwd *account = getpwuid(owner.st_uid);
    gid_t gid = account ? account->pw_gid : owner.st_gid;
    if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0)
        return negative_errno();
    return checked(setresuid(owner.st_uid, owner.st_uid, owner.st_uid));
}

/* Only root can replace its own key, so a request does that first if it has been revoked. */
static int renew_key_if_revoked(Api *api, Error *error) {
    int r = api->renewable ? api_request(api, &(Request){"GET", "/project"}, NULL, error) : 0;

    api->renewable = false;
    return r;
}

int copy_drop_privileges(Api *api, int directory, const char *name, Error *error) {
    if (renew_key_if_revoked(api, error) < 0 || root_key_fork_revoker(error) < 0)
        return -EINVAL;
    int r = geteuid() == 0 ? become_owner(directory, name) : 0;
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot become the owner of the destination");

    cap_t none = must(cap_init());
    r = checked(cap_set_proc(none));
    cap_free(none);
    /* The process has an API key, which the owner must not get by tracing it. */
    if (r >= 0 && (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0))
        r = negative_errno();
    return r < 0 ? ERROR_ERRNO(error, r, "cannot drop privileges") : 0;
}

int copy_confine(const Copy *copy, int directory, Error *error) {
    AUTO_FREE char *destination = text_format("/proc/self/fd/%d", directory);
    /* Connecting to a URL may take the resolver's files and the system's roots, wherever they are.
     * The installation on this host has a plain address. */
    const PolicyPath paths[] = {
        {destination, ACCESS_READ | ACCESS_WRITE | ACCESS_MANAGE | ACCESS_SYMLINK},
        {*copy->api.installation.state_dir ? NULL : "/", ACCESS_READ},
        {0},
    };

    if (copy->no_landlock)
        return 0;
    int version = landlock_version();
    if (version < 0)
        return ERROR_SET(error, ERR_INTERNAL,
                         "Landlock, which confines a copy to its destination, is unavailable (%s); "
                         "add landlock to the kernel's lsm= list, or add --no-landlock",
                         strerror(-version));

    AUTO_CLOSE int ruleset = landlock_prepare(&(Policy){"cp", .paths = paths}, NULL, error);
    if (ruleset < 0)
        return ruleset;
    int r = checked(syscall(SYS_landlock_restrict_self, ruleset, 0));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot confine the copy to its destination") : 0;
}
