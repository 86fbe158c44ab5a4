/* The host key that a guest is shown in an SSH server's place. */
#include "services/credd/guest_key.h"

#include <arpa/inet.h>

#include "services/common/base64.h"
#include "services/credd/x509.h"

#define CURVE "nistp384"
#define TYPE "ecdsa-sha2-" CURVE
#define COORDINATE_SIZE 48
#define SSH_PORT 22

static void add_string(Buffer *out, const void *data, size_t size) {
    buffer_append(out, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t));
    buffer_append(out, data, size);
}

/* As RFC 5656 has it. */
static char *format_public(const gnutls_datum_t *x, const gnutls_datum_t *y) {
    uint8_t point[1 + 2 * COORDINATE_SIZE] = {4};
    AUTO_BUFFER Buffer blob = {0};

    memcpy(point + 1 + COORDINATE_SIZE - x->size, x->data, x->size);
    memcpy(point + sizeof(point) - y->size, y->data, y->size);
    add_string(&blob, TYPE, strlen(TYPE));
    add_string(&blob, CURVE, strlen(CURVE));
    add_string(&blob, point, sizeof(point));
    AUTO_FREE char *encoded = base64_encode(blob.data, blob.size);
    return text_format(TYPE " %s", encoded);
}

int guest_key_add(json_object *entry, Error *error) {
    AUTO_PRIVKEY gnutls_privkey_t key = NULL;
    AUTO_PUBKEY gnutls_pubkey_t public = NULL;
    AUTO_DATUM gnutls_datum_t pem = {0};
    AUTO_DATUM gnutls_datum_t x = {0};
    AUTO_DATUM gnutls_datum_t y = {0};

    int r = key_generate(GNUTLS_PK_ECDSA, GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP384R1), &key,
                         &public, &pem);
    if (r < 0 ||
        (r = gnutls_pubkey_export_ecc_raw2(public, NULL, &x, &y, GNUTLS_EXPORT_FLAG_NO_LZ)) < 0)
        return ERROR_SET(error, ERR_INTERNAL, "cannot make a key: %s", gnutls_strerror(r));

    AUTO_FREE char *line = format_public(&x, &y);
    json_object_object_add(
        entry, "guest_key",
        JSON_PACK({"private", json_str((const char *)pem.data)}, {"public", json_str(line)}));
    return 0;
}

json_object *guest_key_known_hosts(json_object *entry, const Bindings *bindings) {
    const char *key = json_string(json_member(entry, "guest_key"), "public");
    AUTO_BUFFER Buffer lines = {0};
    char address[ADDRESS_TEXT_SIZE];

    for (size_t i = 0; *key && i < bindings->count; i++) {
        const Rule *rule = bindings->items[i].rules.items;
        const char *host = rule->name ? rule->name : address_format(&rule->network.first, address);
        AUTO_FREE char *line = rule->first_port == SSH_PORT
                                   ? text_format("%s %s\n", host, key)
                                   : text_format("[%s]:%u %s\n", host, rule->first_port, key);
        if (i == 0 || !streq(rule->text, bindings->items[i - 1].rules.items->text))
            buffer_add(&lines, line);
    }
    return *key ? json_str(buffer_text(&lines)) : NULL;
}
