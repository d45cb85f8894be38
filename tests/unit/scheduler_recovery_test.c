/* Tests that a restarted scheduler loses no upload, and waits for a client only if it must. */
#include "proto/codec/handle.h"
#include "proto/messages/ids.h"
#include "scheduler/core/model/job.h"
#include "tests/unit/scheduler_rig.h"

#include <treadle/treadle.h>

/* Stands in for the disk, and so outlasts a restart. */
static struct bytes journal;

/* Writes all that the core has recorded, and ends the turn. */
static void write_journal(void)
{
    struct journal_entry entry = {0};
    scheduler_fill_entry(scheduler, &entry);
    require(bytes_append(&journal, entry.records.data, entry.records.size));
    journal_entry_free(&entry);
    EVENT(JOURNAL_WRITTEN);
    end_turn();
}

static void start_from_journal(void)
{
    scheduler = scheduler_create(&(struct scheduler_options){.epoch = EPOCH,
                                                             .client_grace = CLIENT_GRACE,
                                                             .worker_grace = WORKER_GRACE,
                                                             .worker_loss_limit = WORKER_LOSS_LIMIT,
                                                             .has_journal = true});
    EVENT(JOURNAL_READ, .messages = bytes_span(&journal));
    EVENT(JOURNAL_OPENED);
    write_journal();
}

/* The journal does not have the arrival of W0 or CLIENT yet. */
static void start_with_a_new_client(void)
{
    journal.size = 0;
    now = SECOND;
    last_id = id_for(CLIENT, 0);
    start_from_journal();
    add_cpu_worker(W0);
    require(deliver_arrival(CLIENT, PROGRAM_CLIENT, "client"));
}

/*
 * Restarts the scheduler, and returns how long it then means to wait for the client, which stays
 * silent. W0 rejoins with the buffers in `held`, which has an id and a size for each.
 */
static uint64_t restart_and_measure_wait(struct numbers held)
{
    stop_scheduler();
    start_from_journal();
    uint64_t incarnation = scheduler_identity(scheduler).incarnation;
    EVENT(PEER_RECONNECTED, .peer = W0);
    FROM(W0, rejoin, .incarnation = incarnation);
    FROM(W0, join, .memory_limit = MEMORY_LIMIT);
    FROM(W0, held_buffers, .pairs = held);
    FROM(W0, caught_up, .incarnation = incarnation);
    end_turn();
    return scheduler_deadline(scheduler) - now;
}

START_TEST(a_client_uploads_nothing_until_a_restart_would_wait_for_it)
{
    FROM(CLIENT, put, .buffer = take_id(), .size = MIB);
    end_turn();
    assert_mail(&mail[CLIENT], upload, 0);
    ck_assert_int_eq(scheduler_journal_need(scheduler), WRITE_NOW);
    write_journal();
    ck_assert_uint_eq(TAKE(&mail[CLIENT], upload)->holder, W0);
}
END_TEST

START_TEST(a_silent_client_holds_a_restart_up_only_briefly)
{
    write_journal();
    ck_assert_uint_eq(restart_and_measure_wait(NO_NUMBERS), WORKER_GRACE);
}
END_TEST

START_TEST(a_silent_client_is_awaited_if_a_worker_has_an_upload_that_the_journal_lacks)
{
    write_journal();
    ck_assert_uint_eq(restart_and_measure_wait(NUMBERS(last_id + 1, MIB)), CLIENT_GRACE);
}
END_TEST

/* The journal lacks the release, so the buffer would seem lost to a restart that did not wait. */
START_TEST(a_silent_client_is_awaited_since_it_may_have_released_what_no_worker_has)
{
    FROM(CLIENT, put, .buffer = take_id(), .size = MIB, .has_copy = true);
    write_journal();
    FROM(CLIENT, release, .buffers = NUMBERS(last_id));
    end_turn();
    ck_assert_uint_eq(restart_and_measure_wait(NO_NUMBERS), CLIENT_GRACE);
}
END_TEST

START_TEST(a_client_keeps_its_copy_until_the_journal_knows_that_it_is_not_needed)
{
    FROM(CLIENT, put, .buffer = take_id(), .size = MIB, .has_copy = true);
    write_journal();
    FROM(CLIENT, release, .buffers = NUMBERS(last_id));
    end_turn();
    assert_mail(&mail[CLIENT], discard_copy, 0);
    write_journal();
    ck_assert_uint_eq(TAKE(&mail[CLIENT], discard_copy)->buffer, last_id);
}
END_TEST

