/* Exports a snapshot as one file, and imports one. A mover writes or reads the file on a socket,
 * the stream, and api only copies between that and the client. */
#include <sys/socket.h>
#include <sys/stat.h>

#include "services/api/control/common/mover.h"
#include "services/api/control/lifecycle/volume_copies.h"
#include "services/api/control/lifecycle/volumes.h"
#include "services/api/control/native/native.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/sandbox/image.h"
#include "services/api/control/sandbox/marks.h"
#include "services/api/control/space/space.h"
#include "services/api/store/templates.h"
#include "services/common/archive_end.h"
#include "services/common/egress/ruleset.h"
#include "services/common/gate.h"
#include "services/common/storage.h"

/* Each has a process and some MiB. */
#define TRANSFERS_MAX 128
#define QUEUE_PATIENCE (30 * SEC)
#define SILENCE_MAX (300 * SEC)
/* An import's mover reads nothing while its files are being made. */
#define MOVER_PATIENCE (3600 * SEC)
#define COPY_SIZE (256 * KIB)
#define CHARGE_SIZE (4 * MIB)
#define NOT_OURS "the file was not exported by this installation, so its memory is not trusted"

typedef struct Transfer {
    Request *request;
    /* The two sides, which run at the same time. Each gets an end of the stream. */
    int (*drive)(struct Transfer *transfer, IpcFds *stream, Error *error);
    int (*copy)(struct Transfer *transfer, int stream, Error *error);
    int ends[2];
    bool admitted, driven, failed;
    Event drive_ended;
    Error *error;
    int64_t project_id, organisation_id;
    Snapshot snapshot;
    json_object *description;
    Mover mover;
    Answer opened; /* volumed's descriptors */
    int volumes[DRIVES];
    VolumeCopies copies; /* the rest is an import's */
    size_t received;
    struct sha256_ctx hash; /* of all that was received but the tail */
    Buffer tail;
} Transfer;

static Gate gate = {TRANSFERS_MAX};

/* The places are shared out among organisations, since each can make any number of projects. */
static int pass_gate(const Transfer *transfer, bool enters) {
    int64_t owner = task_owner();
    int r = 0;

    task_set_owner(transfer->organisation_id);
    if (enters)
        r = gate_enter(&gate, loop_now() + QUEUE_PATIENCE);
    else
        gate_leave(&gate);
    task_set_owner(owner);
    return r;
}

static int transfer_begin(Transfer *transfer, Error *error) {
    transfer->project_id = transfer->request->caller.project.id;
    transfer->organisation_id = account_organisation(transfer->project_id);
    for (size_t i = 0; i < DRIVES; i++)
        transfer->volumes[i] = -EBADF;
    transfer->admitted = pass_gate(transfer, true) >= 0;
    return transfer->admitted ? 0
                              : ERROR_SET(error, ERR_TOO_MANY_REQUESTS,
                                          "too many exports and imports are under way; try again");
}

static void transfer_done(Transfer *transfer) {
    mover_done(&transfer->mover);
    answer_done(&transfer->opened);
    buffer_done(&transfer->tail);
    for (size_t i = 0; i < DRIVES; i++)
        closep(&transfer->volumes[i]);
    json_object_put(transfer->description);
    volume_copies_done(&transfer->copies);
    snapshot_done(&transfer->snapshot);
    if (transfer->admitted)
        pass_gate(transfer, false);
}

static int give_files(Transfer *transfer, Error *error) {
    const IpcFds *opened = &transfer->opened.fds;
    AUTO_FDS IpcFds files = {0};
    AUTO_FDS IpcFds volumes = {0};
    int r = 0;

    for (size_t i = 0; r >= 0 && i < opened->count; i++)
        r = ipc_fds_put_copy(&files, opened->items[i].name, opened->items[i].fd);
    for (size_t i = 0; r >= 0 && i < DRIVES && transfer->volumes[i] >= 0; i++) {
        AUTO_FREE char *name = text_format("%zu", i);
        r = ipc_fds_put_copy(&volumes, name, transfer->volumes[i]);
    }
    r = r < 0 ? ERROR_ERRNO(error, r, "cannot pass the snapshot's files")
              : mover_call(&transfer->mover, "files.take", NULL, &files, NULL, error);
    return r < 0 ? r : mover_call(&transfer->mover, "volumes.take", NULL, &volumes, NULL, error);
}

/* The stream */

