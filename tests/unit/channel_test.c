/*
 * Tests the channel between a worker and an executor, and the claims on launches. Both sides of the
 * channel are in this one process.
 */
#include "proto/codec/message.h"
#include "tests/unit/require.h"
#include "worker/ipc/channel.h"

#include <poll.h>
#include <pthread.h>

static struct channel worker, executor;
static struct bytes outbox, inbox;
static char pattern[3 * RING_SIZE]; /* random bytes, from which the tests take what they send */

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

/* Clears a side's doorbell, and returns true if it had been rung. */
static bool take_doorbell(const struct channel *side)
{
    struct pollfd doorbell = {.fd = channel_doorbell_fd(side), .events = POLLIN};
    bool was_ringing = poll(&doorbell, 1, 0) == 1;
    channel_clear_doorbell(side);
    return was_ringing;
}

static bool write_bytes(struct channel *side, enum channel_ring ring, size_t count)
{
    require(bytes_append(&outbox, pattern, count));
    return channel_write(side, ring, &outbox);
}

/* ---- Rings ---- */

/* The value that a message of this number carries. One in 16 may be larger than the ring. */
static struct span value_of(uint64_t number)
{
    size_t largest = number % 16 == 0 ? sizeof pattern / 2 : 20000;
    return (struct span){pattern + number, random_below(&number, largest)};
}

static bool check_next_message(void *context, const struct message *message, struct error *err)
{
    (void)err;
    uint64_t *received = context;
    uint64_t number = ++*received;
    require(message->type == MSG_put && message->put.buffer == number);
    require(span_equal(message->put.value, value_of(number)));
    return true;
}

static void consume_inbox(uint64_t *received)
{
    static struct decoder decoder;
    struct error err;
    struct span messages = channel_whole_messages(&inbox);
    require(message_each(&decoder, messages, check_next_message, received, &err));
    bytes_consume(&inbox, messages.size);
}

