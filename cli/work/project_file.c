/* Reads bulkhead.yaml. bulkhead.schema.json describes the same. */
#include "cli/work/project_file.h"

#include <yaml.h>

#include "cli/base/option_values.h"
#include "cli/base/spelling.h"
#include "cli/commands/policy.h"
#include "cli/exec/operands.h"
#include "services/common/files.h"

#define ITEMS_MAX 512

typedef struct Reader {
    yaml_document_t document;
    ProjectFile *file;
    size_t line;       /* of what is being read */
    size_t taken;      /* bytes, in which an alias counts each time that it is used */
    json_object *sink; /* that is being read */
    Error *error;
} Reader;

typedef struct Key Key;
struct Key {
    const char *name;
    int (*read)(Reader *reader, const Key *key, yaml_node_t *node);
    Option option;
    bool repeats; /* it may be a list */
};

#define REFUSE(reader, ...) ERROR_SET((reader)->error, ERR_INVALID_ARGUMENT, __VA_ARGS__)

/* Nodes */

static yaml_node_t *visit(Reader *reader, int index) {
    yaml_node_t *node = yaml_document_get_node(&reader->document, index);

    reader->line = node->start_mark.line + 1;
    return node;
}

static bool is_one_of(const char *text, const char *const *words) {
    for (; *words; words++)
        if (strcasecmp(text, *words) == 0)
            return true;
    return false;
}

static bool is_null(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           is_one_of((const char *)node->data.scalar.value, ARGV("", "~", "null"));
}

/* NULL after a failure. */
static const char *text_of(Reader *reader, const char *what, const yaml_node_t *node) {
    reader->taken += node->type == YAML_SCALAR_NODE ? node->data.scalar.length + 1 : 0;
    if (reader->taken > 4 * PROJECT_FILE_MAX) {
        error_format(reader->error, ERR_TOO_LARGE, "its aliases make the file too large");
        return NULL;
    }
    if (node->type == YAML_SCALAR_NODE &&
        text_is_utf8((const char *)node->data.scalar.value, node->data.scalar.length))
        return (const char *)node->data.scalar.value;
    error_format(reader->error, ERR_INVALID_ARGUMENT, "%s must be one piece of text%s", what,
                 node->type == YAML_MAPPING_NODE ? "; quote it if it has a colon" : "");
    return NULL;
}

static int read_value(Reader *reader, const Key *key, yaml_node_t *node) {
    if (is_null(node))
        return 0;
    if (!key->repeats || node->type != YAML_SEQUENCE_NODE)
        return key->read(reader, key, node);
    if (node->data.sequence.items.top - node->data.sequence.items.start > ITEMS_MAX)
        return REFUSE(reader, "%s may have %d items", key->name, ITEMS_MAX);
    for (const yaml_node_item_t *item = node->data.sequence.items.start;
         item < node->data.sequence.items.top; item++)
        if (key->read(reader, key, visit(reader, *item)) < 0)
            return -EINVAL;
    return 0;
}

static const Key *find_key(Reader *reader, const Key *keys, const char *given) {
    AUTO_FREE char *name = must(strdup(given));
    Nearest nearest = {name};

    for (char *underscore; (underscore = strchr(name, '_'));)
        *underscore = '-';
    for (; keys->name; keys++) {
        if (streq(keys->name, name))
            return keys;
        nearest_offer(&nearest, keys->name);
    }
    error_format(reader->error, ERR_UNKNOWN_FIELD, "unknown key \"%.64s\"; the nearest is \"%s\"",
                 given, nearest.name);
    return NULL;
}

static int read_mapping(Reader *reader, const Key *keys, const yaml_node_t *node) {
    uint64_t seen = 0;

    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const char *name = text_of(reader, "a key", visit(reader, pair->key));
        const Key *key = name ? find_key(reader, keys, name) : NULL;
        if (!key)
            return -EINVAL;
        if (seen >> (key - keys) & 1)
            return REFUSE(reader, "%s is given twice", key->name);
        seen |= UINT64_C(1) << (key - keys);
        if (read_value(reader, key, visit(reader, pair->value)) < 0)
            return -EINVAL;
    }
    return 0;
}

