/* bulkhead.conf(5). */
#include "services/common/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stddef.h>

#include "services/common/files.h"
#include "services/common/quantity.h"

typedef enum Kind {
    TEXT,
    CHOICE,
    CHOICES,
    NUMBER,
    RATIO,
    SIZE,
    DURATION,
} Kind;

typedef struct Setting {
    const char *name;
    size_t offset;
    const char *fallback;
    const char *choices;
    uint64_t min, max;
    Kind kind;
    bool live; /* a reload applies it */
} Setting;

#define SETTING(group, key, type, value)                                                           \
    .name = #group "." #key, .offset = offsetof(Settings, group##_##key), .kind = (type),          \
    .fallback = (value)

#define OVERCOMMIT .min = RATIO_UNIT / 10, .max = 100000 * RATIO_UNIT, .live = true

static const Setting table[] = {
    {SETTING(api, listen, TEXT, "")},
    {SETTING(api, names, TEXT, ""), .live = true},
    {SETTING(api, plain_http, CHOICE, "local"), .choices = "local, anywhere", .live = true},
    {SETTING(audit, days, NUMBER, "30"), .min = 1, .max = 36500, .live = true},
    {SETTING(audit, journal, CHOICE, "records"), .choices = "records, heads", .live = true},
    {SETTING(audit, records, NUMBER, "0"), .min = 1000, .max = INT64_MAX, .live = true},
    {SETTING(cluster, address, TEXT, "")},
    {SETTING(cluster, lease, DURATION, "60s"), .min = 5 * SEC, .max = 86400 * SEC},
    {SETTING(cluster, node, TEXT, "")},
    {SETTING(confinement, waive, CHOICES, ""), .choices = "cgroups, landlock"},
    {SETTING(database, url, TEXT, "")},
    {SETTING(egress, ca_file, TEXT, "")},
    {SETTING(egress, connection_rate, NUMBER, "500"), .min = 1, .max = 1000000},
    {SETTING(egress, internal, TEXT, "")},
    {SETTING(egress, policy_file, TEXT, "")},
    {SETTING(egress, proxy, TEXT, "")},
    {SETTING(egress, proxy_credentials_file, TEXT, "")},
    {SETTING(egress, proxy_target, CHOICE, "address"), .choices = "address, name"},
    {SETTING(egress, resolver, TEXT, "")},
    {SETTING(limits, cpu_overcommit, RATIO, "32"), OVERCOMMIT},
    {SETTING(limits, disk_overcommit, RATIO, "32"), OVERCOMMIT},
    {SETTING(limits, memory, SIZE, "0"), .live = true},
    {SETTING(limits, memory_overcommit, RATIO, "1"), OVERCOMMIT},
    {SETTING(limits, queue, NUMBER, "256"), .max = 4096, .live = true},
    {SETTING(limits, queue_timeout, DURATION, "30s"), .max = 100 * SEC, .live = true},
    {SETTING(limits, sandboxes, NUMBER, "1000"), .max = 100000, .live = true},
    {SETTING(limits, snapshots, NUMBER, "1000"), .max = 1000000, .live = true},
    {SETTING(log, level, CHOICE, "info"), .choices = "error, warning, info, debug", .live = true},
    {SETTING(oidc, client_id, TEXT, "")},
    {SETTING(oidc, client_secret_file, TEXT, "")},
    {SETTING(oidc, groups_claim, TEXT, "groups"), .live = true},
    {SETTING(oidc, issuer, TEXT, "")},
    {SETTING(oidc, name_claim, TEXT, ""), .live = true},
    {SETTING(oidc, organisation, TEXT, "default")},
    {SETTING(oidc, renew_within, DURATION, "15m"), .min = 3 * SEC, .max = 86400 * SEC,
     .live = true},
    {SETTING(oidc, scopes, TEXT, ""), .live = true},
    {SETTING(oidc, session, DURATION, "12h"), .min = SEC, .max = 30 * (86400 * SEC), .live = true},
    {SETTING(pool, base, NUMBER, "2"), .max = POOL_SIZE_MAX, .live = true},
    {SETTING(s3, ca_file, TEXT, "")},
    {SETTING(s3, keep_deleted, DURATION, "2d"), .max = 3650 * (86400 * SEC), .live = true},
    {SETTING(s3, region, TEXT, "us-east-1")},
    {SETTING(s3, role, TEXT, "")},
    {SETTING(s3, sts_url, TEXT, "")},
    {SETTING(s3, url, TEXT, "")},
    {SETTING(sandbox, cpus, NUMBER, "1"), .min = 1, .max = CPUS_MAX, .live = true},
    {SETTING(sandbox, disk, SIZE, "8G"), .min = DISK_MIB_MIN * MIB, .max = DISK_MIB_MAX * MIB,
     .live = true},
    {SETTING(sandbox, idle_timeout, DURATION, "6h"), .max = TIMEOUT_MS_MAX * MSEC, .live = true},
    {SETTING(sandbox, memory, SIZE, "512M"), .min = MEMORY_MIB_MIN * MIB,
     .max = MEMORY_MIB_MAX * MIB, .live = true},
    {SETTING(sandbox, unusable_memory, CHOICE, "keep"), .choices = "keep, boot", .live = true},
    {SETTING(secrets, issuer, TEXT, ""), .live = true},
    {SETTING(secrets, plain_values, CHOICE, "allow"), .choices = "allow, forbid", .live = true},
    {SETTING(secrets, sandbox_rate, NUMBER, "12000"), .max = 60000000, .live = true},
    {SETTING(secrets, tpm, CHOICE, "auto"), .choices = "auto, off"},
    {SETTING(storage, reserve, SIZE, "1G"), .live = true},
    {SETTING(storage, share, RATIO, "0.8"), .min = RATIO_UNIT / 100, .max = RATIO_UNIT,
     .live = true},
    {SETTING(storage, size, SIZE, "0")},
    {SETTING(templates, cache_days, NUMBER, "14"), .max = 36500, .live = true},
    {SETTING(templates, ready_timeout, DURATION, "5m"), .min = SEC, .max = TIMEOUT_MS_MAX * MSEC,
     .live = true},
    {SETTING(templates, registry, TEXT, ""), .live = true},
    {SETTING(templates, start_wait, DURATION, "10s"), .min = SEC, .max = TIMEOUT_MS_MAX * MSEC,
     .live = true},
    {SETTING(vm, cgroup, TEXT, "")},
    {SETTING(vm, disk_iops, NUMBER, "20000"), .max = 100000000},
    {SETTING(vm, disk_rate, SIZE, "500M"), .max = 1024 * GIB},
    {SETTING(vm, engine, CHOICE, "auto"), .choices = "auto, firecracker, qemu, qemu-kvm, qemu-tcg"},
    {SETTING(vm, firecracker, TEXT, "firecracker")},
    {SETTING(vm, network_rate, SIZE, "1G"), .max = 4 * GIB - 1},
    {SETTING(vm, qemu, TEXT, "qemu-system-x86_64")},
    {SETTING(vm, uid_base, NUMBER, "1879048192"), .min = 65536, .max = INT32_MAX - (1 << 22)},
};

