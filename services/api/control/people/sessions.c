/* Logins by OpenID Connect. */
#include "services/api/control/people/sessions.h"

#include "services/api/control/access/users.h"
#include "services/api/control/audit/trail.h"
#include "services/api/control/common/chore.h"
#include "services/api/control/common/daemons.h"
#include "services/api/control/requests/revocation.h"
#include "services/api/store/logins.h"
#include "services/common/daemon.h"
#include "services/common/log.h"

#define INTERVAL SEC
/* Longer than credd takes, so that no other host uses the same refresh token meanwhile. */
#define TURN_SECONDS 300

static int64_t renewal_seconds(void) {
    return (int64_t)(this_daemon.settings.oidc_renew_within / SEC);
}

/* Opening */

static int refuse(Error *error, const char *name, const char *cause) {
    return ERROR_SET(error, ERR_PERMISSION_DENIED, "%.80s %s", name, cause);
}

/* A name can be changed at the provider, so after the first login only the subject counts. */
static int provide_user(json_object *person, PersonRow *row, int64_t *ret, Error *error) {
    const char *organisation = this_daemon.settings.oidc_organisation;
    const char *subject = json_string(person, "subject");
    json_object *groups = json_member(person, "groups");
    const char *name = json_string(person, "name");

    if (db_person_find(organisation, subject, name, groups, row, error) < 0)
        return -EIO;
    /* The backup may have users and roles that were taken away since. */
    if (row->held)
        return refuse(error, name,
                      "cannot log in after a restore until root has run `bulkhead held confirm`");
    bool known = streq(row->subject, subject);
    name = known ? row->name : name;
    if (row->id && !known && (*row->subject || !json_flag(person, "vouched")))
        return refuse(error, name,
                      *row->subject ? "is the name of another person here"
                                    : "is a user here, and the provider does not vouch for that "
                                      "name; the operator can name a claim in oidc.name_claim");
    if (*row->offboarded_at)
        return refuse(error, name, "has been offboarded");
    if ((known || row->has_role) &&
        (user_name_check(name, error) < 0 || users_check_hosts(error) < 0 ||
         db_person_store(organisation, subject, name, groups, ret, error) < 0))
        return -EINVAL;
    keys_note_revocation();
    revocation_enforce();
    AUTO_FREE char *copy = must(strdup(name));
    ROW_SET(row, name, copy);
    return row->has_role && *ret ? 0
                                 : refuse(error, row->name,
                                          "has no role in any project; an admin gives one with "
                                          "`bulkhead group map` or `bulkhead user add`");
}

int session_open(json_object *person, const char *project, json_object **ret, Error *error) {
    const char *renewal = json_object_get_string(json_member(person, "renewal"));
    int64_t most = (int64_t)(this_daemon.settings.oidc_session / SEC);
    AUTO_ROW PersonRow row = {0};
    int64_t user_id = 0;
    GeneratedKey key;

    if (provide_user(person, &row, &user_id, error) < 0)
        return -EACCES;
    /* One that cannot be renewed lasts as long as its ID token. */
    most = renewal ? most : MIN_OF(most, json_integer(person, "seconds"));
    key_generate(&key);
    if (db_session_insert(&key, user_id, project, renewal,
                          (SessionLife){renewal ? renewal_seconds() : most, most}, ret, error) < 0)
        return -EIO;
    if (!*ret)
        return ERROR_SET(error, ERR_PERMISSION_DENIED, "%s has no role in a project \"%s\"",
                         row.name, project ? project : "");
    CHANGE(*ret, {"key", json_str(key.text)}, {"id", json_str(key.id)},
           {"user", json_str(row.name)},
           {"organisation", json_str(this_daemon.settings.oidc_organisation)});
    return 0;
}

/* Ending */

/* The id may be NULL. Without a cause, its end is not recorded here. */
static int end_sessions(const char *id, const char *cause, Error *error) {
    AUTO_ROW SessionRows ended = {0};

    int r = db_sessions_end(id, &ended, error);
    if (r < 0 || ended.count > 0)
        keys_note_revocation();
    for (const SessionRow *row = ended.items; row < ended.items + ended.count; row++) {
        const char *reason = id && streq(row->id, id) ? cause : "lapsed";
        if (reason)
            trail_add(JSON_PACK({"action", json_str("logout")}, {"result", json_str("ok")},
                                {"reason", json_str(reason)}, FROM(row, key), FROM(row, user),
                                FROM(row, project_id)));
    }
    return r < 0 ? r : (int)ended.count;
}

int session_close(const char *key_id, Error *error) {
    return end_sessions(key_id, NULL, error) < 0 ? -EIO : 0;
}

/* Renewing */

static void renew(size_t index, void *userdata) {
    const SessionRow *session = &((const SessionRows *)userdata)->items[index];
    AUTO_ANSWER Answer answer = {0};
    Error error;

    int r = daemon_call(CREDD_RENEWALS, "oidc.renew", JSON_PACK(FROM(session, renewal)), NULL,
                        &answer, &error);
    if (r < 0 && error_is(&error, ERR_UNAUTHENTICATED)) {
        log_info("the login %s of %s has ended: %s", session->id, session->user, error.message);
        end_sessions(session->id, "not_renewed", &error);
        return;
    }
    bool renewed = r >= 0 && !json_member(answer.result, "failure");
    if (!renewed)
        log_warning("cannot renew the login %s yet: %s", session->id,
                    r < 0 ? error.message : json_string(answer.result, "failure"));
    db_session_renew(session->id, json_object_get_string(json_member(answer.result, "renewal")),
                     renewed, json_member(answer.result, "groups"), renewal_seconds(), &error);
}

static int renew_due(Error *error) {
    for (;;) {
        AUTO_ROW SessionRows due = {0};

        if (!*this_daemon.settings.oidc_issuer)
            return 0;
        if (db_sessions_take_due(TURN_SECONDS, &due, error) < 0 || due.count == 0)
            return due.json ? 0 : -EIO;
        task_each(due.count, due.count, renew, &due);
        keys_note_revocation();
        revocation_enforce();
    }
}

static int end_lapsed(Error *error) {
    int r = end_sessions(NULL, NULL, error);

    if (r > 0)
        revocation_enforce();
    return MIN_OF(r, 0);
}

/* A provider that hangs must not delay the end of a login. */
void sessions_start(void) {
    static Chore renewing = {renew_due, INTERVAL, "cannot renew logins"};
    static Chore ending = {end_lapsed, 5 * INTERVAL, "cannot end the logins that have lapsed"};

    chore_start(&renewing);
    chore_start(&ending);
}
