/* A cluster's decisions and formats: its settings, placement, manifests and objects. */
#include "services/api/control/cluster/placement.h"
#include "services/common/cluster.h"
#include "services/volumed/mover/manifest.h"
#include "tests/unit/support.h"

static const Load small = {.sandboxes = 1, .cpus = 1, .memory_mib = 100, .disk_mib = 10};

static Candidate host_with(int64_t memory_taken) {
    return (Candidate){
        .most = {1000, 1000, 1000, 1000}, .load.memory_mib = memory_taken, .cpus = 4};
}

static int choose(Candidate first, Candidate second, Load wanted) {
    return placement_choose((const Candidate[]){first, second}, 2, wanted);
}

static void the_scarcest_resource_decides(void **state) {
    Candidate crowded = host_with(0);

    assert_int_equal(choose(host_with(500), host_with(100), small), 1);
    crowded.load.disk_mib = 900;
    assert_int_equal(choose(crowded, host_with(500), small), 1);
}

static void a_pool_counts_for_more_than_a_copy_and_room_for_more_than_both(void **state) {
    Candidate pooled = host_with(300);
    Candidate copied = host_with(200);

    pooled.has_pool = copied.has_copy = true;
    assert_int_equal(choose(host_with(0), copied, small), 1);
    assert_int_equal(choose(copied, pooled, small), 1);
    pooled.has_copy = pooled.is_here = true;
    pooled.load.memory_mib = 901;
    assert_int_equal(choose(pooled, host_with(900), small), 1);
}

static void a_full_host_is_waited_for_and_a_small_one_is_not(void **state) {
    Load wide = small;
    Candidate large = host_with(1000);

    wide.cpus = large.cpus = 8;
    assert_false(placement_fits(&large, wide));
    assert_int_equal(choose(host_with(0), large, wide), 1);
    assert_int_equal(choose(host_with(0), host_with(0), wide), -1);
    assert_int_equal(placement_choose(NULL, 0, small), -1);
}

static void format_sample(uint32_t first, uint32_t second, Buffer *out) {
    AUTO_MANIFEST Manifest manifest = {.files[1] = {true, 2 * CHUNK_BYTES + 7, 1700000000, 5}};
    Chunk chunk = {.file = 1, .key = {1, 2, 3}, .place = "01234567-89ab-cdef-0123-456789abcdef"};

    chunk.index = first;
    manifest_add(&manifest, &chunk);
    chunk.index = second;
    manifest_add(&manifest, &chunk);
    manifest_format(&manifest, out);
}

static void a_manifest_comes_back_as_it_was(void **state) {
    AUTO_MANIFEST Manifest manifest = {0};
    AUTO_BUFFER Buffer text = {0};
    AUTO_BUFFER Buffer again = {0};

    format_sample(0, 2, &text);
    assert_int_equal(manifest_parse(text.data, text.size, &manifest), 0);
    assert_null(manifest_find(&manifest, 1, 1));
    assert_int_equal(manifest_chunk_size(&manifest, manifest_find(&manifest, 1, 2)), 7);
    manifest_format(&manifest, &again);
    assert_int_equal(again.size, text.size);
    assert_memory_equal(again.data, text.data, text.size);
}

static void a_faulty_manifest_is_told_from_a_later_one(void **state) {
    static const uint32_t wrong[][2] = {{2, 0}, {1, 1}, {0, 3}};
    AUTO_BUFFER Buffer text = {0};
    Manifest manifest;

    for (size_t i = 0; i < COUNT(wrong); i++, text.size = 0) {
        format_sample(wrong[i][0], wrong[i][1], &text);
        assert_int_equal(manifest_parse(text.data, text.size, &manifest), -EBADMSG);
    }
    format_sample(0, 2, &text);
    assert_int_equal(manifest_parse(text.data, text.size - 1, &manifest), -EBADMSG);
    text.data[text.size - 1] = '/';
    assert_int_equal(manifest_parse(text.data, text.size, &manifest), -EBADMSG);
    text.data[strlen("bulkhead manifest ")] = '3';
    assert_int_equal(manifest_parse(text.data, text.size, &manifest), -EPROTONOSUPPORT);
}