#define SEPARATORS ", \t"

static bool list_has(const char *list, const char *word, size_t length) {
    while (*(list += strspn(list, SEPARATORS))) {
        size_t span = strcspn(list, SEPARATORS);
        if (span == length && strncmp(list, word, length) == 0)
            return true;
        list += span;
    }
    return false;
}

static bool is_choice(const Setting *setting, const char *value) {
    if (setting->kind == CHOICE)
        return list_has(setting->choices, value, strlen(value));
    while (*(value += strspn(value, SEPARATORS))) {
        size_t span = strcspn(value, SEPARATORS);
        if (!list_has(setting->choices, value, span))
            return false;
        value += span;
    }
    return true;
}

static bool is_numeric(const Setting *setting) {
    return setting->kind >= NUMBER;
}

static int store(Settings *settings, const Setting *setting, const char *value, Error *error) {
    char *field = (char *)settings + setting->offset;
    uint64_t number = 0;

    if (!is_numeric(setting)) {
        if (strlen(value) >= SETTING_TEXT_MAX || strpbrk(value, "\r\n"))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "the value must be one line of under %d bytes", SETTING_TEXT_MAX);
        if (setting->choices && !is_choice(setting, value))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"%s\" is not one of %s", value,
                             setting->choices);
        text_copy(field, SETTING_TEXT_MAX, value);
        return 0;
    }

    int r = (setting->kind == SIZE       ? parse_size
             : setting->kind == DURATION ? parse_duration
             : setting->kind == RATIO    ? parse_ratio
                                         : parse_count)(value, &number, error);
    if (r < 0)
        return r;
    double unit = setting->kind == DURATION ? (double)SEC : setting->kind == RATIO ? RATIO_UNIT : 1;
    /* A default of 0 may stand for a value that is worked out. */
    if (!streq(value, setting->fallback) &&
        (number < setting->min || (setting->max && number > setting->max)))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s is not from %.15g to %.15g%s", value,
                         (double)setting->min / unit, (double)setting->max / unit,
                         setting->kind == SIZE       ? " bytes"
                         : setting->kind == DURATION ? " seconds"
                                                     : "");
    memcpy(field, &number, sizeof(number));
    return 0;
}