START_TEST(output_of_a_step_that_a_job_does_not_have_is_dropped)
{
    FROM(CLIENT, job_spec, .name = "no steps");
    FROM(CLIENT, start_job, .request = take_id());
    write_journal();

    stop_scheduler();
    start_from_journal();
    uint64_t incarnation = scheduler_identity(scheduler).incarnation;
    uint64_t made_up_task = id_for(job_client_id(1), (uint64_t)1 << OUTPUT_BITS | 1000);
    EVENT(PEER_LEFT, .peer = CLIENT);
    EVENT(PEER_RECONNECTED, .peer = W0);
    FROM(W0, rejoin, .incarnation = incarnation);
    FROM(W0, join, .memory_limit = MEMORY_LIMIT);
    FROM(W0, running_attempt, .attempt = 7, .task = made_up_task, .output_count = 1);
    FROM(W0, caught_up, .incarnation = incarnation);
    end_turn();
    ck_assert_uint_eq(TAKE(&mail[W0], revoke)->attempt, 7);

    write_journal();
    size_t journal_size = journal.size;
    FROM(W0, printed, .attempt = 7, .text = {"stray", 5});
    write_journal();
    ck_assert_ptr_null(
        memmem(journal.data + journal_size, journal.size - journal_size, "stray", 5));
}
END_TEST

/* The worker rejoins with the GPU `device_id`. It has yet to say that it has caught up. */
static void rejoin_with_gpu(uint64_t worker, const char *device_id)
{
    EVENT(PEER_RECONNECTED, .peer = worker);
    FROM(worker, rejoin, .incarnation = scheduler_identity(scheduler).incarnation);
    FROM(worker, join, .memory_limit = MEMORY_LIMIT, .is_gpu = true, .device_id = device_id);
}

START_TEST(the_members_of_a_running_gang_are_told_again_to_keep_their_gpus_empty)
{
    const char *const devices[] = {"GPU-a", "GPU-b"};
    for (uint64_t worker = W1; worker <= W2; worker++)
        require(deliver_arrival(worker, PROGRAM_WORKER, worker_name(worker)));
    uint64_t command = define_function((struct msg_function){.name = "f", .language = "shell"});
    struct msg_needs needs = {.device = TREADLE_GPU_WORKER, .share = WHOLE_SHARE, .gpus = 2};
    uint64_t task = SUBMIT(.function = command, .needs = encode_needs(needs));
    write_journal();

    stop_scheduler();
    start_from_journal();
    rejoin_with_gpu(W0, "GPU-a");
    rejoin_with_gpu(W1, "GPU-b");
    rejoin_with_gpu(W2, "GPU-a"); /* it shares the leader's GPU, and was never a member */
    struct bytes args = {0};
    require(ENCODE(&args, command, .try = 1, .devices = {devices, COUNT_OF(devices)}));
    FROM(W0, running_attempt, .attempt = 7, .task = task, .output_count = 1,
         .args = bytes_span(&args));
    bytes_free(&args);
    EVENT(PEER_RECONNECTED, .peer = CLIENT);
    for (uint64_t peer = CLIENT; peer <= W2; peer++)
        FROM(peer, caught_up, .incarnation = scheduler_identity(scheduler).incarnation);
    end_turn();
    ck_assert_uint_eq(TAKE(&mail[W1], vacate)->attempt, 7);
    assert_mail(&mail[W0], vacate, 0);
    assert_mail(&mail[W2], vacate, 0);

    finish_attempt(W0, 7, 0, SECOND);
    assert_mail(&mail[W1], reoccupy, 1);
}
END_TEST

START_TEST(an_attempt_that_follows_a_revoked_one_is_revoked_too)
{
    require(deliver_arrival(W1, PROGRAM_WORKER, worker_name(W1)));
    uint64_t function = define_function((struct msg_function){.name = "f", .language = "c"});
    uint64_t producer = SUBMIT(.function = function);
    uint64_t consumer = SUBMIT(.function = function, .inputs = NUMBERS(producer));
    write_journal();

    stop_scheduler();
    start_from_journal();
    mail_discard_all(&mail[W0]);
    rejoin_with_gpu(W0, "GPU-a");
    FROM(W0, running_attempt, .attempt = 7, .task = producer, .output_count = 1);
    FROM(W0, running_attempt, .attempt = 8, .task = consumer, .output_count = 1);
    EVENT(PEER_RECONNECTED, .peer = W1);
    FROM(W1, output, .attempt = 6, .size = MIB);
    FROM(W1, ended, .attempt = 6, .task = producer);
    FROM(W1, rejoin, .incarnation = scheduler_identity(scheduler).incarnation);
    FROM(W1, join, .memory_limit = MEMORY_LIMIT);
    FROM(W1, held_buffers, .pairs = NUMBERS(producer, MIB));
    EVENT(PEER_RECONNECTED, .peer = CLIENT);
    for (uint64_t peer = CLIENT; peer <= W1; peer++)
        FROM(peer, caught_up, .incarnation = scheduler_identity(scheduler).incarnation);
    end_turn();
    ck_assert_uint_eq(TAKE(&mail[W0], revoke)->attempt, 7);
    ck_assert_uint_eq(TAKE(&mail[W0], revoke)->attempt, 8);
}
END_TEST

