/* The commands of bulkhead(1). Each returns the exit status, or fails. */
#pragma once

#include "cli/arguments.h"

int command_run(const Arguments *arguments, Error *error);
int command_exec(const Arguments *arguments, Error *error);

int command_create(const Arguments *arguments, Error *error);
int command_ls(const Arguments *arguments, Error *error);
int command_inspect(const Arguments *arguments, Error *error);
int command_rm(const Arguments *arguments, Error *error);

int command_up(const Arguments *arguments, Error *error);
int command_down(const Arguments *arguments, Error *error);
int command_status(const Arguments *arguments, Error *error);
int command_doctor(const Arguments *arguments, Error *error);
int command_privileges(const Arguments *arguments, Error *error);

int command_env(const Arguments *arguments, Error *error);
int command_key_create(const Arguments *arguments, Error *error);
int command_key_ls(const Arguments *arguments, Error *error);
int command_key_revoke(const Arguments *arguments, Error *error);

int command_template_export(const Arguments *arguments, Error *error);
int command_template_import(const Arguments *arguments, Error *error);
