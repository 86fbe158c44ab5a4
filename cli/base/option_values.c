/* Turns the values of options into members of a request. */
#include "cli/base/option_values.h"

#include "services/common/quantity.h"

typedef enum Form {
    FORM_TEXT,
    FORM_FLAG,
    FORM_ANSWER,
    FORM_COUNT,
    FORM_MIB,
    FORM_MS,
} Form;

/* The server knows the limits, so only the form is checked here. */
static int value_parse(Form form, const char *text, json_object **ret, Error *error) {
    uint64_t unit = form == FORM_MIB ? MIB : form == FORM_MS ? MSEC : 1;
    uint64_t value = 0;

    if (form == FORM_ANSWER && !streq(text, "yes") && !streq(text, "no"))
        return ERROR_SET(error, ERR_USAGE, "\"%.40s\" is neither yes nor no", text);
    if (form < FORM_COUNT) {
        *ret = form == FORM_TEXT ? json_str(text) : json_boolean(!streq(text, "no"));
        return 0;
    }
    if ((form != FORM_MS || !streq(text, "never")) &&
        (form == FORM_MIB  ? parse_size
         : form == FORM_MS ? parse_duration
                           : parse_count)(text, &value, error) < 0)
        return -EINVAL;
    *ret = json_int((int64_t)(value / unit + (value % unit != 0)));
    return 0;
}

int option_values_add(const Arguments *arguments, json_object *wanted, Error *error) {
    static const struct {
        Option option;
        Form form;
        const char *member;
    } values[] = {
        {OPTION_NAME, FORM_TEXT, "name"},
        {OPTION_TEMPLATE, FORM_TEXT, "template"},
        {OPTION_SNAPSHOT, FORM_TEXT, "snapshot"},
        {OPTION_BOOT, FORM_FLAG, "boot"},
        {OPTION_WITH_VOLUMES, FORM_FLAG, "with_volumes"},
        {OPTION_COPIES, FORM_COUNT, "count"},
        {OPTION_CPUS, FORM_COUNT, "cpus"},
        {OPTION_MEMORY, FORM_MIB, "memory_mib"},
        {OPTION_DISK, FORM_MIB, "disk_mib"},
        {OPTION_SIZE, FORM_MIB, "size_mib"},
        {OPTION_SECRET_RATE, FORM_COUNT, "secret_rate_per_minute"},
        {OPTION_IDLE_TIMEOUT, FORM_MS, "idle_timeout_ms"},
        {OPTION_IDLE_ACTION, FORM_TEXT, "idle_action"},
        {OPTION_AUTO_WAKE, FORM_ANSWER, "auto_wake"},
        {OPTION_PUBLIC_PORTS, FORM_ANSWER, "public_ports"},
        {OPTION_OWNERS, FORM_ANSWER, "owners_approve"},
        {OPTION_ONCE, FORM_FLAG, "once"},
        {OPTION_FOR, FORM_MS, "duration_ms"},
        {OPTION_MAX_LIFETIME, FORM_MS, "max_lifetime_ms"},
        {OPTION_LIFETIME_ACTION, FORM_TEXT, "lifetime_action"},
    };

    for (size_t i = 0; i < COUNT(values); i++) {
        const char *text = arguments->values[values[i].option];
        json_object *value = NULL;

        if (text && value_parse(values[i].form, text, &value, error) < 0)
            return ERROR_SET(error, ERR_USAGE, "%s: %s", option_name(values[i].option),
                             error->message);
        if (text)
            json_object_object_add(wanted, values[i].member, value);
    }
    return 0;
}

static const struct {
    const char *member;
    Option option;
    uint64_t unit; /* of a size */
} limits[] = {{"sandboxes", OPTION_SANDBOXES},
              {"cpus", OPTION_CPUS},
              {"memory_mib", OPTION_MEMORY, MIB},
              {"storage_mib", OPTION_STORAGE, MIB}};

int limits_update(const Arguments *arguments, json_object *present, Error *error) {
    bool given = false;

    for (size_t i = 0; i < COUNT(limits); i++) {
        const char *value = arguments->values[limits[i].option];
        uint64_t number = 0;

        if (!value)
            continue;
        given = true;
        json_object_object_del(present, limits[i].member);
        if (streq(value, "none"))
            continue;
        if ((limits[i].unit ? parse_size : parse_count)(value, &number, error) < 0)
            return ERROR_SET(error, ERR_USAGE, "%s; \"none\" lifts a limit", error->message);
        json_object_object_add(
            present, limits[i].member,
            json_int((int64_t)(limits[i].unit ? number / limits[i].unit : number)));
    }
    if (given)
        json_object_object_del(present, "used");
    return given;
}
