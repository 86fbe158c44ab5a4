/* services/credd/: masking, and the master key as a systemd credential */
#include <fcntl.h>

#include "services/credd/store.h"
#include "services/credd/worker/mask.h"
#include "tests/unit/support.h"

static void a_secret_is_masked_however_the_stream_is_cut(void **state) {
    static const char text[] = "\x01-abcabcab\nabca abcab";
    Masks masks = {0};

    masks_add(&masks, "abcab");
    for (size_t first = 0; first < sizeof(text); first++)
        for (size_t second = first; second < sizeof(text); second++) {
            CLEANUP(mask_done) MaskStream stream = {0};
            AUTO_BUFFER Buffer out = {0};
            mask_feed(&stream, &masks, text, first, &out);
            mask_feed(&stream, &masks, text + first, second - first, &out);
            mask_feed(&stream, &masks, text + second, sizeof(text) - 1 - second, &out);
            mask_flush(&stream, &out);
            assert_string_equal(buffer_text(&out), "\x01-********\nabca *****");
        }
    strings_done(&masks.texts);
}

static size_t passed_on(const char *text) {
    CLEANUP(mask_done) MaskStream stream = {0};
    AUTO_BUFFER Buffer out = {0};
    Masks masks = {0};

    masks_add(&masks, "the-secret");
    mask_feed(&stream, &masks, text, strlen(text), &out);
    strings_done(&masks.texts);
    return out.size;
}

static void what_is_held_back_does_not_tell_a_good_guess_from_a_bad_one(void **state) {
    assert_int_equal(passed_on("a guess: the-sec"), passed_on("a guess: the-xxx"));
    assert_int_equal(passed_on("a whole line\n"), strlen("a whole line\n"));
}

/* The keys are each one digit, repeated. */
static int open_with(int directory, const char *digits, Error *error) {
    MasterKeys keys = {0};

    for (; *digits; digits++) {
        AUTO_FREE char *key = repeated(*digits, 32);
        assert_int_equal(master_add(&keys, key, error), 0);
    }
    int r = store_open(directory, &keys, error);
    store_close();
    return r;
}

static void the_store_moves_from_its_file_to_a_credential_and_on_to_the_next(void **state) {
    AUTO_CLOSE int directory = open(*state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    Error error;

    assert_int_equal(open_with(directory, "", &error), 0);
    assert_int_equal(faccessat(directory, MASTER_FILE, F_OK, 0), 0);
    assert_int_equal(open_with(directory, "1", &error), 0);
    assert_int_not_equal(faccessat(directory, MASTER_FILE, F_OK, 0), 0);
    assert_int_not_equal(open_with(directory, "", &error), 0);
    assert_contains(error.message, "no master key");

    assert_int_equal(open_with(directory, "21", &error), 0);
    assert_int_not_equal(open_with(directory, "1", &error), 0);
    assert_int_equal(open_with(directory, "2", &error), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_masked_however_the_stream_is_cut),
        cmocka_unit_test(what_is_held_back_does_not_tell_a_good_guess_from_a_bad_one),
        directory_test(the_store_moves_from_its_file_to_a_credential_and_on_to_the_next),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
