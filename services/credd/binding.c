/* Where a secret may go, and in which place of a request. */
#include "services/credd/binding.h"

#include "services/common/relay/fields.h"
#include "services/common/secret.h"
#include "services/credd/literal.h"

#define REFUSE(error, ...) ERROR_SET(error, ERR_INVALID_ARGUMENT, __VA_ARGS__)
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."
#define LIST_MAX 16

bool is_printable(const char *text) {
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            return false;
    return true;
}

int secret_check_value(const char *value, bool unmasked, Error *error) {
    size_t length = strlen(value);

    if (length < (unmasked ? 1 : SECRET_VALUE_MIN) || length > SECRET_VALUE_MAX)
        return REFUSE(error, "a secret's value must have %d to %d bytes", SECRET_VALUE_MIN,
                      SECRET_VALUE_MAX);
    if (unmasked && length > SECRET_UNMASKED_MAX)
        return REFUSE(error, "only a value of up to %d bytes may go unmasked", SECRET_UNMASKED_MAX);
    if (!is_printable(value) || value[0] == ' ' || value[length - 1] == ' ')
        return REFUSE(error, "a secret's value goes into a header, so it must be one line of "
                             "printable ASCII, without a space at either end");
    return 0;
}

/* The message does not quote it, since a secret may have been put there by mistake. */
static int parse_header(const char *line, Binding *binding, Error *error) {
    size_t length = strspn(line, NAME_LETTERS);
    const char *place = strstr(line, "{}");
    AUTO_BUFFER Fields probe = {0};

    if (length == 0 || line[length] != ':' || !place || strstr(place + 2, "{}") ||
        !is_printable(line))
        return REFUSE(error, "a header must be a name, a colon, and text with one {} for the "
                             "value, as in \"" SECRET_DEFAULT_HEADER "\"");
    binding->header = must(strndup(line, length));
    binding->template = must(strdup(line + length + 1 + strspn(line + length + 1, " ")));

    fields_add(&probe, binding->header, "");
    fields_strip_hop(&probe);
    fields_strip_rerouting(&probe);
    return probe.size ? 0 : REFUSE(error, "the header %s cannot carry a secret", binding->header);
}

/* NULL for an item that is no string. An absent array has one item, which is empty. */
static const char *item(json_object *array, size_t index) {
    json_object *value = array ? json_object_array_get_idx(array, index) : NULL;

    return !array                                         ? ""
           : json_object_is_type(value, json_type_string) ? json_object_get_string(value)
                                                          : NULL;
}

static size_t items(json_object *array) {
    return array ? json_object_array_length(array) : 1;
}

/* A prefix ends between segments: /v1 covers /v1 and /v1/x, and not /v1x. */
static void add_texts(json_object *texts, const char *method, const char *host, const char *path) {
    size_t length = strlen(path);
    bool open = length == 0 || path[length - 1] == '*';
    AUTO_FREE char *exact = text_format("%s https://%s%s", method, host, path);
    AUTO_FREE char *below = text_format("%s%s*", exact, open || path[length - 1] == '/' ? "" : "/");

    if (open || path[length - 1] != '/')
        json_object_array_add(texts, json_str(exact));
    if (!open)
        json_object_array_add(texts, json_str(below));
}

/* git's three requests, which a server takes with and without the suffix. */
static int add_repository(json_object *texts, const char *host, const char *name, Error *error) {
    static const char *const requests[][2] = {
        {"GET", "info/refs"}, {"POST", "git-upload-pack"}, {"POST", "git-receive-pack"}};
    size_t length = strlen(name);

    if (name[strspn(name, NAME_LETTERS "/")] || *name == '/' || name[length - 1] == '/' ||
        strstr(name, "..") || strstr(name, "//"))
        return REFUSE(error, "a repository is a path such as team/app");
    length -= length > 4 && streq(name + length - 4, ".git") ? 4 : 0;
    for (size_t i = 0; i < 2 * COUNT(requests); i++) {
        AUTO_FREE char *text =
            text_format("%s https://%s/%.*s%s/%s", requests[i / 2][0], host, (int)length, name,
                        i % 2 ? ".git" : "", requests[i / 2][1]);
        json_object_array_add(texts, json_str(text));
    }
    return 0;
}

static int parse_rules(json_object *object, Rules *rules, Error *error) {
    const char *host = json_string(object, "host");
    json_object *methods = json_member(object, "methods");
    json_object *paths = json_member(object, "paths");
    AUTO_JSON json_object *texts = json_array();
    const char *rest = strncasecmp(host, "https://", 8) == 0 ? host + 8 : host;
    AUTO_FREE char *bare = must(strndup(rest, strcspn(rest, "/")));

    if (rest[strlen(bare)] && !streq(rest + strlen(bare), "/"))
        return REFUSE(error, "a secret is bound to HOST or HOST:PORT, and goes only over HTTPS; "
                             "give a path separately");
    if (json_member(object, "repository")) {
        if (methods || paths)
            return REFUSE(error, "a binding to a repository has git's own methods and paths");
        return add_repository(texts, bare, json_string(object, "repository"), error) < 0
                   ? -EINVAL
                   : rules_add(rules, texts, error);
    }
    for (size_t m = 0; m < items(methods); m++)
        for (size_t p = 0; p < items(paths); p++) {
            const char *method = item(methods, m);
            const char *path = item(paths, p);
            if (!method || !path || (methods && !*method) || (paths && *path != '/'))
                return REFUSE(error, "each method must be a word, and each path start with /");
            add_texts(texts, method, bare, path);
        }
    return rules_add(rules, texts, error);
}