/* Waits for the stream or for the driving side's end, but only while the client is there. */
static int await_mover(Transfer *transfer, int stream, short events, Error *error) {
    struct pollfd fds[] = {{stream, events}, {transfer->request->stream.fd, POLLRDHUP}};

    if (task_wait(fds, COUNT(fds), &transfer->drive_ended, loop_now() + MOVER_PATIENCE) < 0)
        return ERROR_SET(error, ERR_UNAVAILABLE, "volumed's mover has stalled");
    return fds[1].revents ? ERROR_SET(error, ERR_BAD_REQUEST, "the client has gone") : 0;
}

static int copy_to_client(Transfer *transfer, int stream, Error *error) {
    AUTO_BUFFER Buffer bytes = {0};
    int r;

    while (!transfer->failed && (r = buffer_read(&bytes, stream, COPY_SIZE)) != 0) {
        if (r < 0 && r != -EAGAIN)
            return ERROR_ERRNO(error, r, "cannot read from volumed's mover");
        if (r < 0 && await_mover(transfer, stream, POLLIN, error) < 0)
            return -EIO;
        if (stream_write(&transfer->request->stream, bytes.data, bytes.size) < 0)
            return ERROR_SET(error, ERR_BAD_REQUEST, "the client has gone");
        buffer_consume(&bytes, bytes.size);
    }
    return 0;
}

/* Reads into an empty buffer, and hashes and charges here, since the mover may lie about both. */
static int read_client(Transfer *transfer, Buffer *bytes, Error *error) {
    Stream *client = &transfer->request->stream;
    Buffer *tail = &transfer->tail;
    int r;

    stream_ask(client);
    while ((r = request_read(transfer->request, bytes, 0, error)) == -ETIMEDOUT &&
           !transfer->failed &&
           task_wait(&(struct pollfd){client->fd, POLLIN}, 1, &transfer->drive_ended,
                     loop_now() + SILENCE_MAX) >= 0)
        continue;
    if (r < 0)
        return r;
    buffer_append(tail, bytes->data, bytes->size);
    size_t size = tail->size - MIN_OF(tail->size, sizeof(ArchiveEnd));
    sha256_update(&transfer->hash, size, (const uint8_t *)tail->data);
    buffer_consume(tail, size);

    size = transfer->received % CHARGE_SIZE + bytes->size;
    size -= client->complete ? 0 : size % CHARGE_SIZE;
    transfer->received += bytes->size;
    return size > 0 ? space_spend(transfer->project_id, size, error) : 0;
}

/* A mover that stops reading has a failure of its own to report. */
static int copy_from_client(Transfer *transfer, int stream, Error *error) {
    AUTO_BUFFER Buffer bytes = {0};

    sha256_init(&transfer->hash);
    while (!transfer->failed && (bytes.size > 0 || !transfer->request->stream.complete)) {
        if (bytes.size == 0 && read_client(transfer, &bytes, error) < 0)
            return -EIO;
        if (buffer_send(&bytes, stream) < 0)
            break;
        if (bytes.size > 0 && await_mover(transfer, stream, POLLOUT, error) < 0)
            return -EIO;
    }
    return 0;
}

/* The first failure of either side ends both. The copying side keeps the deadlines to the last. */
static void run_side(size_t side, void *userdata) {
    Transfer *transfer = userdata;
    AUTO_FDS IpcFds fds = {0};
    Error error;
    int r;

    if (side == 0) {
        ipc_fds_put(&fds, "stream", transfer->ends[0]);
        r = transfer->drive(transfer, &fds, &error);
        transfer->driven = true;
        event_raise(&transfer->drive_ended);
    } else {
        r = transfer->copy(transfer, transfer->ends[1], &error);
        close(transfer->ends[1]);
        if (r >= 0 && !transfer->driven)
            r = await_mover(transfer, -EBADF, 0, &error);
    }
    if (r < 0 && !transfer->failed)
        *transfer->error = error;
    transfer->failed |= r < 0;
    mover_kill(&transfer->mover);
}

static int run_sides(Transfer *transfer, Error *error) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, transfer->ends) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot make a socket");
    transfer->error = error;
    task_each(2, 2, run_side, transfer);
    return transfer->failed ? -EIO : 0;
}

/* Exporting */

static int send_file(Transfer *transfer, IpcFds *stream, Error *error) {
    Mover *mover = &transfer->mover;
    AUTO_ANSWER Answer written = {0};
    AUTO_ANSWER Answer signature = {0};

    if (mover_stream(mover, "export.write",
                     JSON_PACK({"description", json_object_get(transfer->description)}), stream,
                     &written, error) < 0 ||
        MOVER_UNPACK(&written, error, FIELD_DIGEST("digest", &(const char *){NULL}, REQUIRED)) <
            0 ||
        daemon_call(CREDD, "snapshot.sign", TAKE(written.result), NULL, &signature, error) < 0)
        return -EIO;
    return mover_stream(mover, "export.end", TAKE(signature.result), NULL, NULL, error);
}

