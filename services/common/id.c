/* Identifiers: unguessable, and safe as file names, host names and parts of a URL. */
#include "services/common/id.h"

#include <sys/random.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

void random_bytes(void *data, size_t size) {
    /* Requests of up to 256 bytes are never cut short. */
    if (getrandom(data, size, 0) != (ssize_t)size)
        abort();
}

void hex_encode(const void *data, size_t size, char *out) {
    const uint8_t *bytes = data;

    for (size_t i = 0; i < 2 * size; i++)
        out[i] = (DIGITS "abcdef")[i % 2 ? bytes[i / 2] % 16 : bytes[i / 2] / 16];
    out[2 * size] = '\0';
}

void id_encode(const uint8_t *bytes, size_t length, char *out) {
    /* 32 divides 256, so there is no bias. */
    for (size_t i = 0; i < length; i++)
        out[i] = ID_LETTERS[bytes[i] % 32];
    out[length] = '\0';
}

void id_generate(char out[static ID_SIZE]) {
    uint8_t bytes[ID_LENGTH];

    random_bytes(bytes, sizeof(bytes));
    id_encode(bytes, ID_LENGTH, out);
}

static bool begins_with_symbols(const char *text, size_t count) {
    while (count > 0 && *text && strchr(ID_LETTERS, *text++))
        count--;
    return count == 0;
}

const char *long_id_token(const char *text) {
    return text && begins_with_symbols(text, ID_LENGTH) && text[ID_LENGTH] == LONG_ID_MARK &&
                   begins_with_symbols(text + ID_LENGTH + 1, TOKEN_LENGTH)
               ? text + ID_LENGTH + 1
               : NULL;
}

void id_shorten(char *text) {
    if (long_id_token(text))
        memmove(text + ID_LENGTH, text + LONG_ID_LENGTH, strlen(text + LONG_ID_LENGTH) + 1);
}

void ids_shorten(char *text) {
    char *to = text;

    for (const char *at = text; *at;) {
        if (*at == LONG_ID_MARK && to - text >= ID_LENGTH &&
            begins_with_symbols(to - ID_LENGTH, ID_LENGTH) &&
            begins_with_symbols(at + 1, TOKEN_LENGTH))
            at += 1 + TOKEN_LENGTH;
        else
            *to++ = *at++;
    }
    *to = '\0';
}

void text_copy_for_record(char *out, size_t size, const char *text) {
    AUTO_FREE char *whole = must(strdup(text));

    ids_shorten(whole);
    text_copy(out, size, whole);
    text_sanitize(out);
}

void path_copy_for_record(char *out, size_t size, const char *path) {
    static const char sign[] = "…";
    AUTO_FREE char *whole = must(strdup(path));

    ids_shorten(whole);
    bool is_cut = strlen(whole) >= size;
    text_copy(out, is_cut ? size - strlen(sign) : size, whole);
    text_sanitize(out);
    if (is_cut)
        memcpy(out + strlen(out), sign, sizeof(sign));
}

void id_copy(char out[static ID_SIZE + 1], const char *text) {
    text_copy(out, long_id_token(text) && !text[LONG_ID_LENGTH] ? ID_SIZE : ID_SIZE + 1, text);
}

bool id_is_valid(const char *text) {
    return strspn(text, LETTERS DIGITS) == ID_LENGTH && text[ID_LENGTH] == '\0';
}

int id_check(const char *text, Error *error) {
    if (!id_is_valid(text))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"%.64s\" is not an id", text);
    return 0;
}

int name_check(const char *what, const char *text, Error *error) {
    size_t length = strlen(text);

    if (length > NAME_LENGTH_MAX || strspn(text, LETTERS DIGITS) == 0 ||
        strspn(text, LETTERS DIGITS "._-") != length)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the %s name \"%.80s\" must be 1 to %d lower-case letters, digits, dots, "
                         "dashes or underscores, and start with a letter or digit",
                         what, text, NAME_LENGTH_MAX);
    return 0;
}

static int compare_ids(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

json_object *ids_page(Strings *ids, const char *after) {
    const size_t most = 1000;
    json_object *page = json_array();

    if (ids->count > 0)
        qsort(ids->items, ids->count, sizeof(*ids->items), compare_ids);
    for (size_t i = 0; i < ids->count && json_object_array_length(page) < most; i++)
        if (strcmp(ids->items[i], after) > 0)
            json_object_array_add(page, json_str(ids->items[i]));
    return page;
}

bool key_is_within(const char *text) {
    while ((text = strstr(text, KEY_PREFIX)))
        if (strspn(text += strlen(KEY_PREFIX), "0123456789abcdef") >= 2 * (size_t)KEY_BYTES)
            return true;
    return false;
}

int user_name_check(const char *text, Error *error) {
    size_t length = strlen(text);

    if (streq(text, "root"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the name root stands for root on the host");
    if (length > NAME_LENGTH_MAX || strspn(text, LETTERS DIGITS) == 0 ||
        strspn(text, LETTERS DIGITS "._-+@") != length)
        return ERROR_SET(
            error, ERR_INVALID_ARGUMENT,
            "the user name \"%.80s\" must be 1 to %d lower-case letters, digits or any "
            "of ._-+@, and start with a letter or digit",
            text, NAME_LENGTH_MAX);
    return 0;
}