static int parse_place(json_object *object, Binding *binding, Error *error) {
    static const char *const places[][2] = {
        {"query", PLACE_QUERY}, {"form", PLACE_FORM}, {"json", PLACE_JSON}};
    bool has_header = json_member(object, "header");

    for (size_t i = 0; i < COUNT(places); i++) {
        const char *name = json_string(object, places[i][0]);
        if (!*name)
            continue;
        if (binding->header || has_header)
            return REFUSE(error, "a binding has only one of a header, a query, a form and JSON");
        if (!is_printable(name))
            return REFUSE(error, "the name in \"%s\" must be printable ASCII", places[i][0]);
        binding->header = text_format("%s%s", places[i][1], name);
        binding->template = must(strdup("{}"));
    }
    return binding->header
               ? 0
               : parse_header(has_header ? json_string(object, "header") : SECRET_DEFAULT_HEADER,
                              binding, error);
}

static int check_words(json_object *object, const char *name, Error *error) {
    json_object *words = json_member(object, name);

    for (size_t i = 0; words && i < items(words); i++) {
        const char *word = item(words, i);
        if (!word || !*word || !is_printable(word) || strchr(word, ' '))
            return REFUSE(error, "each of \"%s\" must be a word of printable ASCII", name);
    }
    return 0;
}

static int check_commands(json_object *object, Error *error) {
    json_object *commands = json_member(object, "commands");

    for (size_t i = 0; commands && i < items(commands); i++) {
        const char *command = item(commands, i);
        if (!command || !*command || !is_printable(command))
            return REFUSE(error, "each of \"commands\" must be a line of printable ASCII");
        if (streq(command, ANY_COMMAND) && json_member(object, "repository"))
            return REFUSE(error,
                          "a binding that allows any command cannot be held to a repository");
    }
    return 0;
}

