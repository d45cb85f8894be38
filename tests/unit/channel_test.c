/* The rings between a worker and an executor, and the claims on launches. */
#include "proto/codec/message.h"
#include "tests/unit/require.h"
#include "worker/ipc/channel.h"

#include <poll.h>
#include <pthread.h>

static struct channel worker, executor;
static struct bytes outbox, inbox;
static char pattern[3 * RING_SIZE];

static void open_channel(void)
{
    struct error err;
    ck_assert_msg(channel_create(&worker, &err), "%s", err.message);
    executor = worker;
    executor.side = EXECUTOR_SIDE;
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)random_below(&seed, 256);
}

static void close_channel(void)
{
    channel_close(&worker);
}

static bool was_rung(const struct channel *side)
{
    bool rung = poll(&(struct pollfd){channel_bell(side), POLLIN, 0}, 1, 0) == 1;
    channel_silence_bell(side);
    return rung;
}

static bool write_bytes(struct channel *side, enum pipe pipe, size_t count)
{
    require(bytes_append(&outbox, pattern, count));
    return channel_write(side, pipe, &outbox);
}

/* ---- Rings ---- */

static struct span value_of(uint64_t number)
{
    size_t largest = number % 16 == 0 ? sizeof pattern / 2 : 20000;
    return (struct span){pattern + number, random_below(&number, largest)};
}

static bool on_message(void *last, const struct message *message, struct error *err)
{
    (void)err;
    uint64_t number = ++*(uint64_t *)last;
    require(message->put.buffer == number && span_equal(message->put.value, value_of(number)));
    return true;
}

static void consume_inbox(uint64_t *last)
{
    static struct decoder decoder;
    struct error err;
    struct span messages = whole_messages(&inbox);
    require(message_each(&decoder, messages, on_message, last, &err));
    bytes_consume(&inbox, messages.size);
}

START_TEST(messages_of_any_size_survive_wrapping_around)
{
    const uint64_t count = 1000;
    for (uint64_t sent = 0, received = 0, seed = 1; received < count;) {
        uint64_t dice = random_below(&seed, 3);
        if (dice == 0 && sent < count) {
            sent++;
            require(ENCODE(&outbox, put, .buffer = sent, .value = value_of(sent)));
        } else if (dice == 1) {
            channel_write(&worker, WORK_PIPE, &outbox);
        } else if (channel_read(&executor, WORK_PIPE, &inbox)) {
            consume_inbox(&received);
        }
    }
    ck_assert_uint_eq(outbox.size + inbox.size, 0);
}
END_TEST

START_TEST(a_message_larger_than_the_ring_is_whole_only_at_its_end)
{
    ck_assert(ENCODE(&outbox, put, .value = {pattern, sizeof pattern}));
    size_t size = outbox.size;
    for (size_t round = 1; round <= 3; round++) {
        ck_assert(!channel_write(&executor, REPORT_PIPE, &outbox));
        ck_assert(!channel_write(&executor, REPORT_PIPE, &outbox));
        ck_assert(channel_read(&worker, REPORT_PIPE, &inbox));
        ck_assert_uint_eq(inbox.size, round * RING_SIZE);
        ck_assert_uint_eq(whole_messages(&inbox).size, 0);
    }
    ck_assert(channel_write(&executor, REPORT_PIPE, &outbox));
    ck_assert(!channel_read(&executor, WORK_PIPE, &inbox));
    ck_assert(channel_read(&worker, REPORT_PIPE, &inbox));
    ck_assert_uint_eq(whole_messages(&inbox).size, size);
    ck_assert_mem_eq(inbox.data + size - sizeof pattern, pattern, sizeof pattern);
}
END_TEST

START_TEST(scribbled_counters_cannot_lead_outside_the_ring)
{
    /* The layout is private, but this much reaches the counters of every ring. */
    uint64_t *words = (uint64_t *)worker.memory;
    uint64_t seed = 1;
    for (int round = 0; round < 20; round++) {
        for (size_t i = 0; i < PIPE_COUNT * RING_SIZE / sizeof *words; i++)
            words[i] = random_below(&seed, round % 2 ? UINT64_MAX : 2 * RING_SIZE);
        inbox.size = 0;
        channel_read(&worker, REPORT_PIPE, &inbox);
        ck_assert_uint_le(inbox.size, RING_SIZE);
        size_t before = outbox.size - worker.sent[WORK_PIPE] + sizeof pattern;
        write_bytes(&worker, WORK_PIPE, sizeof pattern);
        ck_assert_uint_le(before - (outbox.size - worker.sent[WORK_PIPE]), RING_SIZE);
    }
}
END_TEST

/* ---- Sleeping ---- */

START_TEST(a_reader_is_rung_once_and_only_when_asleep)
{
    write_bytes(&worker, WORK_PIPE, 1);
    ck_assert(!was_rung(&executor));
    ck_assert(!channel_arm(&executor, 1U << WORK_PIPE));

    ck_assert(channel_arm(&executor, 1U << CONTROL_PIPE));
    write_bytes(&worker, CONTROL_PIPE, 1);
    ck_assert(was_rung(&executor) && !was_rung(&worker));
    write_bytes(&worker, CONTROL_PIPE, 1);
    ck_assert(!was_rung(&executor));

    ck_assert(channel_arm(&worker, 1U << REPORT_PIPE));
    channel_disarm(&worker);
    write_bytes(&executor, REPORT_PIPE, 1);
    ck_assert(!was_rung(&worker));
}
END_TEST

