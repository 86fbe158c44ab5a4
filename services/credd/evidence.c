/* Writes and signs a sandbox's evidence. */
#include "services/credd/evidence.h"

#include "services/common/evidence_format.h"
#include "services/common/quotes.h"
#include "services/credd/chain_scan.h"
#include "services/credd/evidence_keys.h"
#include "services/credd/ledger.h"
#include "services/credd/secrets.h"
#include "services/credd/store.h"

#define PURPOSE "evidence state"
#define STATE_CONTEXT "state 1"
#define TICKET_CONTEXT "ticket 1"
/* As api's value_digest() has them. */
#define VALUE_CONTEXT "value 1"
#define VALUE_DIGEST_LENGTH 32
/* Less than api waits for the answer. */
#define PATIENCE (10 * SEC)
#define STATE_HOURS 6
#define STATE_LIFETIME (SEC * 3600 * STATE_HOURS)
#define FIELD_STATE(out) FIELD_STRING("state", out, REQUIRED, MAC_TEXT_SIZE, 4 * KIB)

static const char *own_name;

void evidence_start(const char *node) {
    own_name = node;
}

/* One call's part of a file */

typedef struct Writer {
    Locked key;
    /* The scope's members, "values", "link", "records" and the time that it "began"; once a host
     * has been read, its name as "after" and whether any was "damaged"; and while one is being
     * read, the "scan". */
    json_object *state;
    json_object *lines;
} Writer;

static void writer_done(Writer *writer) {
    locked_done(&writer->key);
    json_object_put(writer->state);
    json_object_put(writer->lines);
}
#define AUTO_WRITER CLEANUP(writer_done)

static bool flag(json_object *object, const char *name) {
    return json_object_get_boolean(json_member(object, name));
}

/* A state is a MAC and then JSON. Without one, a file begins. It expires, or api could have an
 * old scan signed as new. */
static int writer_open(Writer *writer, const char *state, Error *error) {
    char mac[MAC_TEXT_SIZE];

    writer->lines = json_array();
    if (store_derive(PURPOSE, &writer->key, error) < 0)
        return -EIO;
    if (!state) {
        writer->state = json_empty();
        return 0;
    }
    const char *text = state + MAC_TEXT_SIZE - 1;
    mac_format(writer->key.data, STATE_CONTEXT, text, strlen(text), mac);
    if (!memeql_sec(mac, state, MAC_TEXT_SIZE - 1))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the state is not one that credd gave");
    if (json_parse_object(text, strlen(text), &writer->state, error) < 0)
        return -EINVAL;
    if ((uint64_t)json_integer(writer->state, "began") + STATE_LIFETIME < time_now())
        return ERROR_SET(error, ERR_CONFLICT, "the export began over %d hours ago; export again",
                         STATE_HOURS);
    return 0;
}

/* Takes the line's members. */
static void writer_add(Writer *writer, json_object *members) {
    AUTO_JSON json_object *owned = members;
    const char *rest = json_text(members) + 1;
    char link[DIGEST_TEXT_SIZE];

    TEXT_COPY(link, json_string(writer->state, "link"));
    link_advance(link, rest, strlen(rest));
    json_object_object_add(writer->state, "link", json_str(link));
    json_object *line = JSON_PACK({"link", json_str(link)});
    json_merge(line, members);
    json_object_array_add(writer->lines, line);
}

static json_object *writer_answer(Writer *writer) {
    const char *text = json_text(writer->state);
    char mac[MAC_TEXT_SIZE];

    mac_format(writer->key.data, STATE_CONTEXT, text, strlen(text), mac);
    AUTO_FREE char *state = text_format("%s%s", mac, text);
    return JSON_PACK({"lines", TAKE(writer->lines)}, {"state", json_str(state)});
}

static json_object *now(void) {
    char time[TIME_TEXT_SIZE];

    return json_str(time_format(time_now(), time));
}

/* Evidence goes to strangers, so it has no token. */
static json_object *copy_without_tokens(json_object *value) {
    AUTO_FREE char *text = must(strdup(json_text(value)));

    ids_shorten(text);
    return json_tokener_parse(text);
}

/* The header */

int evidence_begin(IpcCall *call, Error *error) {
    AUTO_WRITER Writer writer = {0};
    json_object *where = NULL;
    uint64_t began = time_now();
    char time[TIME_TEXT_SIZE];
    bool values = false;
    Scope scope;

    if (JSON_UNPACK(call->params, error, FIELD_SCOPE(&where),
                    FIELD_BOOLEAN("values", &values, REQUIRED)) < 0 ||
        scope_parse(where, &scope, error) < 0 || id_check(scope.sandbox, error) < 0 ||
        writer_open(&writer, NULL, error) < 0)
        return -EINVAL;
    JSON_COPY(writer.state, where, "organisation", "project", "sandbox");
    json_object_object_add(writer.state, "values", json_boolean(values));

    json_object *header =
        JSON_PACK({"type", json_str("header")}, {"format", json_str(EVIDENCE_FORMAT)},
                  {"time", json_str(time_format(began, time))});
    json_merge(header, writer.state);
    json_object_object_add(writer.state, "began", json_int((int64_t)began));
    writer_add(&writer, header);
    ipc_reply(call, writer_answer(&writer), NULL);
    return 0;
}

