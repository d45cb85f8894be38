/* Tests how the scheduler's core forms gangs, which are the workers of a task with several GPUs. */
#include "tests/unit/scheduler_hosts_rig.h"

static void add_gpu_on_host(uint64_t worker, const char *host_name, const char *device_id)
{
    add_worker_with(worker,
                    (struct msg_join){.is_gpu = true, .host = host_name, .device_id = device_id});
}

static uint64_t submit_for_two_gpus(void)
{
    struct msg_needs needs = {.device = TREADLE_GPU_WORKER, .share = WHOLE_SHARE, .gpus = 2};
    return SUBMIT(.needs = encode_needs(needs));
}

/* Ends the turn, and has the worker answer the `vacate` that it has been sent. */
static void answer_vacate(uint64_t worker)
{
    end_turn();
    FROM(worker, vacate, .attempt = TAKE(&mail[worker], vacate)->attempt);
}

START_TEST(a_gang_needs_different_gpus_of_one_host)
{
    add_gpu_on_host(W0, "one", "GPU-a");
    add_gpu_on_host(W1, "one", "GPU-a");
    add_gpu_on_host(W2, "two", "GPU-b");
    submit_for_two_gpus();
    assert_nothing_assigned();
    assert_mail(&mail[W2], assign, 0);
}
END_TEST

START_TEST(a_gang_waits_for_its_members_and_keeps_them_idle)
{
    add_gpu_on_host(W0, "one", "GPU-a");
    add_gpu_on_host(W1, "one", "GPU-b");
    uint64_t earlier = expect_assignment(W1, SUBMIT(.needs = only_on(W1)));
    uint64_t gang = submit_for_two_gpus();
    assert_nothing_assigned();
    uint64_t later = SUBMIT(.needs = only_on(W1));
    assert_nothing_assigned();

    assert_mail(&mail[W1], vacate, 0);
    finish_attempt(W1, earlier, 0, SECOND);
    answer_vacate(W1);
    uint64_t attempt = expect_assignment(W0, gang);
    assert_nothing_assigned();
    finish_attempt(W0, attempt, 0, SECOND);
    expect_assignment(W1, later);
}
END_TEST

START_TEST(a_gang_forms_anew_if_a_member_leaves_while_it_waits)
{
    add_gpu_on_host(W0, "one", "GPU-a");
    add_gpu_on_host(W1, "one", "GPU-b");
    expect_assignment(W1, SUBMIT(.needs = only_on(W1)));
    uint64_t gang = submit_for_two_gpus();
    assert_nothing_assigned();
    assert_explanation(gang, "waits for 2 GPUs of one host to come free; it has a reservation");

    EVENT(PEER_LEFT, .peer = W1);
    assert_nothing_assigned();
    assert_explanation(gang, "2 GPUs of one model on one host; the most that are to be had is 1");

    add_gpu_on_host(W2, "one", "GPU-c");
    answer_vacate(W2);
    expect_assignment(W0, gang);
}
END_TEST

START_TEST(a_gang_frees_its_members_if_its_leader_leaves)
{
    add_gpu_on_host(W0, "one", "GPU-a");
    add_gpu_on_host(W1, "one", "GPU-b");
    uint64_t gang = submit_for_two_gpus();
    answer_vacate(W1);
    expect_assignment(W0, gang);
    uint64_t later = SUBMIT(.needs = only_on(W1));
    assert_nothing_assigned();

    EVENT(PEER_LEFT, .peer = W0);
    assert_mail(&mail[W1], reoccupy, 1);
    expect_assignment(W1, later);
}
END_TEST

START_TEST(a_gang_that_is_cancelled_while_it_waits_is_never_sent)
{
    add_gpu_on_host(W0, "one", "GPU-a");
    add_gpu_on_host(W1, "one", "GPU-b");
    expect_assignment(W1, SUBMIT(.needs = only_on(W1)));
    uint64_t gang = submit_for_two_gpus();
    assert_nothing_assigned();

    FROM(CLIENT, cancel, .buffer = gang);
    assert_failed(gang, TREADLE_CANCELLED);
    expect_assignment(W0, SUBMIT(.needs = only_on(W0)));
    assert_mail(&mail[W1], vacate, 0);
    assert_mail(&mail[W1], reoccupy, 0);
}
END_TEST

START_TEST(a_gang_forms_when_a_member_arrives_that_could_not_lead_it)
{
    struct texts licence = {(const char *[]){"licence"}, 1};
    add_worker_with(
        W0, (struct msg_join){
                .is_gpu = true, .device_id = "GPU-a", .resources = licence, .amounts = NUMBERS(1)});
    SUBMIT(.needs = encode_needs(
               (struct msg_needs){.gpus = 2, .resources = licence, .amounts = NUMBERS(1)}));
    assert_nothing_assigned();
    add_gpu_on_host(W1, "", "GPU-b");
    end_turn();
    assert_mail(&mail[W1], vacate, 1);
}
END_TEST

/* ---- Choosing the members ---- */

