/* Opens the connections that leave the host. */
#include "services/gatewayd/outbound.h"

#include <linux/rtnetlink.h>
#include <netinet/tcp.h>

#include "services/common/selftest.h"
#include "services/common/string_list.h"
#include "services/common/task.h"
#include "services/gatewayd/dialer.h"
#include "services/gatewayd/dialers.h"

#define DIALER_PATIENCE (25 * SEC)
#define DIALER_SHARE 16
#define CONNECT_PATIENCE (15 * SEC)
/* For an address, while there are others to try. */
#define CONNECT_HASTE (3 * SEC)
#define DENIED_NAMES_LIFE (30 * SEC)

typedef struct Addresses {
    Address items[ADDRESSES_MAX];
    size_t count;
} Addresses;

static Routing routing;

void outbound_start(const Routing *settings) {
    routing = *settings;
}

static int acquire_share(Lock *share, Error *error) {
    return lock_acquire_shared(share, DIALER_SHARE, loop_now() + DIALER_PATIENCE) < 0
               ? ERROR_SET(error, ERR_UNREACHABLE, "the sandbox's earlier lookups take too long")
               : 0;
}

/* Takes the parameters. */
static int ask_dialer(Lock *share, const char *method, json_object *params, IpcFds *fds,
                      Answer *ret, Error *error) {
    AUTO_JSON json_object *owned = params;

    if (acquire_share(share, error) < 0)
        return -ETIMEDOUT;
    int r = dialers_call(method, TAKE(owned), fds, DIALER_PATIENCE, ret, error);
    lock_release(share);
    return r;
}

/* Returns -ENOENT if the resolver knows that the name has no address. */
static int resolve(Lock *share, const char *host, Addresses *ret, Error *error) {
    AUTO_ANSWER Answer answer = {0};
    json_object *texts = NULL;

    ret->count = address_parse(host, &ret->items[0]);
    if (ret->count > 0)
        return 0;
    if (ask_dialer(share, "resolve", JSON_PACK({"name", json_str(host)}), NULL, &answer, error) <
            0 ||
        JSON_UNPACK(answer.result, error,
                    FIELD_ARRAY("addresses", &texts, REQUIRED, 0, ADDRESSES_MAX)) < 0) {
        bool absent = error_is(error, ERR_NOT_FOUND);
        error->code = ERR_UNREACHABLE;
        return absent ? -ENOENT : -EHOSTUNREACH;
    }
    for (size_t i = 0; i < json_object_array_length(texts); i++) {
        const char *text = json_object_get_string(json_object_array_get_idx(texts, i));
        ret->count += text && address_parse(text, &ret->items[ret->count]);
    }
    return ret->count ? 0 : ERROR_SET(error, ERR_UNREACHABLE, "%s has no address", host);
}

/* Asks the kernel each time, since the host's addresses change. Doubt counts as yes. */
static bool is_own(const Address *address) {
    bool ipv4 = address_is_ipv4(address);
    unsigned short size = ipv4 ? 4 : 16;
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr destination;
        uint8_t bytes[1024];
    } message = {
        .header = {NLMSG_LENGTH(sizeof(struct rtmsg) + RTA_LENGTH(size)), RTM_GETROUTE,
                   NLM_F_REQUEST},
        .route = {ipv4 ? AF_INET : AF_INET6, (unsigned char)(8 * size)},
        .destination = {(unsigned short)RTA_LENGTH(size), RTA_DST},
    };

    memcpy(message.bytes, address->bytes + sizeof(address->bytes) - size, size);
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    if (fd < 0 || send(fd, &message, message.header.nlmsg_len, 0) < 0 ||
        recv(fd, &message, sizeof(message), 0) < (ssize_t)NLMSG_LENGTH(sizeof(struct rtmsg)))
        return true;
    return message.header.nlmsg_type == RTM_NEWROUTE && message.route.rtm_type != RTN_UNICAST;
}

static const char *forbidden_kind(const Address *address, uint16_t port) {
    Address inner = address_unwrap(address);
    const char *kind = address_internal_kind(address);

    if (!address_is_stand_in(address) &&
        rules_allowing(&routing.internal, &(Attempt){.address = address, .port = port}))
        return NULL;
    return kind ? kind : is_own(address) || is_own(&inner) ? "this host's own" : NULL;
}

/* The guest is not told which address it is. */
static int refuse_internal(const char *host, const Address *address, const char *kind,
                           Error *error) {
    return ERROR_SET(
        error, ERR_DENIED, "the address of %s is internal (%s)%s", host, kind,
        address_is_stand_in(address) ? "" : "; the operator can list it in egress.internal");
}

