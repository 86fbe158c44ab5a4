/* A VM with its disk and its network: what a sandbox runs on, and what a base is made with. */
#pragma once

#include "libipc/loop.h"
#include "services/api/control/common/daemons.h"
#include "services/common/guest.h"
#include "services/common/id.h"
#include "services/common/settings.h"

typedef struct Shape {
    char template[ID_SIZE];
    int64_t cpus, memory_mib, disk_mib;
    char drives[DRIVES][ID_SIZE]; /* the disk in each, or empty */
    Engine engine;
} Shape;

#define FIELD_SIZES(cpus, memory_mib, disk_mib)                                                    \
    FIELD_INTEGER("cpus", cpus, OPTIONAL, 1, CPUS_MAX),                                            \
        FIELD_INTEGER("memory_mib", memory_mib, OPTIONAL, MEMORY_MIB_MIN, MEMORY_MIB_MAX),         \
        FIELD_INTEGER("disk_mib", disk_mib, OPTIONAL, DISK_MIB_MIN, DISK_MIB_MAX)

/* What a machine's files are a copy of. */
typedef struct Origin {
    const char *kind; /* "template", "base" or "snapshot" */
    const char *id;
    const char *version; /* of the VMM that took a snapshot */
    const char *disk;    /* in place of a template's own */
    const char *mapped;  /* as in Machine, where a snapshot is made from a "sandbox" */
} Origin;

/* Sees to it that this host has a template or a snapshot that another has made. */
int origin_fetch(const Origin *origin, Error *error);

typedef struct Machine {
    char id[ID_SIZE];
    bool running;
    bool barred;    /* from running, since its sandbox may be another host's by now */
    bool starting;  /* whoever holds its sandbox's lock is booting, restoring or resuming it */
    bool cancelled; /* a delete has called that off, so every wait for the guest fails at once */
    bool frozen;    /* its guest's processes may be, and then wait for guest_thaw() */
    int64_t launches;
    int64_t endings;         /* of all connections to its guest */
    char mapped[ID_SIZE];    /* the base or snapshot whose memory the VM began with, if known */
    bool save_failed;        /* the last, as far as this api knows */
    bool lost;               /* the VM has ended of itself */
    json_object *ending;     /* what vmd knew of that: {"console", "cause", "panic"} */
    const char *farewell;    /* for those who were connected, if it was stopped on purpose */
    int64_t ceiling, leeway; /* how large its files may get, and how much they may grow: guard.c */
    uint64_t written_at;     /* when its files were last seen to change: guard.c */
    bool flushing;           /* its ceiling stays where it is: guard.c */
    bool examines;           /* it is a workshop that may run beyond its project's storage */
    Event ended;
    /* Optional. Called if the VM ends of itself. */
    void (*on_end)(void *userdata);
    void *userdata;

    int network, process;
    sd_event_source *watch;
    struct Worker *worker;
} Machine;

void machine_init(Machine *machine, const char *id);
void machine_done(Machine *machine);
#define AUTO_MACHINE CLEANUP(machine_done)

/* Fails once its start has been cancelled. */
int machine_check_wanted(const Machine *machine, Error *error);
/* Sets `starting`, and then makes that check. */
int machine_begin_start(Machine *machine, Error *error);
/* Wakes whoever waits for its guest. With `kills`, it also ends the VM, and so any wait for vmd. */
void machine_cancel(Machine *machine, bool kills);

/* Ends every request and operation that has reached its guest, and the workers that served them. */
void machine_cut_off(Machine *machine);

/* Fails with "disk_full" if the storage has no room at all. QEMU then stops a guest that writes,
 * and Firecracker gives it I/O errors. */
int storage_check_writable(Error *error);

/* Makes its files. After any failure here or below, machine_remove() clears up. */
int machine_create(Machine *machine, const Shape *shape, const Origin *origin, Error *error);

/* Each starts a VM. The error has the code ERR_STALE if vmd's engine is no longer the shape's. */
int machine_boot(Machine *machine, const Shape *shape, Error *error);
/* A snapshot's VM is left paused. If the VMM refuses it, the code is ERR_MEMORY_UNUSABLE. */
int machine_restore(Machine *machine, const Shape *shape, const Origin *origin, Error *error);
/* Finds the VM that an earlier api started. The error has the code ERR_NOT_FOUND if there is none.
 */
int machine_attach(Machine *machine, Error *error);

/* Both may be repeated. */
int machine_pause(Machine *machine, Error *error);
int machine_resume(Machine *machine, Error *error);
/* Pauses the VM and writes it to its own files. Yields, if wanted, the VMM's version. */
int machine_save(Machine *machine, json_object **ret_version, Error *error);

/* Both may be repeated. The first keeps the files. */
int machine_stop(Machine *machine, Error *error);
int machine_remove(Machine *machine, Error *error);
