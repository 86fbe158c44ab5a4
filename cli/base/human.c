/* Sizes, durations and dates as people read and write them. */
#include "cli/base/human.h"

#include <time.h>

#include "services/common/clock.h"
#include "services/common/quantity.h"

json_object *human_size(int64_t bytes) {
    const char *unit = "BKMGTP";
    double amount = (double)bytes;

    for (; amount >= 1024 && unit[1]; unit++)
        amount /= 1024;
    bool whole = amount >= 100 || (int64_t)(amount * 10 + 0.5) % 10 == 0;
    AUTO_FREE char *text = text_format("%.*f%c", !whole, amount, *unit);
    return json_str(text);
}

json_object *human_duration(int64_t milliseconds) {
    static const struct {
        int64_t size;
        const char *name;
    } units[] = {{86400000, "d"}, {3600000, "h"}, {60000, "m"}, {1000, "s"}, {1, "ms"}};
    size_t i = 0;

    while (milliseconds < units[i].size && i < COUNT(units) - 1 - (milliseconds == 0))
        i++;
    int64_t rest = i < 3 ? milliseconds % units[i].size / units[i + 1].size : 0;
    AUTO_FREE char *text =
        text_format("%s%s%s%s", NUMBER(milliseconds / units[i].size), units[i].name,
                    rest ? NUMBER(rest) : "", rest ? units[i + 1].name : "");
    return json_str(text);
}

json_object *human_age(const char *time) {
    uint64_t then = 0;

    if (time_parse(time, &then, &(Error){0}) < 0)
        return NULL;
    return human_duration((int64_t)((time_now() - MIN_OF(then, time_now())) / SEC * 1000));
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) > strlen(end) && streq(text + strlen(text) - strlen(end), end);
}

json_object *human_value(const char *name, json_object *value) {
    int64_t number = json_object_get_int64(value);

    if (!json_object_is_type(value, json_type_int) || number < 0 ||
        number > INT64_MAX / (int64_t)KIB)
        return NULL;
    return ends_with(name, "_mib")     ? human_size(MIN_OF(number, INT32_MAX) * (int64_t)MIB)
           : ends_with(name, "_bytes") ? human_size(number)
           : ends_with(name, "_ms")    ? human_duration(number)
                                       : NULL;
}

/* Returns whether the text has a time of day too, or fails. */
static int read_date(const char *text, struct tm *date) {
    static const char *const forms[] = {"%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S",
                                        "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"};

    if (streq(text, "today") || streq(text, "yesterday")) {
        localtime_r(&(time_t){(time_t)(time_now() / SEC)}, date);
        *date = (struct tm){.tm_year = date->tm_year,
                            .tm_mon = date->tm_mon,
                            .tm_mday = date->tm_mday - streq(text, "yesterday")};
        return false;
    }
    for (size_t i = 0; i < COUNT(forms); i++) {
        *date = (struct tm){0};
        const char *end = strptime(text, forms[i], date);
        struct tm normal = *date;
        if (end && !*end && timegm(&normal) > 0 && normal.tm_mday == date->tm_mday)
            return i > 0;
    }
    return -EINVAL;
}

int human_parse_time(const char *text, bool day_end, uint64_t *ret, Error *error) {
    struct tm date;
    uint64_t age = 0;

    int has_time = read_date(text, &date);
    if (has_time >= 0) {
        date.tm_mday += day_end && !has_time;
        date.tm_isdst = -1;
        time_t seconds = mktime(&date);
        *ret = (uint64_t)(seconds > 0 ? seconds : 1) * SEC;
    } else if (parse_duration(text, &age, error) >= 0) {
        *ret = time_now() - MIN_OF(age, time_now() - SEC);
    } else if (time_parse(text, ret, error) < 0) {
        return ERROR_SET(error, ERR_USAGE,
                         "\"%.64s\" is no time, such as 10m, yesterday, 2030-01-31, '2030-01-31 "
                         "12:00' or 2030-01-31T12:00:00Z",
                         text);
    }
    return 0;
}
