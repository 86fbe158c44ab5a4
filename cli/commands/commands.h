/* The commands that the client runs itself. Each returns the exit status, or fails. */
#pragma once

#include "cli/base/arguments.h"
#include "libipc/fields.h"

int command_init(const Arguments *arguments, Error *error);
int command_work(const Arguments *arguments, Error *error);
int command_diff(const Arguments *arguments, Error *error);
int command_pull(const Arguments *arguments, Error *error);
int command_push(const Arguments *arguments, Error *error);

int command_context_add(const Arguments *arguments, Error *error);
int command_context_use(const Arguments *arguments, Error *error);
int command_context_ls(const Arguments *arguments, Error *error);
int command_context_rm(const Arguments *arguments, Error *error);

int command_run(const Arguments *arguments, Error *error);
int command_exec(const Arguments *arguments, Error *error);

int command_shell(const Arguments *arguments, Error *error);
int command_ssh(const Arguments *arguments, Error *error);
int command_ssh_config(const Arguments *arguments, Error *error);
int command_ps(const Arguments *arguments, Error *error);
int command_attach(const Arguments *arguments, Error *error);
int command_wait(const Arguments *arguments, Error *error);
int command_kill(const Arguments *arguments, Error *error);
int command_cp(const Arguments *arguments, Error *error);
int command_forward(const Arguments *arguments, Error *error);
int command_url(const Arguments *arguments, Error *error);
int command_mcp(const Arguments *arguments, Error *error);
int command_usage(const Arguments *arguments, Error *error);
int command_reboot(const Arguments *arguments, Error *error);
int command_resize(const Arguments *arguments, Error *error);
int command_create(const Arguments *arguments, Error *error);
int command_ls(const Arguments *arguments, Error *error);
int command_inspect(const Arguments *arguments, Error *error);
int command_rm(const Arguments *arguments, Error *error);

int command_pause(const Arguments *arguments, Error *error);
int command_suspend(const Arguments *arguments, Error *error);
int command_resume(const Arguments *arguments, Error *error);
int command_set(const Arguments *arguments, Error *error);
int command_quarantine(const Arguments *arguments, Error *error);
int command_widen(const Arguments *arguments, Error *error);
int command_release(const Arguments *arguments, Error *error);
int command_changes(const Arguments *arguments, Error *error);
int command_fork(const Arguments *arguments, Error *error);
int command_rollback(const Arguments *arguments, Error *error);
int command_events(const Arguments *arguments, Error *error);
int command_pool_ls(const Arguments *arguments, Error *error);

int command_snapshot(const Arguments *arguments, Error *error);
int command_snapshot_ls(const Arguments *arguments, Error *error);
int command_snapshot_inspect(const Arguments *arguments, Error *error);
int command_snapshot_rm(const Arguments *arguments, Error *error);
int command_snapshot_export(const Arguments *arguments, Error *error);
int command_snapshot_import(const Arguments *arguments, Error *error);

int command_key_create(const Arguments *arguments, Error *error);
int command_key_ls(const Arguments *arguments, Error *error);
int command_key_revoke(const Arguments *arguments, Error *error);

int command_template_build(const Arguments *arguments, Error *error);
int command_template_ls(const Arguments *arguments, Error *error);
int command_template_tag(const Arguments *arguments, Error *error);
int command_template_rm(const Arguments *arguments, Error *error);
int command_template_prune(const Arguments *arguments, Error *error);
int command_template_builds(const Arguments *arguments, Error *error);
int command_template_logs(const Arguments *arguments, Error *error);
int command_template_cancel(const Arguments *arguments, Error *error);

int command_upload_ls(const Arguments *arguments, Error *error);
int command_upload_rm(const Arguments *arguments, Error *error);

int command_volume_create(const Arguments *arguments, Error *error);
int command_volume_ls(const Arguments *arguments, Error *error);
int command_volume_narrow(const Arguments *arguments, Error *error);
int command_volume_rm(const Arguments *arguments, Error *error);

int command_policy_show(const Arguments *arguments, Error *error);
int command_policy_set(const Arguments *arguments, Error *error);
int command_policy_add(const Arguments *arguments, Error *error);
int command_policy_rm(const Arguments *arguments, Error *error);
int command_policy_check(const Arguments *arguments, Error *error);
int command_policy_suggest(const Arguments *arguments, Error *error);
int command_policy_ca(const Arguments *arguments, Error *error);

int command_sink_add(const Arguments *arguments, Error *error);
int command_sink_ls(const Arguments *arguments, Error *error);
int command_sink_test(const Arguments *arguments, Error *error);
int command_sink_rm(const Arguments *arguments, Error *error);
int command_secret_set(const Arguments *arguments, Error *error);
int command_secret_ls(const Arguments *arguments, Error *error);
int command_secret_test(const Arguments *arguments, Error *error);
int command_secret_rm(const Arguments *arguments, Error *error);
int command_secret_attach(const Arguments *arguments, Error *error);
int command_secret_detach(const Arguments *arguments, Error *error);
int command_audit(const Arguments *arguments, Error *error);

int command_project_create(const Arguments *arguments, Error *error);
int command_project_ls(const Arguments *arguments, Error *error);
int command_project_e2b(const Arguments *arguments, Error *error);
int command_project_quota(const Arguments *arguments, Error *error);
int command_storage(const Arguments *arguments, Error *error);
int command_project_tripwires(const Arguments *arguments, Error *error);
int command_project_ceiling(const Arguments *arguments, Error *error);
int command_project_approvals(const Arguments *arguments, Error *error);

int command_console(const Arguments *arguments, Error *error);
int command_login(const Arguments *arguments, Error *error);
int command_logout(const Arguments *arguments, Error *error);
int command_whoami(const Arguments *arguments, Error *error);

int command_user_add(const Arguments *arguments, Error *error);
int command_user_ls(const Arguments *arguments, Error *error);
int command_user_grant(const Arguments *arguments, Error *error);
int command_user_quota(const Arguments *arguments, Error *error);
int command_user_offboard(const Arguments *arguments, Error *error);
int command_user_handover(const Arguments *arguments, Error *error);
int command_group_map(const Arguments *arguments, Error *error);
int command_group_ls(const Arguments *arguments, Error *error);

int command_share(const Arguments *arguments, Error *error);
int command_handover(const Arguments *arguments, Error *error);

int command_approval_ls(const Arguments *arguments, Error *error);
int command_approval_grant(const Arguments *arguments, Error *error);
int command_approval_deny(const Arguments *arguments, Error *error);
int command_approval_watch(const Arguments *arguments, Error *error);
