/* Finds one project's records in the chain without reading the others'. */
#include "services/credd/chain_search.h"

#include <inttypes.h>
#include <json-c/linkhash.h>
#include <sys/stat.h>

#include "services/common/clock.h"
#include "services/common/id.h"

#define READ_BYTES (8 * MIB)
/* A page has to fit in a message. One record alone always does. */
#define PAGE_BYTES (40 * KIB)
/* One entry of the index stands for all of its owner's records that begin within so many bytes. */
#define WINDOW (2 * KIB)
#define OWNER_SIZE (2 * (NAME_LENGTH_MAX + 1) + 2)

/* A segment's ordinal in the upper half, and an offset in the lower. */
typedef uint64_t Position;
#define POSITION(ordinal, offset) ((uint64_t)(ordinal) << 32 | (offset))
#define ORDINAL(position) ((position) >> 32)
#define OFFSET(position) ((position)&UINT32_MAX)
#define NOWHERE UINT64_MAX

typedef struct Windows {
    Position *items;
    size_t count, capacity;
} Windows;

typedef struct Segment {
    uint64_t first;
    char after[TIME_TEXT_SIZE]; /* a time later than that of any record in it */
} Segment;

static struct {
    struct lh_table *owners; /* of Windows */
    Segment *segments;       /* by their ordinals */
    size_t count, dropped;
    uint64_t offset; /* how far the last has been read */
} known;

/* Owners */

static const char *owner_format(bool action, const char *organisation, const char *project,
                                char out[static OWNER_SIZE]) {
    const char *const names[] = {organisation, project};
    char *end = out;

    *end++ = action ? 'a' : 's';
    for (size_t i = 0; i < COUNT(names); i++) {
        *end++ = '/';
        end = mempcpy(end, names[i], MIN_OF(strcspn(names[i], "\""), NAME_LENGTH_MAX));
    }
    *end = '\0';
    return out;
}

/* Parsing would take ten times as long. A quote within a string is escaped, so only a member can
 * match, and these two come before any object that a record has. */
static const char *owner_of(const char *text, char out[static OWNER_SIZE]) {
    static const char organisation_mark[] = ",\"organisation\":\"";
    const char *organisation = strstr(text, organisation_mark);

    organisation = organisation ? organisation + strlen(organisation_mark) : "";
    const char *project = after_prefix(strchrnul(organisation, '"'), "\",\"project\":\"");
    return owner_format(chain_is_action(text), organisation, project ? project : "", out);
}

static Windows *windows_of(const char *owner) {
    void *found = NULL;

    return known.owners && lh_table_lookup_ex(known.owners, owner, &found) ? found : NULL;
}