int outbound_check_address(IpcCall *call, Error *error) {
    const char *text = "";
    int64_t port = 0;
    Address address;

    if (JSON_UNPACK(call->params, error,
                    FIELD_STRING("address", &text, REQUIRED, 1, ADDRESS_TEXT_SIZE - 1),
                    FIELD_INTEGER("port", &port, REQUIRED, 1, UINT16_MAX)) < 0)
        return -EINVAL;
    if (!address_parse(text, &address))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "that is not an address");

    const char *kind = forbidden_kind(&address, (uint16_t)port);
    if (kind)
        return refuse_internal(text, &address, kind, error);
    ipc_reply(call, NULL, NULL);
    return 0;
}

static bool record(const Wish *wish, const Decision *decision) {
    return !wish->tally || tally_add(wish->tally, decision);
}

/* The address is NULL before the name has been resolved. A refusal is recorded. */
static int judge(const Wish *wish, const Address *address, Decision *decision, Error *error) {
    Attempt attempt = {.port = wish->port};
    Address literal;

    if (!attempt_aim(&attempt, wish->host, &literal))
        return ERROR_SET(error, ERR_DENIED, "that is not a host");
    attempt.address = address ? address : attempt.address;

    Verdict verdict = regime_decide(wish->regime, &attempt);
    const char *kind = address && decision->address ? forbidden_kind(address, wish->port) : NULL;
    decision->rule = verdict.rule;
    decision->reason = verdict.reason;
    decision->allowed = false;
    if (verdict.asks && attempt.name && address) {
        error_format(error, ERR_DENIED,
                     "%s has an address that needs an approval (%s), and a name is not resolved "
                     "before it has one; add --ask %s",
                     wish->host, verdict.rule, wish->host);
    } else if (verdict.passage == PASSAGE_DENIED) {
        AUTO_FREE char *text = verdict_explain(&verdict, &attempt);
        error_format(error, ERR_DENIED, "%s", text);
    } else if (verdict.narrows) {
        error_format(
            error, ERR_DENIED,
            "%s leads to what %s marks, and the sandbox has not been narrowed; add --narrow %s=%s",
            wish->host, verdict.narrows->by, verdict.narrows->profile, wish->host);
        decision->reason = error->message;
    } else if (wish->opaque && verdict.passage != PASSAGE_OPAQUE) {
        /* The worker took a rule about addresses to apply, as it could not know better. */
        if (attempt.name && address)
            return ERROR_SET(error, ERR_INSPECT, "no rule lets %s pass unread", wish->host);
        error_format(error, ERR_DENIED, "the policy lets only HTTP requests go to %s", wish->host);
        decision->reason = error->message;
    } else if (kind) {
        refuse_internal(wish->host, address, kind, error);
        decision->reason = error->message;
        decision->rule = NULL;
    } else {
        decision->allowed = true;
        return 0;
    }
    record(wish, decision);
    /* Only here is it known which address a name has. This replaces the regime. */
    if (verdict.trips) {
        AUTO_FREE char *reason =
            text_format("it set off the tripwire %.200s with %.200s", verdict.rule, wish->host);
        watch_trip(*wish->watch, reason);
    }
    return -EACCES;
}

/* Aliases. Many servers give their site to whoever asks, under any Host. So a denied name's address
 * is reached only by another name that the server's certificate has. */

typedef struct Lookups {
    const Wish *wish;
    Strings names;
    int result;
    Error *error;
} Lookups;

static void look_up_denied(size_t index, void *userdata) {
    Lookups *lookups = userdata;
    const char *name = lookups->names.items[index];
    char text[ADDRESS_TEXT_SIZE];
    Addresses addresses = {0};
    Error error;

    int r = lookups->result < 0 ? 0 : resolve(lookups->wish->share, name, &addresses, &error);
    if (r < 0 && r != -ENOENT) {
        lookups->result = r;
        *lookups->error = error;
    }
    if (lookups->result < 0)
        return;
    json_object *texts = json_empty();
    for (size_t i = 0; i < addresses.count; i++) {
        Address inner = address_unwrap(&addresses.items[i]);
        json_object_object_add(texts, address_format(&inner, text), json_boolean(true));
    }
    json_object_object_add(lookups->wish->denied->addresses, name, texts);
}

/* Adds those of the names that have the address to the array, even if some cannot be resolved. */
static int find_owners(const Wish *wish, json_object *names, const Address *address,
                       json_object *owners, Error *error) {
    DeniedNames *denied = wish->denied;
    Lookups lookups = {wish, .error = error};
    Address inner = address_unwrap(address);
    char text[ADDRESS_TEXT_SIZE];

    if (lock_acquire(&denied->lock, loop_now() + DIALER_PATIENCE) < 0)
        return ERROR_SET(error, ERR_UNREACHABLE, "the sandbox's earlier lookups take too long");
    if (loop_now() >= denied->until) {
        json_object_put(denied->addresses);
        denied->addresses = json_empty();
        denied->until = loop_now() + DENIED_NAMES_LIFE;
    }
    json_object_object_foreach (names, name, rule) {
        if (rule && !json_member(denied->addresses, name))
            STRINGS_ADD(&lookups.names, name);
    }
    task_each(lookups.names.count, DIALER_SHARE, look_up_denied, &lookups);
    strings_done(&lookups.names);
    lock_release(&denied->lock);

    address_format(&inner, text);
    json_object_object_foreach (names, each, its_rule) {
        if (its_rule && json_member(json_member(denied->addresses, each), text))
            json_object_array_add(owners, json_str(each));
    }
    return lookups.result;
}

