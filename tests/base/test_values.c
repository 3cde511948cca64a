/* The formats of settings' values: what each takes, and what it refuses. */
#include <stdio.h>

#include "base/settings.h"
#include "support/test.h"

static const cv_settings *with(const char *name, const char *value)
{
    static cv_settings settings;
    cv_error error;
    cv_settings_init(&settings);
    if (cv_settings_set(&settings, name, value, &error) != COVEY_OK)
        fail_msg("%s", error.text);
    return &settings;
}

/* Also checks that nothing changed. */
static void check_refused(const char *name, const char *expectation, const char *const *values)
{
    for (; *values; values++) {
        cv_settings settings, before;
        cv_error error;
        cv_settings_init(&settings);
        cv_settings_init(&before);
        if (cv_settings_set(&settings, name, *values, &error) != COVEY_ERR_CONFIG)
            fail_msg("%s took \"%s\"", name, *values);
        assert_contains(error.text, name);
        assert_contains(error.text, expectation);
        assert_memory_equal(&settings, &before, sizeof settings);
    }
}

#define assert_refused(name, expectation, ...)                                                     \
    check_refused(name, expectation, (const char *[]){__VA_ARGS__, NULL})

static const char *letters(size_t count)
{
    static char text[CV_PATH_CAPACITY + 1];
    memset(text, 'x', count);
    text[count] = '\0';
    return text;
}

static void numbers(void **state)
{
    (void)state;
    assert_int_equal(with("size", " 65536\r\n")->size, CV_MAX_RANKS);
    assert_int_equal(with("size", "010")->size, 10);
    assert_int_equal(with("size", "10")->size_from, 10);
    assert_int_equal(with("size", "2:8")->size_from, 2);
    assert_int_equal(with("size", "2:8")->size, 8);
    assert_int_equal(with("rank", "0")->rank, 0);
    assert_int_equal(with("port", "65535")->port, 65535);
    assert_refused("size", "from 1 to 65536", "0", "65537", "-1", "", "8:2", "2:", ":2", "2:4:8",
                   "4 4", "2.0", "0x10", "4294967297", "18446744073709551617");
    assert_refused("rank", "from 0 to 65535", "-1", "65536", "one");
    assert_refused("port", "from 0 to 65535", "65536");
}

static void durations(void **state)
{
    (void)state;
    assert_int_equal(with("timeout", "30")->timeout, 30 * CV_SECOND);
    assert_int_equal(with("timeout", "0.1")->timeout, 100 * CV_MILLISECOND);
    assert_int_equal(with("timeout", ".5S")->timeout, 500 * CV_MILLISECOND);
    assert_int_equal(with("timeout", "500 ms")->timeout, 500 * CV_MILLISECOND);
    assert_int_equal(with("timeout", "250us")->timeout, 250 * CV_MICROSECOND);
    assert_int_equal(with("timeout", "1.5m")->timeout, 90 * CV_SECOND);
    assert_int_equal(with("timeout", "2min")->timeout, 120 * CV_SECOND);
    assert_int_equal(with("timeout", "2h")->timeout, 7200 * CV_SECOND);
    assert_int_equal(with("timeout", "0.30000000000000004")->timeout, 300 * CV_MILLISECOND);
    assert_int_equal(with("timeout", "0.0")->timeout, 0);
    assert_int_equal(with("timeout", "0.0000000000001")->timeout, 1);
    assert_int_equal(with("dead_after", "10ms")->dead_after, 10 * CV_MILLISECOND);
    assert_refused("timeout", "a duration such as", "", ".", "s", "-1", "nan", "inf", "0,5", "1e3",
                   "1.2.3", "5 s s", "1m30s", "18446744074", "99999999999999999999", "900000h");
    assert_refused("dead_after", "at least 10ms", "0", "9.99ms");
}

static void sizes(void **state)
{
    (void)state;
    assert_int_equal(with("segment", "64")->segment, CV_SEGMENT_MIN);
    assert_int_equal(with("segment", "64k")->segment, 65536);
    assert_int_equal(with("segment", "64 KiB")->segment, 65536);
    assert_int_equal(with("segment", "0.5MB")->segment, 524288);
    assert_int_equal(with("segment", "1M")->segment, CV_SEGMENT_MAX);
    assert_refused("segment", "a multiple of 8 from 64 to 1048576", "56", "100", "1048584", "64M",
                   "1G", "-64", "64.5", "64x", "18014398509481985K");

    assert_int_equal(with("max_unread", "0")->max_unread, 0);
    assert_int_equal(with("max_unread", "512K")->max_unread, 524288);
    assert_int_equal(with("max_unread", "1000001")->max_unread, 1000001);
    assert_int_equal(with("max_unread", "1024GiB")->max_unread, CV_MAX_UNREAD_MOST);
    assert_refused("max_unread", "0, or a size such as 1M or 64MiB from 524288 to 1099511627776",
                   "", "1", "0.5", "524287", "1099511627777", "-1M", "1T", "off",
                   "18014398509481984K");
}

