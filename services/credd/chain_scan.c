/* Reads one sandbox's records out of the chain, and checks every record on the way. */
#include "services/credd/chain_scan.h"

#define READ_BYTES (8 * MIB)
/* One record alone always fits in a message. */
#define PAGE_BYTES (28 * KIB)
/* What a record may grow by on its way out. */
#define WRAPPING_BYTES 256

typedef struct Budget {
    size_t read, found;
} Budget;

static json_object *parse_if_wanted(const Scan *scan, const char *text) {
    AUTO_JSON json_object *record = strstr(text, scan->sandbox) ? json_tokener_parse(text) : NULL;

    return streq(json_string(record, "sandbox"), scan->sandbox) &&
                   streq(json_string(record, "project"), scan->project) &&
                   streq(json_string(record, "organisation"), scan->organisation)
               ? TAKE(record)
               : NULL;
}

static bool is_next(const Chain *chain, const Mark *previous, const Mark *written, const char *text,
                    size_t size) {
    char mac[MAC_TEXT_SIZE];

    mac_format(chain->key, previous->mac, text, size, mac);
    return written->number == previous->number + 1 && streq(mac, written->mac);
}

/* Returns false if the page has no room for it. After a bad record, the next is checked against the
 * MAC that the bad one claims. */
static bool take_line(const Chain *chain, Scan *scan, const Reader *reader, Budget *budget) {
    Mark written = {0};
    const char *text = reader_record(reader, &written);
    bool good = text && is_next(chain, &scan->mark, &written, text, reader->size - MAC_TEXT_SIZE);
    AUTO_JSON json_object *record = good ? parse_if_wanted(scan, text) : NULL;

    if (record && budget->found > 0 && budget->found + reader->size > PAGE_BYTES)
        return false;
    if (record) {
        budget->found += reader->size + WRAPPING_BYTES;
        json_object_array_add(scan->records, TAKE(record));
    }
    if (good && written.number == scan->anchor.first) {
        AUTO_JSON json_object *first = json_tokener_parse(text);
        TEXT_COPY(scan->oldest, json_string(first, "time"));
    }
    scan->damaged |= !good;
    if (written.number > scan->mark.number && written.number <= scan->anchor.last.number)
        scan->mark = written;
    return true;
}

static int scan_segment(const Chain *chain, Scan *scan, Budget *budget) {
    AUTO_READER Reader reader = {0};

    int r = reader_open(&reader, chain, scan->place.segment, scan->place.offset);
    while (r >= 0 && scan->mark.number < scan->anchor.last.number && reader_next(&reader)) {
        const char *previous = scan->place.offset ? NULL : after_prefix(reader.line, CHAIN_MAGIC);
        /* What came before the first record is gone, but that record's MAC vouches for this. */
        if (previous && scan->mark.number + 1 == scan->anchor.first)
            TEXT_COPY(scan->mark.mac, previous);
        if (budget->read >= READ_BYTES || (!previous && !take_line(chain, scan, &reader, budget))) {
            scan->more = true;
            break;
        }
        scan->place.offset += reader.size + 1;
        budget->read += reader.size + 1;
    }
    return r;
}

int chain_scan(const Chain *chain, Scan *scan) {
    AUTO_SEGMENTS Segments segments = {0};
    const Mark *last = &scan->anchor.last;
    Budget budget = {0};

    if (scan->place.segment == 0) {
        scan->place.segment = scan->anchor.first;
        scan->mark.number = scan->anchor.first - 1;
    }
    scan->more = false;
    int r = segments_list(chain, &segments);
    for (size_t i = 0; r >= 0 && !scan->more && i < segments.count; i++) {
        if (segments.items[i] > scan->place.segment)
            scan->place = (Place){segments.items[i]};
        if (segments.items[i] == scan->place.segment)
            r = scan_segment(chain, scan, &budget);
    }
    if (r >= 0 && !scan->more)
        scan->damaged |= scan->mark.number != last->number || !streq(scan->mark.mac, last->mac);
    return r;
}
