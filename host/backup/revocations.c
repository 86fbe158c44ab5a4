/* Keeps a restore from bringing back the keys and secrets that were ended after the backup. */
#include "host/backup/revocations.h"

#include <inttypes.h>
#include <sys/sendfile.h>

#include "cli/base/terminal.h"
#include "host/backup/packer.h"
#include "host/backup/postgres.h"
#include "host/backup/subvolumes.h"
#include "host/base/accounts.h"
#include "host/setup/runtime.h"
#include "policy/policy.h"
#include "services/common/files.h"
#include "services/common/restore.h"

#define AUDIT "credd/audit"
#define RESTORED "credd/" RESTORED_DIRECTORY
/* A restore has taken this directory's place, so it has missed whatever happened after that. */
#define STATE_REPLACED "replaced"

/* Hexadecimal, so that whatever that database sends is only ever a literal to this one. */
#define READ_ROWS                                                                                  \
    "SELECT encode(convert_to(json_build_object('keys', (SELECT json_agg(k) FROM keys k), "        \
    "'sandboxes', (SELECT json_agg(s) FROM (SELECT id, secrets, port_token FROM sandboxes) s), "   \
    "'volumes', (SELECT json_agg(id) FROM disks WHERE kind = 'volume')"                            \
    "%s)::text, 'UTF8'), 'hex')"
/* That database may be from before there were users. */
#define HAS_PEOPLE "SELECT 1 WHERE to_regclass('group_roles') IS NOT NULL"
#define READ_PEOPLE                                                                                \
    ", 'users', (SELECT json_agg(u) FROM users u), 'grants', (SELECT json_agg(g) FROM grants g), " \
    "'group_roles', (SELECT json_agg(r) FROM group_roles r), "                                     \
    "'shares', (SELECT json_object_agg(id, shared_with) FROM owners WHERE deleted_at IS NULL)"
/* The backup may be from before the migration that adds the column. */
#define HOLD_KEYS                                                                                  \
    "BEGIN; SET LOCAL client_min_messages = warning; "                                             \
    "ALTER TABLE keys ADD IF NOT EXISTS held boolean NOT NULL DEFAULT false; "                     \
    "UPDATE keys SET held = true; "
/* So may a cluster's copy of its database be from before the one that adds this table. */
#define REQUEST_HOLD                                                                               \
    "CREATE TABLE IF NOT EXISTS hold_requests (number bigserial PRIMARY KEY); "                    \
    "INSERT INTO hold_requests DEFAULT VALUES; "
/* Lifetimes and retentions have run on since the backup, and api would delete what has just been
 * restored. */
#define POSTPONE_DELETIONS                                                                         \
    "DO $$ DECLARE grace timestamptz := now() + interval '%d hours'; BEGIN "                       \
    "UPDATE sandboxes SET expires_at = grace WHERE lifetime_action = 'delete' AND expires_at < "   \
    "grace; "                                                                                      \
    "BEGIN UPDATE sandboxes SET retained_until = grace WHERE retained_until < grace; "             \
    "EXCEPTION WHEN undefined_column THEN NULL; END; END $$; "
/* The hosts may have written their volumes since the copies that the rows name. */
#define OUTDATE_VOLUME_COPIES                                                                      \
    "DO $$ BEGIN UPDATE disks SET changes = changes + 1; "                                         \
    "EXCEPTION WHEN undefined_column THEN NULL; END $$; "
#define LOAD_ROWS                                                                                  \
    "CREATE TEMP TABLE later AS SELECT convert_from(decode('%s', 'hex'), 'UTF8')::json AS "        \
    "tables; "                                                                                     \
    "CREATE TEMP TABLE later_keys AS SELECT k.* FROM later, "                                      \
    "  json_to_recordset(coalesce(tables ->> 'keys', '[]')::json) "                                \
    "  k (id text, parent_id text, held boolean); "                                                \
    "CREATE TEMP TABLE later_sandboxes AS SELECT s.* FROM later, "                                 \
    "  json_to_recordset(coalesce(tables ->> 'sandboxes', '[]')::json) "                           \
    "  s (id text, secrets jsonb, port_token text); "
