/* The two ends of a session, joined by a mock link that reorders frames and can lose them. */
#include "proto/session/session.h"
#include "tests/unit/require.h"

/* As in session.c. */
enum {
    WINDOW_BATCHES = 256
};

/* One end. It sends `put` messages whose buffers count up from 1, and expects the same. */
struct end {
    struct session session;
    VEC(struct bytes) frames; /* that it has transmitted, and that have yet to arrive */
    uint64_t last_sent, last_received;
};

static struct end ends[2];
static struct end *const alice = &ends[0];
static struct end *const bob = &ends[1];

static struct decoder decoder;
static struct error err;
static char padding[64 * KIB];

static void transmit(struct session *session, struct span head, struct span body)
{
    struct bytes frame = {0};
    require(bytes_append(&frame, head.data, head.size) &&
            bytes_append(&frame, body.data, body.size));
    require(vec_push(&CONTAINER_OF(session, struct end, session)->frames, frame));
}

static bool on_message(void *context, const struct message *message, struct error *failure)
{
    struct end *end = context;
    if (message->type != MSG_put)
        return message_unexpected(message, failure);
    end->last_received++;
    require(message->put.buffer == end->last_received);
    return true;
}

static bool deliver(struct session *session, struct span messages, struct error *failure)
{
    return message_each(&decoder, messages, on_message, CONTAINER_OF(session, struct end, session),
                        failure);
}

static void connect_ends(void)
{
    static const struct session_events events = {.transmit = transmit, .deliver = deliver};
    for (struct end *end = ends; end < ends + 2; end++) {
        session_init(&end->session, &events);
        session_attach(&end->session);
    }
}

static void lose_link(void)
{
    for (struct end *end = ends; end < ends + 2; end++) {
        session_detach(&end->session);
        vec_each(frame, &end->frames)
            bytes_free(frame);
        end->frames.count = 0;
    }
}

static void replace_link(void)
{
    lose_link();
    session_attach(&alice->session);
    session_attach(&bob->session);
}

static void free_ends(void)
{
    lose_link();
    for (struct end *end = ends; end < ends + 2; end++) {
        session_free(&end->session);
        vec_free(&end->frames);
        *end = (struct end){0};
    }
}

/* Queues `count` messages with `size` bytes of padding each. Each call starts a new batch. */
static void send_messages(struct end *end, size_t count, size_t size)
{
    struct bytes outbox = {0};
    for (size_t i = 0; i < count; i++) {
        end->last_sent++;
        require(ENCODE(&outbox, put, .buffer = end->last_sent, .value = {padding, size}));
    }
    require(session_send(&end->session, &outbox) && outbox.size == 0);
    bytes_free(&outbox);
}

static void flush(struct end *end)
{
    require(session_flush(&end->session));
}

/* Delivers one of an end's frames, chosen at random. Returns false if it has none. */
static bool carry_one(struct end *from, uint64_t *seed)
{
    if (from->frames.count == 0)
        return false;
    struct bytes *chosen = &from->frames.items[random_below(seed, from->frames.count)];
    struct bytes frame = *chosen;
    *chosen = from->frames.items[--from->frames.count];
    struct end *to = from == alice ? bob : alice;
    require(session_receive(&to->session, bytes_span(&frame), &err));
    bytes_free(&frame);
    return true;
}

static void carry_all(struct end *from)
{
    uint64_t seed = 1;
    while (carry_one(from, &seed))
        continue;
}

/* Carries frames until neither end has more to transmit, and checks that nothing is missing. */
static void assert_all_arrives(void)
{
    for (;;) {
        flush(alice);
        flush(bob);
        if (alice->frames.count + bob->frames.count == 0)
            break;
        carry_all(alice);
        carry_all(bob);
    }
    ck_assert_uint_eq(bob->last_received, alice->last_sent);
    ck_assert_uint_eq(alice->last_received, bob->last_sent);
    ck_assert_uint_lt(alice->session.backlog, 32 * KIB);
}

/* Sends, flushes, delivers and replaces the link, in an order that the seed chooses. */
static void run_at_random(uint64_t seed)
{
    size_t largest = seed % 4 == 0 ? sizeof padding : 16;
    bool is_one_way = seed % 3 == 0; /* so that acknowledgements have nothing to ride on */
    for (int step = 0; step < 3000; step++) {
        struct end *end = &ends[random_below(&seed, 2)];
        uint64_t roll = random_below(&seed, 1000);
        if (roll < 300)
            send_messages(is_one_way ? alice : end, 1 + roll % 3, random_below(&seed, largest));
        else if (roll < 450)
            flush(end);
        else if (roll < 990)
            carry_one(end, &seed);
        else if (roll < 993)
            lose_link();
        else if (!end->session.is_attached)
            replace_link();
    }
    if (!alice->session.is_attached)
        replace_link();
}

START_TEST(messages_arrive_once_and_in_order_whatever_links_do)
{
    for (uint64_t seed = 1; seed <= 12; seed++) {
        run_at_random(seed);
        assert_all_arrives();
        free_ends();
        connect_ends();
    }
}
END_TEST

START_TEST(nothing_is_transmitted_without_a_link)
{
    lose_link();
    send_messages(alice, 1, 0);
    flush(alice);
    ck_assert_uint_eq(alice->frames.count, 0);
    replace_link();
    assert_all_arrives();
}
END_TEST

