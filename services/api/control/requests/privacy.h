/* Keeps a request from what is private to another user. A handler finds a sandbox or a snapshot
 * only through these. For use in tasks. */
#pragma once

#include "services/api/control/access/ownership.h"
#include "services/api/control/lifecycle/snapshots.h"
#include "services/api/control/lifecycle/volumes.h"
#include "services/api/control/requests/request.h"

/* Each yields one of the caller's project. If it lets an admin in for the request's reason, that is
 * on record first. */
int request_sandbox(Request *request, const char *id, Need need, Sandbox **ret, Error *error);
int request_snapshot(Request *request, const char *title, Need need, Snapshot *ret, Error *error);

/* Returns whether a token of the key still opens the sandbox. An admin's does so for an hour after
 * the key has given a reason, and the key's expiry is brought forward to then. */
int request_token_opens(Request *request, Caller *key, const Sandbox *sandbox, Error *error);
/* Whether it was let into a guest that is no longer open to it. */
bool request_is_shut_out(const Request *request);

/* Who owns what the request makes, or NULL. What a service account copies of something private
 * stays that owner's. */
const char *request_new_owner(const Request *request);

/* What a repeated request has made may have been handed over since. */
int request_check_repeat(const Request *request, Ownership of, Error *error);

/* The project in which to look for the records of a sandbox that may have been deleted. If that is
 * hidden from the caller, it yields a project that has nothing. */
int request_project_of(const Request *request, const char *id, int64_t *ret, Error *error);

/* Takes the rows out that are about something hidden from the caller, by the id in the member of
 * that name. The others get the "owner" that it had at their "time". */
int rows_keep_visible(const Caller *caller, json_object *rows, const char *member, Error *error);

/* Each as the caller may see it. */
json_object *sandbox_describe_to(const Request *request, const SandboxRow *row);
json_object *volume_describe_to(const Request *request, const DiskRow *row);
/* Adds the admins' latest "entries" to the description of a sandbox or a snapshot. */
int entries_describe(json_object *description, Error *error);
