/* Tests when the loop yields its core. On a busy machine, each yield can cost a time slice. */
#include "common/os/loop.h"
#include "common/os/spin.h"
#include "tests/unit/require.h"

#include <sched.h>

static struct loop loop;
static int yields, refusals_left;
static unsigned yield_ms; /* how long each yield takes, as if another process had the core */

/* Replaces the C library's function. */
int sched_yield(void)
{
    yields++;
    if (yield_ms)
        uv_sleep(yield_ms);
    return 0;
}

static bool find_nothing(struct poller *poller)
{
    (void)poller;
    return false;
}

/* Fails `refusals_left` times. When it succeeds, it stops the loop instead of letting it sleep. */
static bool arm(struct poller *poller)
{
    (void)poller;
    if (refusals_left-- > 0)
        return false;
    uv_stop(&loop.uv);
    return true;
}

static void flush(struct loop *flushed)
{
    (void)flushed;
}

/* Runs the loop from one moment of activity until it is about to sleep. */
static void run_with_spin(uint64_t spin)
{
    struct poller poller = {.poll = find_nothing, .arm = arm};
    struct error err;
    require(loop_init(&loop, spin, flush, &err));
    loop_add_poller(&loop, &poller);
    loop_note_activity(&loop);
    uv_run(&loop.uv, UV_RUN_DEFAULT);
    loop_close(&loop);
}

START_TEST(one_refusal_to_arm_costs_no_yield)
{
    refusals_left = 1;
    run_with_spin(0);
    ck_assert_int_eq(refusals_left, -1);
    ck_assert_int_eq(yields, 0);
}
END_TEST

START_TEST(a_spin_ends_when_other_work_wants_the_core)
{
    yield_ms = 30;
    run_with_spin(3600 * SECOND);
    ck_assert_int_ge(yields, 1);
    require(spin_is_allowed(deadline_in(SECOND)));
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("loop", TESTS(one_refusal_to_arm_costs_no_yield,
                                  a_spin_ends_when_other_work_wants_the_core));
}