/* Values */

/* Tries it alone, so that an error has its line. */
static int add_option(Reader *reader, Option option, const char *value) {
    AUTO_ARGUMENTS Arguments alone = {0};
    AUTO_JSON json_object *wanted = json_empty();
    AUTO_JSON json_object *policy = NULL;
    AUTO_JSON json_object *secrets = NULL;

    arguments_add(&alone, option, value);
    arguments_add(&reader->file->options, option, value);
    if (option_values_add(&alone, wanted, reader->error) >= 0 &&
        policy_pack(&alone, &policy, reader->error) >= 0 &&
        attachments_pack(&alone, &secrets, reader->error) >= 0)
        return 0;
    return REFUSE(reader, "%s", reader->error->message + strspn(reader->error->message, "-"));
}

static int read_option(Reader *reader, const Key *key, yaml_node_t *node) {
    const char *text = text_of(reader, key->name, node);

    return text ? add_option(reader, key->option, text) : -EINVAL;
}

static int read_answer(Reader *reader, const Key *key, yaml_node_t *node) {
    const char *text = text_of(reader, key->name, node);

    if (!text)
        return -EINVAL;
    bool yes = is_one_of(text, ARGV("true", "yes"));
    if (!yes && !is_one_of(text, ARGV("false", "no")))
        return REFUSE(reader, "%s must be true or false", key->name);
    return yes || key->option != OPTION_INTERNET
               ? add_option(reader, key->option, yes ? "yes" : "no")
               : 0;
}

static int read_variables(Reader *reader, const Key *key, yaml_node_t *node) {
    AUTO_JSON json_object *seen = json_empty();

    if (node->type != YAML_MAPPING_NODE ||
        node->data.mapping.pairs.top - node->data.mapping.pairs.start > ITEMS_MAX)
        return REFUSE(reader, "env must have a line NAME: VALUE for each of up to %d variables",
                      ITEMS_MAX);
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const char *name = text_of(reader, "a variable's name", visit(reader, pair->key));
        const char *value =
            name ? text_of(reader, "a variable's value", visit(reader, pair->value)) : NULL;
        if (!value)
            return -EINVAL;
        if (!*name || strchr(name, '=') || json_member(seen, name))
            return REFUSE(reader, "the variable \"%.64s\" is given twice, or is no name", name);
        json_object_object_add(seen, name, json_boolean(true));
        AUTO_FREE char *both = text_format("%s=%s", name, value);
        arguments_add(&reader->file->options, OPTION_ENV, both);
    }
    return 0;
}

static int read_port(Reader *reader, const Key *key, yaml_node_t *node) {
    const char *text = text_of(reader, "a port", node);

    if (!text || parse_port(text, &(uint16_t){0}, reader->error) < 0)
        return -EINVAL;
    STRINGS_ADD(&reader->file->ports, text);
    return 0;
}

bool path_stays_below(const char *path) {
    AUTO_FREE char *framed = text_format("/%s/", path);

    return *path && *path != '/' && *path != '~' && !strstr(framed, "/../");
}

static int read_path(Reader *reader, const Key *key, yaml_node_t *node) {
    const char *path = text_of(reader, key->name, node);

    if (!path)
        return -EINVAL;
    if (!path_stays_below(path))
        return REFUSE(reader, "\"%.200s\" is not a path within the repository", path);
    if (key->repeats)
        STRINGS_ADD(&reader->file->setup_files, path);
    else
        reader->file->dockerfile = must(strdup(path));
    return 0;
}

static int read_command(Reader *reader, const Key *key, yaml_node_t *node) {
    const char *command = text_of(reader, "a command", node);

    if (command)
        STRINGS_ADD(&reader->file->setup, command);
    return command ? 0 : -EINVAL;
}

