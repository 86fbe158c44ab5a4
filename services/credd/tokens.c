/* The tokens that have been minted for a secret. */
#include "services/credd/tokens.h"

#include "services/common/clock.h"
#include "services/credd/issuer.h"
#include "services/credd/replica.h"
#include "services/credd/store.h"
#include "services/credd/wrapping.h"

#define MEMORY_PREFIX "memory/"
#define TOKENS_MAX 16

/* The sets that are not in the store, and the key that they are wrapped under. */
static json_object *in_memory;
static Locked memory_key;

/* Names */

/* A signed token ends with the key that it was signed by. */
void token_name(const Secret *secret, const char *owner, char out[static TOKEN_NAME_SIZE]) {
    bool own = secret->keeping == KEEPING_SIGNED || secret->keeping == KEEPING_LENT;
    const char *end = strchr(strchr(secret->path, '/') + 1, '/');

    snprintf(out, TOKEN_NAME_SIZE, "%s%.*s/%s%s%s%s",
             secret->keeping == KEEPING_SHARED ? SHARED_PREFIX
             : secret->keeping == KEEPING_LENT ? LENT_PREFIX
                                               : MEMORY_PREFIX,
             (int)(end - secret->path), secret->path, secret->version, own ? "/" : "",
             own ? owner : "", secret->keeping == KEEPING_SIGNED ? "/" : "");
    if (secret->keeping == KEEPING_SIGNED)
        text_copy(out + strlen(out), TOKEN_NAME_SIZE - strlen(out), issuer_key_id());
}

const char *token_name_after_prefix(const char *name) {
    return after_prefix(name, SHARED_PREFIX) || after_prefix(name, LENT_PREFIX) ||
                   after_prefix(name, MEMORY_PREFIX)
               ? strchr(name, '/') + 1
               : NULL;
}

char *token_name_part(const char *name, size_t index) {
    const char *part = token_name_after_prefix(name);

    for (; index > 0; index--)
        part += strcspn(part, "/") + (strchr(part, '/') != NULL);
    return must(strndup(part, strcspn(part, "/")));
}

/* Reading */

static bool is_stored(const char *name) {
    return !after_prefix(name, MEMORY_PREFIX);
}

json_object *tokens_get(const char *name) {
    return is_stored(name) ? store_get(name) : json_member(in_memory, name);
}

static size_t count_of(json_object *set) {
    return set ? json_object_array_length(json_member(set, "tokens")) : 0;
}

json_object *token_at(json_object *set, size_t index) {
    return index < count_of(set) ? json_object_array_get_idx(json_member(set, "tokens"), index)
                                 : NULL;
}

json_object *token_to_use(json_object *set, uint64_t now) {
    json_object *newest = token_at(set, count_of(set) - 1);

    return (uint64_t)json_integer(newest, "use_until") > now ? newest : NULL;
}

static int read_texts(const char *name, json_object **ret, Error *error) {
    const char *wrapped = json_string(tokens_get(name), "value");
    AUTO_LOCKED Locked text = {0};

    if (!*wrapped) {
        *ret = json_empty();
        return 0;
    }
    int r = is_stored(name) ? store_unwrap(name, wrapped, &text, error)
                            : unwrap_under(memory_key.data, name, wrapped, &text, error);
    return r < 0 ? r : json_parse_object(text.data, text.size, ret, error);
}

int token_reveal(const char *name, const char *id, Locked *ret, Error *error) {
    AUTO_JSON json_object *texts = NULL;

    if (read_texts(name, &texts, error) < 0)
        return -EIO;
    return locked_copy(json_string(texts, id), strlen(json_string(texts, id)), ret, error);
}

/* Changing. A draft is a set with "texts" in place of "value". */

static int begin_draft(const char *name, json_object **ret, Error *error) {
    json_object *set = tokens_get(name);
    json_object *texts = NULL;
    json_object *token;

    if (read_texts(name, &texts, error) < 0)
        return -EIO;
    json_object *tokens = json_array();
    *ret = JSON_PACK({"texts", texts}, {"tokens", tokens});
    JSON_COPY(*ret, set, "refresh", "record", "url");
    for (size_t i = 0; (token = token_at(set, i)); i++) {
        json_object *copy = json_empty();
        json_merge(copy, token);
        json_object_array_add(tokens, copy);
    }
    return 0;
}

static void drop(json_object *draft, size_t index) {
    json_object_object_del(json_member(draft, "texts"), json_string(token_at(draft, index), "id"));
    json_object_array_del_idx(json_member(draft, "tokens"), index, 1);
}