static const char *const gpu_ids[] = {"GPU-0", "GPU-1", "GPU-2", "GPU-3"};

/* `distances` are to each of gpu_ids. */
static void add_gpu_of_model(uint64_t worker, const char *model, struct numbers distances)
{
    ADD_GPU(worker, .device = model, .device_id = gpu_ids[worker - W0],
            .neighbours = {gpu_ids, distances.count}, .distances = distances);
}

static void add_equal_gpus(size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_gpu_of_model(W0 + i, "X", (struct numbers){0});
}

/* Checks that the gang takes these two workers, whichever leads it. */
static void expect_gang_on(uint64_t gang, uint64_t one, uint64_t other)
{
    end_turn();
    bool does_one_lead = mail_count(&mail[other], MSG_vacate) > 0;
    answer_vacate(does_one_lead ? other : one);
    expect_assignment(does_one_lead ? one : other, gang);
}

START_TEST(a_gang_takes_the_gpus_that_come_free_first)
{
    add_equal_gpus(4);
    uint64_t running[4];
    for (uint64_t worker = W0; worker <= W3; worker++)
        running[worker - W0] = expect_assignment(worker, SUBMIT(.needs = only_on(worker)));
    uint64_t gang = submit_for_two_gpus();
    uint64_t untried = define_function((struct msg_function){.name = "untried"});
    for (int i = 0; i < 4; i++)
        SUBMIT(.function = untried);
    finish_attempt(W3, running[3], 0, SECOND);
    ck_assert_uint_eq(count_assigned(W3), 0);
    finish_attempt(W2, running[2], 0, SECOND);
    expect_gang_on(gang, W2, W3);

    finish_attempt(W1, running[1], 0, SECOND);
    ck_assert_uint_gt(count_assigned(W1), 0);
}
END_TEST

START_TEST(a_gang_has_one_model_and_leaves_the_others_to_other_tasks)
{
    add_gpu_of_model(W0, "Small", (struct numbers){0});
    add_gpu_of_model(W1, "Big", (struct numbers){0});
    add_gpu_of_model(W2, "Big", (struct numbers){0});
    uint64_t running = expect_assignment(W2, SUBMIT(.needs = only_on(W2)));
    uint64_t gang = submit_for_two_gpus();
    assert_nothing_assigned();
    expect_assignment(W0, SUBMIT());
    finish_attempt(W2, running, 0, SECOND);
    expect_gang_on(gang, W1, W2);
}
END_TEST

START_TEST(a_gang_that_names_its_workers_may_mix_models)
{
    add_gpu_of_model(W0, "Small", (struct numbers){0});
    add_gpu_of_model(W1, "Big", (struct numbers){0});
    assert_explanation(submit_for_two_gpus(), "2 GPUs of one model");
    const char *names[] = {"w0", "w1"};
    expect_gang_on(SUBMIT(.needs = NEEDS(.gpus = 2, .workers = {names, 2})), W0, W1);
}
END_TEST

START_TEST(a_gang_takes_the_best_connected_of_the_idle_gpus)
{
    add_gpu_of_model(W0, "X", NUMBERS(0, 5, 5, 2));
    add_gpu_of_model(W1, "X", NUMBERS(5, 0, 1, 5));
    add_gpu_of_model(W2, "X", NUMBERS(5, 1, 0, 5));
    add_gpu_of_model(W3, "X", NUMBERS(2, 5, 5, 0));
    expect_gang_on(submit_for_two_gpus(), W1, W2);
    expect_gang_on(submit_for_two_gpus(), W0, W3);
}
END_TEST

START_TEST(a_brief_task_fills_a_gpu_that_waits_for_the_rest_of_a_gang)
{
    add_equal_gpus(2);
    uint64_t slow = define_function((struct msg_function){.name = "slow"});
    SUBMIT(.function = slow, .needs = only_on(W1));
    finish_next(W1, 0, 60 * SECOND);
    expect_assignment(W1, SUBMIT(.function = slow, .needs = only_on(W1)));
    submit_for_two_gpus();
    SUBMIT(.time_limit = 90 * SECOND);
    assert_nothing_assigned();
    expect_assignment(W0, SUBMIT(.time_limit = 30 * SECOND, .needs = only_on(W0)));
}
END_TEST

START_TEST(cpu_tasks_run_beside_a_gang_and_do_not_hold_it_up)
{
    add_equal_gpus(2);
    const char *name = "w1";
    expect_assignment(W1, SUBMIT(.needs = ON_CPU(.workers = {&name, 1})));
    expect_gang_on(submit_for_two_gpus(), W0, W1);
    expect_assignment(W1, SUBMIT(.needs = ON_CPU(.workers = {&name, 1}), .runs_once = true));
}
END_TEST

/* ---- Waiting for the members' GPUs ---- */

