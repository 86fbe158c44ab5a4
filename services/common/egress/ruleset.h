/* Egress policies, and the decision that they lead to. All of it is pure. */
#pragma once

#include "libipc/fields.h"
#include "services/common/egress/rule.h"

#define RULES_MAX 512
#define PROFILES_MAX 16
#define TRIPWIRES_MAX 64
/* Of the entries in a policy's "narrow", and of the marks that one thing has. */
#define MARKINGS_MAX 64
#define MARKS_MAX 8
#define BUDGET_BYTES_MAX (INT64_C(1) << 50)
/* Of a policy's JSON. With the ceiling and the credentials, it has to fit in one message. */
#define POLICY_BYTES_MAX (24 * KIB)

/* Among the rules that ask, it stands for all that no rule decides. */
#define ASK_REST "*"
/* How long a request waits for an answer to its approval. */
#define HOLD_PATIENCE (120 * SEC)
#define APPROVAL_PENDING                                                                           \
    "an approval is pending; try again once someone has run `bulkhead approval grant %s`"

typedef struct Rules {
    Rule *items;
    size_t count;
} Rules;

/* Adds an array of strings, which may be NULL. */
int rules_add(Rules *rules, json_object *texts, Error *error);
bool rules_have(const Rules *rules, const Rule *rule);
const Rule *rules_allowing(const Rules *rules, const Attempt *attempt);
/* In the form that rules_add() takes. */
json_object *rules_describe(const Rules *rules);
void rules_done(Rules *rules);

/* What narrows a sandbox to a profile when it is used: a rule, or a secret's bindings. */
typedef struct Marking {
    char *profile;
    char *by; /* "the rule ..." or "the secret ..." */
    Rules rules;
    bool of_secret;
    bool of_project; /* it is from the project's ceiling */
} Marking;

typedef struct Markings {
    Marking *items;
    size_t count;
} Markings;

typedef struct Ruleset {
    Rules allow, deny, ask;
    bool asks_rest; /* about all that no rule decides */
    bool internet;
    bool allow_wins;
    bool denies_names; /* or asks about some */
    Rules tripwires;
    Markings narrow;
    int64_t budget; /* of bytes sent, or 0 */
} Ruleset;

/* Adds a policy, {"allow", "deny", "ask", "internet", "precedence", "profiles", "tripwires",
 * "budget_bytes", "narrow"}, which may be NULL. Its profiles are checked to be names, and otherwise
 * left to the caller. */
int ruleset_add(Ruleset *ruleset, json_object *policy, Error *error);
/* A policy with the rules in their normal spelling. */
json_object *ruleset_describe(const Ruleset *ruleset);
bool ruleset_asks(const Ruleset *ruleset);
void ruleset_done(Ruleset *ruleset);
#define AUTO_RULESET CLEANUP(ruleset_done)

/* Checks a policy, which may be NULL, and yields it in its normal spelling, if wanted. */
int policy_normalize(json_object *policy, json_object **ret, Error *error);

/* A stored policy that narrows another has that one as its member "within". This returns a copy
 * without it and the others that regime_parse() describes, or NULL for NULL. */
json_object *policy_without_limit(json_object *policy);
/* Whether a policy allows all of a host over HTTPS, or all that *.DOMAIN stands for, so that a rule
 * for the host would add nothing. Its profiles must have been expanded. */
bool policy_covers(json_object *policy, const char *host, uint16_t port);
/* Whether a policy, as regime_parse() takes it, has a tripwire, a budget or a decoy. */
bool policy_has_tripwires(json_object *policy);

/* Whether it has rules that narrow, or marks. */
bool policy_has_narrowing(json_object *policy);

/* A profile to which a sandbox has been narrowed. It counts as a ceiling. */
typedef struct Narrowing {
    char *profile, *reason;
    Ruleset ruleset;
} Narrowing;

