/* The commands of bulkhead-host(8). Each returns the exit status, or fails. */
#pragma once

#include "cli/base/admin.h"

int command_up(const Arguments *arguments, Error *error);
int command_down(const Arguments *arguments, Error *error);
int command_status(const Arguments *arguments, Error *error);
int command_doctor(const Arguments *arguments, Error *error);
int command_privileges(const Arguments *arguments, Error *error);
int command_check(const Arguments *arguments, Error *error);
int command_selftest(const Arguments *arguments, Error *error);
int command_engine_install(const Arguments *arguments, Error *error);
int command_engine_ls(const Arguments *arguments, Error *error);
int command_engine_rm(const Arguments *arguments, Error *error);
int command_backup(const Arguments *arguments, Error *error);
int command_restore(const Arguments *arguments, Error *error);
int command_database_upgrade(const Arguments *arguments, Error *error);
int command_held_all(const Arguments *arguments, Error *error);
int command_held_ls(const Arguments *arguments, Error *error);
int command_held_rm(const Arguments *arguments, Error *error);
int command_held_confirm(const Arguments *arguments, Error *error);
int command_env(const Arguments *arguments, Error *error);
int command_node_join(const Arguments *arguments, Error *error);
int command_node_ls(const Arguments *arguments, Error *error);
int command_node_drain(const Arguments *arguments, Error *error);
int command_node_admit(const Arguments *arguments, Error *error);
int command_node_recover(const Arguments *arguments, Error *error);
int command_node_audit(const Arguments *arguments, Error *error);
int command_rotate_ca(const Arguments *arguments, Error *error);
int command_rotate_evidence_key(const Arguments *arguments, Error *error);
int command_rotate_identity_key(const Arguments *arguments, Error *error);
int command_rotate_master_key(const Arguments *arguments, Error *error);
int command_tls_import(const Arguments *arguments, Error *error);
int command_tls_reset(const Arguments *arguments, Error *error);
int command_pool_set(const Arguments *arguments, Error *error);
int command_project_rm(const Arguments *arguments, Error *error);
int command_organisation_limit(const Arguments *arguments, Error *error);
int command_template_export(const Arguments *arguments, Error *error);
int command_template_import(const Arguments *arguments, Error *error);