static void an_object_opens_only_whole_and_with_its_key(void **state) {
    static const char data[4096] = "contents";
    const uint8_t key[KEY_SIZE] = {1};
    const uint8_t other[KEY_SIZE] = {2};
    AUTO_BUFFER Buffer box = {0};
    AUTO_BUFFER Buffer out = {0};

    object_pack(key, data, sizeof(data), &box);
    assert_true(box.size < sizeof(data) / 10);
    assert_int_equal(object_unpack(other, &box, sizeof(data), &out), -EBADMSG);
    assert_int_equal(object_unpack(key, &box, sizeof(data) - 1, &out), -EBADMSG);
    for (size_t i = 0; i < box.size; i++) {
        box.data[i] ^= 1;
        assert_int_equal(object_unpack(key, &box, sizeof(data), &out), -EBADMSG);
        assert_int_equal(object_unpack(key, &(Buffer){.data = box.data, .size = i}, 1, &out),
                         -EBADMSG);
        box.data[i] ^= 1;
    }
    assert_int_equal(object_unpack(key, &box, sizeof(data), &out), 0);
    assert_int_equal(out.size, sizeof(data));
    assert_memory_equal(out.data, data, sizeof(data));
}

static void urls_of_stores(void **state) {
    static const char *const wrong[] = {"s3://bucket",          "https:///bucket",
                                        "https://a.test/b/../", "https://a.test/b?c",
                                        "https://a.test:0/b",   "https://me:hidden@a.test/b"};
    Error error;
    S3Url url;

    assert_int_equal(s3_url_parse("https://s3.test/bucket/prefix/", &url, &error), 0);
    assert_string_equal(url.endpoint.port, "443");
    assert_string_equal(url.path, "/bucket/prefix");
    assert_int_equal(s3_url_parse("http://[::1]:9000/bucket", &url, &error), 0);
    assert_string_equal(url.endpoint.host, "::1");
    assert_false(url.secure);
    for (size_t i = 0; i < COUNT(wrong); i++) {
        assert_true(s3_url_parse(wrong[i], &url, &error) < 0);
        assert_error(&error, ERR_INVALID_ARGUMENT, "s3.url");
        assert_null(strstr(error.message, "hidden"));
    }
}

static void each_missing_setting_is_named(void **state) {
    static const char *const steps[][2] = {
        {"s3.url=https://s3.test/b", "set cluster.address"},
        {"cluster.address=0.0.0.0:8470", "the other hosts reach"},
        {"cluster.address=a.test:8470", "needs database.url"},
        {"cluster.node=a b", "needs database.url"},
        {"database.url=postgresql://db.test", "cluster.node"},
    };
    Settings settings;
    Error error;

    settings_init(&settings);
    assert_int_equal(cluster_settings_check(&settings, &error), 0);
    for (size_t i = 0; i < COUNT(steps); i++) {
        assert_int_equal(settings_assign(&settings, steps[i][0], &error), 0);
        assert_true(cluster_settings_check(&settings, &error) < 0);
        assert_error(&error, ERR_INVALID_ARGUMENT, steps[i][1]);
    }
    TEXT_COPY(settings.cluster_node, "Node-1.example");
    assert_int_equal(cluster_settings_check(&settings, &error), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_scarcest_resource_decides),
        cmocka_unit_test(a_pool_counts_for_more_than_a_copy_and_room_for_more_than_both),
        cmocka_unit_test(a_full_host_is_waited_for_and_a_small_one_is_not),
        cmocka_unit_test(a_manifest_comes_back_as_it_was),
        cmocka_unit_test(a_faulty_manifest_is_told_from_a_later_one),
        cmocka_unit_test(an_object_opens_only_whole_and_with_its_key),
        cmocka_unit_test(urls_of_stores),
        cmocka_unit_test(each_missing_setting_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
