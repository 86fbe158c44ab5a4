/* bulkhead.conf. Each daemon gets a copy that is written afresh, and must read the same from it. */
#include "services/common/settings.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_BUFFER Buffer copy = {0};
    AUTO_BUFFER Buffer again = {0};
    Settings settings;
    Error error;

    settings_init(&settings);
    if (settings_parse(&settings, "file", (const char *)data, size, &error) < 0) {
        require_printable(&error);
        return 0;
    }
    settings_format(&settings, &copy);
    settings_init(&settings);
    require(settings_parse(&settings, "copy", copy.data, copy.size, &error) >= 0);
    settings_format(&settings, &again);
    require(streq(buffer_text(&copy), buffer_text(&again)));
    return 0;
}
