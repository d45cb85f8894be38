/* A pair of TLS streams, joined in memory. */
#include "common/transport/tls.h"
#include "tests/support/main.h"

#include <stdlib.h>

static struct tls *dialer, *listener;
static struct error err;
static char ciphertext[2 * MIB];

/* Moves a stream's output into `ciphertext`, and returns its size. */
static size_t take_output(struct tls *from)
{
    size_t size = tls_output_size(from);
    tls_take_output(from, ciphertext);
    return size;
}

/* Feeds `size` bytes of `ciphertext` to a stream. Returns how much plaintext that gives, or -1. */
static ssize_t feed_and_read(struct tls *to, size_t size)
{
    static char plaintext[16 * KIB];
    ck_assert(tls_feed(to, (struct span){ciphertext, size}));
    ssize_t total = 0;
    for (;;) {
        ssize_t count = tls_read(to, plaintext, sizeof plaintext, &err);
        if (count < 0)
            return count;
        if (count == 0)
            return total;
        total += count;
    }
}

static ssize_t carry(struct tls *from, struct tls *to)
{
    return feed_and_read(to, take_output(from));
}

/* This also checks that streams outlive their key, and that an early write is not lost. */
static void connect_streams(void)
{
    struct tls_key *key = tls_key_create((struct span){"secret", 6}, &err);
    dialer = tls_create(key, TLS_DIALER, &err);
    listener = tls_create(key, TLS_LISTENER, &err);
    tls_key_destroy(key);
    ck_assert(tls_write(dialer, (struct span){"early", 5}, &err));
    ck_assert_int_eq(carry(dialer, listener), 0);
    ck_assert_int_eq(carry(listener, dialer), 0);
    ck_assert_int_eq(carry(dialer, listener), 5);
}

static void destroy_streams(void)
{
    tls_destroy(dialer);
    tls_destroy(listener);
}

START_TEST(a_changed_bit_is_a_transient_failure)
{
    ck_assert(tls_write(dialer, (struct span){"words", 5}, &err));
    size_t size = take_output(dialer);
    ciphertext[size - 1] ^= 1;
    ck_assert_int_eq(feed_and_read(listener, size), -1);
    ck_assert_int_eq(err.status, TREADLE_UNREACHABLE);
}
END_TEST

/* A stream changes its key after each GiB. */
START_TEST(a_stream_outlasts_its_first_key)
{
    static const char data[MIB];
    for (uint64_t sent = 0; sent < GIB + 4 * MIB; sent += sizeof data) {
        ck_assert(tls_write(dialer, (struct span){data, sizeof data}, &err));
        ck_assert_int_eq(carry(dialer, listener), sizeof data);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tls");
    add_tests(suite, "tls", connect_streams, destroy_streams,
              TESTS(a_changed_bit_is_a_transient_failure, a_stream_outlasts_its_first_key));
    return suite;
}