/* A key that was kept when its parent was revoked has another parent now, and must not be deleted
 * with the old one. The keys of an older backup have no parents. */
#define END_KEYS                                                                                   \
    "DO $$ BEGIN UPDATE keys k SET parent_id = (SELECT id FROM keys WHERE id = l.parent_id) "      \
    "  FROM later_keys l WHERE l.id = k.id; EXCEPTION WHEN undefined_column THEN END $$; "         \
    "DELETE FROM keys WHERE id NOT IN (SELECT id FROM later_keys); "
/* An attachment is taken as it last was, with the id of the secret that it had been moved to. */
#define END_ATTACHMENTS_AND_PORT_TOKENS                                                            \
    "UPDATE sandboxes s SET port_token = l.port_token, secrets = ("                                \
    "  SELECT coalesce(jsonb_agg(secret ORDER BY place), '[]') "                                   \
    "  FROM jsonb_array_elements(l.secrets) WITH ORDINALITY a (secret, place) "                    \
    "  WHERE s.secrets @> jsonb_build_array(jsonb_build_object('name', secret -> 'name'))) "       \
    "FROM later_sandboxes l WHERE l.id = s.id; "
/* What has been deleted comes back with its data, but nothing tells what had been taken from it by
 * then. An older backup has no table of sandbox tokens. */
#define END_ACCESS_OF_DELETED                                                                      \
    "UPDATE sandboxes SET secrets = '[]', port_token = DEFAULT, envd_token = DEFAULT "             \
    "  WHERE id NOT IN (SELECT id FROM later_sandboxes); "                                         \
    "DO $$ BEGIN DELETE FROM sandbox_tokens "                                                      \
    "  WHERE sandbox_id NOT IN (SELECT id FROM later_sandboxes); "                                 \
    "  EXCEPTION WHEN undefined_table THEN END $$; "                                               \
    "UPDATE disks SET token = DEFAULT WHERE kind = 'volume' AND id NOT IN ("                       \
    "  SELECT json_array_elements_text(coalesce(tables ->> 'volumes', '[]')::json) FROM later); "
#define LATER(table)                                                                               \
    "(SELECT r.* FROM later, json_populate_recordset(NULL::" table ", "                            \
    "  coalesce(tables ->> '" table "', '[]')::json) r)"
#define LATER_SHARES "(SELECT (tables -> 'shares' ->> t.id)::jsonb FROM later)"
// clang-format off
/* Users' roles and what is shared with them are taken as they last were. */
#define END_ROLES_AND_SHARES \
    "DO $$ BEGIN DELETE FROM approvals; DELETE FROM group_roles; " \
    "UPDATE users u SET offboarded_at = l.offboarded_at, cleared = false, groups = l.groups, " \
    "  subject = l.subject FROM " LATER("users") " l WHERE l.id = u.id; " \
    "INSERT INTO group_roles SELECT * FROM " LATER("group_roles") " l " \
    "  WHERE project_id IN (SELECT id FROM projects); " \
    "DELETE FROM grants; INSERT INTO grants SELECT * FROM " LATER("grants") " l " \
    "  WHERE project_id IN (SELECT id FROM projects) AND user_id IN (SELECT id FROM users); " \
    "UPDATE sandboxes t SET shared_with = " LATER_SHARES " WHERE shared_with IS NOT NULL; " \
    "UPDATE snapshots t SET shared_with = " LATER_SHARES " WHERE shared_with IS NOT NULL; " \
    "EXCEPTION WHEN undefined_table THEN END $$; "
// clang-format on
#define RELEASE_KEYS "UPDATE keys k SET held = l.held IS TRUE FROM later_keys l WHERE l.id = k.id; "

void revocations_done(Revocations *revocations) {
    free(TAKE(revocations->rows));
}

/* Whether STATE.old is the same installation, at a later time */

typedef struct AuditRecord {
    uint64_t number;
    const char *mac;
    uint64_t segment; /* the number of the first record in the file that would have it */
} AuditRecord;

