/* The nftables rules of a sandbox's namespace. In nft's words:
 *
 *   table inet bulkhead { chain guest { type filter hook prerouting priority raw; policy drop;
 *       limit rate over RATE bytes/second drop
 *       iif control ip saddr GUEST tcp sport 700 accept
 *       iif egress ip saddr GUEST meta l4proto tcp tproxy ip to :1 accept
 *       iif egress ip saddr GUEST meta l4proto { tcp, udp } accept } }
 *
 * Only the gateway listens in the namespace, and only on the egress tap. So the last rule delivers
 * DNS, and has the kernel refuse other UDP, and TCP while the gateway is down. */
#include <arpa/inet.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stddef.h>

#include "services/common/guest.h"
#include "services/netd/netd.h"

#define TABLE "bulkhead"
#define CHAIN "guest"
#define PRIORITY_RAW (-300)

typedef struct Batch {
    _Alignas(struct nlmsghdr) char bytes[8192];
    size_t size;
    uint32_t count;
} Batch;

static struct nlmsghdr *begin(Batch *batch, uint16_t type) {
    uint16_t flags = NLM_F_CREATE | NLM_F_ACK | (type == NFT_MSG_NEWRULE ? NLM_F_APPEND : 0);
    return nftnl_nlmsg_build_hdr(batch->bytes + batch->size, type, NFPROTO_INET, flags,
                                 ++batch->count);
}

static void add_table(Batch *batch) {
    struct nftnl_table *table = must(nftnl_table_alloc());
    struct nlmsghdr *message = begin(batch, NFT_MSG_NEWTABLE);

    nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
    nftnl_table_nlmsg_build_payload(message, table);
    nftnl_table_free(table);
    batch->size += message->nlmsg_len;
}

static void add_chain(Batch *batch) {
    struct nftnl_chain *chain = must(nftnl_chain_alloc());
    struct nlmsghdr *message = begin(batch, NFT_MSG_NEWCHAIN);

    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, CHAIN);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, NF_INET_PRE_ROUTING);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, PRIORITY_RAW);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, NF_DROP);
    nftnl_chain_nlmsg_build_payload(message, chain);
    nftnl_chain_free(chain);
    batch->size += message->nlmsg_len;
}

static struct nftnl_expr *add_expression(struct nftnl_rule *rule, const char *name) {
    struct nftnl_expr *expression = must(nftnl_expr_alloc(name));

    nftnl_rule_add_expr(rule, expression);
    return expression;
}

static void compare(struct nftnl_rule *rule, const void *value, uint32_t size) {
    struct nftnl_expr *test = add_expression(rule, "cmp");

    nftnl_expr_set_u32(test, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(test, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
    nftnl_expr_set(test, NFTNL_EXPR_CMP_DATA, value, size);
}

static void match_meta(struct nftnl_rule *rule, uint32_t key, const void *value, uint32_t size) {
    struct nftnl_expr *load = add_expression(rule, "meta");

    nftnl_expr_set_u32(load, NFTNL_EXPR_META_KEY, key);
    nftnl_expr_set_u32(load, NFTNL_EXPR_META_DREG, NFT_REG_1);
    compare(rule, value, size);
}

static void match_field(struct nftnl_rule *rule, uint32_t header, uint32_t offset,
                        const void *value, uint32_t size) {
    struct nftnl_expr *load = add_expression(rule, "payload");

    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_BASE, header);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_LEN, size);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
    compare(rule, value, size);
}

/* Takes the rule. */
static void add_rule(Batch *batch, struct nftnl_rule *rule, uint32_t verdict) {
    struct nftnl_expr *decision = add_expression(rule, "immediate");
    struct nlmsghdr *message = begin(batch, NFT_MSG_NEWRULE);

    nftnl_expr_set_u32(decision, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(decision, NFTNL_EXPR_IMM_VERDICT, verdict);
    nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
    nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, CHAIN);
    nftnl_rule_nlmsg_build_payload(message, rule);
    nftnl_rule_free(rule);
    batch->size += message->nlmsg_len;
}

static void drop_excess(Batch *batch, uint64_t rate) {
    struct nftnl_rule *rule = must(nftnl_rule_alloc());
    struct nftnl_expr *limit = add_expression(rule, "limit");

    nftnl_expr_set_u32(limit, NFTNL_EXPR_LIMIT_TYPE, NFT_LIMIT_PKT_BYTES);
    nftnl_expr_set_u64(limit, NFTNL_EXPR_LIMIT_RATE, rate);
    nftnl_expr_set_u64(limit, NFTNL_EXPR_LIMIT_UNIT, 1);
    /* The largest segment must fit, however low the rate. */
    nftnl_expr_set_u32(limit, NFTNL_EXPR_LIMIT_BURST, 128 * KIB);
    nftnl_expr_set_u32(limit, NFTNL_EXPR_LIMIT_FLAGS, NFT_LIMIT_F_INV);
    add_rule(batch, rule, NF_DROP);
}

static struct nftnl_rule *from_guest(uint32_t tap, const char *address, uint8_t protocol) {
    struct nftnl_rule *rule = must(nftnl_rule_alloc());
    in_addr_t guest = inet_addr(address);

    match_meta(rule, NFT_META_IIF, &tap, sizeof(tap));
    match_meta(rule, NFT_META_NFPROTO, &(uint8_t){NFPROTO_IPV4}, 1);
    match_field(rule, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, saddr), &guest,
                sizeof(guest));
    match_meta(rule, NFT_META_L4PROTO, &protocol, 1);
    return rule;
}

static void accept_agent(Batch *batch, uint32_t tap) {
    struct nftnl_rule *rule = from_guest(tap, CONTROL_GUEST_ADDRESS, IPPROTO_TCP);
    uint16_t port = htons(CONTROL_PORT);

    match_field(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, source), &port,
                sizeof(port));
    add_rule(batch, rule, NF_ACCEPT);
}

static void divert_to_gateway(Batch *batch, uint32_t tap) {
    struct nftnl_rule *rule = from_guest(tap, EGRESS_GUEST_ADDRESS, IPPROTO_TCP);
    struct nftnl_expr *port = add_expression(rule, "immediate");
    struct nftnl_expr *divert = add_expression(rule, "tproxy");

    nftnl_expr_set_u32(port, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    nftnl_expr_set_u16(port, NFTNL_EXPR_IMM_DATA, htons(GATEWAY_PORT));
    nftnl_expr_set_u32(divert, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_IPV4);
    nftnl_expr_set_u32(divert, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1);
    add_rule(batch, rule, NF_ACCEPT);
    add_rule(batch, from_guest(tap, EGRESS_GUEST_ADDRESS, IPPROTO_TCP), NF_ACCEPT);
    add_rule(batch, from_guest(tap, EGRESS_GUEST_ADDRESS, IPPROTO_UDP), NF_ACCEPT);
}

int rules_install(const Taps *taps, uint64_t rate) {
    Batch batch = {0};

    batch.size += nftnl_batch_begin(batch.bytes, 0)->nlmsg_len;
    add_table(&batch);
    add_chain(&batch);
    if (rate > 0)
        drop_excess(&batch, rate);
    accept_agent(&batch, taps->control);
    divert_to_gateway(&batch, taps->egress);
    batch.size += nftnl_batch_end(batch.bytes + batch.size, batch.count + 1)->nlmsg_len;
    return netlink_submit(NETLINK_NETFILTER, batch.bytes, batch.size, batch.count);
}
