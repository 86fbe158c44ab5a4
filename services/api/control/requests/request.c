/* One call of a method, as the controller has it. */
#include "services/api/control/requests/request.h"

#include "services/api/control/sandbox/kept.h"
#include "services/api/control/space/space.h"

/* A project's open requests. */
typedef struct Share {
    int64_t project_id, organisation_id;
    size_t requests;
    LIST_ENTRY(Share) link;
} Share;

static LIST_HEAD(, Share) shares;
static size_t claimed;
static LIST_HEAD(, Slot) slots;

void request_open(Request *request, int fd) {
    *request = (Request){.ids = {"", ""}, .stream = {fd}, .delegate = -EBADF};
    budget_open(&request->memory, fd, NULL, NULL);
    task_set_meter(request->memory.request);
}

/* A project may have as many as are left for all others, and its requests without a key half as
 * many, so that visitors cannot shut out its owner. */
static int take_share(Request *request, Owner owner, Error *error) {
    size_t left = CONNECTIONS_MAX - MIN_OF(claimed, CONNECTIONS_MAX);
    size_t of_organisation = 0;
    Share *share = NULL;
    Share *each;

    LIST_FOREACH (each, &shares, link) {
        share = each->project_id == owner.project_id ? each : share;
        of_organisation += owner.organisation_id && each->organisation_id == owner.organisation_id
                               ? each->requests
                               : 0;
    }
    bool crowds = of_organisation > ORGANISATION_FACTOR * left;
    if (crowds || (share && share->requests >= left / (owner.has_key ? 1 : 2)))
        return ERROR_SET(error, ERR_TOO_MANY_REQUESTS,
                         "the %s has %zu requests open, which is its share of this host; close "
                         "some streams, or try again",
                         crowds ? "organisation" : "project",
                         crowds ? of_organisation : share->requests);
    if (!share) {
        share = NEW(Share);
        *share = (Share){owner.project_id, owner.organisation_id};
        LIST_INSERT_HEAD(&shares, share, link);
    }
    request->share = share;
    share->requests++;
    claimed++;
    return 0;
}

int request_claim(Request *request, int64_t project_id, bool has_key, Error *error) {
    if (request->share)
        return 0;
    /* While the database is away, a new project's requests count for it alone. */
    account_provide(project_id, &(Account *){NULL}, &(Error){0});
    const Owner owner = {project_id, account_organisation(project_id), has_key};
    task_set_owner(has_key ? project_id : INT64_MIN + 1 + project_id);
    if (take_share(request, owner, error) < 0)
        return -EBUSY;
    budget_assign(&request->memory, owner);
    packet_send_json(request->stream.fd, PACKET_CLAIM,
                     JSON_PACK({"project", json_int(project_id)},
                               {"organisation", json_int(owner.organisation_id)},
                               {"has_key", json_boolean(has_key)},
                               {"owner", json_int(task_owner())}),
                     -EBADF);
    return 0;
}

void request_release(Request *request) {
    Share *share = TAKE(request->share);

    /* What it has left allocated is kept for its project. */
    budget_close(&request->memory, share ? kept_meter(share->project_id) : NULL);
    claimed -= share != NULL;
    if (share && --share->requests == 0) {
        LIST_REMOVE(share, link);
        free(share);
    }
}

int request_read(Request *request, Buffer *body, uint64_t deadline, Error *error) {
    budget_enforce();
    return stream_read(&request->stream, body, deadline, error);
}

int request_peek_json(Request *request, Error *error) {
    AUTO_PACKET Packet body = {.most = JSON_PACKET_MAX};

    if (request->body)
        return 0;
    packet_send(request->stream.fd, PACKET_READ_JSON, NULL, 0);
    int r = packet_receive(request->stream.fd, &body, loop_now() + REQUEST_DEADLINE);
    if (r < 0 || body.type != PACKET_RESULT)
        return r < 0 ? stream_incomplete(r, error) : packet_failure(&body, error);
    request->body = TAKE(body.json);
    return budget_check(&request->memory, error);
}

int request_json(Request *request, json_object **ret, Error *error) {
    int r = request_peek_json(request, error);

    if (r >= 0)
        *ret = TAKE(request->body);
    return r;
}

char *request_idempotency_key(const Request *request) {
    const char *key = request->shown.idempotency_key;
    const char *user = request->caller.user;

    /* No header has a line break in it. */
    return key ? text_format("%s%s%s", user, *user ? "\n" : "", key) : NULL;
}

int request_query(const Request *request, json_object **ret, Error *error) {
    if (request->shown.bad_query)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s", request->shown.bad_query);
    *ret = request->shown.query ? json_object_get(request->shown.query) : json_empty();
    return 0;
}

int query_unpack(const Request *request, const JsonField *fields, Error *error) {
    AUTO_JSON json_object *query = NULL;

    return request_query(request, &query, error) < 0 ? -EINVAL : json_unpack(query, fields, error);
}

int slot_take(Slot *slot, int64_t project_id, const char *kind, int most, Error *error) {
    const Slot *other;
    int count = 0;

    LIST_FOREACH (other, &slots, link)
        count += other->project_id == project_id && streq(other->kind, kind);
    if (count >= most)
        return ERROR_SET(error, ERR_TOO_MANY_REQUESTS,
                         "the project has %d %s under way; wait for one to end", most, kind);
    *slot = (Slot){kind, project_id};
    LIST_INSERT_HEAD(&slots, slot, link);
    return 0;
}

void slot_release(Slot *slot) {
    if (slot->kind)
        LIST_REMOVE(slot, link);
}