/* The index of the first window that ends after the position. */
static size_t first_after(const Windows *windows, Position position) {
    size_t low = 0;

    for (size_t high = windows->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (windows->items[middle] + WINDOW > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Indexing */

static void free_owner(struct lh_entry *entry) {
    Windows *windows = lh_entry_v(entry);

    free(lh_entry_k(entry));
    free(windows->items);
    free(windows);
}

static void note(const char *owner, Position position) {
    Windows *windows = windows_of(owner);

    if (!known.owners)
        known.owners = must(lh_kchar_table_new(64, free_owner));
    if (!windows)
        lh_table_insert(known.owners, must(strdup(owner)), windows = NEW(Windows));
    if (windows->count > 0 && position < windows->items[windows->count - 1] + WINDOW)
        return;
    if (windows->count == windows->capacity) {
        windows->capacity += windows->capacity / 4 + 4;
        windows->items = must(reallocarray(windows->items, windows->capacity, sizeof(Position)));
    }
    windows->items[windows->count++] = position;
}

static void forget_before(uint64_t first) {
    size_t earlier = known.dropped;

    while (known.dropped < known.count && known.segments[known.dropped].first < first)
        known.dropped++;
    if (known.dropped == earlier || !known.owners)
        return;
    for (struct lh_entry *entry = lh_table_head(known.owners), *next; entry; entry = next) {
        Windows *windows = lh_entry_v(entry);
        size_t gone = first_after(windows, POSITION(known.dropped, 0));
        next = lh_entry_next(entry);
        windows->count -= gone;
        memmove(windows->items, windows->items + gone, windows->count * sizeof(Position));
        if (windows->count == 0)
            lh_table_delete_entry(known.owners, entry);
    }
}

/* Reads on in the last segment, up to that offset, and takes what it reads from the budget. */
static int read_on(const Chain *chain, uint64_t end, uint64_t *budget) {
    Segment *segment = &known.segments[known.count - 1];
    AUTO_READER Reader reader = {0};
    char owner[OWNER_SIZE];
    struct stat status;
    Mark mark;

    int r = reader_open(&reader, chain, segment->first, known.offset);
    if (r < 0 || fstat(fileno(reader.file), &status) < 0)
        return r == -ENOENT ? 0 : r < 0 ? r : negative_errno();
    /* A file's time is coarser than a record's. */
    time_format(((uint64_t)status.st_mtime + 2) * SEC, segment->after);
    while (*budget > 0 && known.offset < end && reader_next(&reader)) {
        const char *text = reader_record(&reader, &mark);
        if (text && !chain_is_fact(text))
            note(owner_of(text, owner), POSITION(known.count - 1, known.offset));
        known.offset += reader.size + 1;
        *budget -= MIN_OF(*budget, reader.size + 1);
    }
    return 0;
}

/* Returns whether there is one. */
static int begin_next(const Chain *chain, uint64_t least) {
    AUTO_SEGMENTS Segments segments = {0};

    int r = segments_list(chain, &segments);
    for (size_t i = 0; r >= 0 && i < segments.count; i++) {
        if (segments.items[i] < least)
            continue;
        known.segments = must(reallocarray(known.segments, known.count + 1, sizeof(Segment)));
        known.segments[known.count++] = (Segment){segments.items[i]};
        known.offset = 0;
        return 1;
    }
    return MIN_OF(r, 0);
}

int index_update(const Chain *chain, uint64_t first, Place end) {
    uint64_t budget = READ_BYTES;

    forget_before(first);
    int r = known.count > 0 ? 1 : begin_next(chain, first);
    while (r > 0) {
        uint64_t present = known.segments[known.count - 1].first;
        uint64_t stop = present == end.segment ? end.offset : INT32_MAX;
        if (known.offset < stop && (r = read_on(chain, stop, &budget)) < 0)
            return r;
        if (budget == 0 || present >= end.segment)
            return budget == 0;
        r = begin_next(chain, present + 1);
    }
    return r;
}

/* Searching */

json_object *place_describe(Place place) {
    AUTO_FREE char *text = text_format("%" PRIu64 "-%" PRIu64, place.segment, place.offset);

    return json_str(text);
}

static Place place_of(Position position) {
    return (Place){known.segments[ORDINAL(position)].first, OFFSET(position)};
}

static bool concerns(json_object *record, const char *member, const char *wanted) {
    return !json_member(record, member) || streq(json_string(record, member), wanted);
}

/* The record, if it is one that is searched for. */
static json_object *parse_if_wanted(const Search *search, const char *text) {
    AUTO_JSON json_object *record = NULL;
    Error ignored;

    if ((search->sandbox && !strstr(text, search->sandbox)) ||
        json_parse_object(text, strlen(text), &record, &ignored) < 0 ||
        !concerns(record, "organisation", search->organisation) ||
        !concerns(record, "project", search->project) ||
        (search->sandbox && !streq(json_string(record, "sandbox"), search->sandbox)) ||
        (search->since && strcmp(json_string(record, "time"), search->since) < 0))
        return NULL;
    return TAKE(record);
}

typedef struct Walk {
    Search *search;
    char owners[3][OWNER_SIZE]; /* the project, its organisation and the host */
    Position at, end;
    Reader reader;
    Position reader_at;
    size_t read, found; /* bytes */
} Walk;

static Position next_window(const Walk *walk) {
    Position least = NOWHERE;

    for (size_t i = 0; i < COUNT(walk->owners); i++) {
        const Windows *windows = windows_of(walk->owners[i]);
        size_t index = windows ? first_after(windows, walk->at) : 0;
        if (windows && index < windows->count)
            least = MIN_OF(least, windows->items[index]);
    }
    return least;
}

static bool is_owned(const Walk *walk, const char *text) {
    char owner[OWNER_SIZE];

    if (chain_is_fact(text))
        return false;
    owner_of(text, owner);
    for (size_t i = 0; i < COUNT(walk->owners); i++)
        if (streq(owner, walk->owners[i]))
            return true;
    return false;
}

static int seek(const Chain *chain, Walk *walk) {
    if (walk->reader.file && ORDINAL(walk->reader_at) == ORDINAL(walk->at))
        return walk->reader_at == walk->at
                   ? 0
                   : checked(fseeko(walk->reader.file, (off_t)OFFSET(walk->at), SEEK_SET));
    reader_done(&walk->reader);
    walk->reader = (Reader){0};
    return reader_open(&walk->reader, chain, known.segments[ORDINAL(walk->at)].first,
                       OFFSET(walk->at));
}

/* Takes the records that begin before `stop`, unless the page is full first. */
static void read_window(Walk *walk, Position stop) {
    Search *search = walk->search;
    Reader *reader = &walk->reader;
    Mark mark;

    while (walk->at < stop && !search->more && reader_next(reader)) {
        const char *text = reader_record(reader, &mark);
        json_object *record = text && is_owned(walk, text) ? parse_if_wanted(search, text) : NULL;
        if (record && walk->found > 0 && walk->found + reader->size > PAGE_BYTES) {
            json_object_put(record);
            search->more = true;
            return;
        }
        walk->at += reader->size + 1;
        /* The size includes the line's MAC, which the answer lacks, and which is the longer. */
        if (record && search->marks)
            json_object_object_add(record, "cursor", place_describe(place_of(walk->at)));
        if (record) {
            json_object_array_add(search->records, record);
            walk->found += reader->size;
        }
        walk->read += reader->size + 1;
        search->more =
            walk->read >= READ_BYTES || json_object_array_length(search->records) >= search->limit;
    }
    walk->reader_at = walk->at;
    if (!search->more && walk->at < stop)
        walk->at = stop;
}

/* Going backward */

static Position previous_window(const Walk *walk) {
    Position greatest = NOWHERE;

    for (size_t i = 0; i < COUNT(walk->owners); i++) {
        const Windows *windows = windows_of(walk->owners[i]);
        size_t index = windows ? first_after(windows, walk->at + WINDOW - 1) : 0;
        if (index > 0 && (greatest == NOWHERE || windows->items[index - 1] > greatest))
            greatest = windows->items[index - 1];
    }
    return greatest;
}

/* Takes the window's records that begin before the walk's position, last first, unless the page is
 * full first. Since no later window begins before that position, there are no others up to it. */
static int read_window_backward(const Chain *chain, Walk *walk, Position window) {
    Position stop = MIN_OF(window + WINDOW, walk->at);
    AUTO_JSON json_object *found = json_array();
    Search *search = walk->search;
    Reader *reader = &walk->reader;
    Mark mark;

    walk->at = window;
    int r = seek(chain, walk);
    for (walk->reader_at = window; r >= 0 && walk->reader_at < stop && reader_next(reader);
         walk->reader_at += reader->size + 1) {
        const char *text = reader_record(reader, &mark);
        json_object *record = text && is_owned(walk, text) ? parse_if_wanted(search, text) : NULL;
        if (record)
            json_object_array_add(found, JSON_PACK({"record", record},
                                                   {"at", json_int((int64_t)walk->reader_at)},
                                                   {"size", json_int((int64_t)reader->size)}));
        walk->read += reader->size + 1;
    }
    for (size_t i = json_object_array_length(found); i-- > 0;) {
        json_object *each = json_object_array_get_idx(found, i);
        json_object *record = json_member(each, "record");
        Position at = (Position)json_integer(each, "at");
        size_t size = (size_t)json_integer(each, "size");

        search->more = json_object_array_length(search->records) >= search->limit ||
                       (walk->found > 0 && walk->found + size > PAGE_BYTES);
        if (search->more) {
            walk->at = at + size + 1;
            return 0;
        }
        if (search->marks)
            json_object_object_add(record, "cursor", place_describe(place_of(at)));
        json_object_array_add(search->records, json_object_get(record));
        walk->found += size;
    }
    search->more = walk->read >= READ_BYTES;
    return r;
}

static bool is_too_early(const Search *search, Position window) {
    return search->since && strcmp(known.segments[ORDINAL(window)].after, search->since) < 0;
}

/* A segment that cannot be found has just been dropped for its age, and so have those before it. */
static int walk_backward(const Chain *chain, Walk *walk) {
    int r = 0;

    for (Position window; r >= 0 && !walk->search->more &&
                          (window = previous_window(walk)) != NOWHERE &&
                          !is_too_early(walk->search, window);)
        r = read_window_backward(chain, walk, window);
    walk->search->cursor = walk->search->more ? place_of(walk->at) : (Place){0};
    return r == -ENOENT ? 0 : r;
}

/* The whole */

static int walk_forward(const Chain *chain, Walk *walk) {
    Search *search = walk->search;
    int r = 0;

    for (Position window; r >= 0 && !search->more && walk->at < walk->end &&
                          (window = next_window(walk)) != NOWHERE;) {
        walk->at = window > walk->at ? window : walk->at;
        r = is_too_early(search, window) ? -ENOENT : seek(chain, walk);
        if (r >= 0)
            read_window(walk, MIN_OF(window + WINDOW, walk->end));
        /* Nothing in this segment is wanted, or it has just been dropped for its age. */
        if (r == -ENOENT) {
            walk->at = POSITION(ORDINAL(window) + 1, 0);
            r = 0;
        }
    }
    search->cursor = place_of(search->more ? walk->at : walk->end);
    return r;
}

static Position position_of(Place place) {
    size_t ordinal = known.count;

    while (ordinal > known.dropped && known.segments[ordinal - 1].first >= place.segment)
        ordinal--;
    bool exact = ordinal < known.count && known.segments[ordinal].first == place.segment;
    return POSITION(ordinal, exact ? place.offset : 0);
}

int index_search(const Chain *chain, Search *search) {
    Walk walk = {search, .at = position_of(search->cursor)};

    if (known.count == 0)
        return 0;
    walk.end = POSITION(known.count - 1, known.offset);
    if (!search->backward && walk.at >= walk.end)
        return 0;
    walk.at = MIN_OF(walk.at, walk.end);
    owner_format(search->actions, search->organisation, search->project, walk.owners[0]);
    owner_format(search->actions, search->organisation, "", walk.owners[1]);
    owner_format(search->actions, "", "", walk.owners[2]);

    int r = (search->backward ? walk_backward : walk_forward)(chain, &walk);
    reader_done(&walk.reader);
    return r;
}