/* Records */

/* It shows that a record of this sandbox has the digest. */
static const char *ticket_for(const Writer *writer, const char *digest,
                              char out[static MAC_TEXT_SIZE]) {
    AUTO_FREE char *text = text_format("%s/%s/%s/%s", json_string(writer->state, "organisation"),
                                       json_string(writer->state, "project"),
                                       json_string(writer->state, "sandbox"), digest);

    mac_format(writer->key.data, TICKET_CONTEXT, text, strlen(text), out);
    return out;
}

/* Old records have their commands in them, and reasons that quote a guest. */
static void clean_details(json_object *details, bool values) {
    AUTO_FREE char *reason = must(strdup(json_string(details, "reason")));

    if (!json_object_is_type(details, json_type_object))
        return;
    if (!values) {
        json_object_object_del(details, "argv");
        json_object_object_del(details, "shell");
    }
    if (*reason) {
        quotes_cut(reason);
        json_object_object_add(details, "reason", json_str(reason));
    }
}

/* Its number would tell how much others have done. */
static void add_record(Writer *writer, json_object *found, json_object *tickets) {
    bool values = flag(writer->state, "values");
    bool is_fact = json_member(found, "fact");
    bool is_action = json_member(found, "action");
    json_object *record = is_fact ? json_object_get(found) : copy_without_tokens(found);
    const char *digest = json_string(json_member(record, "details"), "digest");
    char ticket[MAC_TEXT_SIZE];

    json_object_object_del(record, "number");
    json_object_object_del(record, "organisation");
    json_object_object_del(record, "project");
    entry_redact_record(record);
    clean_details(json_member(record, "details"), values);
    if (values && is_action && strlen(digest) == VALUE_DIGEST_LENGTH)
        json_object_object_add(tickets, digest, json_str(ticket_for(writer, digest, ticket)));

    const char *type = is_fact ? "fact" : is_action ? "action" : "secret";
    writer_add(writer,
               JSON_PACK({"type", json_str(type)}, {"node", json_str(*own_name ? own_name : NULL)},
                         {"record", record}));
    json_object_object_add(writer->state, "records",
                           json_int(json_integer(writer->state, "records") + 1));
}

static json_object *number(uint64_t value) {
    return json_int((int64_t)value);
}

static json_object *scan_save(const Scan *scan) {
    return JSON_PACK(
        {"node", json_str(own_name)}, {"first", number(scan->anchor.first)},
        {"last", number(scan->anchor.last.number)}, {"head", json_str(scan->anchor.last.mac)},
        {"segment", number(scan->place.segment)}, {"offset", number(scan->place.offset)},
        {"number", number(scan->mark.number)}, {"mac", json_str(scan->mark.mac)},
        {"oldest", json_str(scan->oldest)}, {"damaged", json_boolean(scan->damaged)});
}

static void scan_load(Scan *scan, json_object *saved) {
    scan->anchor =
        (Anchor){(uint64_t)json_integer(saved, "first"), {(uint64_t)json_integer(saved, "last")}};
    scan->place =
        (Place){(uint64_t)json_integer(saved, "segment"), (uint64_t)json_integer(saved, "offset")};
    scan->mark.number = (uint64_t)json_integer(saved, "number");
    scan->damaged = flag(saved, "damaged");
    TEXT_COPY(scan->anchor.last.mac, json_string(saved, "head"));
    TEXT_COPY(scan->mark.mac, json_string(saved, "mac"));
    TEXT_COPY(scan->oldest, json_string(saved, "oldest"));
}

/* Only what is on the disk is signed. */
static int scan_open(Scan *scan, json_object *state, Error *error) {
    json_object *saved = json_member(state, "scan");

    if (saved ? !streq(json_string(saved, "node"), own_name)
              : json_member(state, "after") && strcmp(own_name, json_string(state, "after")) <= 0)
        return ERROR_SET(error, ERR_CONFLICT, "it is not this host's turn to be read");
    if (!saved && ledger_flush(&(Place){0}, error) < 0)
        return -EIO;
    *scan = (Scan){json_string(state, "organisation"), json_string(state, "project"),
                   json_string(state, "sandbox"), *ledger_anchor(), .records = scan->records};
    if (saved)
        scan_load(scan, saved);
    return 0;
}

typedef struct Scanning {
    Scan *scan;
    int result;
} Scanning;

static void run_scan(void *userdata) {
    Scanning *scanning = userdata;

    scanning->result = chain_scan(ledger_chain(), scanning->scan);
}

/* One page at a time, so that exports cannot take every core. */
static int scan_page(Scan *scan, Error *error) {
    uint64_t from = scan->place.segment ? scan->place.segment : scan->anchor.first;
    Scanning scanning = {scan};
    static Lock turn;

    if (lock_acquire(&turn, loop_now() + PATIENCE) < 0)
        return ERROR_SET(error, ERR_UNAVAILABLE, "too much evidence is being exported; try again");
    int r = task_offload(run_scan, &scanning);
    lock_release(&turn);
    if (ledger_anchor()->first > from)
        return ERROR_SET(error, ERR_UNAVAILABLE, "the oldest records have just expired; try again");
    r = r < 0 ? r : scanning.result;
    return r < 0 ? ERROR_ERRNO(error, r, "cannot read the audit record") : 0;
}