static int check_asks(json_object *object, Error *error) {
    json_object *words = json_member(object, "ask");

    for (size_t i = 0; words && i < items(words); i++) {
        const char *word = item(words, i);
        if (!word || !*word ||
            (!streq(word, ASK_REST) && !streq(word, ASK_PUSH) &&
             word[strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")]))
            return REFUSE(
                error, "each of \"ask\" must be a method in capitals such as DELETE, or " ASK_PUSH
                       ", or " ASK_REST " for every use");
    }
    return 0;
}

static int parse_manner(json_object *object, Binding *binding, Error *error) {
    bool for_git = json_member(object, "repository");

    if (json_member(object, "push") && !for_git)
        return REFUSE(error, "\"push\" needs a \"repository\"");
    binding->manner = JSON_PACK({"repository", for_git ? json_boolean(true) : NULL});
    if (check_commands(object, error) < 0 || check_asks(object, error) < 0)
        return -EINVAL;
    JSON_COPY(binding->manner, object, "push", "remove", "commands", "ask");
    if (json_object_get_boolean(json_member(object, "only_placeholder")))
        JSON_COPY(binding->manner, object, "only_placeholder");
    return check_words(object, "push", error) < 0 ? -EINVAL : check_words(object, "remove", error);
}

static int parse_one(json_object *object, Binding *binding, Error *error) {
    const char *literal = NULL;
    const char *text = NULL;
    json_object *list = NULL;

    if (!json_object_is_type(object, json_type_object))
        return REFUSE(error, "each binding must be an object");
    if (JSON_UNPACK(object, error, FIELD_STRING("host", &text, REQUIRED, 1, 300),
                    FIELD_ARRAY("methods", &list, OPTIONAL, 1, BINDING_RULES_MAX),
                    FIELD_ARRAY("paths", &list, OPTIONAL, 1, BINDING_RULES_MAX),
                    FIELD_STRING("header", &text, OPTIONAL, 1, 256),
                    FIELD_STRING("query", &text, OPTIONAL, 1, 128),
                    FIELD_STRING("form", &text, OPTIONAL, 1, 128),
                    FIELD_STRING("json", &text, OPTIONAL, 1, 128),
                    FIELD_BOOLEAN("only_placeholder", &(bool){false}, OPTIONAL),
                    FIELD_ARRAY("remove", &list, OPTIONAL, 1, LIST_MAX),
                    FIELD_STRING("repository", &text, OPTIONAL, 1, 200),
                    FIELD_ARRAY("push", &list, OPTIONAL, 1, LIST_MAX),
                    FIELD_ARRAY("commands", &list, OPTIONAL, 1, LIST_MAX),
                    FIELD_ARRAY("ask", &list, OPTIONAL, 1, LIST_MAX),
                    FIELD_STRING("literal", &literal, OPTIONAL, 1, KIB)) < 0 ||
        parse_place(object, binding, error) < 0 || parse_manner(object, binding, error) < 0)
        return -EINVAL;

    AUTO_FREE char *decrypted = literal ? literal_decrypt(literal) : NULL;
    if (literal && !decrypted)
        return REFUSE(error, "only credd gives a binding a \"literal\"; leave it out");
    binding->literal = literal ? must(strdup(literal)) : NULL;
    return parse_rules(object, &binding->rules, error);
}

int bindings_parse(json_object *array, Bindings *ret, Error *error) {
    AUTO_BINDINGS Bindings bindings = {0};
    size_t rules = 0;

    if (!array || json_object_array_length(array) == 0 ||
        json_object_array_length(array) > BINDINGS_MAX)
        return REFUSE(error, "a secret must have 1 to %d bindings", BINDINGS_MAX);
    for (size_t i = 0; i < json_object_array_length(array); i++) {
        Binding *binding = &bindings.items[bindings.count++];
        if (parse_one(json_object_array_get_idx(array, i), binding, error) < 0)
            return -EINVAL;
        rules += binding->rules.count;
    }
    if (rules > BINDING_RULES_MAX)
        return REFUSE(error, "the bindings come to %zu rules, and a secret may have %d", rules,
                      BINDING_RULES_MAX);
    *ret = bindings;
    bindings.count = 0;
    return 0;
}

void bindings_done(Bindings *bindings) {
    while (bindings->count > 0) {
        Binding *binding = &bindings->items[--bindings->count];
        rules_done(&binding->rules);
        free(binding->header);
        free(binding->template);
        free(binding->literal);
        json_object_put(binding->manner);
    }
}

char *binding_template(const Binding *binding) {
    return must(binding->literal ? literal_decrypt(binding->literal) : strdup(binding->template));
}

static json_object *map_bindings(json_object *array, void (*change)(json_object *binding)) {
    json_object *copies = json_array();

    for (size_t i = 0; i < json_object_array_length(array); i++) {
        json_object *copy = json_empty();
        json_merge(copy, json_object_array_get_idx(array, i));
        change(copy);
        json_object_array_add(copies, copy);
    }
    return copies;
}

static void set_header_value(json_object *binding, const char *value) {
    const char *line = json_string(binding, "header");
    AUTO_FREE char *changed = text_format("%.*s: %s", (int)strcspn(line, ":"), line, value);

    json_object_object_add(binding, "header", json_str(changed));
}

static void conceal(json_object *binding) {
    const char *colon = strchr(json_string(binding, "header"), ':');
    const char *template = colon ? colon + 1 + strspn(colon + 1, " ") : "{}";

    if (streq(template + secret_scheme_length(template), "{}"))
        return;
    AUTO_FREE char *literal = literal_encrypt(template);
    json_object_object_add(binding, "literal", json_str(literal));
    set_header_value(binding, "{}");
}

json_object *bindings_conceal(json_object *array) {
    return map_bindings(array, conceal);
}

static void describe(json_object *binding) {
    if (json_member(binding, "literal"))
        set_header_value(binding, "(not shown)");
    json_object_object_del(binding, "literal");
}

json_object *bindings_describe(json_object *array) {
    return map_bindings(array, describe);
}

size_t bindings_literal_length(const Bindings *bindings) {
    size_t most = 0;

    for (size_t i = 0; i < bindings->count; i++) {
        AUTO_FREE char *template = binding_template(&bindings->items[i]);
        size_t length = strlen(template) - secret_scheme_length(template) - strlen("{}");
        most = bindings->items[i].literal && length > most ? length : most;
    }
    return most;
}

void binding_list_rules(const Binding *binding, json_object *texts) {
    for (size_t i = 0; i < binding->rules.count; i++)
        json_object_array_add(texts, json_str(binding->rules.items[i].text));
}

static json_object *manner_without_asks(const Binding *binding) {
    json_object *manner = json_empty();

    json_merge(manner, binding->manner);
    json_object_object_del(manner, "ask");
    return manner;
}

bool binding_same_field(const Binding *first, const Binding *second) {
    AUTO_JSON json_object *manner = manner_without_asks(first);
    AUTO_JSON json_object *other_manner = manner_without_asks(second);
    AUTO_FREE char *one = binding_template(first);
    AUTO_FREE char *other = binding_template(second);

    return strcasecmp(first->header, second->header) == 0 && streq(one, other) &&
           json_object_equal(manner, other_manner);
}

const Binding *bindings_match(const Bindings *bindings, const Attempt *attempt) {
    for (size_t i = 0; i < bindings->count; i++)
        if (rules_allowing(&bindings->items[i].rules, attempt))
            return &bindings->items[i];
    return NULL;
}

bool bindings_permit(const Bindings *bindings, const Attempt *attempt, const Binding *other) {
    for (const Binding *own = bindings->items; own < bindings->items + bindings->count; own++)
        if (rules_allowing(&own->rules, attempt) && binding_same_field(own, other))
            return true;
    return false;
}