/* Starts a gang of W0, which leads it, and W1. Returns its task, which waits for W1's answer. */
static uint64_t start_vacating(uint64_t *attempt)
{
    add_gpu_on_host(W0, "one", "GPU-a");
    add_gpu_on_host(W1, "one", "GPU-b");
    uint64_t gang = submit_for_two_gpus();
    assert_nothing_assigned();
    *attempt = TAKE(&mail[W1], vacate)->attempt;
    return gang;
}

START_TEST(a_gang_is_sent_only_once_its_members_have_emptied_their_gpus)
{
    uint64_t attempt;
    uint64_t gang = start_vacating(&attempt);
    assert_explanation(gang, "waits for worker w1 to empty its GPU");
    EVENT(PEER_DISCONNECTED, .peer = W1);
    assert_nothing_assigned();
    assert_explanation(gang, "waits for the GPU of worker w1, which has disconnected");

    EVENT(PEER_RECONNECTED, .peer = W1);
    FROM(W1, vacate, .attempt = attempt);
    ck_assert_uint_eq(expect_assignment(W0, gang), attempt);
    assert_mail(&mail[W0], vacate, 0);
    assert_mail(&mail[W1], vacate, 0);
    assert_mail(&mail[W1], reoccupy, 0);

    finish_attempt(W0, attempt, 0, SECOND);
    assert_mail(&mail[W0], reoccupy, 0);
    assert_mail(&mail[W1], reoccupy, 1);
}
END_TEST

START_TEST(an_answer_for_an_earlier_gang_does_not_count)
{
    uint64_t earlier;
    uint64_t cancelled = start_vacating(&earlier);
    FROM(CLIENT, cancel, .buffer = cancelled);
    end_turn();
    assert_mail(&mail[W1], reoccupy, 1);
    FROM(W1, vacate, .attempt = earlier);

    uint64_t gang = submit_for_two_gpus();
    end_turn();
    FROM(W1, vacate, .attempt = earlier);
    assert_nothing_assigned();
    answer_vacate(W1);
    expect_assignment(W0, gang);
}
END_TEST

START_TEST(a_gang_gives_up_a_member_that_drains_before_it_answers)
{
    uint64_t attempt;
    uint64_t gang = start_vacating(&attempt);
    FROM(W1, drain, );
    FROM(W1, vacate, .attempt = attempt);
    assert_nothing_assigned();
    assert_mail(&mail[W1], reoccupy, 1);
    assert_explanation(gang, "the most that are to be had is 1");
}
END_TEST

START_TEST(a_gang_does_not_wait_for_the_answer_of_a_member_that_has_left)
{
    uint64_t attempt;
    start_vacating(&attempt);
    uint64_t later = SUBMIT(.needs = only_on(W0));
    assert_nothing_assigned();
    EVENT(PEER_LEFT, .peer = W1);
    expect_assignment(W0, later);
}
END_TEST

/* ---- Commands that take less ---- */

static bool is_told_to_share(uint64_t share)
{
    uint64_t function = define_function((struct msg_function){.name = "f", .language = "shell"});
    SUBMIT(.function = function, .needs = encode_needs((struct msg_needs){.share = share}));
    end_turn();
    const struct msg_assign *assign = TAKE(&mail[W0], assign);
    struct span args = assign->args;
    struct decoder decoder = {0};
    struct message message;
    require(message_decode(&decoder, &args, &message, &err));
    decoder_free(&decoder);
    finish_attempt(W0, assign->attempt, 0, SECOND);
    return message.command.is_sharing;
}

START_TEST(a_command_is_told_whether_it_shares_its_gpu)
{
    add_gpu_worker(W0);
    ck_assert(is_told_to_share(WHOLE_SHARE / 2));
    ck_assert(!is_told_to_share(WHOLE_SHARE));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler gangs");
    add_tests(suite, "gangs", start_scheduler, stop_scheduler,
              TESTS(a_gang_needs_different_gpus_of_one_host,
                    a_gang_waits_for_its_members_and_keeps_them_idle,
                    a_gang_forms_anew_if_a_member_leaves_while_it_waits,
                    a_gang_frees_its_members_if_its_leader_leaves,
                    a_gang_that_is_cancelled_while_it_waits_is_never_sent,
                    a_gang_forms_when_a_member_arrives_that_could_not_lead_it,
                    a_gang_takes_the_gpus_that_come_free_first,
                    a_gang_has_one_model_and_leaves_the_others_to_other_tasks,
                    a_gang_that_names_its_workers_may_mix_models,
                    a_gang_takes_the_best_connected_of_the_idle_gpus,
                    a_brief_task_fills_a_gpu_that_waits_for_the_rest_of_a_gang,
                    cpu_tasks_run_beside_a_gang_and_do_not_hold_it_up,
                    a_gang_is_sent_only_once_its_members_have_emptied_their_gpus,
                    an_answer_for_an_earlier_gang_does_not_count,
                    a_gang_gives_up_a_member_that_drains_before_it_answers,
                    a_gang_does_not_wait_for_the_answer_of_a_member_that_has_left,
                    a_command_is_told_whether_it_shares_its_gpu));
    return suite;
}
