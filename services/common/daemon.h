/* The steps that every daemon's main() takes, the same under systemd and under `bulkhead up`.
 * A step that fails logs the cause and ends the process. */
#pragma once

#include "libipc/server.h"
#include "policy/policy.h"
#include "services/common/settings.h"

typedef struct Daemon {
    const Policy *policy;
    const char *config;
    const char *state_dir;
    const char *runtime_dir;
    Settings settings;
} Daemon;

extern Daemon this_daemon;

/* Reads the arguments and the settings. */
void daemon_init(const Policy *policy, int argc, char **argv);

/* Returns the inherited listening socket of that type. */
int daemon_take_socket(int type);

/* Applies the policy. The place, if any, is one more that the policy's paths refer to. */
void daemon_confine(const Policy *policy, const PolicyPlace *place);

/* Serves the methods on the socket and reports readiness. */
void daemon_ready(int fd, const IpcMethod *methods);

/* The "status" method of a daemon that has nothing to add to its pid and version. */
int daemon_status(IpcCall *call, Error *error);
json_object *daemon_describe(void);

/* Runs the event loop until SIGTERM, reloading settings on SIGHUP. Returns the exit status. */
int daemon_run(void);

/* The path of a file beside the settings, allocated. */
char *daemon_config_path(const char *name);

/* The path of a daemon's socket, allocated. */
char *daemon_socket_path(const char *runtime_dir, const char *name);

_Noreturn void daemon_fail(const Error *error);
