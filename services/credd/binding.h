/* Where a secret may go, and in which place of a request. */
#pragma once

#include "services/common/egress/ruleset.h"

#define BINDINGS_MAX 16
/* Each method of a binding with each of its paths is a rule. */
#define BINDING_RULES_MAX 32

/* Among "ask", beside methods and ASK_REST. */
#define ASK_PUSH "push"
/* Among "commands". */
#define ANY_COMMAND "*"

typedef struct Binding {
    Rules rules;
    char *header;   /* its name, or another place; see PLACE_QUERY */
    char *template; /* its value, with {} for the secret's */
    char *literal;  /* NULL, or the template to use instead, encrypted; see literal.h */
    /* "only_placeholder", "remove", "push", "commands", "ask", and "repository", which is only true
     * where the rules say which it is */
    json_object *manner;
} Binding;

typedef struct Bindings {
    Binding items[BINDINGS_MAX];
    size_t count;
} Bindings;

/* Takes an array of bindings as the API has them, which may also have "literal". */
int bindings_parse(json_object *array, Bindings *ret, Error *error);
void bindings_done(Bindings *bindings);
#define AUTO_BINDINGS CLEANUP(bindings_done)

/* Both take an array that bindings_parse() accepts, and return a copy. In the first, each template
 * with literal text is encrypted. The second shows only the name of such a header. */
json_object *bindings_conceal(json_object *array);
json_object *bindings_describe(json_object *array);
/* The most literal text, in bytes, that one of them has encrypted. */
size_t bindings_literal_length(const Bindings *bindings);

/* Decrypted if need be, and allocated. */
char *binding_template(const Binding *binding);
/* Adds the text of each of its rules to the array. */
void binding_list_rules(const Binding *binding, json_object *texts);
/* Whether the two put a value in the same place, in the same manner, with the same text around it.
 */
bool binding_same_field(const Binding *first, const Binding *second);

/* The first that covers the attempt, or NULL. */
const Binding *bindings_match(const Bindings *bindings, const Attempt *attempt);
/* Whether one covers the attempt, and makes the very field that the other binding would. */
bool bindings_permit(const Bindings *bindings, const Attempt *attempt, const Binding *other);

/* Whether it is one line of printable ASCII. */
bool is_printable(const char *text);
int secret_check_value(const char *value, bool unmasked, Error *error);
