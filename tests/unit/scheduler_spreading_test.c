/* How the scheduler's core spreads a buffer that many workers need. */
#include "tests/unit/scheduler_rig.h"

enum {
    RECEIVERS = 26, /* w1 and up: three rounds, if each holder serves two */
    END = W1 + RECEIVERS
};

static uint64_t data;
static uint64_t source_of[PEER_LIMIT]; /* 0 unless it is fetching */
static bool holds[PEER_LIMIT];

static void want_everywhere(void)
{
    start_scheduler();
    for (uint64_t worker = W0; worker < END; worker++)
        add_worker(worker, false);
    data = make_on(W0, GIB, MICROSECOND);
    holds[W0] = true;
    for (uint64_t worker = W1; worker < END; worker++)
        assigned(worker, SUBMIT(.inputs = NUMBERS(data), .needs = only_on(worker)));
}

/* Returns how many fetches have been started since the last call. */
static size_t note_fetches(void)
{
    size_t count = 0;
    end_turn();
    for (uint64_t worker = W1; worker < END; worker++) {
        for (const struct message *message; (message = mail_take(&mail[worker], MSG_ready));
             count++) {
            source_of[worker] = message->ready.holder;
            ck_assert(!holds[worker] && holds[source_of[worker]]);
        }
    }
    return count;
}

static size_t served_by(uint64_t holder)
{
    size_t count = 0;
    for (uint64_t worker = W1; worker < END; worker++)
        count += source_of[worker] == holder;
    return count;
}

static void end_fetches(void)
{
    for (uint64_t worker = W1; worker < END; worker++) {
        if (source_of[worker]) {
            SAY(worker, fetched, .buffer = data);
            source_of[worker] = 0;
            holds[worker] = true;
        }
    }
}

START_TEST(each_holder_serves_two_at_once)
{
    for (size_t holders = 1; holders <= RECEIVERS; holders *= 3) {
        ck_assert_uint_eq(note_fetches(), 2 * holders);
        for (uint64_t worker = W0; worker < END; worker++)
            ck_assert_uint_eq(served_by(worker), holds[worker] ? 2 : 0);
        end_fetches();
    }
    ck_assert_uint_eq(note_fetches(), 0);
    ck_assert_uint_eq(scheduler_deadline(scheduler), NEVER);
}
END_TEST

START_TEST(slow_receivers_hold_the_others_up_only_for_a_while)
{
    ck_assert_uint_eq(note_fetches(), 2);
    for (size_t served = 3; served <= 4; served++) {
        uint64_t deadline = scheduler_deadline(scheduler);
        ck_assert(deadline > now + GIB / 2 && deadline < now + 10 * SECOND);
        now = deadline - 1;
        ck_assert_uint_eq(note_fetches(), 0);
        now++;
        ck_assert_uint_eq(note_fetches(), 1);
        ck_assert_uint_eq(served_by(W0), served);
    }
}
END_TEST

START_TEST(a_receiver_that_leaves_gives_up_its_turn)
{
    ck_assert_uint_eq(note_fetches(), 2);
    ck_assert_uint_eq(source_of[W1], W0);
    happen(PEER_LEFT, W1);
    ck_assert_uint_eq(note_fetches(), 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler_spreading");
    add_tests(suite, "scheduler_spreading", want_everywhere, stop_scheduler,
              TESTS(each_holder_serves_two_at_once,
                    slow_receivers_hold_the_others_up_only_for_a_while,
                    a_receiver_that_leaves_gives_up_its_turn));
    return suite;
}