/* Yields {NAME: RULE}, copied since the policy may be replaced while the names are resolved. */
static json_object *names_at_stake(const Wish *wish, const Attempt *attempt) {
    const Rule *rules[ALIAS_RULES_MAX];
    json_object *names = json_empty();
    size_t count = wish->verifies && !wish->opaque && attempt->name
                       ? 0
                       : regime_alias_rules(wish->regime, attempt, rules);

    for (size_t i = 0; i < count; i++)
        if (wish->opaque || wish->restricted || !rule_is_partial(rules[i]))
            json_object_object_add(names, rules[i]->name, json_str(rules[i]->text));
    return names;
}

/* A refusal is recorded. */
static int judge_alias(const Wish *wish, const Address *address, Decision decision, Error *error) {
    Attempt attempt = {.port = wish->port};
    AUTO_JSON json_object *owners = json_array();
    Address literal;

    attempt_aim(&attempt, wish->host, &literal);
    attempt.address = address;
    AUTO_JSON json_object *names = names_at_stake(wish, &attempt);
    int r = json_object_object_length(names) ? find_owners(wish, names, address, owners, error) : 0;
    const char *found = json_object_get_string(json_object_array_get_idx(owners, 0));
    if (r >= 0 && !found)
        return 0;

    attempt.scheme = wish->opaque ? SCHEME_TCP : SCHEME_ANY;
    AUTO_FREE char *rule = attempt_to_rule(&attempt);
    if (!found)
        error_format(error, ERR_UNREACHABLE,
                     "cannot tell whether %s has a denied name's address (%s); beside that deny "
                     "rule it needs the allow rule %s",
                     wish->host, error->message, rule);
    else
        error_format(error, ERR_DENIED,
                     "%s leads to an address of %s, which a rule denies; if it is another site, "
                     "use its name and HTTPS, or allow %s beside that rule",
                     wish->host, found, rule);
    decision.allowed = false;
    decision.reason = error->message;
    decision.rule = found ? json_string(names, found) : NULL;
    record(wish, &decision);
    return -EACCES;
}

/* Yields the masked hosts that have the address, if there are any. Their server may show a secret
 * under any name, so the connection has to be read and go through credd. A refusal is recorded. */
static int find_masked_hosts(const Wish *wish, const Address *address, Decision decision,
                             json_object **ret, Error *error) {
    const Rules *masked = &wish->regime->masked;
    AUTO_JSON json_object *names = json_empty();
    AUTO_JSON json_object *owners = json_array();
    char text[ADDRESS_TEXT_SIZE];
    Attempt attempt = {.port = wish->port};
    Address literal;

    attempt_aim(&attempt, wish->host, &literal);
    attempt.address = address;
    if (!regime_may_alias_masked(wish->regime, &attempt))
        return 0;
    for (const Rule *rule = masked->items; rule < masked->items + masked->count; rule++)
        if (!rule->wildcard)
            json_object_object_add(
                names, rule->name ? rule->name : address_format(&rule->network.first, text),
                json_boolean(true));
    if (find_owners(wish, names, address, owners, error) < 0) {
        error_format(error, ERR_UNREACHABLE,
                     "cannot tell whether %s has the address of a secret's host (%s); an allow "
                     "rule for exactly this host spares the check",
                     wish->host, error->message);
        decision.allowed = false;
        decision.reason = error->message;
        decision.rule = NULL;
        record(wish, &decision);
        return -EHOSTUNREACH;
    }
    if (json_object_array_length(owners) == 0)
        return 0;
    if (wish->opaque)
        return ERROR_SET(error, ERR_INSPECT, "%s has the address of a secret's host", wish->host);
    *ret = TAKE(owners);
    return 0;
}

/* Connecting */

static int connect_to(const Address *address, uint16_t port, uint64_t patience) {
    SocketAddress target;
    socklen_t size = address_to_socket(address, port, &target);
    int failure = 0;

    AUTO_CLOSE int fd = socket(target.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){120}, sizeof(int)) < 0 ||
        (connect(fd, &target.any, size) < 0 && errno != EINPROGRESS))
        return negative_errno();
    if (task_wait_fd(fd, POLLOUT, loop_now() + patience) < 0)
        return -ETIMEDOUT;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    return failure ? -failure : take_fd(&fd);
}

