/* What a guest says about a file, as JSON. */
#include "services/api/entries.h"

#include <ctype.h>
#include <sys/stat.h>

#include "services/api/visit.h"

static const char *type_name(uint64_t mode) {
    return S_ISREG(mode)   ? "file"
           : S_ISDIR(mode) ? "directory"
           : S_ISLNK(mode) ? "symlink"
                           : "other";
}

static void add_path(json_object *object, const char *name, const char *path) {
    AUTO_FREE char *other = text_format("%s_encoded", name);
    AUTO_BUFFER Buffer encoded = {0};

    json_object_object_add(object, name, json_from_guest(path));
    if (text_is_utf8(path, strlen(path)))
        return;
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        buffer_printf(&encoded, isalnum(*at) || strchr("/.-_", *at) ? "%c" : "%%%02X", *at);
    json_object_object_add(object, other, json_str(buffer_text(&encoded)));
}

int entry_describe(Frame *frame, json_object **ret, uint64_t *ret_size, Error *error) {
    uint64_t numbers[ENTRY_NUMBERS];
    const char *texts[4];
    char mode[8];

    if (frame->type != FRAME_ENTRY || frame_take_numbers(frame, numbers, COUNT(numbers)) < 0)
        return UNEXPECTED(error);
    for (size_t i = 0; i < COUNT(texts); i++)
        if (!(texts[i] = frame_take_string(frame)))
            return UNEXPECTED(error);

    const char *slash = strrchr(texts[0], '/');
    snprintf(mode, sizeof(mode), "%04o", (unsigned)(numbers[ENTRY_MODE] & 07777));
    *ret = JSON_PACK({"name", json_from_guest(slash ? slash + 1 : texts[0])},
                     {"type", json_str(type_name(numbers[ENTRY_MODE]))},
                     {"size", json_from_count(numbers[ENTRY_SIZE])}, {"mode", json_str(mode)},
                     {"owner", json_from_guest(texts[1])}, {"group", json_from_guest(texts[2])},
                     {"modified_at", json_from_time(numbers[ENTRY_MODIFIED])},
                     {"target_type", numbers[ENTRY_TARGET_MODE]
                                         ? json_str(type_name(numbers[ENTRY_TARGET_MODE]))
                                         : NULL});
    add_path(*ret, "path", texts[0]);
    if (S_ISLNK(numbers[ENTRY_MODE]))
        add_path(*ret, "target", texts[3]);
    if (ret_size)
        *ret_size = MIN_OF(numbers[ENTRY_SIZE], INT64_MAX);
    return 0;
}

int change_describe(Frame *frame, json_object **ret, Error *error) {
    static const char *const kinds[CHANGE_COUNT] = {"create", "write", "remove",
                                                    "rename", "chmod", "overflow"};
    const char *path = NULL;
    uint64_t kind = 0;

    if (frame_take_numbers(frame, &kind, 1) < 0 || kind >= CHANGE_COUNT ||
        !(path = frame_take_string(frame)))
        return UNEXPECTED(error);
    *ret = JSON_PACK({"kind", json_str(kinds[kind])});
    add_path(*ret, "path", path);
    return 0;
}
