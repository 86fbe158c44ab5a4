/* What bounds, keeps and finds audit records: allowances, tallies' files and the chain's index */
#include <fcntl.h>
#include <sys/mman.h>

#include "services/common/allowance.h"
#include "services/common/daemon.h"
#include "services/common/egress/tally.h"
#include "services/common/files.h"
#include "services/credd/chain_search.h"
#include "tests/unit/support.h"

#define NOW (UINT64_C(1800000000) * SEC)
#define DAY (UINT64_C(24) * 3600 * SEC)
#define RECORDS 1000000

/* Allowances */

static int set_limits(void **state) {
    this_daemon.settings.audit_days = 1;
    this_daemon.settings.audit_records = RECORDS;
    return 0;
}

/* Returns how many records it made before it had to wait. */
static uint64_t exhaust(const Payer *payer, uint64_t now) {
    uint64_t made = 0;

    for (; allowance_wait(payer, now) == 0; made += 1000)
        allowance_charge(payer, UINT64_C(1000) * RECORD_UNIT, now);
    return made;
}

static void each_level_leaves_room_for_its_neighbours(void **state) {
    assert_int_equal(exhaust(&(Payer){"o", "p", "first"}, NOW), RECORDS / 2);
    assert_int_equal(exhaust(&(Payer){"o", "p", "second"}, NOW), RECORDS / 2);
    assert_int_equal(exhaust(&(Payer){"o", "p", "third"}, NOW), 0);
    for (const char *const *name = (const char *const[]){"q", "r", "s", NULL}; *name; name++)
        assert_int_equal(exhaust(&(Payer){"o", *name}, NOW), RECORDS);
    assert_int_equal(exhaust(&(Payer){"o", "t", "first"}, NOW), 0);
    assert_int_equal(exhaust(&(Payer){"other", "p", "first"}, NOW), RECORDS / 2);
}

static void an_allowance_comes_back_over_the_days_or_with_a_higher_setting(void **state) {
    const Payer payer = {"refilled", "p", "key"};

    exhaust(&payer, NOW);
    assert_in_range(allowance_wait(&payer, NOW), 172 * MSEC, 173 * MSEC);
    assert_int_equal(exhaust(&payer, NOW + DAY / 2), RECORDS / 4);
    assert_int_equal(exhaust(&payer, NOW + 9 * DAY), RECORDS / 2);
    this_daemon.settings.audit_records = UINT64_C(2) * RECORDS;
    assert_int_equal(exhaust(&payer, NOW + 9 * DAY), RECORDS / 2);
}

static void without_a_setting_an_organisation_cannot_fill_the_disk(void **state) {
    const uint64_t room = 20000 * MIB;
    uint64_t made = 0;

    this_daemon.settings.audit_records = 0;
    allowances_set_room(room);
    for (const char *name = "abcdefgh"; *name; name++)
        made += exhaust(&(Payer){"flooding", name}, NOW);
    /* Actions, secrets, egress, and egress again as facts. */
    assert_int_equal(made * 4 * KIB, room / 5 * 4);
    assert_int_equal(allowance_wait(&(Payer){"modest", "p"}, NOW), 0);

    allowances_set_room(UINT64_MAX);
    assert_int_equal(exhaust(&(Payer){"roomy", "p"}, NOW), 10000000);
}

static void what_was_spent_is_still_spent_after_a_restart(void **state) {
    const Payer payer = {"saved", "p", "key"};

    exhaust(&payer, NOW);
    AUTO_JSON json_object *saved = allowances_describe(NOW);
    json_object_put(allowances_describe(NOW + 99 * DAY));
    assert_int_equal(allowance_wait(&payer, NOW), 0);
    allowances_load(saved);
    assert_int_equal(exhaust(&payer, NOW), 0);
    assert_int_equal(exhaust(&(Payer){"saved", "p"}, NOW), RECORDS / 2);
}

static void a_pace_allows_a_burst_and_then_its_rate(void **state) {
    const Payer payer = {"paced", "p", "key"};
    int made = 0;

    /* Facts are charged like this, and take nothing from the burst. */
    allowance_charge(&payer, (size_t)PACE_BURST * RECORD_UNIT, NOW);
    for (; pace_wait(&payer, NOW + 10 * SEC * (made >= PACE_BURST)) == 0; made++)
        pace_charge(&payer, NOW + 10 * SEC * (made >= PACE_BURST));
    assert_int_equal(made, PACE_BURST + 10 * PACE_RATE);
    assert_int_equal(pace_wait(&(Payer){"paced", "p", "other"}, NOW), 0);
}

