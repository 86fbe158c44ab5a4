/* The native API's requests about commands and files. The job's parameter "id" is the pid that the
 * path names, if any. */
#pragma once

#include "services/api/worker/agent/job.h"

/* commands.c */
int serve_command_run(Job *job, Error *error);
int serve_command_capture(Job *job, Error *error);
int serve_command_list(Job *job, Error *error);
int serve_command_kill(Job *job, Error *error);
int serve_command_events(Job *job, Error *error);
int serve_command_wait(Job *job, Error *error);
int serve_command_input(Job *job, Error *error);
int serve_command_signal(Job *job, Error *error);
int serve_command_resize(Job *job, Error *error);

/* files.c */
int serve_file_read(Job *job, Error *error);
int serve_file_write(Job *job, Error *error);
int serve_archive_read(Job *job, Error *error);
int serve_archive_write(Job *job, Error *error);
int serve_file_remove(Job *job, Error *error);
int serve_file_stat(Job *job, Error *error);
int serve_file_list(Job *job, Error *error);
int serve_file_watch(Job *job, Error *error);
int serve_file_mkdir(Job *job, Error *error);
int serve_file_move(Job *job, Error *error);
int serve_file_symlink(Job *job, Error *error);
int serve_file_chmod(Job *job, Error *error);