START_TEST(messages_of_any_size_survive_wrapping_around)
{
    const uint64_t count = 1000;
    uint64_t sent = 0, received = 0, seed = 1;
    while (received < count) {
        uint64_t action = random_below(&seed, 3);
        if (action == 0 && sent < count) {
            sent++;
            require(ENCODE(&outbox, put, .buffer = sent, .value = value_of(sent)));
        } else if (action == 1) {
            channel_write(&worker, WORK_RING, &outbox);
        } else if (channel_read(&executor, WORK_RING, &inbox)) {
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
        ck_assert(!channel_write(&executor, REPORT_RING, &outbox));
        ck_assert(!channel_write(&executor, REPORT_RING, &outbox));
        ck_assert(channel_read(&worker, REPORT_RING, &inbox));
        ck_assert_uint_eq(inbox.size, round * RING_SIZE);
        ck_assert_uint_eq(channel_whole_messages(&inbox).size, 0);
    }
    ck_assert(channel_write(&executor, REPORT_RING, &outbox));
    ck_assert(!channel_read(&executor, WORK_RING, &inbox));
    ck_assert(channel_read(&worker, REPORT_RING, &inbox));
    ck_assert_uint_eq(channel_whole_messages(&inbox).size, size);
    ck_assert_mem_eq(inbox.data + size - sizeof pattern, pattern, sizeof pattern);
}
END_TEST

START_TEST(overwritten_counters_cannot_lead_outside_the_ring)
{
    /* The memory's layout is private, but this many words cover the counters of every ring. */
    uint64_t *words = (uint64_t *)worker.memory;
    uint64_t seed = 1;
    for (int round = 0; round < 20; round++) {
        for (size_t i = 0; i < RING_COUNT * RING_SIZE / sizeof *words; i++)
            words[i] = random_below(&seed, round % 2 ? UINT64_MAX : 2 * RING_SIZE);
        inbox.size = 0;
        channel_read(&worker, REPORT_RING, &inbox);
        ck_assert_uint_le(inbox.size, RING_SIZE);

        size_t unsent_before = outbox.size - worker.sent[WORK_RING] + sizeof pattern;
        write_bytes(&worker, WORK_RING, sizeof pattern);
        size_t unsent_after = outbox.size - worker.sent[WORK_RING];
        ck_assert_uint_le(unsent_before - unsent_after, RING_SIZE);
    }
}
END_TEST

/* ---- Sleeping ---- */

START_TEST(a_reader_is_woken_once_and_only_when_asleep)
{
    write_bytes(&worker, WORK_RING, 1);
    ck_assert(!take_doorbell(&executor));
    ck_assert(!channel_arm(&executor, 1U << WORK_RING));

    ck_assert(channel_arm(&executor, 1U << CONTROL_RING));
    write_bytes(&worker, CONTROL_RING, 1);
    ck_assert(take_doorbell(&executor) && !take_doorbell(&worker));
    write_bytes(&worker, CONTROL_RING, 1);
    ck_assert(!take_doorbell(&executor));

    ck_assert(channel_arm(&worker, 1U << REPORT_RING));
    channel_disarm(&worker);
    write_bytes(&executor, REPORT_RING, 1);
    ck_assert(!take_doorbell(&worker));
}
END_TEST

START_TEST(a_writer_is_woken_only_when_it_waits_for_room)
{
    ck_assert(write_bytes(&worker, WORK_RING, RING_SIZE));
    ck_assert(channel_arm(&worker, NO_RINGS));
    ck_assert(channel_read(&executor, WORK_RING, &inbox));
    ck_assert(!take_doorbell(&worker));

    ck_assert(!write_bytes(&worker, WORK_RING, sizeof pattern));
    ck_assert(channel_arm(&worker, NO_RINGS));
    ck_assert(channel_read(&executor, WORK_RING, &inbox));
    ck_assert(take_doorbell(&worker));

    /* The writer stays awake if room appears just before it would go to sleep. */
    ck_assert(!channel_write(&worker, WORK_RING, &outbox));
    ck_assert(channel_read(&executor, WORK_RING, &inbox));
    ck_assert(!channel_arm(&worker, NO_RINGS));
}
END_TEST

enum {
    ECHO_COUNT = 2000
};

/* Now and then the echo is larger than the ring, so that writers have to sleep too. */
static size_t echo_size(int round)
{
    return round % 100 == 0 ? sizeof pattern : 1;
}

static void send_all(struct channel *side, enum channel_ring ring, struct bytes *bytes)
{
    while (!channel_write(side, ring, bytes))
        channel_sleep(side, NO_RINGS, NEVER);
}

static void receive_all(struct channel *side, enum channel_ring ring, struct bytes *bytes,
                        size_t size)
{
    while (bytes->size < size)
        if (!channel_read(side, ring, bytes))
            channel_sleep(side, 1U << ring, NEVER);
}

static void *echo(void *bytes)
{
    for (int round = 0; round < ECHO_COUNT; round++) {
        receive_all(&executor, WORK_RING, bytes, echo_size(round));
        send_all(&executor, REPORT_RING, bytes);
    }
    return NULL;
}

/* A lost wake-up would leave both threads asleep for good. */
START_TEST(no_wake_up_is_lost_between_two_threads)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, echo, &inbox), 0);
    for (int round = 0; round < ECHO_COUNT; round++) {
        struct span sent = {pattern, echo_size(round)};
        require(bytes_append(&outbox, sent.data, sent.size));
        send_all(&worker, WORK_RING, &outbox);
        receive_all(&worker, REPORT_RING, &outbox, sent.size);
        require(span_equal(bytes_span(&outbox), sent));
        outbox.size = 0;
    }
    pthread_join(thread, NULL);
}
END_TEST

/* ---- Claims ---- */

START_TEST(a_claim_is_final_and_its_entry_is_reused)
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

static bool has_won[2][RACE_LENGTH + 1]; /* by claimant and launch id */
static pthread_barrier_t window_barrier;

static void race(enum claimant claimant)
{
    for (uint64_t launch = 1; launch <= RACE_LENGTH; launch++) {
        /* As in a real lane, neither side may get more than a window ahead of the other. */
        if (launch % LAUNCH_WINDOW == 1)
            pthread_barrier_wait(&window_barrier);
        has_won[claimant][launch] = claim_launch(channel_claims(&worker), launch, claimant);
    }
}

static void *race_as_executor(void *unused)
{
    (void)unused;
    race(BY_EXECUTOR);
    return NULL;
}

START_TEST(each_contested_launch_has_one_winner)
{
    pthread_t thread;
    pthread_barrier_init(&window_barrier, NULL, 2);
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
    add_tests(
        suite, "channel", open_channel, close_channel,
        TESTS(messages_of_any_size_survive_wrapping_around,
              a_message_larger_than_the_ring_is_whole_only_at_its_end,
              overwritten_counters_cannot_lead_outside_the_ring,
              a_reader_is_woken_once_and_only_when_asleep,
              a_writer_is_woken_only_when_it_waits_for_room, no_wake_up_is_lost_between_two_threads,
              a_claim_is_final_and_its_entry_is_reused, each_contested_launch_has_one_winner));
    return suite;
}