static void words(void **state)
{
    (void)state;
    const char *yes[] = {"1", "true", "ON", "Yes"}, *no[] = {"0", "False", "off", "NO"};
    for (size_t i = 0; i < CV_COUNT_OF(yes); i++) {
        assert_true(with("encrypt", yes[i])->encrypt);
        assert_false(with("encrypt", no[i])->encrypt);
    }
    assert_refused("encrypt", "on, true", "", "2", "of", "offf");

    assert_int_equal(with("log", "DEBUG")->log, COVEY_LOG_DEBUG);
    assert_int_equal(with("log", "off")->log, COVEY_LOG_OFF);
    assert_refused("log", "warn, info or debug", "loud", "3");

    for (cv_link_kind kind = 0; kind < CV_LINK_KINDS; kind++)
        assert_int_equal(with("links", cv_link_kind_name(kind))->links, CV_LINK_BIT(kind));
    assert_int_equal(with("links", "QUIC , shm,tcp,RDMA,custom,tcp")->links, CV_ALL_LINKS);
    assert_refused("links", "shm, tcp, quic, rdma and custom", "", "udp", "tcp,", ",tcp",
                   "tcp quic");
}

static void assert_address(const cv_host_port *address, const char *host, int port)
{
    assert_string_equal(address->host, host);
    assert_int_equal(address->port, port);
}

static void addresses(void **state)
{
    (void)state;
    assert_address(&with("seed", "node-a.lab:7420")->seed.at[0], "node-a.lab", 7420);
    assert_address(&with("seed", "[fd00::1]:65535")->seed.at[0], "fd00::1", 65535);
    assert_address(&with("seed", "a:1, b:2")->seed.at[1], "b", 2);
    assert_address(&with("advertise", "10.0.0.1")->advertise, "10.0.0.1", 0);
    assert_address(&with("advertise", "[::1]")->advertise, "::1", 0);
    assert_address(&with("advertise", "a:1")->advertise, "a", 1);
    assert_address(&with("advertise", letters(255))->advertise, letters(255), 0);
    assert_refused("seed", "one host:port", "a", "a:", ":1", "a:0", "a:65536", "a:-1", "a:1,b",
                   "::1:7420", "[::1]", "[::1:7420", "[::g]:1", "[a]:1", "tcp://a:1", "a b:1");
    assert_refused("advertise", "host or host:port", "", "a:", "fd00::1", letters(256));
}

static void texts(void **state)
{
    (void)state;
    assert_string_equal(with("job", "\xef\xbb\xbf run 7\xc2\xa0\n")->job, "run 7");
    assert_string_equal(with("job", "é語🐦")->job, "é語🐦");
    assert_string_equal(with("job", letters(127))->job, letters(127));
    assert_string_equal(with("algorithm", "")->algorithm, "");
    assert_string_equal(with("key", letters(16))->key, letters(16));
    assert_string_equal(with("key", letters(1024))->key, letters(1024));
    assert_string_equal(with("key_file", "/caf\xe9")->key_file, "/caf\xe9");
    assert_refused("job", "too long", letters(128));
    assert_refused("job", "too short", " ");
    assert_refused("job", "printable", "a\tb", "\x7f", "\xe9", "\xc3", "\xc0\xaf", "\xc2\x9b",
                   "\xed\xa0\x80", "\xf4\x90\x80\x80");
    assert_refused("algorithm", "too long", letters(256));
    assert_refused("key", "too short", letters(15), "     0123456789     ");
    assert_refused("key", "too long", letters(1025));
    assert_refused("key", "several lines", "0123456789abcdef\n0123456789abcdef");
    assert_refused("key_file", "a path of", "", letters(CV_PATH_CAPACITY));
}

static void any_text_is_taken_or_refused_in_clean_words(void **state)
{
    (void)state;
    static const char *const parts[] = {"0",  "9",    "65535", ".",    ":",    ",",  "[",
                                        "]",  " ",    "-",     "ms",   "KiB",  "on", "tcp",
                                        "\n", "\x1b", "\xc2",  "\xf0", "\xa0", "::1"};
    rng generator = {.seed = 1};
    cv_settings settings;
    cv_settings_init(&settings);
    for (int round = 0; round < 20000; round++) {
        char value[64] = "";
        for (uint64_t left = rng_below(&generator, 8), used = 0; left > 0; left--)
            used += (uint64_t)snprintf(value + used, sizeof value - used, "%s",
                                       parts[rng_below(&generator, CV_COUNT_OF(parts))]);
        const char *name = cv_setting_at(rng_below(&generator, CV_SETTINGS))->name;
        cv_error error;
        if (cv_settings_set(&settings, name, value, &error) != COVEY_OK) {
            assert_contains(error.text, ": expected ");
            assert_null(strpbrk(error.text, "\n\x1b\xf0"));
        }
        assert_in_range(settings.size, 1, CV_MAX_RANKS);
        assert_in_range(settings.segment, CV_SEGMENT_MIN, CV_SEGMENT_MAX);
        assert_in_range(settings.links, 1, CV_ALL_LINKS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers),
        cmocka_unit_test(durations),
        cmocka_unit_test(sizes),
        cmocka_unit_test(words),
        cmocka_unit_test(addresses),
        cmocka_unit_test(texts),
        cmocka_unit_test(any_text_is_taken_or_refused_in_clean_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