static int note_segment(const char *entry, void *userdata) {
    AuditRecord *record = userdata;
    uint64_t first = strtoull(entry, NULL, 10);

    if (first <= record->number && first > record->segment)
        record->segment = first;
    return 0;
}

static bool has_record(int state, AuditRecord *record) {
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    directory_each(state, AUDIT, note_segment, record);
    AUTO_FREE char *name = text_format(AUDIT "/%020" PRIu64 ".log", record->segment);
    int fd = open_regular_file(state, name);
    AUTO_FCLOSE FILE *file = fd < 0 ? NULL : must(fdopen(fd, "r"));
    while (file && getline(&line, &capacity, file) > 0)
        if (after_prefix(line, record->mac))
            return true;
    return false;
}

/* The anchor of a backup's audit chain names a record that was written after the backup's instant.
 * Its words are the numbers of the first record and of the last, and the MAC of the last. */
static bool continues_backup(int previous, int state) {
    AUTO_FREE char *anchor = file_read_trimmed(state, AUDIT "/anchor");
    char *rest = anchor;

    strsep(&rest, " ");
    const char *last = strsep(&rest, " ");
    const char *mac = strsep(&rest, " ");
    return mac && *mac && has_record(previous, &(AuditRecord){strtoull(last, NULL, 10), mac});
}

