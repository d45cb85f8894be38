#include "common/transport/tls.h"
#include "tests/support/main.h"

#include <stdlib.h>

static struct tls *dialer, *listener;
static struct error err;
static char sealed[2 * MIB];

/* Returns how many plain bytes that gave `to`, or -1. `damage` is xored into the last byte. */
static ssize_t carry(struct tls *from, struct tls *to, char damage)
{
    static char plain[16 * KIB];
    size_t size = tls_output_size(from);
    tls_take_output(from, sealed);
    sealed[size - 1] = (char)(sealed[size - 1] ^ damage);
    ck_assert(tls_feed(to, (struct span){sealed, size}));
    ssize_t total = 0, count;
    while ((count = tls_read(to, plain, sizeof plain, &err)) > 0)
        total += count;
    return count < 0 ? count : total;
}

static void shake_hands(void)
{
    struct tls_key *key = tls_key_create((struct span){"secret", 6}, &err);
    dialer = tls_create(key, true, &err);
    listener = tls_create(key, false, &err);
    tls_key_destroy(key);
    ck_assert(tls_write(dialer, (struct span){"early", 5}, &err));
    ck_assert_int_eq(carry(dialer, listener, 0), 0);
    ck_assert_int_eq(carry(listener, dialer, 0), 0);
    ck_assert_int_eq(carry(dialer, listener, 0), 5);
}

static void part(void)
{
    tls_destroy(dialer);
    tls_destroy(listener);
}

START_TEST(a_changed_bit_ends_only_the_connection)
{
    ck_assert(tls_write(dialer, (struct span){"words", 5}, &err));
    ck_assert_int_eq(carry(dialer, listener, 1), -1);
    ck_assert_int_eq(err.status, TREADLE_UNREACHABLE);
}
END_TEST

START_TEST(a_stream_outlasts_its_first_key)
{
    static const char data[MIB];
    for (uint64_t sent = 0; sent < GIB + 4 * MIB; sent += sizeof data) {
        ck_assert(tls_write(dialer, (struct span){data, sizeof data}, &err));
        ck_assert_int_eq(carry(dialer, listener, 0), sizeof data);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tls");
    add_tests(suite, "tls", shake_hands, part,
              TESTS(a_changed_bit_ends_only_the_connection, a_stream_outlasts_its_first_key));
    return suite;
}
