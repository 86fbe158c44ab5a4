/* A guest's DNS query. */
#include "services/gatewayd/worker/dns.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_BUFFER Buffer answer = {0};
    DnsQuery query;

    int code = dns_parse(data, size, &query);
    if (code < 0)
        return 0;
    require(query.size <= size && strnlen(query.name, HOST_SIZE) < HOST_SIZE);
    require(!query.name[strspn(query.name, "abcdefghijklmnopqrstuvwxyz0123456789-_.?")]);
    dns_answer(&query, (DnsCode)code, code == DNS_OK ? &(struct in_addr){1} : NULL, &answer);
    /* It amplifies nothing, and is never itself answered. */
    require(answer.size <= size + 16);
    require(dns_parse(answer.data, answer.size, &query) == -EBADMSG);
    return 0;
}