int route_snapshot_export(Request *request, Error *error) {
    CLEANUP(transfer_done)
    Transfer transfer = {request, send_file, copy_to_client, .description = json_empty()};
    Snapshot *snapshot = &transfer.snapshot;
    json_object *volumes = NULL;

    if (transfer_begin(&transfer, error) < 0 ||
        request_snapshot(request, request->ids[0], NEED_USE, snapshot, error) < 0 ||
        snapshot_verify(snapshot, error) < 0 ||
        daemon_call(VOLUMED, "snapshot.open", JSON_PACK({"id", json_str(snapshot->hold.id)}), NULL,
                    &transfer.opened, error) < 0 ||
        volumes_export(snapshot, &volumes, transfer.volumes, error) < 0)
        return -EINVAL;
    if (volumes)
        json_object_object_add(transfer.description, "volumes", volumes);
    if (!snapshot_has_memory(snapshot)) {
        close(ipc_fds_take(&transfer.opened.fds, FILE_MEMORY));
        close(ipc_fds_take(&transfer.opened.fds, FILE_STATE));
    }
    JSON_COPY(transfer.description, snapshot->row.json, "template", "cpus", "memory_mib",
              "disk_mib", "without_memory", "unfrozen", "engine", "engine_version", "cpu", "image",
              "narrowed");
    if (give_files(&transfer, error) < 0)
        return -EIO;

    respond_stream(request, 200, "application/octet-stream", UNKNOWN_LENGTH);
    return run_sides(&transfer, error);
}

/* Importing */