static void add_checkpoint(Writer *writer, const Scan *scan) {
    bool has_expired = scan->anchor.first > 1 && *scan->oldest;

    writer_add(writer, JSON_PACK({"type", json_str("checkpoint")},
                                 {"node", json_str(*own_name ? own_name : NULL)}, {"time", now()},
                                 {"head", json_str(scan->anchor.last.mac)},
                                 {"since", json_str(has_expired ? scan->oldest : NULL)},
                                 {"intact", json_boolean(!scan->damaged)}));
    json_object_object_del(writer->state, "scan");
    json_object_object_add(writer->state, "after", json_str(own_name));
    if (scan->damaged)
        json_object_object_add(writer->state, "damaged", json_boolean(true));
}

int evidence_read(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *records = json_array();
    AUTO_WRITER Writer writer = {0};
    Scan scan = {.records = records};
    const char *state = "";

    if (JSON_UNPACK(call->params, error, FIELD_STATE(&state)) < 0 ||
        writer_open(&writer, state, error) < 0 || scan_open(&scan, writer.state, error) < 0 ||
        scan_page(&scan, error) < 0)
        return -EINVAL;

    json_object *tickets = json_empty();
    for (size_t i = 0; i < json_object_array_length(records); i++)
        add_record(&writer, json_object_array_get_idx(records, i), tickets);
    if (scan.more)
        json_object_object_add(writer.state, "scan", scan_save(&scan));
    else
        add_checkpoint(&writer, &scan);
    answer->result = writer_answer(&writer);
    json_object_object_add(answer->result, "tickets", tickets);
    json_object_object_add(answer->result, "more", json_boolean(scan.more));
    return 0;
}

/* Commands */

/* api chooses the key too, but cannot find a second key and text that have a given digest. */
int evidence_text(IpcCall *call, Error *error) {
    AUTO_JSON json_object *command = NULL;
    AUTO_WRITER Writer writer = {0};
    const char *state = "";
    const char *text = "";
    const char *ticket = "";
    const char *seed = "";
    char expected[MAC_TEXT_SIZE];
    char digest[MAC_TEXT_SIZE];
    uint8_t key[KEY_SIZE];

    if (JSON_UNPACK(call->params, error, FIELD_STATE(&state),
                    FIELD_STRING("text", &text, REQUIRED, 2, 32 * KIB),
                    FIELD_STRING("ticket", &ticket, REQUIRED, 1, MAC_TEXT_SIZE),
                    FIELD_STRING("digest_key", &seed, REQUIRED, 1, 256)) < 0 ||
        writer_open(&writer, state, error) < 0)
        return -EINVAL;
    digest_bytes(seed, strlen(seed), key);
    mac_format(key, VALUE_CONTEXT, text, strlen(text), digest);
    digest[VALUE_DIGEST_LENGTH] = '\0';
    if (!flag(writer.state, "values") ||
        !secret_equals(ticket, ticket_for(&writer, digest, expected)))
        return ERROR_SET(error, ERR_PERMISSION_DENIED, "no record of this evidence has that text");
    if (json_parse_object(text, strlen(text), &command, error) < 0)
        return -EINVAL;

    writer_add(&writer, JSON_PACK({"type", json_str("text")}, {"digest", json_str(digest)},
                                  {"command", copy_without_tokens(command)}));
    ipc_reply(call, writer_answer(&writer), NULL);
    return 0;
}

/* The end */

int evidence_sign(IpcCall *call, Error *error) {
    AUTO_WRITER Writer writer = {0};
    json_object *signature = NULL;
    json_object *missing = NULL;
    const char *state = "";

    if (JSON_UNPACK(call->params, error, FIELD_STATE(&state),
                    FIELD_ARRAY("missing", &missing, REQUIRED, 0, 500)) < 0 ||
        writer_open(&writer, state, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < json_object_array_length(missing); i++) {
        json_object *name = json_object_array_get_idx(missing, i);
        bool is_text = json_object_is_type(name, json_type_string);
        if (name_check("node", is_text ? json_object_get_string(name) : "", error) < 0)
            return -EINVAL;
    }
    if (json_member(writer.state, "scan") || !json_member(writer.state, "after"))
        return ERROR_SET(error, ERR_CONFLICT, "the chain has not been read to its end");

    writer_add(&writer, JSON_PACK({"type", json_str("end")}, {"time", now()},
                                  {"records", json_int(json_integer(writer.state, "records"))},
                                  {"intact", json_boolean(!flag(writer.state, "damaged"))},
                                  {"missing", json_object_get(missing)}));
    if (evidence_keys_sign(json_string(writer.state, "link"), &signature, error) < 0)
        return -EIO;
    json_object_array_add(writer.lines, signature);
    ipc_reply(call, JSON_PACK({"lines", TAKE(writer.lines)}), NULL);
    return 0;
}
