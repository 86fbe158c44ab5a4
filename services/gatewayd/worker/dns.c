/* DNS messages (RFC 1035). */
#include "services/gatewayd/worker/dns.h"

#include <ctype.h>

#define HEADER_SIZE 12
#define LABEL_MAX 63
#define CLASS_INTERNET 1
#define TTL_SECONDS 30

/* In the header's third byte, and the last in its fourth. */
#define IS_REPLY 0x80
#define OPCODE 0x78
#define RECURSION_DESIRED 0x01
#define RECURSION_AVAILABLE 0x80

static uint16_t u16_at(const uint8_t *bytes) {
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

/* Returns the offset after the name, or 0. A question has nothing to compress its name against. */
static size_t read_name(const uint8_t *bytes, size_t size, char name[static HOST_SIZE]) {
    size_t at = HEADER_SIZE;
    size_t length = 0;

    while (at < size && bytes[at] != 0) {
        size_t label = bytes[at++];
        if (label > LABEL_MAX || label > size - at || length + (length > 0) + label >= HOST_SIZE)
            return 0;
        if (length > 0)
            name[length++] = '.';
        for (; label > 0; label--, at++)
            name[length++] = (char)(isalnum(bytes[at]) || bytes[at] == '-' || bytes[at] == '_'
                                        ? tolower(bytes[at])
                                        : '?');
    }
    name[length] = '\0';
    return at < size ? at + 1 : 0;
}

int dns_parse(const void *data, size_t size, DnsQuery *ret) {
    const uint8_t *bytes = data;

    if (size < HEADER_SIZE || (bytes[2] & IS_REPLY))
        return -EBADMSG;
    *ret = (DnsQuery){bytes, HEADER_SIZE};
    if (bytes[2] & OPCODE)
        return DNS_NOT_IMPLEMENTED;

    size_t end = u16_at(bytes + 4) == 1 ? read_name(bytes, size, ret->name) : 0;
    if (end == 0 || size - end < 4)
        return DNS_MALFORMED;
    ret->size = end + 4;
    ret->type = u16_at(bytes + end);
    return u16_at(bytes + end + 2) == CLASS_INTERNET ? DNS_OK : DNS_NOT_IMPLEMENTED;
}

void dns_answer(const DnsQuery *query, DnsCode code, const struct in_addr *address, Buffer *out) {
    /* Its name points to the question's. */
    static const uint8_t record[] = {0xc0, HEADER_SIZE, 0, DNS_TYPE_A,  0, CLASS_INTERNET,
                                     0,    0,           0, TTL_SECONDS, 0, sizeof(*address)};
    const uint8_t header[HEADER_SIZE] = {
        query->bytes[0],
        query->bytes[1],
        IS_REPLY | (query->bytes[2] & (OPCODE | RECURSION_DESIRED)),
        (uint8_t)(RECURSION_AVAILABLE | code),
        [5] = query->size > HEADER_SIZE,
        [7] = address != NULL,
    };

    buffer_append(out, header, sizeof(header));
    buffer_append(out, query->bytes + HEADER_SIZE, query->size - HEADER_SIZE);
    if (address) {
        buffer_append(out, record, sizeof(record));
        buffer_append(out, address, sizeof(*address));
    }
}