START_TEST(the_window_bounds_batches)
{
    for (int i = 0; i < 3 * WINDOW_BATCHES; i++)
        send_messages(alice, 1, 0);
    flush(alice);
    flush(alice);
    ck_assert_uint_eq(alice->frames.count, WINDOW_BATCHES);
    assert_all_arrives();
}
END_TEST

START_TEST(the_window_bounds_bytes)
{
    send_messages(alice, 48, sizeof padding);
    ck_assert_uint_gt(alice->session.backlog, 3 * MIB);
    flush(alice);
    flush(alice);
    ck_assert_uint_eq(alice->frames.count, 128 * KIB / sizeof padding);
    assert_all_arrives();
}
END_TEST

/* Alice's frames arrive, but the link drops with Bob's answer on its way. */
static void lose_the_acknowledgement(void)
{
    flush(alice);
    carry_all(alice);
    flush(bob);
    ck_assert_uint_eq(bob->frames.count, 1);
    replace_link();
}

START_TEST(a_lost_acknowledgement_does_not_stall_a_full_window)
{
    send_messages(alice, 32, sizeof padding);
    lose_the_acknowledgement();
    assert_all_arrives();

    for (int i = 0; i < 2 * WINDOW_BATCHES; i++)
        send_messages(alice, 1, 0);
    lose_the_acknowledgement();
    assert_all_arrives();
}
END_TEST

START_TEST(a_reply_acknowledges_so_that_nothing_is_sent_again)
{
    send_messages(alice, 1, 0);
    assert_all_arrives();
    ck_assert_uint_gt(alice->session.backlog, 0);
    send_messages(bob, 1, 0);
    assert_all_arrives();
    ck_assert_uint_eq(alice->session.backlog, 0);
    replace_link();
    flush(alice);
    ck_assert_uint_eq(alice->frames.count, 0);
}
END_TEST

START_TEST(what_was_not_durable_is_sent_again_after_a_restart)
{
    session_set_durable(&bob->session, 0);
    for (int batch = 0; batch < 3; batch++)
        send_messages(alice, 1, 0);
    assert_all_arrives();
    session_set_durable(&bob->session, 1);
    send_messages(bob, 1, 0);
    assert_all_arrives();

    /* Bob restarts from a journal that has only the first of the three batches. */
    const struct session_events *events = bob->session.events;
    lose_link();
    session_free(&bob->session);
    session_init(&bob->session, events);
    session_set_durable(&bob->session, 1);
    bob->last_received = 1;
    session_restart(&alice->session);
    replace_link();
    send_messages(bob, 1, 0);
    assert_all_arrives();
    ck_assert_uint_gt(alice->session.backlog, 0);

    session_set_durable(&bob->session, 3);
    send_messages(bob, 1, 0);
    assert_all_arrives();
    ck_assert_uint_eq(alice->session.backlog, 0);
}
END_TEST

/* Gives Alice a frame that has a head and no messages. Returns whether she accepts it. */
static bool receive_head(uint64_t number, uint64_t acknowledged)
{
    struct bytes frame = {0};
    ck_assert(ENCODE(&frame, batch, .number = number, .acknowledged = acknowledged));
    bool accepted = session_receive(&alice->session, bytes_span(&frame), &err);
    bytes_free(&frame);
    return accepted;
}

START_TEST(numbers_out_of_range_are_refused)
{
    send_messages(alice, 1, 0);
    flush(alice);
    const struct msg_batch heads[] = {
        {.number = WINDOW_BATCHES + 1, .acknowledged = 1},
        {.number = UINT64_MAX, .acknowledged = 0},
        {.number = 0, .acknowledged = 2},
        {.number = 1, .acknowledged = UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        ck_assert(!receive_head(heads[i].number, heads[i].acknowledged));
        ck_assert_int_eq(err.status, TREADLE_PROTOCOL);
        assert_contains(err.message, "out of range");
    }
    ck_assert_uint_gt(alice->session.backlog, 0);
    ck_assert(receive_head(WINDOW_BATCHES, 1));
    ck_assert_uint_eq(alice->session.backlog, 0);
}
END_TEST

START_TEST(a_bad_frame_or_a_refused_message_is_an_error)
{
    struct bytes frame = {0};
    ck_assert(!session_receive(&alice->session, bytes_span(&frame), &err));
    ck_assert(ENCODE(&frame, cancel, .buffer = 1));
    ck_assert(!session_receive(&alice->session, bytes_span(&frame), &err));
    assert_contains(err.message, "unexpected 'cancel'");

    /* A batch that comes out of order is refused only when its turn comes. */
    frame.size = 0;
    ck_assert(ENCODE(&frame, batch, .number = 2) && ENCODE(&frame, retire, ));
    ck_assert(session_receive(&alice->session, bytes_span(&frame), &err));
    ck_assert(!receive_head(1, 0));
    assert_contains(err.message, "unexpected 'retire'");
    bytes_free(&frame);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("session");
    add_tests(suite, "session", connect_ends, free_ends,
              TESTS(messages_arrive_once_and_in_order_whatever_links_do,
                    nothing_is_transmitted_without_a_link, the_window_bounds_batches,
                    the_window_bounds_bytes, a_lost_acknowledgement_does_not_stall_a_full_window,
                    a_reply_acknowledges_so_that_nothing_is_sent_again,
                    numbers_out_of_range_are_refused,
                    what_was_not_durable_is_sent_again_after_a_restart,
                    a_bad_frame_or_a_refused_message_is_an_error));
    return suite;
}
