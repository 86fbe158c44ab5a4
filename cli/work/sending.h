/* Sends a repository into a sandbox. git builds the guest's .git here, from nothing, so no hook and
 * no setting of the developer's can go along.
 *
 * A manifest says what a sandbox has: {PATH: {"head", "branch", "state", "refs"}} for each module.
 */
#pragma once

#include "cli/work/guest.h"
#include "cli/work/repository.h"

/* For a repository whose state has been taken. */
int manifest_make(const Repository *repository, json_object **ret, Error *error);
/* Adds a line for a module's head and for each of its refs: the prefix, and the object's name. */
void manifest_list_tips(json_object *entry, const char *prefix, Buffer *out);
/* Adds each key and its value that the module's config gets in a sandbox. */
int module_list_settings(const Module *module, Strings *ret, Error *error);

/* Yields the allocated directory with what a sandbox lacks that has the earlier manifest, or NULL.
 */
int sending_prepare(const Repository *repository, json_object *earlier, json_object *manifest,
                    char **ret, Error *error);
/* Adds to that directory the objects of these lines of revisions, and those of LFS in the commit.
 */
int sending_add_objects(const Module *module, const char *directory, Buffer *revisions,
                        const char *commit, const char *known, Error *error);
int sending_upload(const Guest *guest, const char *directory, Error *error);
/* Makes the guest's working files those of the manifest. */
int sending_check_out(const Guest *guest, json_object *earlier, json_object *manifest,
                      bool after_setup, Error *error);

/* Where an object of LFS is, below that directory of git's. Allocated. */
char *lfs_path(const char *git_directory, const char *oid);
void make_directories_for(const char *path);
