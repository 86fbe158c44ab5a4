/* Values under a data key. */
#include "services/credd/wrapping.h"

#include <nettle/memops.h>

#include "services/common/base64.h"
#include "services/common/cipher.h"

json_object *wrap_under(const void *data_key, const char *context, const void *data, size_t size) {
    AUTO_BUFFER Buffer box = {0};
    uint8_t key[KEY_SIZE];

    mac_compute(data_key, "wrap", "", 0, key);
    box_close(key, context, data, size, &box);
    explicit_bzero(key, sizeof(key));

    AUTO_FREE char *text = base64_encode(box.data, box.size);
    return json_str(text);
}

int unwrap_under(const void *data_key, const char *context, const char *wrapped, Locked *ret,
                 Error *error) {
    AUTO_BUFFER Buffer box = {0};
    Locked plain = {0};
    uint8_t key[KEY_SIZE];

    if (base64_decode(wrapped, &box) < 0 || box.size < BOX_OVERHEAD)
        return ERROR_SET(error, ERR_INTERNAL, "an entry of the store is malformed");
    int r = locked_allocate(box.size - BOX_OVERHEAD, &plain, error);
    if (r < 0)
        return r;

    mac_compute(data_key, "wrap", "", 0, key);
    r = box_open(key, context, box.data, box.size, plain.data);
    explicit_bzero(key, sizeof(key));
    if (r < 0) {
        locked_done(&plain);
        return ERROR_SET(error, ERR_INTERNAL, "an entry of the store does not belong where it is");
    }
    *ret = plain;
    return 0;
}

/* An entry has one wrapped member at most. A key is wrapped for its certificate, a secret for its
 * path, and anything else for the entry's name. */
int entry_rewrap(const char *name, json_object *entry, const void *from, const void *to,
                 json_object **ret, Error *error) {
    const char *member = json_member(entry, "value")         ? "value"
                         : json_member(entry, "credentials") ? "credentials"
                                                             : "key";
    const char *path = after_prefix(name, "secret/");
    const char *context = json_member(entry, "certificate") ? json_string(entry, "certificate")
                          : path                            ? path
                                                            : name;
    AUTO_LOCKED Locked plain = {0};

    if (!json_member(entry, member) || memeql_sec(from, to, KEY_SIZE)) {
        *ret = json_object_get(entry);
        return 0;
    }
    if (unwrap_under(from, context, json_string(entry, member), &plain, error) < 0)
        return ERROR_SET(error, ERR_INTERNAL, "%.200s: %.500s", name, error->message);
    *ret = json_empty();
    json_merge(*ret, entry);
    json_object_object_add(*ret, member, wrap_under(to, context, plain.data, plain.size));
    return 0;
}

int entries_rewrap(json_object *entries, const void *from, const void *to, json_object **ret,
                   Error *error) {
    AUTO_JSON json_object *all = json_empty();

    json_object_object_foreach (entries, name, entry) {
        json_object *one = NULL;
        if (entry_rewrap(name, entry, from, to, &one, error) < 0)
            return -EIO;
        json_object_object_add(all, name, one);
    }
    *ret = TAKE(all);
    return 0;
}