/* Tallies */

static Tally new_tally(void) {
    Tally tally = {.scale = 1, .file = memfd_create("tally", MFD_CLOEXEC)};

    assert_int_equal(tally_prepare(tally.file), 0);
    return tally;
}

static void close_tally(Tally *tally) {
    tally_done(tally);
    closep(&tally->file);
}
#define AUTO_TALLY CLEANUP(close_tally)

static json_object *read_place(const Tally *tally, unsigned place, uint64_t batch) {
    json_object *records = NULL;
    uint64_t found = 0;

    assert_int_equal(tally_read(tally->file, place, true, &found, &records), 0);
    assert_int_equal(found, batch);
    return records;
}

static void a_tally_coarsens_and_then_refuses_but_counts_all(void **state) {
    AUTO_TALLY Tally tally = new_tally();
    int64_t total = 0;
    size_t refused = 0;

    assert_int_equal(tally_map(&tally), 0);
    for (int i = 0; i < 2000; i++) {
        AUTO_FREE char *text = text_format("/%d", i);
        const Decision decision = {"request", true, "", .host = i < 1000 ? "a" : text,
                                   .target = text};
        refused += !tally_add(&tally, &decision);
        assert_true(i >= 1000 || refused == 0);
    }
    AUTO_JSON json_object *records = read_place(&tally, 0, 0);
    for (size_t i = 0; i < json_object_array_length(records); i++)
        total += json_integer(json_object_array_get_idx(records, i), "count");
    assert_int_equal(json_object_array_length(records), TALLY_RECORDS + 1);
    assert_int_equal(total, 2000);
    assert_int_equal(refused, 1000 - (TALLY_RECORDS / 2 - 1));
}

static void a_batch_leaves_the_last_alone_and_replaces_the_one_before(void **state) {
    static const char *const hosts[] = {"a", "b", "c"};
    AUTO_TALLY Tally tally = new_tally();

    for (; tally.batch < 3; tally.batch++) {
        for (size_t i = tally.batch; i < COUNT(hosts); i++)
            assert_true(tally_add(&tally, &(Decision){"lookup", true, "", hosts[i]}));
        tally_done(&tally);
    }
    AUTO_JSON json_object *second = read_place(&tally, 1, 1);
    AUTO_JSON json_object *third = read_place(&tally, 0, 2);
    assert_int_equal(json_object_array_length(second), 2);
    assert_int_equal(json_object_array_length(third), 1);
    assert_string_equal(json_string(json_object_array_get_idx(third, 0), "host"), "c");
}

static void what_cannot_be_written_down_is_not_allowed(void **state) {
    const Decision decision = {"request", true, "", "a"};
    AUTO_TALLY Tally tally = new_tally();

    assert_true(tally_add(&tally, &decision));
    closep(&tally.file);
    assert_false(tally_add(&tally, &decision));
    assert_false(tally_add(&tally, &(Decision){"request", true, "", "b"}));
}

static void a_worker_cannot_write_the_parents_kind_of_record(void **state) {
    const Decision forged[] = {{"upstream", true, ""}, {"request", true, "", .address = "a"}};

    for (size_t i = 0; i < COUNT(forged); i++) {
        AUTO_TALLY Tally tally = new_tally();
        AUTO_JSON json_object *trusted = NULL;
        tally_add(&tally, &forged[i]);
        AUTO_JSON json_object *records = read_place(&tally, 0, 0);
        assert_int_equal(json_object_array_length(records), 0);
        assert_int_equal(tally_read(tally.file, 0, false, &(uint64_t){0}, &trusted), 0);
        assert_int_equal(json_object_array_length(trusted), 1);
    }
}

static void a_damaged_tally_yields_only_whole_records(void **state) {
    for (off_t offset = 16; offset < 200; offset++) {
        AUTO_TALLY Tally tally = new_tally();
        AUTO_JSON json_object *records = NULL;
        tally_add(&tally, &(Decision){"lookup", true, "", "a"});
        tally_add(&tally, &(Decision){"lookup", true, "", "b"});
        assert_int_equal(pwrite(tally.file, "\xff", 1, offset), 1);
        assert_int_equal(tally_read(tally.file, 0, true, &(uint64_t){0}, &records), 0);
        for (size_t i = 0; i < json_object_array_length(records); i++)
            assert_in_range(json_integer(json_object_array_get_idx(records, i), "count"), 1,
                            INT32_MAX);
    }
}

