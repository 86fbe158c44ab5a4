/* Checks a file of evidence. */
#include "cli/commands/evidence_check.h"

#include "services/common/base64.h"
#include "services/common/evidence_format.h"
#include "services/common/files.h"

#define LINE_BYTES (128 * KIB)
#define REST_OFFSET (strlen(LINK_OPENING) + LINK_LENGTH + strlen(LINK_CLOSING))
#define WRONG(error, ...) ERROR_SET(error, ERR_AUDIT_DAMAGED, __VA_ARGS__)

int evidence_keys_read(const char *path, Buffer *keys, Error *error) {
    AUTO_FREE char *text = NULL;
    bool within = false;

    int r = file_read(AT_FDCWD, path, &text, NULL);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot read %s", path);
    for (char *rest = text, *line; (line = strsep(&rest, "\r\n"));) {
        AUTO_BUFFER Buffer info = {0};

        /* Each of several files that have been joined may have had a byte order mark. */
        line += text_bom_size(line);
        line += strspn(line, " \t");
        for (size_t end = strlen(line); end > 0 && strchr(" \t", line[end - 1]);)
            line[--end] = '\0';
        if (within && base64_decode(line, &info) >= 0 &&
            info.size == KEY_INFO_SIZE + ED25519_KEY_SIZE &&
            memcmp(info.data, KEY_INFO, KEY_INFO_SIZE) == 0)
            buffer_append(keys, info.data + KEY_INFO_SIZE, ED25519_KEY_SIZE);
        within = *line ? streq(line, KEY_PEM_BEGIN) : within;
    }
    return keys->size > 0 ? 0
                          : ERROR_SET(error, ERR_INVALID_ARGUMENT,
                                      "%s has no Ed25519 public key in PEM; `bulkhead evidence "
                                      "key` prints those of an installation",
                                      path);
}

typedef struct Check {
    FILE *file;
    size_t number, size; /* of the line */
    char *line;          /* without its newline */
    bool has_returns;    /* the first line ended with CR LF, so all do */
    char link[DIGEST_TEXT_SIZE];
    json_object *summary;
} Check;

static void check_done(Check *check) {
    free(check->line);
    json_object_put(check->summary);
}

/* Undoes what an editor or git on Windows does to a whole file. */
static int restore_line(Check *check, Error *error) {
    bool has_return = check->size > 0 && check->line[check->size - 1] == '\r';
    size_t mark = check->number == 1 ? text_bom_size(check->line) : 0;

    if (check->number == 1)
        check->has_returns = has_return;
    if (has_return != check->has_returns)
        return WRONG(error, "line %zu does not end as line 1 does", check->number);
    check->size -= mark + has_return;
    memmove(check->line, check->line + mark, check->size);
    check->line[check->size] = '\0';
    return 0;
}

static int read_line(Check *check, Error *error) {
    int byte;

    check->number++;
    for (check->size = 0; (byte = getc_unlocked(check->file)) != '\n'; check->size++) {
        if (byte == EOF && ferror(check->file))
            return ERROR_ERRNO(error, negative_errno(), "cannot read it");
        if (byte == EOF)
            return WRONG(error, "it has been cut short at line %zu", check->number);
        if (byte == '\0' || check->size == LINE_BYTES)
            return WRONG(error, "line %zu is not a line of evidence", check->number);
        check->line[check->size] = (char)byte;
    }
    check->line[check->size] = '\0';
    return restore_line(check, error);
}

static bool follows(Check *check) {
    if (check->size < REST_OFFSET)
        return false;
    link_advance(check->link, check->line + REST_OFFSET, check->size - REST_OFFSET);
    AUTO_FREE char *opening = text_format(LINK_OPENING "%s" LINK_CLOSING, check->link);
    return after_prefix(check->line, opening);
}

