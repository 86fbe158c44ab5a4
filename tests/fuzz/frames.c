/* What a guest's agent sends. */
#include "services/common/frame.h"
#include "tests/fuzz/fuzz.h"

static void parse(Feed *feed, Buffer *out) {
    uint64_t numbers[3];
    Frame frame;

    for (int r; (r = frame_take(&feed->in, &frame)) >= 0 || (r == -EAGAIN && feed_more(feed));) {
        if (r < 0)
            continue;
        require(frame.size <= FRAME_PAYLOAD_MAX);
        frame_put(out, frame.type, frame.data, frame.size);
        frame_take_numbers(&frame, numbers, frame.type % (COUNT(numbers) + 1));
        for (const char *text; (text = frame_take_string(&frame));)
            buffer_add(out, text);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    require_same_in_pieces(data, size, parse);
    return 0;
}
