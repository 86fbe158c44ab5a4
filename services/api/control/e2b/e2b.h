/* The handlers of what E2B's dialect asks in its own way. */
#pragma once

#include "services/api/control/lifecycle/creation.h"
#include "services/api/control/requests/respond.h"
#include "services/api/store/builds.h"
#include "services/common/clock.h"

/* For options and routes that E2B has. */
#define UNSUPPORTED(error, what)                                                                   \
    ERROR_SET(error, ERR_INVALID_ARGUMENT, "Bulkhead does not support " what)

#define FIELD_TIMEOUT(out, required)                                                               \
    FIELD_INTEGER("timeout", out, required, 0, TIMEOUT_MS_MAX / 1000)
#define V2_TIMEOUT_S 300
#define V1_TIMEOUT_S 15
/* From an hour to a hundred years. */
#define FIELD_RETENTION(out)                                                                       \
    FIELD_INTEGER("pausedRetentionSeconds", out, OPTIONAL, 3600, INT64_C(3600) * 24 * 36525)
/* Valid until the end of the enclosing block. */
#define IN_SECONDS(seconds)                                                                        \
    time_format(time_now() + SEC * (uint64_t)(seconds), (char[TIME_TEXT_SIZE]){0})

/* sandboxes.c */
int e2b_create(Request *request, Error *error);
int e2b_list(Request *request, Error *error);
int e2b_info(Request *request, Error *error);
int e2b_fork(Request *request, Error *error);
/* Fails unless E2B knows the sandbox: not while it is being made or deleted. */
int e2b_check(const Sandbox *sandbox, Error *error);
/* For its column `e2b`, which a sandbox of the native API lacks. */
json_object *e2b_facts(const Sandbox *sandbox);
/* Answers with what an SDK needs to use the sandbox. */
int e2b_respond_connected(Request *request, int status, const Sandbox *sandbox, Error *error);

/* pausing.c */
int e2b_set_timeout(Request *request, Error *error);
int e2b_refresh(Request *request, Error *error);
int e2b_set_retention(Request *request, Error *error);
int e2b_pause(Request *request, Error *error);
int e2b_connect(Request *request, Error *error);
int e2b_resume(Request *request, Error *error);

/* envd.c */
#define ENVD_VERSION "0.6.4"
/* Whether the caller gets the sandbox's tokens without asking to enter it. */
bool envd_may_use(const Caller *caller, const SandboxRow *record);
/* The id that this caller's SDK gets: for a user, a long one if the sandbox's ports are public. */
json_object *envd_id(const Caller *caller, const SandboxRow *record);
int envd_add_tokens(const Caller *caller, const SandboxRow *record, json_object *description,
                    Error *error);
int envd_call(Request *request, Error *error);
int envd_variables(Request *request, Error *error);
int envd_health(Request *request, Error *error);
int envd_port(Request *request, Error *error);

/* Adds the header by which a list goes on. The cursor may be NULL. */
void e2b_continue_at(Request *request, const char *cursor);

/* snapshots.c */
int e2b_snapshot_create(Request *request, Error *error);
int e2b_snapshot_list(Request *request, Error *error);
int e2b_snapshot_delete(Request *request, Error *error);
/* Strips "TEAM/" and ":default". Allocated. */
char *e2b_bare_name(const char *id);

/* builds.c */
int e2b_build_request(Request *request, Error *error);
int e2b_upload_link(Request *request, Error *error);
int e2b_upload(Request *request, Error *error);
int e2b_build_start(Request *request, Error *error);
int e2b_build_status(Request *request, Error *error);

/* templates.c */
int e2b_template_list(Request *request, Error *error);
int e2b_template_get(Request *request, Error *error);
int e2b_template_get_v1(Request *request, Error *error);
int e2b_template_builds(Request *request, Error *error);
int e2b_template_exists(Request *request, Error *error);
int e2b_tags_assign(Request *request, Error *error);
int e2b_tags_remove(Request *request, Error *error);
int e2b_tags_list(Request *request, Error *error);

/* volumes.c */
int e2b_volume_create(Request *request, Error *error);
int e2b_volume_get(Request *request, Error *error);
int e2b_volume_list(Request *request, Error *error);
int e2b_volume_content(Request *request, Error *error);

/* metrics.c */
void e2b_metrics_start(void);
int e2b_metrics(Request *request, Error *error);
int e2b_metrics_of_several(Request *request, Error *error);
int envd_metrics(Request *request, Error *error);

/* reports.c */
json_object *e2b_describe_line(const BuildLineRow *line);
int e2b_logs(Request *request, Error *error);
int e2b_logs_v1(Request *request, Error *error);
int e2b_build_logs(Request *request, Error *error);

/* secrets.c */
int e2b_secret_create(Request *request, Error *error);
int e2b_secret_update(Request *request, Error *error);
int e2b_secret_get(Request *request, Error *error);
int e2b_secret_list(Request *request, Error *error);
int e2b_secret_delete(Request *request, Error *error);
/* Yields credd's description of one of the project's, or NULL. */
/* The user's own of that name, or else the project's, or NULL. */
int e2b_secret_find(const Caller *caller, const char *name, json_object **ret, Error *error);

/* network.c: their options as our policy, secrets and headers. */
typedef struct Egress {
    json_object *policy;
    json_object *tokens;  /* given by the caller: the sandbox's "iam" tokens by name, or NULL */
    json_object *limit;   /* the policy that someone has set, which the options narrow, or NULL */
    const char *origin;   /* for the column egress_origin */
    json_object *secrets; /* those of the project's defaults that the policy has room for */
    json_object *headers; /* [{"plain", "traits"}], each a secret of the sandbox's own to be */
    json_object *shown;   /* the options, without any header's value */
    bool stated;          /* the program said what may be reached */
    bool internet;
} Egress;

void egress_done(Egress *egress);
#define AUTO_EGRESS CLEANUP(egress_done)

/* The options may be NULL. So is the sandbox for a create, whose options include those about ports.
 */
int e2b_network_parse(const Caller *caller, json_object *defaults, json_object *options,
                      bool internet, const Sandbox *sandbox, Egress *ret, Error *error);
int e2b_network_apply(const Caller *caller, Sandbox *sandbox, const Egress *egress, Error *error);
int e2b_network_update(Request *request, Error *error);
/* Refuses a build's image if it names a registry that the project's default policy does not allow.
 */
int e2b_network_check_image(json_object *defaults, const char *image, Error *error);

/* rules.c */
/* Adds to `headers` and `shown`, for the hosts that the policy allows. */
int e2b_rules_parse(const Caller *caller, json_object *rules, Egress *egress, Error *error);

/* Sets and enforces a sandbox's policy, in place of any E2B options, which can then only narrow it.
 * Header rules for hosts that it does not allow are dropped. The caller holds the sandbox's lock.
 */
int e2b_network_replace(const Caller *caller, Sandbox *sandbox, json_object *policy, Error *error);

/* /api/v1/projects/NAME/e2b */
int route_e2b_defaults_get(Request *request, Error *error);
int route_e2b_defaults_set(Request *request, Error *error);