void settings_init(Settings *settings) {
    Error ignored;

    *settings = (Settings){0};
    for (size_t i = 0; i < COUNT(table); i++)
        store(settings, &table[i], table[i].fallback, &ignored);
}

/* The length of the space that the text starts with. Text from a web page has no-break ones. */
static size_t space_at(const char *text) {
    return after_prefix(text, "\xc2\xa0") ? 2 : isspace((unsigned char)*text) != 0;
}

static char *trim(char *text) {
    while (space_at(text))
        text += space_at(text);

    char *end = text;
    for (char *at = text; *at;)
        if (space_at(at))
            at += space_at(at);
        else
            end = ++at;
    *end = '\0';
    return text;
}

/* Removes quotes and a trailing comment. NULL if a quote is left open. */
static char *unwrap(char *value) {
    if (*value != '"' && *value != '\'') {
        for (char *at = value; *at; at++)
            if (*at == '#' && (at == value || isspace((unsigned char)at[-1]))) {
                *at = '\0';
                break;
            }
        return trim(value);
    }
    for (char *end = value; (end = strchr(end + 1, *value));) {
        const char *rest = end + 1 + strspn(end + 1, " \t");
        if (*rest == '\0' || (*rest == '#' && rest > end + 1)) {
            *end = '\0';
            return value + 1;
        }
    }
    return NULL;
}

int settings_assign(Settings *settings, const char *assignment, Error *error) {
    AUTO_FREE char *copy = must(strdup(assignment));

    char *equals = strchr(copy, '=');
    if (!equals)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "expected KEY = VALUE, not \"%.80s\"",
                         trim(copy));
    *equals = '\0';

    const char *name = trim(copy);
    const char *value = unwrap(trim(equals + 1));
    if (!value)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%.80s: the closing quote is missing", name);
    for (size_t i = 0; i < COUNT(table); i++)
        if (strcasecmp(table[i].name, name) == 0)
            return store(settings, &table[i], value, error) < 0
                       ? ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s: %s", name, error->message)
                       : 0;
    return ERROR_SET(error, ERR_INVALID_ARGUMENT, "unknown setting \"%.80s\"; see bulkhead.conf(5)",
                     name);
}

int settings_parse(Settings *settings, const char *file, const char *text, size_t size,
                   Error *error) {
    if (memchr(text, '\0', size))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "%s contains NUL bytes; if it is UTF-16, save it as UTF-8", file);

    AUTO_FREE char *copy = must(strndup(text, size));
    char *next = copy + text_bom_size(copy);
    for (unsigned number = 1; *next; number++) {
        char *line = next;
        char *end = line + strcspn(line, "\r\n");
        next = end + (after_prefix(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';

        line = trim(line);
        if (*line && !strchr("#;", *line) && settings_assign(settings, line, error) < 0)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s:%u: %s", file, number,
                             error->message);
    }
    return 0;
}

int settings_load(Settings *settings, const char *file, Error *error) {
    AUTO_FREE char *text = NULL;
    size_t size = 0;

    settings_init(settings);
    int r = file_read(AT_FDCWD, file, &text, &size);
    if (r == -ENOENT)
        return 0;
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot read %s", file);
    return settings_parse(settings, file, text, size, error);
}

void settings_reload(Settings *settings, const Settings *fresh) {
    for (size_t i = 0; i < COUNT(table); i++)
        if (table[i].live)
            memcpy((char *)settings + table[i].offset, (const char *)fresh + table[i].offset,
                   is_numeric(&table[i]) ? sizeof(uint64_t) : SETTING_TEXT_MAX);
}

/* Double quotes, unless the value has one that would read as the end, before a comment. */
static const char *quote_for(const char *value) {
    AUTO_FREE char *quoted = text_format("\"%s\"", value);
    return streq(unwrap(quoted), value) ? "\"" : "'";
}

void settings_format(const Settings *settings, Buffer *out) {
    for (size_t i = 0; i < COUNT(table); i++) {
        const char *field = (const char *)settings + table[i].offset;
        uint64_t number;

        memcpy(&number, field, sizeof(number));
        if (table[i].kind == DURATION)
            buffer_printf(out, "%s = %" PRIu64 "ms\n", table[i].name, number / MSEC);
        else if (table[i].kind == RATIO)
            buffer_printf(out, "%s = %.3f\n", table[i].name, (double)number / RATIO_UNIT);
        else if (is_numeric(&table[i]))
            buffer_printf(out, "%s = %" PRIu64 "%s\n", table[i].name, number,
                          table[i].kind == SIZE ? "B" : "");
        else
            buffer_printf(out, "%s = %s%s%s\n", table[i].name, quote_for(field), field,
                          quote_for(field));
    }
}

bool settings_waives(const Settings *settings, const char *part) {
    return list_has(settings->confinement_waive, part, strlen(part));
}
