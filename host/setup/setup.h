/* The verbs of bulkhead-setup(8). Each may be repeated, and may be killed at any point. Only
 * configure, engines, storage, seal and database read the settings. */
#pragma once

#include "host/base/installation.h"
#include "services/common/settings.h"

/* Gives each of systemd's services its copy of the settings. */
int setup_configure(const Installation *installation, const Settings *settings, Error *error);
/* Suspends every sandbox, unless systemd is only restarting bulkhead.target. */
int setup_suspend(const Installation *installation, const Settings *settings, Error *error);
/* Kills every VM. */
int setup_halt(const Installation *installation, const Settings *settings, Error *error);
/* Makes the state directory, and btrfs at STATE/storage. */
int setup_storage(const Installation *installation, const Settings *settings, Error *error);
/* Before credd's first start, seals its master key to the TPM, if the host has one. */
int setup_seal(const Installation *installation, const Settings *settings, Error *error);
/* Unmounts what setup_storage() mounted. */
int setup_release(const Installation *installation, const Settings *settings, Error *error);
/* Becomes the private PostgreSQL server. Returns 0 only if database.url names another. */
int setup_database(const Installation *installation, const Settings *settings, Error *error);
/* Loads the guest image into the running api as the template "base", and makes root's key. */
int setup_template(const Installation *installation, const Settings *settings, Error *error);

/* As setup_storage(), even where a restore has not ended. */
int storage_ensure(const Installation *installation, const Settings *settings, Error *error);
int sandboxes_suspend(const Installation *installation, Error *error);

/* The allocated directory of PostgreSQL's programs, for the cluster if there is one. */
int database_programs(const Installation *installation, char **ret, Error *error);

/* The allocated directory of the guest image, which is built if need be. */
int image_build(char **ret, Error *error);
