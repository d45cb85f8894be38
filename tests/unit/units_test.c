/* Tests the parsing and formatting of sizes, durations and counts, mostly from tables of cases. */
#include "common/text/text.h"
#include "common/text/units.h"
#include "tests/support/main.h"

struct example {
    const char *text;
    uint64_t value;
};

struct refusal {
    const char *text;
    const char *message; /* a part of the expected error */
};

static void assert_refused(bool accepted, const struct error *err, const struct refusal *refusal)
{
    ck_assert_msg(!accepted, "accepted '%s'", refusal->text);
    ck_assert_int_eq(err->status, TREADLE_INVALID);
    ck_assert_msg(strstr(err->message, refusal->message), "%s", err->message);
    ck_assert_ptr_nonnull(strstr(err->message, "; expected "));
}

static const struct example sizes[] = {
    {"0", 0},
    {"512", 512},
    {"512 bytes", 512},
    {"4GB", 4000000000},
    {"4gb", 4000000000},
    {"4e9", 4000000000},
    {"4.1GB", 4100000000},
    {"4 GiB", 4 * GIB},
    {" 4Gi\r", 4 * GIB},
    {"4g", 4 * GIB},
    {"1.5G", 1536 * MIB},
    {".5k", 512},
    {"2T", 2048 * GIB},
    {"0.333333333333333333333333333333333333333333T", 366503875925},
    {"9223372036854775807", INT64_MAX},
};

START_TEST(reads_sizes)
{
    struct amount amount;
    struct error err;
    ck_assert_msg(parse_amount(sizes[_i].text, &amount, &err), "%s", err.message);
    ck_assert_uint_eq(amount_of(amount, 7), sizes[_i].value);
}
END_TEST

START_TEST(reads_shares)
{
    struct amount amount;
    struct error err;
    ck_assert(parse_amount("80%", &amount, &err));
    ck_assert_uint_eq(amount_of(amount, 1000), 800);
    ck_assert(parse_amount("12.5 %", &amount, &err));
    ck_assert_uint_eq(amount_of(amount, 8 * GIB), GIB);
    ck_assert(parse_amount("100%", &amount, &err));
    ck_assert_uint_eq(amount_of(amount, 1000), 1000);
}
END_TEST

static const struct refusal bad_sizes[] = {
    {"", "not a size"},
    {"GB", "not a size"},
    {".", "not a size"},
    {"4 GB each", "not a size"},
    {"1,5G", "not a size"},
    {"0x10", "not a size"},
    {"nan", "not a size"},
    {"-4GB", "negative"},
    {"0.8", "not a whole number of bytes"},
    {"100.1%", "over 100%"},
    {"9223372036854775808", "too large"},
    {"16777216T", "too large"},
    {"1e999", "too large"},
    {"340282366920938463463374607431768211457", "too large"},
};

START_TEST(refuses_bad_sizes)
{
    struct amount amount;
    struct error err;
    assert_refused(parse_amount(bad_sizes[_i].text, &amount, &err), &err, &bad_sizes[_i]);
}
END_TEST

static const struct example durations[] = {
    {"0", 0},
    {"10", 10 * SECOND},
    {"0.1", 100 * MILLISECOND},
    {"1e-3", MILLISECOND},
    {"100us", 100 * MICROSECOND},
    {"100 \u00b5s", 100 * MICROSECOND},
    {"250ms", 250 * MILLISECOND},
    {"10s", 10 * SECOND},
    {"1.5m", 90 * SECOND},
    {"2 Minutes", 120 * SECOND},
    {"2h", 7200 * SECOND},
    {"1d", 86400 * SECOND},
    {"Never", NEVER},
};

START_TEST(reads_durations)
{
    uint64_t duration;
    struct error err;
    ck_assert_msg(parse_duration(durations[_i].text, &duration, &err), "%s", err.message);
    ck_assert_uint_eq(duration, durations[_i].value);
}
END_TEST

static const struct refusal bad_durations[] = {
    {"soon", "not a duration"},
    {"1:30", "not a duration"},
    {"1h30m", "not a duration"},
    {"-1", "negative"},
    {"18446744073709551615ns", "too long"},
};

START_TEST(refuses_bad_durations)
{
    uint64_t duration;
    struct error err;
    const struct refusal *bad = &bad_durations[_i];
    assert_refused(parse_duration(bad->text, &duration, &err), &err, bad);
}
END_TEST

START_TEST(reads_counts)
{
    uint64_t count;
    struct error err;
    ck_assert(parse_count("010", &count, &err));
    ck_assert_uint_eq(count, 10);
    ck_assert(parse_count("4.0", &count, &err));
    ck_assert_uint_eq(count, 4);
    ck_assert(parse_count("18446744073709551615", &count, &err));
    ck_assert_uint_eq(count, UINT64_MAX);

    const struct refusal bad[] = {
        {"18446744073709551616", "too large"},
        {"4.5", "not a count"},
        {"4k", "not a count"},
        {"-1", "negative"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_refused(parse_count(bad[i].text, &count, &err), &err, &bad[i]);
}
END_TEST

START_TEST(compares_words)
{
    ck_assert(word_equal("Memory_Limit", "memory-limit"));
    ck_assert(!word_equal("memory", "memory-limit"));
    ck_assert(!word_equal("memory-limit", "memory"));
}
END_TEST

START_TEST(formats_sizes)
{
    const struct example cases[] = {
        {"0 B", 0},
        {"1023 B", 1023},
        {"1 KiB", KIB},
        {"1 MiB", MIB - 1},
        {"1.5 GiB", 1536 * MIB},
        {"3.7 GiB", 4000000000},
        {"16777216 TiB", UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct short_text size = format_size(cases[i].value);
        ck_assert_str_eq(size.text, cases[i].text);
    }
}
END_TEST

START_TEST(formats_durations)
{
    const struct example cases[] = {
        {"0 s", 0},          {"999 ns", 999},          {"250 ms", 250 * MILLISECOND},
        {"1 s", SECOND - 1}, {"1.5 min", 90 * SECOND}, {"2 h", 7200 * SECOND},
        {"never", NEVER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct short_text duration = format_duration(cases[i].value);
        ck_assert_str_eq(duration.text, cases[i].text);
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("units");
    tcase_add_loop_test(tests, reads_sizes, 0, COUNT_OF(sizes));
    tcase_add_test(tests, reads_shares);
    tcase_add_loop_test(tests, refuses_bad_sizes, 0, COUNT_OF(bad_sizes));
    tcase_add_loop_test(tests, reads_durations, 0, COUNT_OF(durations));
    tcase_add_loop_test(tests, refuses_bad_durations, 0, COUNT_OF(bad_durations));
    tcase_add_test(tests, reads_counts);
    tcase_add_test(tests, compares_words);
    tcase_add_test(tests, formats_sizes);
    tcase_add_test(tests, formats_durations);

    Suite *suite = suite_create("units");
    suite_add_tcase(suite, tests);
    return suite;
}
