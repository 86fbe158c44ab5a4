/* The interface to a VMM. A driver only describes: how its VMM is started, what to say on its
 * monitor socket, and how to read the answers. The launcher and monitor.c do the work. */
#pragma once

#include "policy/policy.h"
#include "services/common/id.h"
#include "services/common/settings.h"
#include "services/common/string_list.h"

/* Every jail has these names, so that a snapshot taken in one can be restored in another. */
#define JAIL_PROGRAM "/vmm"
#define JAIL_FILES "/vm/"
#define JAIL_MONITOR "/run/monitor"
#define JAIL_CONSOLE "/console"
#define JAIL_PRELOAD "/usr/preload.so"

#define KERNEL_ARGUMENTS "console=ttyS0 quiet panic=-1 cryptomgr.notests no_timer_check"

typedef struct VmSpec {
    char id[ID_SIZE];
    char base[ID_SIZE]; /* empty for a cold boot */
    int64_t cpus, memory_mib;
    bool reboots; /* a cold boot that will not be saved as a base */
} VmSpec;

int spec_parse(json_object *params, VmSpec *ret, Error *error);
json_object *spec_describe(const VmSpec *spec);

typedef enum Operation {
    OPERATION_BOOT,
    OPERATION_RESTORE,
    OPERATION_PAUSE,
    OPERATION_RESUME,
    OPERATION_SAVE, /* of a paused VM that was booted */
} Operation;

typedef struct Request {
    char *text;
    bool passes_state;     /* the state file's descriptor goes with it */
    bool awaits_migration; /* QEMU's answer only says that the work has begun */
    bool answered, migrated;
} Request;

typedef struct Script {
    Request requests[8];
    size_t count;
} Script;

/* Takes the text. */
Request *script_add(Script *script, char *text);

typedef struct Engine {
    const char *name;
    const Policy *policy;
    bool kvm;
    uint64_t overhead;              /* of memory, beyond the guest's */
    const char *const *directories; /* that the jail needs from the host, if they exist */
    const char *preload;            /* one of Bulkhead's libraries, for a restore */

    void (*arguments)(const VmSpec *spec, Strings *arguments);
    void (*script)(Operation operation, const VmSpec *spec, Script *script);
    /* Consumes the VMM's output. -EAGAIN until the request has been carried out. */
    int (*read_answer)(Buffer *in, Request *request, Error *error);
} Engine;

extern const Engine engine_firecracker, engine_qemu_kvm, engine_qemu_tcg;

/* What the settings selected. It is fixed before the launcher is forked. */
typedef struct Vmm {
    const Engine *engine;
    char *program;
    char *preload;
    bool dynamic; /* it needs the host's libraries */
    uint64_t tsc_khz;
    /* Equal for two VMMs only if one can restore the other's snapshots. */
    char fingerprint[17];
} Vmm;

extern Vmm vmm;

int vmm_select(const Settings *settings, Error *error);
