/* Answers the guest's DNS, whichever server it asks. No query goes any further. */
#include "services/gatewayd/worker/dns.h"
#include "services/gatewayd/worker/names.h"
#include "services/gatewayd/worker/worker.h"

#define QUERY_MAX 4096
#define STREAM_PATIENCE (10 * SEC)

/* Programs probe for such names, and expect that they may not exist. */
static bool is_local(const char *name) {
    const char *last_dot = strrchr(name, '.');

    return !last_dot || field_lists("arpa, invalid, localdomain, localhost", last_dot + 1);
}

/* A denied name gets an address too, so that an HTTP client connects and can be told the reason.
 * Resolvers give up at once on "no such name", and try again and again after "refused". */
static DnsCode decide(const DnsQuery *query, struct in_addr *ret) {
    decoys_check_lookup(query->name);
    if (!name_is_normal(query->name)) {
        worker_record_refusal("lookup", query->name, 0, "that is not a host name");
        return DNS_NO_SUCH_NAME;
    }
    Verdict verdict = worker_decide(&(Attempt){.name = query->name}, query->name);
    if (verdict.passing)
        return DNS_FAILED;
    if (verdict.passage == PASSAGE_DENIED && is_local(query->name))
        return DNS_NO_SUCH_NAME;
    return query->type == DNS_TYPE_A && names_assign(query->name, ret) < 0 ? DNS_FAILED : DNS_OK;
}

static bool respond(const void *data, size_t size, Buffer *out) {
    struct in_addr address = {0};
    DnsQuery query;

    int code = dns_parse(data, size, &query);
    if (code != DNS_OK)
        worker_record_refusal("lookup", NULL, 0, "that is not a query for a name");
    if (code < 0)
        return false;
    if (code == DNS_OK)
        code = (int)decide(&query, &address);
    dns_answer(&query, (DnsCode)code, address.s_addr ? &address : NULL, out);
    return true;
}

static int on_datagram(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    AUTO_BUFFER Buffer answer = {0};
    char query[QUERY_MAX];
    struct sockaddr_in guest;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct in_pktinfo))];
    } asked;
    struct iovec data = {query, sizeof(query)};
    struct msghdr message = {&guest, sizeof(guest), &data, 1, &asked, sizeof(asked)};

    ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT);
    /* Sent back, IP_PKTINFO makes the answer come from the address that was asked. */
    if (size >= 0 && respond(query, (size_t)size, &answer)) {
        data = (struct iovec){answer.data, answer.size};
        sendmsg(fd, &message, MSG_DONTWAIT);
    }
    return 0;
}

void lookups_start(int socket) {
    static sd_event_source *source;

    loop_watch(&source, socket, EPOLLIN, on_datagram, NULL);
}

void lookups_serve_stream(int fd) {
    AUTO_BUFFER Buffer in = {0};
    AUTO_BUFFER Buffer out = {0};
    AUTO_BUFFER Buffer answer = {0};

    while (task_wait_fd(fd, out.size ? POLLOUT : POLLIN, loop_now() + STREAM_PATIENCE) >= 0) {
        int r = out.size ? 1 : buffer_read(&in, fd, QUERY_MAX);
        if (r <= 0 && r != -EAGAIN)
            return;
        while (in.size >= 2) {
            size_t size = (size_t)((uint8_t)in.data[0] << 8 | (uint8_t)in.data[1]);
            if (in.size < 2 + size && size <= QUERY_MAX)
                break;
            if (size > QUERY_MAX || !respond(in.data + 2, size, &answer))
                return;
            buffer_append(&out, &(uint16_t){htons((uint16_t)answer.size)}, 2);
            buffer_move(&out, &answer);
            buffer_consume(&in, 2 + size);
        }
        if (buffer_send(&out, fd) < 0)
            return;
    }
}