static int read_step(Reader *reader, const Key *key, yaml_node_t *node) {
    static const Key keys[] = {{"run", read_command}, {"files", read_path, .repeats = true}, {0}};
    size_t before = reader->file->setup.count;

    if (node->type != YAML_MAPPING_NODE)
        return read_command(reader, key, node);
    if (read_mapping(reader, keys, node) < 0)
        return REFUSE(reader, "%s%s", reader->error->message,
                      error_is(reader->error, ERR_UNKNOWN_FIELD)
                          ? ", and a command with a colon needs quotes"
                          : "");
    return reader->file->setup.count > before ? 0 : REFUSE(reader, "this step has no \"run\"");
}

static int read_sink_member(Reader *reader, const Key *key, yaml_node_t *node) {
    const char *text = text_of(reader, key->name, node);

    if (!text)
        return -EINVAL;
    if (key->repeats && !json_member(reader->sink, key->name))
        json_object_object_add(reader->sink, key->name, json_array());
    if (key->repeats)
        json_object_array_add(json_member(reader->sink, key->name), json_str(text));
    else
        json_object_object_add(reader->sink, key->name, json_str(text));
    return 0;
}

static int read_sink(Reader *reader, const Key *key, yaml_node_t *node) {
    static const Key keys[] = {{"name", read_sink_member},
                               {"type", read_sink_member},
                               {"url", read_sink_member},
                               {"format", read_sink_member},
                               {"header", read_sink_member},
                               {"kinds", read_sink_member, .repeats = true},
                               {0}};
    AUTO_JSON json_object *sink = reader->sink = json_empty();
    ProjectFile *file = reader->file;

    if (node->type == YAML_MAPPING_NODE && read_mapping(reader, keys, node) < 0)
        return -EINVAL;
    const char *name = json_string(sink, "name");
    if (!*name || !json_member(sink, "type") || json_member(file->sinks, name))
        return REFUSE(reader, "each sink needs a \"name\" of its own, and a \"type\"");
    file->sinks = file->sinks ? file->sinks : json_empty();
    json_object_object_add(file->sinks, name, json_object_get(sink));
    json_object_object_del(sink, "name");
    return 0;
}

/* The file */

static const Key top_keys[] = {
    {"template", read_option, OPTION_TEMPLATE},
    {"dockerfile", read_path},
    {"cpus", read_option, OPTION_CPUS},
    {"memory", read_option, OPTION_MEMORY},
    {"disk", read_option, OPTION_DISK},
    {"allow", read_option, OPTION_ALLOW, true},
    {"deny", read_option, OPTION_DENY, true},
    {"ask", read_option, OPTION_ASK, true},
    {"tripwires", read_option, OPTION_TRIPWIRE, true},
    {"egress-budget", read_option, OPTION_EGRESS_BUDGET},
    {"narrow", read_option, OPTION_NARROW, true},
    {"profiles", read_option, OPTION_PROFILE, true},
    {"internet", read_answer, OPTION_INTERNET},
    {"secrets", read_option, OPTION_SECRET, true},
    {"env", read_variables},
    {"ports", read_port, .repeats = true},
    {"idle-timeout", read_option, OPTION_IDLE_TIMEOUT},
    {"idle-action", read_option, OPTION_IDLE_ACTION},
    {"auto-wake", read_answer, OPTION_AUTO_WAKE},
    {"max-lifetime", read_option, OPTION_MAX_LIFETIME},
    {"lifetime-action", read_option, OPTION_LIFETIME_ACTION},
    {"setup", read_step, .repeats = true},
    {"sinks", read_sink, .repeats = true},
    {0},
};

static int read_document(Reader *reader, bool *seen) {
    const yaml_node_t *root = visit(reader, 1);

    if (is_null(root))
        return 0;
    if (*seen || root->type != YAML_MAPPING_NODE)
        return REFUSE(reader, "the file must be one document of lines such as \"memory: 2G\"");
    *seen = true;
    if (read_mapping(reader, top_keys, root) < 0)
        return -EINVAL;
    return reader->file->dockerfile && reader->file->options.values[OPTION_TEMPLATE]
               ? REFUSE(reader, "give one of template and dockerfile")
               : 0;
}