START_TEST(a_writer_is_rung_only_when_it_waits_for_room)
{
    ck_assert(write_bytes(&worker, WORK_PIPE, RING_SIZE));
    ck_assert(channel_arm(&worker, 0));
    ck_assert(channel_read(&executor, WORK_PIPE, &inbox));
    ck_assert(!was_rung(&worker));

    ck_assert(!write_bytes(&worker, WORK_PIPE, sizeof pattern));
    ck_assert(channel_arm(&worker, 0));
    ck_assert(channel_read(&executor, WORK_PIPE, &inbox));
    ck_assert(was_rung(&worker));

    /* Room that comes just before it would sleep keeps it awake. */
    ck_assert(!channel_write(&worker, WORK_PIPE, &outbox));
    ck_assert(channel_read(&executor, WORK_PIPE, &inbox));
    ck_assert(!channel_arm(&worker, 0));
}
END_TEST

static void sleep_until_rung(struct channel *side, unsigned reading)
{
    if (channel_arm(side, reading))
        poll(&(struct pollfd){channel_bell(side), POLLIN, 0}, 1, -1);
    channel_disarm(side);
    channel_silence_bell(side);
}

enum {
    ECHO_COUNT = 2000
};

static size_t echo_size(int round)
{
    return round % 100 == 0 ? sizeof pattern : 1;
}

static void send_all(struct channel *side, enum pipe pipe, struct bytes *bytes)
{
    while (!channel_write(side, pipe, bytes))
        sleep_until_rung(side, 0);
}

static void receive_all(struct channel *side, enum pipe pipe, struct bytes *bytes, size_t size)
{
    while (bytes->size < size)
        if (!channel_read(side, pipe, bytes))
            sleep_until_rung(side, 1U << pipe);
}

static void *echo(void *bytes)
{
    for (int round = 0; round < ECHO_COUNT; round++) {
        receive_all(&executor, WORK_PIPE, bytes, echo_size(round));
        send_all(&executor, REPORT_PIPE, bytes);
    }
    return NULL;
}

/* A lost wake-up would leave both threads asleep for good. */
START_TEST(two_sleepers_never_miss_each_other)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, echo, &inbox), 0);
    for (int round = 0; round < ECHO_COUNT; round++) {
        struct span sent = {pattern, echo_size(round)};
        require(bytes_append(&outbox, sent.data, sent.size));
        send_all(&worker, WORK_PIPE, &outbox);
        receive_all(&worker, REPORT_PIPE, &outbox, sent.size);
        require(span_equal(bytes_span(&outbox), sent));
        outbox.size = 0;
    }
    pthread_join(thread, NULL);
}
END_TEST

/* ---- Claims ---- */

START_TEST(a_claim_is_final_and_its_entry_serves_again)
{
    struct claims *claims = channel_claims(&worker);
    for (uint64_t launch = 1; launch <= 3 * (uint64_t)LAUNCH_WINDOW; launch++) {
        require(claim_launch(claims, launch, launch % 3 ? BY_EXECUTOR : BY_WORKER));
        require(!claim_launch(claims, launch, BY_EXECUTOR));
        require(!claim_launch(claims, launch, BY_WORKER));
    }
    ck_assert(!claim_launch(claims, 1, BY_EXECUTOR));
}
END_TEST

enum {
    RACE_LENGTH = 200 * LAUNCH_WINDOW
};

static bool has_won[2][RACE_LENGTH + 1];
static pthread_barrier_t lap;

static void race(enum claimant claimant)
{
    for (uint64_t launch = 1; launch <= RACE_LENGTH; launch++) {
        if (launch % LAUNCH_WINDOW == 1)
            pthread_barrier_wait(&lap);
        has_won[claimant][launch] = claim_launch(channel_claims(&worker), launch, claimant);
    }
}

static void *race_as_executor(void *result)
{
    race(BY_EXECUTOR);
    return result;
}

START_TEST(each_contested_launch_has_one_winner)
{
    pthread_t thread;
    pthread_barrier_init(&lap, NULL, 2);
    ck_assert_int_eq(pthread_create(&thread, NULL, race_as_executor, NULL), 0);
    race(BY_WORKER);
    pthread_join(thread, NULL);
    for (uint64_t launch = 1; launch <= RACE_LENGTH; launch++)
        require(has_won[BY_WORKER][launch] != has_won[BY_EXECUTOR][launch]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("channel");
    add_tests(suite, "channel", open_channel, close_channel,
              TESTS(messages_of_any_size_survive_wrapping_around,
                    a_message_larger_than_the_ring_is_whole_only_at_its_end,
                    scribbled_counters_cannot_lead_outside_the_ring,
                    a_reader_is_rung_once_and_only_when_asleep,
                    a_writer_is_rung_only_when_it_waits_for_room,
                    two_sleepers_never_miss_each_other, a_claim_is_final_and_its_entry_serves_again,
                    each_contested_launch_has_one_winner));
    return suite;
}