static bool has(int directory, const char *name) {
    return faccessat(directory, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static int open_previous(const Installation *installation, int state, Installation *ret,
                         Error *error) {
    AUTO_FREE char *path = text_format("%s.old", installation->state_dir);

    if (!has(AT_FDCWD, path))
        return -ENOENT;
    /* Its database will be started, so nobody but root may have had a hand in it. */
    if (installation_find(path, ret, error) < 0 || installation_create(ret, error) < 0)
        return -EINVAL;
    if (installation_listens(ret, "api"))
        return ERROR_SET(error, ERR_CONFLICT, "Bulkhead is running there");
    AUTO_CLOSE int previous = directory_open_nofollow(AT_FDCWD, ret->state_dir);
    if (has(previous, STATE_RESTORING) || !continues_backup(previous, state))
        return ERROR_SET(error, ERR_CONFLICT, "its audit record does not go on from this backup");
    return take_fd(&previous);
}

/* Reading it */

static int query_rows(PgClient *client, Strings *ret, Error *error) {
    AUTO_STRINGS Strings people = {0};

    if (pg_client_query(client, HAS_PEOPLE, &people, error) < 0)
        return -EIO;
    AUTO_FREE char *query = text_format(READ_ROWS, people.count > 0 ? READ_PEOPLE : "");
    return pg_client_query(client, query, ret, error);
}

/* Its server gets this installation's runtime directory, where the clients look for it, and where
 * the next restore or start finds it should this process be killed. */
static int read_rows(Revocations *revocations, const Installation *installation, int state,
                     Error *error) {
    Installation previous_state = *installation;
    AUTO_STRINGS Strings rows = {0};
    PgClient client = {0};
    Error cause;

    TEXT_COPY(previous_state.state_dir, revocations->previous.state_dir);
    if (postgres_start(&previous_state, state, &cause) < 0 ||
        query_rows(&client, &rows, &cause) < 0)
        say("WARNING: cannot read the database in %s", previous_state.state_dir);
    else if (rows.count == 1 && !rows.items[0][strspn(rows.items[0], "0123456789abcdef")])
        revocations->rows = TAKE(rows.items[0]);
    pg_client_done(&client);
    return runtime_destroy(&previous_state, error);
}

/* Returns the new file. */
static int create_for_credd(int state, const char *name, const Account *credd) {
    AUTO_FREE char *path = text_format(RESTORED "/%s", name);
    AUTO_CLOSE int fd = openat(state, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return fd < 0 || fchown(fd, credd->uid, credd->gid) < 0 ? negative_errno() : take_fd(&fd);
}

/* credd finds out whether what is missing or unreadable was needed, and then holds the secrets. */
static int copy_for_credd(int previous, int state, const char *name, const Account *credd) {
    AUTO_FREE char *path = text_format("credd/%s", name);
    AUTO_CLOSE int from = open_regular_file(previous, path);

    if (from < 0)
        return 0;
    AUTO_CLOSE int to = create_for_credd(state, name, credd);
    while (to >= 0 && sendfile(to, from, NULL, MIB) > 0)
        continue;
    return MIN_OF(to, 0);
}

static int inform_credd(int previous, int state, bool complete, Error *error) {
    Account credd;

    if (account_find(policy_credd.user, &credd, error) < 0)
        return -EINVAL;
    int r = checked(mkdirat(state, RESTORED, 0700));
    if (r >= 0 && previous >= 0 && (r = copy_for_credd(previous, state, "store", &credd)) >= 0)
        r = copy_for_credd(previous, state, "master.key", &credd);
    AUTO_CLOSE int mark = NO_FD;
    if (r >= 0 && complete)
        r = mark = create_for_credd(state, RESTORED_COMPLETE, &credd);
    if (r >= 0)
        r = checked(fchownat(state, RESTORED, credd.uid, credd.gid, AT_SYMLINK_NOFOLLOW));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write " RESTORED) : 0;
}

int revocations_gather(Revocations *revocations, const Installation *installation,
                       const Settings *settings, int state, Error *error) {
    Error cause;

    AUTO_CLOSE int previous = open_previous(installation, state, &revocations->previous, &cause);
    if (previous < 0 && previous != -ENOENT)
        say("WARNING: %s.old cannot tell what was revoked: %s", installation->state_dir,
            cause.message);
    revocations->related = previous >= 0;
    if (previous >= 0 && !*settings->database_url && has(previous, "database/data") &&
        read_rows(revocations, installation, state, error) < 0)
        return -EIO;
    revocations->complete =
        revocations->rows && !has(previous, STATE_REPLACED) && !has(previous, RESTORED);
    return inform_credd(previous, state, revocations->complete, error);
}

/* Applying it */

static int mark_replaced(const Installation *previous, Error *error) {
    AUTO_CLOSE int state = directory_open_nofollow(AT_FDCWD, previous->state_dir);

    int r = state < 0 ? state : file_replace(state, STATE_REPLACED, "", 0600);
    if (r >= 0)
        r = checked(syncfs(state));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write in %s", previous->state_dir) : 0;
}

int revocations_apply(const Revocations *revocations, Error *error) {
    AUTO_BUFFER Buffer script = {0};
    AUTO_PG_CLIENT PgClient client = {0};

    buffer_printf(&script, HOLD_KEYS POSTPONE_DELETIONS, LIFETIME_GRACE_HOURS);
    if (revocations->rows)
        buffer_printf(&script,
                      LOAD_ROWS END_KEYS END_ATTACHMENTS_AND_PORT_TOKENS END_ACCESS_OF_DELETED
                          END_ROLES_AND_SHARES,
                      revocations->rows);
    buffer_add(&script, revocations->complete ? RELEASE_KEYS "COMMIT" : "COMMIT");
    if (pg_client_query(&client, buffer_text(&script), NULL, error) < 0)
        return -EIO;
    return revocations->related ? mark_replaced(&revocations->previous, error) : 0;
}

int revocations_hold_cluster(Error *error) {
    AUTO_FREE char *script =
        text_format(HOLD_KEYS REQUEST_HOLD POSTPONE_DELETIONS OUTDATE_VOLUME_COPIES "COMMIT",
                    LIFETIME_GRACE_HOURS);
    AUTO_PG_CLIENT PgClient client = {0};

    return pg_client_query(&client, script, NULL, error);
}

void revocations_report(const Revocations *revocations) {
    if (revocations->rows)
        printf("What was revoked or removed in %s stays so. Sandboxes that were deleted there\n"
               "are back without their secrets and tokens.\n",
               revocations->previous.state_dir);
    if (!revocations->complete)
        printf("Keys and secrets may have been ended after the backup, so they are held. Once "
               "Bulkhead runs,\nlist them with `bulkhead held ls`, and release them with "
               "`bulkhead held confirm`.\n");
}