/* The index */

#define SEGMENTS 3
#define SEGMENT_RECORDS 20000

/* Each 500th is the project's, and the three after it are for it to see, or look as if they were.
 */
static json_object *record_at(uint64_t number) {
    const char *organisation = number % 500 == 2 ? NULL : number % 500 < 4 ? "o" : "foreign";
    const char *project = number % 500 == 3 ? "other" : number % 500 % 3 ? NULL : "p";

    return JSON_PACK({"event", json_str("use")}, {"organisation", json_str(organisation)},
                     {"project", json_str(project)},
                     {"path", json_str(",\"organisation\":\"o\",\"project\":\"p\"")});
}

static Place write_chain(const Chain *chain) {
    Place end = {0};
    Mark mark = {0};

    for (int segment = 0; segment < SEGMENTS; segment++) {
        AUTO_CLOSE int fd = segment_create(chain, &mark);
        AUTO_BUFFER Buffer lines = {0};
        end.segment = mark.number + 1;
        for (int i = 0; i < SEGMENT_RECORDS; i++) {
            AUTO_JSON json_object *record = record_at(mark.number);
            chain_append(chain, &mark, record, &lines);
        }
        assert_int_equal(write_all(fd, lines.data, lines.size), 0);
        end.offset = (uint64_t)lseek(fd, 0, SEEK_END);
    }
    return end;
}

/* Checks that the pages have each wanted record from that one on once, and returns their number. */
static size_t read_pages(const Chain *chain, size_t limit, uint64_t first) {
    Search search = {"o", "p", .limit = limit, .more = true};
    uint64_t next = first - 1;
    size_t pages = 0;

    for (; search.more; pages++) {
        AUTO_JSON json_object *records = search.records = json_array();
        search.more = false;
        assert_int_equal(index_search(chain, &search), 0);
        for (size_t i = 0; i < json_object_array_length(records); i++) {
            assert_int_equal(json_integer(json_object_array_get_idx(records, i), "number"),
                             next + 1);
            next += next % 500 == 2 ? 498 : 1;
        }
    }
    assert_int_equal(next, SEGMENTS * SEGMENT_RECORDS);
    return pages;
}

static void a_search_finds_its_own_records_and_does_not_read_the_others(void **state) {
    AUTO_CLOSE int directory = open(*state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const Chain chain = {directory, (uint8_t[KEY_SIZE]){1}};
    Place end = write_chain(&chain);
    char name[32];

    assert_int_equal(index_update(&chain, 1, end), 1);
    assert_int_equal(index_update(&chain, 1, end), 0);
    read_pages(&chain, 1, 1);
    read_pages(&chain, 7, 1);
    assert_int_equal(read_pages(&chain, 1000, 1), 2);

    /* Reading all records would take more than one page, as it took more than one update. */
    AUTO_JSON json_object *none = json_array();
    Search stranger = {"none", "p", "none", .limit = 1000, .records = none};
    assert_int_equal(index_search(&chain, &stranger), 0);
    assert_false(stranger.more);
    assert_memory_equal(&stranger.cursor, &end, sizeof(end));

    assert_int_equal(unlinkat(directory, segment_name(1, name), 0), 0);
    read_pages(&chain, 7, SEGMENT_RECORDS + 1);
    assert_int_equal(index_update(&chain, end.segment, end), 0);
    read_pages(&chain, 7, end.segment);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(each_level_leaves_room_for_its_neighbours, set_limits),
        cmocka_unit_test_setup(an_allowance_comes_back_over_the_days_or_with_a_higher_setting,
                               set_limits),
        cmocka_unit_test_setup(without_a_setting_an_organisation_cannot_fill_the_disk, set_limits),
        cmocka_unit_test_setup(what_was_spent_is_still_spent_after_a_restart, set_limits),
        cmocka_unit_test_setup(a_pace_allows_a_burst_and_then_its_rate, set_limits),
        cmocka_unit_test(a_tally_coarsens_and_then_refuses_but_counts_all),
        cmocka_unit_test(a_batch_leaves_the_last_alone_and_replaces_the_one_before),
        cmocka_unit_test(what_cannot_be_written_down_is_not_allowed),
        cmocka_unit_test(a_worker_cannot_write_the_parents_kind_of_record),
        cmocka_unit_test(a_damaged_tally_yields_only_whole_records),
        directory_test(a_search_finds_its_own_records_and_does_not_read_the_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