/* What an editor or a web page leaves, and libyaml's words do not name. */
static const char *likely_cause(const char *text, size_t size) {
    static const char *const causes[][2] = {{"\n\t", "; indent with spaces, not tabs"},
                                            {"\xc2\xa0", "; replace its no-break spaces"},
                                            {"```", "; remove the lines with ```"}};

    for (size_t i = 0; i < COUNT(causes); i++)
        if (memmem(text, size, causes[i][0], strlen(causes[i][0])))
            return causes[i][1];
    return "";
}

/* A fault in the encoding has an offset, and no line. */
static int refuse_syntax(Reader *reader, const yaml_parser_t *parser, const char *text,
                         size_t size) {
    bool is_encoding = parser->error == YAML_READER_ERROR;

    reader->line = parser->problem_mark.line + 1;
    for (size_t i = 0; is_encoding && i < MIN_OF(parser->problem_offset, size); i++)
        reader->line += text[i] == '\n';
    return REFUSE(reader, "%s%s", parser->problem ? parser->problem : "out of memory",
                  is_encoding ? "; save it as UTF-8" : likely_cause(text, size));
}

int project_file_parse(const char *path, const char *text, size_t size, ProjectFile *file,
                       Error *error) {
    Reader reader = {.file = file, .error = error};
    yaml_parser_t parser;
    bool seen = false;
    int r = 0;

    if (size > PROJECT_FILE_MAX)
        return ERROR_SET(error, ERR_TOO_LARGE, "%s may have %d KiB", path,
                         (int)(PROJECT_FILE_MAX / KIB));
    file->path = must(strdup(path));
    digest_in_hex(text, size, file->digest);
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    for (bool more = true; more && r >= 0;) {
        if (!yaml_parser_load(&parser, &reader.document)) {
            r = refuse_syntax(&reader, &parser, text, size);
            break;
        }
        more = yaml_document_get_root_node(&reader.document);
        r = more ? read_document(&reader, &seen) : 0;
        yaml_document_delete(&reader.document);
    }
    yaml_parser_delete(&parser);
    return r < 0 ? ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s:%zu: %s", path, reader.line,
                             error->message)
                 : 0;
}

/* It may be a link, and so may any directory on the way. */
static int check_inside(const char *top, const char *name, Error *error) {
    AUTO_FREE char *path = text_format("%s/%s", top, name);
    AUTO_FREE char *real = realpath(path, NULL);
    const char *below = real ? after_prefix(real, top) : NULL;

    if (!real)
        return ERROR_ERRNO(error, negative_errno(), "cannot read %s", path);
    return below && *below == '/'
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s leads out of the repository", path);
}

int project_file_read(const char *path, ProjectFile *file, Error *error) {
    AUTO_FREE char *text = NULL;
    size_t size = 0;

    int r = file_read(AT_FDCWD, path, &text, &size);
    if (r < 0 && r != -EFBIG)
        return ERROR_ERRNO(error, r, "cannot read %s", path);
    return project_file_parse(path, text, r < 0 ? SIZE_MAX : size, file, error);
}

int project_file_load(const char *top, const char *path, ProjectFile *file, Error *error) {
    AUTO_FREE char *usual = text_format("%s/" PROJECT_FILE, top);

    if (!path && faccessat(AT_FDCWD, usual, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    if (!path && check_inside(top, PROJECT_FILE, error) < 0)
        return -EINVAL;
    if (project_file_read(path ? path : usual, file, error) < 0)
        return -EINVAL;
    return file->dockerfile ? check_inside(top, file->dockerfile, error) : 0;
}

void project_file_done(ProjectFile *file) {
    free(file->path);
    free(file->dockerfile);
    json_object_put(file->sinks);
    arguments_done(&file->options);
    strings_done(&file->ports);
    strings_done(&file->setup);
    strings_done(&file->setup_files);
}