static void drop_ended(json_object *draft) {
    for (size_t i = count_of(draft); i-- > 0;)
        if ((uint64_t)json_integer(token_at(draft, i), "mask_until") <= time_now())
            drop(draft, i);
    while (
        count_of(draft) > TOKENS_MAX ||
        (count_of(draft) > 1 && strlen(json_text(json_member(draft, "texts"))) > TOKENS_BYTES_MAX))
        drop(draft, 0);
}

/* Takes the set, or NULL to delete it. */
static int put(const char *name, json_object *set, Error *error) {
    if (!is_stored(name)) {
        in_memory = in_memory ? in_memory : json_empty();
        json_object_object_add(in_memory, name, set);
        return 0;
    }
    json_object *changes = json_empty();
    json_object_object_add(changes, name, set);
    replica_stamp(changes);
    return store_change(changes, error);
}

static int finish_draft(const char *name, json_object *draft, Error *error) {
    drop_ended(draft);
    if (count_of(draft) == 0 && !json_member(draft, "refresh"))
        return put(name, NULL, error);

    const char *text = json_text(json_member(draft, "texts"));
    json_object_object_add(draft, "value",
                           is_stored(name) ? store_wrap(name, text, strlen(text))
                                           : wrap_under(memory_key.data, name, text, strlen(text)));
    json_object_object_del(draft, "texts");
    return put(name, json_object_get(draft), error);
}

static int change(const char *name, void (*edit)(json_object *draft, const void *userdata),
                  const void *userdata, Error *error) {
    AUTO_JSON json_object *draft = NULL;

    if (!memory_key.data) {
        if (locked_allocate(KEY_SIZE, &memory_key, error) < 0)
            return -ENOMEM;
        random_bytes(memory_key.data, KEY_SIZE);
    }
    if (is_stored(name))
        store_lock();
    int r = begin_draft(name, &draft, error);
    if (r >= 0) {
        edit(draft, userdata);
        r = finish_draft(name, draft, error);
    }
    if (is_stored(name))
        store_unlock();
    return r;
}

static void remove_one(json_object *draft, const void *id) {
    for (size_t i = count_of(draft); i-- > 0;)
        if (streq(json_string(token_at(draft, i), "id"), id))
            drop(draft, i);
}

/* A value from Vault that has not changed keeps its id, so that no worker is sent it again. */
static void add(json_object *draft, const void *userdata) {
    const NewToken *token = userdata;
    json_object *texts = json_member(draft, "texts");
    char mac[MAC_TEXT_SIZE];
    char id[ID_SIZE];

    json_merge(draft, token->more);
    if (token->refresh) {
        id_generate(id);
        json_object_object_del(texts, json_string(draft, "refresh"));
        json_object_object_add(texts, id, json_str(token->refresh));
        json_object_object_add(draft, "refresh", json_str(id));
    }
    if (!token->text)
        return;
    mac_format(memory_key.data, "id", token->text, strlen(token->text), mac);
    TEXT_COPY(id, mac);
    remove_one(draft, id);
    json_object_object_add(texts, id, json_str(token->text));
    json_object_array_add(json_member(draft, "tokens"),
                          JSON_PACK({"id", json_str(id)},
                                    {"renew_at", json_int((int64_t)token->renew_at)},
                                    {"use_until", json_int((int64_t)token->use_until)},
                                    {"mask_until", json_int((int64_t)token->mask_until)}));
}

int tokens_add(const char *name, const NewToken *token, Error *error) {
    return change(name, add, token, error);
}

static void withdraw(json_object *draft, const void *userdata) {
    for (size_t i = 0; i < count_of(draft); i++)
        json_object_object_add(token_at(draft, i), "use_until", json_int(0));
}

int tokens_withdraw(const char *name, Error *error) {
    return change(name, withdraw, NULL, error);
}

int tokens_remove(const char *name, const char *id, Error *error) {
    return change(name, remove_one, id, error);
}

int tokens_delete(const char *name, Error *error) {
    store_lock();
    int r = store_get(name) ? put(name, NULL, error) : 0;
    store_unlock();
    return r;
}

void tokens_expire(void) {
    uint64_t now = time_now();

    if (!in_memory)
        return;
    json_object_object_foreach (in_memory, name, set) {
        if ((uint64_t)json_integer(token_at(set, count_of(set) - 1), "mask_until") <= now)
            json_object_object_del(in_memory, name);
    }
}
