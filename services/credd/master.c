/* The keys that may open the store. */
#include "services/credd/master.h"

#include <nettle/memops.h>

#include "services/common/base64.h"
#include "services/common/id.h"
#include "services/credd/durable.h"

#define LINE_SIZE (2 * KEY_SIZE + 1)

/* Returns the place for one more key. */
static char *extend(MasterKeys *keys, Error *error) {
    if (keys->count == MASTER_KEYS_MAX) {
        error_format(error, ERR_INVALID_ARGUMENT, "there are more than %d master keys",
                     MASTER_KEYS_MAX);
        return NULL;
    }
    if (!keys->memory.data &&
        locked_allocate((size_t)MASTER_KEYS_MAX * KEY_SIZE, &keys->memory, error) < 0)
        return NULL;
    return keys->memory.data + keys->count++ * KEY_SIZE;
}

int master_parse(MasterKeys *keys, Buffer *text, const char *name, Error *error) {
    size_t before = keys->count;
    char *rest = buffer_text(text);
    bool valid = strlen(rest) == text->size;

    for (const char *word; valid && (word = strsep(&rest, " \t\r\n"));) {
        if (!*word)
            continue;
        char *key = extend(keys, error);
        if (!key)
            return -EINVAL;
        valid = hex_decode(word, key, KEY_SIZE) >= 0;
    }
    if (!valid || keys->count == before)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "%s must hold master keys of 64 hexadecimal digits, one a line, as "
                         "`openssl rand -hex 32` prints",
                         name);
    return 0;
}

int master_read(MasterKeys *keys, int directory, const char *name, Error *error) {
    AUTO_BUFFER Buffer text = {0};

    int r = durable_read(directory, name, 4 * KIB, &text);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot read the master key from %s", name)
                 : master_parse(keys, &text, name, error);
}

bool master_lists(const MasterKeys *keys, const void *key) {
    for (size_t i = 0; i < keys->count; i++)
        if (memeql_sec(master_key(keys, i), key, KEY_SIZE))
            return true;
    return false;
}

int master_generate(MasterKeys *keys, Error *error) {
    char *key = extend(keys, error);

    if (!key)
        return -EINVAL;
    random_bytes(key, KEY_SIZE);
    return 0;
}

int master_add(MasterKeys *keys, const void *key, Error *error) {
    char *place = extend(keys, error);

    if (!place)
        return -EINVAL;
    memcpy(place, key, KEY_SIZE);
    return 0;
}

int master_write(const MasterKeys *keys, size_t count, int directory, Error *error) {
    AUTO_LOCKED Locked text = {0};

    int r = locked_allocate(count * LINE_SIZE, &text, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < count; i++) {
        hex_encode(master_key(keys, i), KEY_SIZE, text.data + i * LINE_SIZE);
        text.data[(i + 1) * LINE_SIZE - 1] = '\n';
    }
    r = durable_replace(directory, MASTER_FILE, text.data, text.size);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write " MASTER_FILE) : 0;
}

void master_done(MasterKeys *keys) {
    locked_done(&keys->memory);
    keys->count = 0;
}
