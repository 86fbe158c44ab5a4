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
    for (size_t i = 0; i < size; i++)
        snprintf(out + 2 * i, 3, "%02x", ((const uint8_t *)data)[i]);
}

void id_generate(char out[static ID_SIZE]) {
    uint8_t bytes[ID_LENGTH];

    /* Five bits a character, 100 in all; 32 divides 256, so there is no bias. */
    random_bytes(bytes, sizeof(bytes));
    for (size_t i = 0; i < ID_LENGTH; i++)
        out[i] = (LETTERS "234567")[bytes[i] % 32];
    out[ID_LENGTH] = '\0';
}

bool id_is_valid(const char *text) {
    return strspn(text, LETTERS DIGITS) == ID_LENGTH && text[ID_LENGTH] == '\0';
}

int id_check(const char *text, Error *error) {
    if (!id_is_valid(text))
        return ERROR_SET(error, "invalid_argument", "\"%.64s\" is not an id", text);
    return 0;
}

int name_check(const char *what, const char *text, Error *error) {
    size_t length = strlen(text);

    if (length > NAME_LENGTH_MAX || strspn(text, LETTERS DIGITS) == 0 ||
        strspn(text, LETTERS DIGITS "._-") != length)
        return ERROR_SET(error, "invalid_argument",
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