static int take_header(Check *check, json_object *line, Error *error) {
    const char *format = json_string(line, "format");

    if (!after_prefix(format, EVIDENCE_FORMAT_NAME))
        return WRONG(error, "line 1 is not the header of Bulkhead's evidence");
    if (!streq(format, EVIDENCE_FORMAT))
        return WRONG(error, "its format is \"%.40s\", and this release reads only \"%s\"", format,
                     EVIDENCE_FORMAT);
    JSON_COPY(check->summary, line, "sandbox", "organisation", "project", "values");
    json_object_object_add(check->summary, "until", json_str(json_string(line, "time")));
    return 0;
}

/* Returns whether more lines with a link are to come. */
static int take_line(Check *check, Error *error) {
    AUTO_JSON json_object *line = NULL;

    if (read_line(check, error) < 0)
        return -EIO;
    json_parse_object(check->line, check->size, &line, &(Error){0});
    if (check->number == 1 && take_header(check, line, error) < 0)
        return -EBADMSG;
    if (!line || !follows(check))
        return WRONG(error, "line %zu has been changed, added or moved, or one before it removed",
                     check->number);

    const char *type = json_string(line, "type");
    if (streq(type, "checkpoint") && *json_string(line, "node"))
        json_object_array_add(json_member(check->summary, "hosts"),
                              json_str(json_string(line, "node")));
    if (strcmp(json_string(line, "since"), json_string(check->summary, "since")) > 0)
        JSON_COPY(check->summary, line, "since");
    if (streq(type, "end"))
        JSON_COPY(check->summary, line, "time", "records", "intact", "missing");
    return !streq(type, "end");
}

static bool is_among(const Buffer *keys, const uint8_t key[static ED25519_KEY_SIZE]) {
    for (size_t at = 0; at < keys->size; at += ED25519_KEY_SIZE)
        if (memcmp(keys->data + at, key, ED25519_KEY_SIZE) == 0)
            return true;
    return false;
}

/* No signature covers this line, so it has only one spelling. */
static int take_signature(Check *check, const Buffer *keys, Error *error) {
    AUTO_FREE char *message = text_format(SIGNED_PREFIX "%s", check->link);
    char signature_text[2 * ED25519_SIGNATURE_SIZE + 1] = "";
    char key_text[2 * ED25519_KEY_SIZE + 1] = "";
    uint8_t signature[ED25519_SIGNATURE_SIZE];
    uint8_t key[ED25519_KEY_SIZE];
    int length = 0;

    if (read_line(check, error) < 0)
        return -EIO;
    sscanf(check->line, "{\"key\":\"%64[0-9a-f]\",\"signature\":\"%128[0-9a-f]\"}%n", key_text,
           signature_text, &length);
    if ((size_t)length != check->size || hex_decode(key_text, key, sizeof(key)) < 0 ||
        hex_decode(signature_text, signature, sizeof(signature)) < 0)
        return WRONG(error, "line %zu is not a signature", check->number);
    if (!is_among(keys, key))
        return WRONG(error,
                     "it names the key %s, which is not in the file of keys; after a rotation, "
                     "`bulkhead evidence key` prints the new one too",
                     key_text);
    if (!ed25519_sha512_verify(key, strlen(message), (const uint8_t *)message, signature))
        return WRONG(error, "its signature does not match its lines");
    if (getc(check->file) != EOF)
        return WRONG(error, "line %zu has been added after the signature", check->number + 1);
    json_object_object_add(check->summary, "key", json_str(key_text));
    return 0;
}

int evidence_check(FILE *file, const Buffer *keys, json_object **ret, Error *error) {
    CLEANUP(check_done) Check check = {file, .line = must(malloc(LINE_BYTES + 1))};
    int r;

    check.summary = JSON_PACK({"hosts", json_array()});
    while ((r = take_line(&check, error)) > 0)
        continue;
    if (r < 0 || take_signature(&check, keys, error) < 0)
        return -EBADMSG;
    *ret = TAKE(check.summary);
    return 0;
}
