/* Chooses the secret with which a worker logs in. */
#include "services/credd/logins.h"

#include "services/credd/approvals.h"
#include "services/credd/ledger.h"

#define REFUSE(error, ...) ERROR_SET(error, ERR_DENIED, __VA_ARGS__)

typedef struct Wish {
    const char *user, *database, *git, *repository, *command; /* NULL where it has none */
} Wish;

/* What a binding allows */

/* A server takes it with and without a slash before it, and the suffix after it. It is allocated.
 */
static char *bare_repository(const char *path) {
    char *bare = must(strdup(path + (*path == '/')));
    size_t length = strlen(bare);

    length -= length > 0 && bare[length - 1] == '/';
    length -= length > 4 && strncmp(bare + length - 4, ".git", 4) == 0 ? 4 : 0;
    bare[length] = '\0';
    return bare;
}

static int check_wish(const Secret *secret, const Binding *binding, const Wish *wish,
                      Error *error) {
    const char *database = json_string(json_member(secret->entry, "options"), "database");
    json_object *commands = json_member(binding->manner, "commands");
    AUTO_FREE char *bound = bare_repository(json_string(binding->manner, "repository"));
    AUTO_FREE char *wanted = bare_repository(wish->repository ? wish->repository : "");

    if (wish->command && !json_lists(commands, ANY_COMMAND) && !json_lists(commands, wish->command))
        return REFUSE(error, "the secret %s allows only git's commands%s; --command allows more",
                      secret->name, commands ? " and those that it lists" : "");
    if (wish->repository && *bound && !streq(bound, wanted))
        return REFUSE(error, "no attached secret is bound to the repository %.200s", wanted);
    /* A client that was given no database names its user there. */
    if (wish->database && *database && !streq(wish->database, database) &&
        !streq(wish->database, wish->user))
        return REFUSE(error, "the secret %s is only for the database %s", secret->name, database);
    return 0;
}

/* Choosing */

static const Binding *binding_at(const Secret *secret, const Attempt *attempt, size_t index) {
    const Binding *binding = &secret->bindings.items[index];
    const Rule *rule = binding->rules.items;

    return !rule->name == !attempt->name && rule_allows(rule, attempt) ? binding : NULL;
}

Secret *login_find(const Holder *holder, const char *host, uint16_t port) {
    Attempt attempt = {.port = port};
    Address literal;

    for (size_t i = 0; i < SECRETS_ATTACHED_MAX && attempt_aim(&attempt, host, &literal); i++) {
        Secret *secret = holder->secrets[i];
        for (size_t b = 0; secret && secret->logs_in && b < secret->bindings.count; b++)
            if (binding_at(secret, &attempt, b))
                return secret;
    }
    return NULL;
}

static bool has_user(const Secret *secret, const Wish *wish) {
    return wish->user &&
           streq(json_string(json_member(secret->entry, "options"), "user"), wish->user);
}

/* Of those that allow it, the first for the guest's user is chosen, or else the first. */
static int choose(Use *use, const char *kind, const Wish *wish, Error *error) {
    Match *best = use->matches;

    error_format(error, ERR_DENIED, "no attached secret is bound to that host");
    for (size_t i = 0; i < SECRETS_ATTACHED_MAX; i++) {
        Secret *secret = use->petition->holder->secrets[i];
        for (size_t b = 0;
             secret && streq(kind_of(secret->entry), kind) && b < secret->bindings.count; b++) {
            const Binding *binding = binding_at(secret, &use->attempt, b);
            if (binding && check_wish(secret, binding, wish, error) >= 0 &&
                (!best->secret || (has_user(secret, wish) && !has_user(best->secret, wish))))
                *best = (Match){secret, secret, binding};
        }
    }
    use->count = best->secret ? 1 : 0;
    return best->secret ? 0 : -EACCES;
}

/* Allocated, or NULL: its command or its database. */
static char *text_of(const Wish *wish, const Secret *secret) {
    json_object *fixed = json_member(json_member(secret->entry, "options"), "database");
    const char *database = fixed ? json_object_get_string(fixed) : wish->database;
    const char *text = wish->command ? wish->command : database;

    if (wish->git)
        return text_format("%s %s", wish->git, wish->repository);
    return text ? must(strdup(text)) : NULL;
}

static json_object *describe(const Wish *wish, const Secret *secret) {
    AUTO_FREE char *text = text_of(wish, secret);
    char copy[RECORDED_TEXT_MAX + 1];

    text_copy_for_record(copy, sizeof(copy), text ? text : "");
    return text ? json_str(copy) : NULL;
}

static int permit(Use *use, const char *kind, const Wish *wish, Error *error) {
    const Holder *holder = use->petition->holder;

    if (!regime_decide(&holder->regime, &use->attempt).brokered)
        return REFUSE(error, "the policy forbids the host, or its secret has gone");
    if (choose(use, kind, wish, error) < 0 ||
        use_check_secret(holder, use->matches->secret, &(uint64_t){0}, error) < 0)
        return -EACCES;
    if (!binding_asks_login(use->matches->binding, wish->git))
        return match_find_token(use->petition, use->matches, error);

    AUTO_JSON json_object *described = describe(wish, use->matches->secret);
    AUTO_FREE char *command = text_of(wish, use->matches->secret);
    if (command && !streq(command, json_object_get_string(described)))
        return REFUSE(error,
                      "it needs an approval, so it must be one printable line of up to %d bytes",
                      RECORDED_TEXT_MAX);
    int r = approval_check(use, use->matches->secret, command, error);
    if (r >= 0 && (r = match_find_token(use->petition, use->matches, error)) >= 0)
        approval_spend(use, use->matches->secret, command);
    return r;
}

int login_decide(Petition *petition, uint16_t port, const char *kind, json_object *params,
                 json_object **ret, Error *error) {
    Use use = {petition, {.port = port}};
    const Match *match = use.matches;
    AUTO_LOCKED Locked value = {0};
    Wish wish = {0};
    Address literal;

    if (JSON_UNPACK(
            params, error,
            FIELD_STRING("user", &wish.user, json_member(params, "database"), 0, KIB),
            FIELD_STRING("database", &wish.database, OPTIONAL, 0, KIB),
            FIELD_STRING("git", &wish.git, OPTIONAL, 1, 64),
            FIELD_STRING("repository", &wish.repository, json_member(params, "git"), 1, 8 * KIB),
            FIELD_STRING("command", &wish.command, OPTIONAL, 0, 8 * KIB)) < 0)
        return -EINVAL;
    holder_refresh(petition->holder);
    attempt_aim(&use.attempt, petition->host, &literal);

    int r = permit(&use, kind, &wish, error);
    if (r == -EAGAIN || r == -EINPROGRESS)
        return r;
    if (r < 0)
        use_add_refusal(&use, match->secret, error->message);
    else
        use_take(&use, wish.database ? "database" : "command", describe(&wish, match->secret));
    if (ledger_commit(r < 0 ? &(Error){0} : error) < 0 || r < 0 ||
        match_reveal(petition->holder, match, &value, error) < 0)
        return -EACCES;

    bool any = json_lists(json_member(match->binding->manner, "commands"), ANY_COMMAND);
    *ret =
        JSON_PACK({"value", json_str(value.data)}, {"terminal", any ? json_boolean(true) : NULL});
    JSON_COPY(*ret, match->secret->entry, "options");
    JSON_COPY(*ret, match->binding->manner, "repository", "push");
    return 0;
}