static int check_description(json_object *description, Error *error) {
    const char *template = "";
    const char *text = NULL;
    json_object *image = NULL;
    json_object *volumes = NULL;
    Shape shape = {0};

    if (JSON_UNPACK(description, error,
                    FIELD_STRING("template", &template, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_SIZES(&shape.cpus, &shape.memory_mib, &shape.disk_mib),
                    FIELD_STRING("without_memory", &text, OPTIONAL, 1, 256),
                    FIELD_BOOLEAN("unfrozen", &(bool){false}, OPTIONAL),
                    FIELD_STRING("engine", &text, OPTIONAL, 0, 64),
                    FIELD_STRING("engine_version", &text, OPTIONAL, 0, 64),
                    FIELD_STRING("cpu", &text, OPTIONAL, 0, 64),
                    FIELD_OBJECT("image", &image, OPTIONAL, 0, 16),
                    FIELD_ARRAY("narrowed", &(json_object *){NULL}, OPTIONAL, 1, MARKS_MAX),
                    FIELD_MOUNTS("volumes", &volumes)) < 0 ||
        (image && image_check(image, error) < 0) || name_check("template", template, error) < 0)
        return ERROR_SET(error, ERR_SNAPSHOT_DAMAGED, "the file's description is damaged: %s",
                         error->message);
    if (!shape.cpus || !shape.memory_mib || !shape.disk_mib)
        return ERROR_SET(error, ERR_SNAPSHOT_DAMAGED, "the file's description lacks a size");
    return 0;
}

/* The kernel is always this host's own, since a VMM parses it. */
static int make_files(const Snapshot *snapshot, json_object *description, Answer *ret,
                      Error *error) {
    AUTO_FREE char *base = NULL;

    if (db_newest_base(&base, error) < 0)
        return -EIO;
    if (!base)
        return ERROR_SET(error, ERR_TEMPLATE_NOT_FOUND, "there is no template \"base\" yet");
    if (origin_fetch(&(Origin){"template", base}, error) < 0)
        return -EIO;
    json_object *params =
        JSON_PACK({"template", json_str(base)}, {"id", json_str(snapshot->hold.id)});
    JSON_COPY(params, description, "memory_mib", "disk_mib");
    int r = daemon_call(VOLUMED, "sandbox.blank", params, NULL, ret, error);
    stored_assign(snapshot->hold.id, snapshot->row.project_id);
    return r;
}

/* Whether the file has at most that size, and takes at most the room that is left. */
static bool fits(int fd, int64_t mib, int64_t *room) {
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_size <= mib * (int64_t)MIB &&
           (*room -= status.st_blocks * S_BLKSIZE) >= 0;
}

static int check_files(const Transfer *transfer, Error *error) {
    const IpcFds *files = &transfer->opened.fds;
    json_object *sizes = transfer->description;
    json_object *volumes = json_member(sizes, "volumes");
    /* A file's last block may be partly empty. */
    int64_t room = (int64_t)(transfer->received + MIB);

    bool fit = fits(ipc_fds_get(files, FILE_DISK), json_integer(sizes, "disk_mib"), &room) &&
               fits(ipc_fds_get(files, FILE_MEMORY), json_integer(sizes, "memory_mib"), &room) &&
               fits(ipc_fds_get(files, FILE_STATE), STATE_MIB_MAX, &room) &&
               fits(ipc_fds_get(files, FILE_NAMES), NAMES_MIB_MAX, &room);
    for (size_t i = 0; fit && i < json_length(volumes); i++)
        fit = fits(transfer->volumes[i],
                   json_integer(json_object_array_get_idx(volumes, i), "size_mib"), &room);
    return fit ? 0
               : ERROR_SET(error, ERR_SNAPSHOT_DAMAGED,
                           "the file unpacks to more than it holds or describes");
}

/* The mover has gone by the end, so it cannot write to a file that has been cleared or stored. */
static int receive_file(Transfer *transfer, IpcFds *stream, Error *error) {
    AUTO_ANSWER Answer answer = {0};
    json_object *description = NULL;

    if (mover_stream(&transfer->mover, "import.begin", NULL, stream, &answer, error) < 0 ||
        MOVER_UNPACK(&answer, error,
                     FIELD_OBJECT("description", &description, REQUIRED, 0, IPC_MESSAGE_MAX)) < 0 ||
        check_description(description, error) < 0)
        return -EINVAL;
    transfer->description = json_object_get(description);
    if (volumes_import_begin(transfer->project_id, json_member(description, "volumes"),
                             &transfer->copies, transfer->volumes, error) < 0 ||
        make_files(&transfer->snapshot, description, &transfer->opened, error) < 0 ||
        give_files(transfer, error) < 0 ||
        mover_stream(&transfer->mover, "import.write", NULL, NULL, NULL, error) < 0)
        return -EINVAL;
    return mover_end(&transfer->mover, error);
}

static int verify_or_clear_memory(Transfer *transfer, Error *error) {
    Snapshot *snapshot = &transfer->snapshot;
    json_object *description = transfer->description;
    AUTO_JSON json_object *claim = archive_end_claim(&transfer->tail, &transfer->hash);
    AUTO_ANSWER Answer verdict = {0};

    if (claim && daemon_call(CREDD, "snapshot.verify", TAKE(claim), NULL, &verdict, error) < 0)
        return -EIO;
    AUTO_JSON json_object *marks = NULL;
    if (marks_import(json_member(description, "narrowed"), json_flag(verdict.result, "authentic"),
                     &marks, error) < 0)
        return -EINVAL;
    ROW_SET(&snapshot->row, narrowed, marks);
    if (json_flag(verdict.result, "authentic")) {
        JSON_COPY(snapshot->row.json, description, "without_memory", "unfrozen", "engine",
                  "engine_version", "cpu");
        return SnapshotRow_fill(&snapshot->row, 0);
    }
    ROW_SET(&snapshot->row, without_memory, NOT_OURS);
    return daemon_call(VOLUMED, "sandbox.clear",
                       JSON_PACK({"id", json_str(snapshot->hold.id)},
                                 {"memory_mib", json_int(json_integer(description, "memory_mib"))}),
                       NULL, NULL, error);
}

int route_snapshot_import(Request *request, Error *error) {
    int64_t project_id = request->caller.project.id;
    CLEANUP(transfer_done) Transfer transfer = {request, receive_file, copy_from_client};
    Snapshot *snapshot = &transfer.snapshot;
    AUTO_JSON json_object *query = NULL;
    ListedOptions listed;

    if (transfer_begin(&transfer, error) < 0 || request_query(request, &query, error) < 0 ||
        listed_parse(query, &listed, error) < 0)
        return -EINVAL;
    listed.owner = request_new_owner(request);
    if (snapshot_begin(project_id, &listed, snapshot, error) < 0 ||
        run_sides(&transfer, error) < 0 || check_files(&transfer, error) < 0)
        return -EINVAL;

    json_object *description = transfer.description;
    if (verify_or_clear_memory(&transfer, error) < 0 ||
        volumes_import_finish(project_id, json_member(description, "volumes"), &transfer.copies,
                              error) < 0)
        return -EINVAL;

    ROW_SET(&snapshot->row, mounts, transfer.copies.mounts);

    JSON_COPY(snapshot->row.json, description, "template", "cpus", "memory_mib", "disk_mib",
              "image");
    SnapshotRow_fill(&snapshot->row, 0);
    if (snapshot_finish(snapshot, &(Origin){"sandbox", snapshot->hold.id}, error) < 0 ||
        snapshot_publish(snapshot, error) < 0)
        return -EIO;
    return respond_json(request, 201, snapshot_describe(&snapshot->row));
}