/* All that decides for one sandbox. Each of the rulesets has to allow an attempt. */
typedef struct Regime {
    Ruleset own;
    Ruleset within; /* counts only if `narrows` */
    bool narrows;
    Ruleset project; /* its ceiling */
    Ruleset ceiling;
    Narrowing *marks;
    size_t mark_count;
    Markings markings;         /* those whose profiles are not among the marks yet */
    Ruleset project_tripwires; /* only its tripwires and its budget count */
    bool has_tripwires;        /* or a budget, or decoys */
    int64_t budget;            /* the least of the rulesets', or 0 */
    Rules approved;            /* these answer what the rulesets ask, and allow nothing else */
    Rules once;                /* the same, but api has to be asked at each use */
    uint64_t expiry;           /* the time of day at which the first of those ends, or 0 */
    Rules guarded;             /* among the credentials: those whose bindings ask */
    Rules credentials;         /* allowed too, and sent through credd */
    Rules logins;              /* allowed too, as connections on which credd logs in */
    Rules masked; /* hosts that may have a secret to show: sent through credd, if allowed */
} Regime;

/* {"policy", "ceiling", "credentials", "masked", "guarded", "marked"}, where the last is
 * [{"secret", "profile", "rules"}]. api may have added the members "project_ceiling",
 * "project_tripwires", "decoys", "narrowed" and "approved" to the policy. Each of the last is
 * {"rule", "until", "once"}, and is left out if its time, in seconds, has passed. Without a
 * ceiling, the internet is the limit.
 */
int regime_parse(json_object *object, Regime *ret, Error *error);
/* Replaces `credentials` and `logins`, which are the rules with tcp://. */
int regime_set_credentials(Regime *regime, json_object *texts, Error *error);
bool regime_has_mark(const Regime *regime, const char *profile);
void regime_done(Regime *regime);
#define AUTO_REGIME CLEANUP(regime_done)

typedef enum Passage {
    PASSAGE_DENIED,
    PASSAGE_INSPECTED, /* as HTTP, with a decision for each request */
    PASSAGE_OPAQUE,
} Passage;

#define REASON_NO_RULE "no rule allows it"
#define REASON_UNREAD "where names are denied, only HTTP passes"
#define REASON_ASK "it needs an approval"
#define REASON_TRIPWIRE "a tripwire matches"
#define REASON_SECRET "a secret is bound to it"

typedef struct Verdict {
    Passage passage;
    const char *rule; /* the one that decided, if any; borrowed from the regime */
    const char *reason;
    const Marking *narrows; /* it must not go on before the sandbox has this mark; borrowed too */
    bool credentialed;
    bool brokered;   /* the whole connection goes through credd, which logs in */
    bool masked;     /* a secret is bound to its host, so requests go through credd */
    bool passing;    /* denied by a limit, and only for the moment */
    bool wants_rule; /* denied only for want of an allow rule */
    bool trips;      /* denied by a tripwire, which quarantines the sandbox */
    bool asks;       /* denied only for want of an approval */
    bool once;       /* allowed only by an approval for one use */
    /* For both: the approval may be for the connection, unread, or has to be. */
    bool may_ask_unread, must_ask_unread;
    /* Inspected since the policy, or the ceiling, denies names and has no rule for the host. */
    bool screened, screened_by_ceiling;
} Verdict;

Verdict regime_decide(const Regime *regime, const Attempt *attempt);
/* "no rule allows GET https://no.test/; add --allow ...", allocated. */
char *verdict_explain(const Verdict *verdict, const Attempt *attempt);
/* Why a screened connection does not pass unread, and the rule that would let it. Allocated. */
char *verdict_explain_unread(const Verdict *verdict, const Attempt *attempt);

/* Whether the attempt's host is one whose answers go through credd. */
bool regime_masks(const Regime *regime, const Attempt *attempt);
/* Whether the attempt might reach such a host by its address or under another name. A destination
 * that an allow rule singles out is taken for what it says. */
bool regime_may_alias_masked(const Regime *regime, const Attempt *attempt);
/* Whether a secret is bound to the attempt's host at that port. HTTP and TLS must be read there,
 * even on a connection that a tcp:// rule lets pass unread. */
bool regime_binds_port(const Regime *regime, const Attempt *attempt);
/* Whether such a host is expected to speak HTTP there: on 80, 443 or the port of a binding. */
bool regime_is_web_port(const Regime *regime, uint16_t port);

#define ALIAS_RULES_MAX (6 * RULES_MAX)

/* Finds the rules that deny, ask, trip or narrow, and that the attempt would get round if its host
 * were an alias or the address of theirs. There are none for a host that an allow rule names,
 * which for a project's rules has to be in its ceiling. Returns their number. */
size_t regime_alias_rules(const Regime *regime, const Attempt *attempt,
                          const Rule *ret[static ALIAS_RULES_MAX]);