static int ask_for_tunnel(const Wish *wish, const char *target, IpcFds *fds, Error *error) {
    AUTO_JSON json_object *params = JSON_PACK({"target", json_str(target)});

    if (!routing.proxy_has_password)
        return ask_dialer(wish->share, "tunnel", TAKE(params), fds, NULL, error);
    if (acquire_share(wish->share, error) < 0)
        return -ETIMEDOUT;
    int r = task_call(wish->credd, "proxy.tunnel", TAKE(params), fds, DIALER_PATIENCE, NULL, error);
    lock_release(wish->share);
    return r;
}

static int connect_by_proxy(const Wish *wish, const char *host, Error *error) {
    AUTO_FREE char *target = text_format(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, wish->port);
    AUTO_FDS IpcFds fds = {0};
    AUTO_CLOSE int fd = -EBADF;
    Addresses proxies;

    if (resolve(wish->share, routing.proxy, &proxies, error) < 0)
        return -EHOSTUNREACH;
    for (size_t i = 0; fd < 0 && i < proxies.count; i++)
        fd = connect_to(&proxies.items[i], routing.proxy_port, CONNECT_HASTE);
    int r = fd < 0 ? fd : ipc_fds_put_copy(&fds, "socket", fd);
    if (r < 0)
        return ERROR_SET(error, ERR_UNREACHABLE, "cannot reach the upstream proxy: %s",
                         strerror(-r));
    if (ask_for_tunnel(wish, target, &fds, error) < 0)
        return ERROR_SET(error, ERR_UNREACHABLE, "%s", error->message);
    return take_fd(&fd);
}

/* Where the proxy resolves a name, the address is one that no rule is about. */
static int try_address(const Wish *wish, const Address *address, bool resolved, uint64_t patience,
                       json_object **ret_masked_hosts, Error *error) {
    char text[ADDRESS_TEXT_SIZE];
    Decision decision = {"upstream", .host = wish->host, .port = wish->port,
                         .address = resolved ? address_format(address, text) : NULL};
    AUTO_CLOSE int fd = -EBADF;

    /* The first verdict may be out of date after the waits for the resolver. */
    if (judge(wish, address, &decision, error) < 0 ||
        (resolved && (judge_alias(wish, address, decision, error) < 0 ||
                      find_masked_hosts(wish, address, decision, ret_masked_hosts, error) < 0)) ||
        judge(wish, address, &decision, error) < 0)
        return -EACCES;
    if (!record(wish, &decision))
        return ERROR_SET(error, ERR_DENIED, "too many different attempts to record; try again");
    if (*routing.proxy)
        fd = connect_by_proxy(wish, resolved ? text : wish->host, error);
    else if ((fd = connect_to(address, wish->port, patience)) < 0)
        error_format(error, ERR_UNREACHABLE, "cannot connect to %s port %u: %s", wish->host,
                     wish->port, strerror(-fd));
    /* The policy may have been replaced meanwhile. */
    decision.address = NULL;
    return fd < 0 ? fd : judge(wish, address, &decision, error) < 0 ? -EACCES : take_fd(&fd);
}

static int connect_to_selftest(const Wish *wish, Decision *decision, Destination *ret,
                               Error *error) {
    if (*wish->selftest < 0)
        return ERROR_SET(error, ERR_UNREACHABLE, "%s is only for `bulkhead selftest`", wish->host);
    if (!record(wish, decision))
        return ERROR_SET(error, ERR_DENIED, "too many different attempts to record; try again");
    *ret = (Destination){0};
    return take_fd(wish->selftest);
}

int outbound_connect(const Wish *wish, Destination *ret, Error *error) {
    Decision decision = {"upstream", .host = wish->host, .port = wish->port};
    bool resolves = !routing.proxy_resolves || !name_is_normal(wish->host);
    Addresses addresses = {.count = 1};
    int fd = -EHOSTUNREACH;

    if (judge(wish, NULL, &decision, error) < 0)
        return -EINVAL;
    if (streq(wish->host, SELFTEST_HOST))
        return connect_to_selftest(wish, &decision, ret, error);
    if (resolves && resolve(wish->share, wish->host, &addresses, error) < 0)
        return -EINVAL;
    for (size_t i = 0; fd < 0 && i < addresses.count; i++) {
        AUTO_JSON json_object *masked_hosts = NULL;
        Error failure;
        fd = try_address(wish, &addresses.items[i], resolves,
                         i + 1 < addresses.count ? CONNECT_HASTE : CONNECT_PATIENCE, &masked_hosts,
                         &failure);
        if (fd >= 0)
            *ret = (Destination){addresses.items[i], TAKE(masked_hosts)};
        else if (i == 0)
            *error = failure;
    }
    return fd;
}
