/* A VM with its disk and its network: what a sandbox runs on, and what a base is made with. */
#pragma once

#include "libipc/loop.h"
#include "services/api/daemons.h"
#include "services/common/id.h"

typedef struct Shape {
    char template[ID_SIZE];
    int64_t cpus, memory_mib, disk_mib;
    Engine engine;
} Shape;

typedef struct Machine {
    char id[ID_SIZE];
    bool running;
    Event ended;
    /* Optional. Called if the VM ends of itself. */
    void (*on_end)(void *userdata);
    void *userdata;

    int network, process;
    sd_event_source *watch;
    LIST_HEAD(, Agent) agents;
} Machine;

void machine_init(Machine *machine, const char *id);

/* Restores the base or, without one, boots the template. The error has the code "stale" if vmd's
 * engine is no longer the shape's. After any failure, machine_remove() clears up. */
int machine_start(Machine *machine, const Shape *shape, const char *base, Error *error);
/* Boots a machine that has been stopped from its own disk. */
int machine_restart(Machine *machine, const Shape *shape, Error *error);
/* Finds the VM that an earlier api started. The error has the code "not_found" if there is none. */
int machine_attach(Machine *machine, Error *error);

/* Both may be repeated. The first keeps the disk, and yields, if wanted, what vmd knows of how
 * the VM ended: {"console", "cause", "panic"}. */
int machine_stop(Machine *machine, json_object **ret_ending, Error *error);
int machine_remove(Machine *machine, Error *error);