START_TEST(the_workers_that_a_task_has_brought_down_are_remembered)
{
    uint64_t task = SUBMIT(.function = define_function((struct msg_function){.name = "f"}));
    for (uint64_t worker = W0; worker < W2; worker++) {
        expect_assignment(worker, task);
        EVENT(PEER_DISCONNECTED, .peer = worker);
        now += WORKER_GRACE;
        end_turn();
        write_journal();

        stop_scheduler();
        start_from_journal();
        EVENT(PEER_RECONNECTED, .peer = CLIENT);
        FROM(CLIENT, caught_up, .incarnation = scheduler_identity(scheduler).incarnation);
        end_turn();
        add_cpu_worker(worker + 1);
    }
    expect_assignment(W2, task);
    EVENT(PEER_DISCONNECTED, .peer = W2);
    now += WORKER_GRACE;
    assert_contains(assert_failed(task, TREADLE_FAILED)->message, "(w0, w1, w2)");
}
END_TEST

/* A worker that was lost before the first restart might have run the call. */
START_TEST(a_call_fails_if_its_client_has_missed_an_earlier_recovery)
{
    write_journal();
    now += restart_and_measure_wait(NO_NUMBERS);
    end_turn();
    write_journal();
    restart_and_measure_wait(NO_NUMBERS);

    EVENT(PEER_RECONNECTED, .peer = CLIENT);
    uint64_t function = define_function((struct msg_function){.name = "f"});
    struct handle_header handle = {.actor = take_id()};
    FROM(CLIENT, start_actor, .actor = handle.actor, .handle = {&handle, sizeof handle});
    SUBMIT(.function = function, .actor = handle.actor, .is_life = true);
    uint64_t old_call = SUBMIT(.function = function, .actor = handle.actor);
    FROM(CLIENT, caught_up, .incarnation = scheduler_identity(scheduler).incarnation);
    assert_contains(assert_failed(old_call, TREADLE_LOST)->message, "the call may have run");

    mail_discard_all(&mail[CLIENT]);
    SUBMIT(.function = function, .actor = handle.actor);
    end_turn();
    assert_mail(&mail[CLIENT], failed, 0);
}
END_TEST

/* The handle's bytes are out, although the journal lacks the end of the actor's constructor. */
START_TEST(a_handle_can_be_attached_before_the_recovery_has_found_its_actor)
{
    uint64_t function = define_function((struct msg_function){.name = "f"});
    struct handle_header handle = {.actor = take_id()};
    FROM(CLIENT, start_actor, .actor = handle.actor, .handle = {&handle, sizeof handle});
    uint64_t life = SUBMIT(.function = function, .actor = handle.actor, .is_life = true);
    end_turn();
    write_journal();
    uint64_t attempt = expect_assignment(W0, life);
    stop_scheduler();
    start_from_journal();

    uint64_t incarnation = scheduler_identity(scheduler).incarnation;
    uint64_t attached = take_id();
    EVENT(PEER_RECONNECTED, .peer = CLIENT);
    FROM(CLIENT, attach, .request = attached, .handle = {&handle, sizeof handle});
    uint64_t call = SUBMIT(.function = function, .actor = attached);
    FROM(CLIENT, caught_up, .incarnation = incarnation);
    EVENT(PEER_RECONNECTED, .peer = W0);
    FROM(W0, rejoin, .incarnation = incarnation);
    FROM(W0, join, .memory_limit = MEMORY_LIMIT);
    FROM(W0, running_attempt, .attempt = attempt, .task = life, .output_count = 1, .life = life,
         .is_settled = true);
    FROM(W0, caught_up, .incarnation = incarnation);
    end_turn();

    assert_mail(&mail[CLIENT], failed, 0);
    assert_mail(&mail[CLIENT], ready, 2);
    expect_assignment(W0, call);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler recovery");
    add_tests(suite, "clients", start_with_a_new_client, stop_scheduler,
              TESTS(a_client_uploads_nothing_until_a_restart_would_wait_for_it,
                    a_silent_client_holds_a_restart_up_only_briefly,
                    a_silent_client_is_awaited_if_a_worker_has_an_upload_that_the_journal_lacks,
                    a_silent_client_is_awaited_since_it_may_have_released_what_no_worker_has,
                    a_client_keeps_its_copy_until_the_journal_knows_that_it_is_not_needed,
                    output_of_a_step_that_a_job_does_not_have_is_dropped,
                    the_members_of_a_running_gang_are_told_again_to_keep_their_gpus_empty,
                    an_attempt_that_follows_a_revoked_one_is_revoked_too,
                    the_workers_that_a_task_has_brought_down_are_remembered,
                    a_call_fails_if_its_client_has_missed_an_earlier_recovery,
                    a_handle_can_be_attached_before_the_recovery_has_found_its_actor));
    return suite;
}
