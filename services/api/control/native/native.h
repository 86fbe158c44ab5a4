/* The handlers of the native API's methods. */
#pragma once

#include "services/api/control/lifecycle/snapshots.h"
#include "services/api/control/requests/respond.h"

/* sandboxes.c */
int route_sandbox_create(Request *request, Error *error);
int route_sandbox_list(Request *request, Error *error);
int route_sandbox_get(Request *request, Error *error);
int route_sandbox_delete(Request *request, Error *error);

/* events.c */
int route_events(Request *request, Error *error);

/* record_stream.c */
int route_records(Request *request, Error *error);

/* record_search.c */
int route_record_search(Request *request, Error *error);

/* overview.c */
int route_summary(Request *request, Error *error);
int route_activity(Request *request, Error *error);

/* hosts.c */
int route_installation(Request *request, Error *error);
int route_host_list(Request *request, Error *error);
/* Root's. Takes what `bulkhead check` has found. */
int host_take_report(IpcCall *call, Answer *answer, Error *error);

/* browser_sessions.c */
int route_session_link(Request *request, Error *error);
int route_session_open(Request *request, Error *error);

/* projects.c */
int route_project(Request *request, Error *error);
int route_whoami(Request *request, Error *error);
int route_project_list(Request *request, Error *error);
int route_project_create(Request *request, Error *error);
int route_quota_get(Request *request, Error *error);
int route_quota_set(Request *request, Error *error);
int route_key_create(Request *request, Error *error);
int route_key_list(Request *request, Error *error);
int route_key_revoke(Request *request, Error *error);

/* users.c */
int route_user_list(Request *request, Error *error);
int route_user_add(Request *request, Error *error);
int route_user_grant(Request *request, Error *error);
int route_user_ungrant(Request *request, Error *error);
int route_user_quota_get(Request *request, Error *error);
int route_user_quota_set(Request *request, Error *error);
int route_user_holdings(Request *request, Error *error);
int route_user_offboard(Request *request, Error *error);

/* logins.c */
int route_login_methods(Request *request, Error *error);
/* Yields the new login with its "key", or else that it is "pending". */
int login_finish(Request *request, json_object *body, json_object **ret, Error *error);
int route_login_begin(Request *request, Error *error);
int route_login_finish(Request *request, Error *error);
int route_login_trade(Request *request, Error *error);
int route_logout(Request *request, Error *error);
int route_group_list(Request *request, Error *error);
int route_group_map(Request *request, Error *error);

/* approvals.c */
int route_approval_list(Request *request, Error *error);
int route_approval_grant(Request *request, Error *error);
int route_approval_deny(Request *request, Error *error);
int route_approvals_get(Request *request, Error *error);
int route_approvals_set(Request *request, Error *error);

/* ceilings.c */
int route_ceiling_get(Request *request, Error *error);
int route_ceiling_set(Request *request, Error *error);
/* After a change to a ceiling or to tripwires. It returns once every host goes by it. */
int ceilings_reload_everywhere(Error *error);

/* tripwires.c */
int route_tripwires_get(Request *request, Error *error);
int route_tripwires_set(Request *request, Error *error);

/* sharing.c */
int route_sandbox_share(Request *request, Error *error);
int route_snapshot_share(Request *request, Error *error);
int route_sandbox_handover(Request *request, Error *error);
int route_snapshot_handover(Request *request, Error *error);

/* egress.c */
int route_egress_set(Request *request, Error *error);
int route_egress_change(Request *request, Error *error);
int route_egress_check(Request *request, Error *error);
int route_authority(Request *request, Error *error);
int route_egress_suggest(Request *request, Error *error);

/* secrets.c */
int route_secret_list(Request *request, Error *error);
int route_secret_set(Request *request, Error *error);
int route_secret_delete(Request *request, Error *error);
int route_secret_test(Request *request, Error *error);
int route_secret_attach(Request *request, Error *error);
int route_secret_detach(Request *request, Error *error);

/* issuer.c */
int route_issuer(Request *request, Error *error);
int route_issuer_keys(Request *request, Error *error);

/* audit.c */
int route_audit_egress(Request *request, Error *error);
int route_audit_secrets(Request *request, Error *error);
int route_audit_actions(Request *request, Error *error);
int route_audit_verify(Request *request, Error *error);

/* metrics.c */
int route_metrics(Request *request, Error *error);
int route_sandbox_usage(Request *request, Error *error);
void metrics_note_check(int64_t drifting, bool audit_intact);

/* storage.c */
int route_storage(Request *request, Error *error);
/* Root's, for the whole host. Without "list" it makes a report, and yields the host's figures. With
 * "organisations", "projects" or "objects" and "skip", it yields a page of those as "rows". */
int report_for_root(IpcCall *call, Answer *answer, Error *error);

/* guests.c */
int route_to_worker(Request *request, Error *error);
int route_port_token(Request *request, Error *error);

/* lifecycle.c. The first answers with the request's sandbox unless the result is an error, and
 * returns the result. */
int respond_sandbox(Request *request, int result);
int route_sandbox_update(Request *request, Error *error);
int route_sandbox_pause(Request *request, Error *error);
int route_sandbox_suspend(Request *request, Error *error);
int route_sandbox_resume(Request *request, Error *error);
int route_sandbox_rollback(Request *request, Error *error);
int route_sandbox_reboot(Request *request, Error *error);
int route_sandbox_resize(Request *request, Error *error);
int route_quarantine(Request *request, Error *error);
int route_release(Request *request, Error *error);
int route_sandbox_fork(Request *request, Error *error);

int route_snapshot_create(Request *request, Error *error);
int route_snapshot_list(Request *request, Error *error);
int route_snapshot_get(Request *request, Error *error);
int route_snapshot_delete(Request *request, Error *error);
int route_pool_list(Request *request, Error *error);

/* Reads "name" and "expires_at", and borrows from the object. */
int listed_parse(json_object *given, ListedOptions *ret, Error *error);

/* transfer.c */
int route_snapshot_export(Request *request, Error *error);
int route_snapshot_import(Request *request, Error *error);

/* templates.c */
int route_template_list(Request *request, Error *error);
int route_template_get(Request *request, Error *error);
int route_template_delete(Request *request, Error *error);
int route_template_tag(Request *request, Error *error);
int route_template_prune(Request *request, Error *error);
int route_template_untag(Request *request, Error *error);

int route_build_create(Request *request, Error *error);
int route_build_list(Request *request, Error *error);
int route_build_get(Request *request, Error *error);
int route_build_events(Request *request, Error *error);
int route_build_cancel(Request *request, Error *error);

int route_upload_list(Request *request, Error *error);
int route_upload_delete(Request *request, Error *error);
int route_upload_get(Request *request, Error *error);
int route_upload_put(Request *request, Error *error);

int route_volume_create(Request *request, Error *error);
int route_volume_list(Request *request, Error *error);
int route_volume_get(Request *request, Error *error);
int route_volume_delete(Request *request, Error *error);
