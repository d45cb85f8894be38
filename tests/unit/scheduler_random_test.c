/*
 * The scheduler's core against a model client and model workers that act at random. Workers read
 * their mail late, so what they say crosses revocations and drops.
 */
#include "tests/unit/scheduler_rig.h"

enum {
    STEP_COUNT = 2000,
    ID_LIMIT = 2 * STEP_COUNT + 8,
    MAX_INPUTS = 3
};

enum presence {
    ABSENT,
    FETCHING,
    PRESENT
};

struct job {
    uint64_t attempt, task, output_count, input_count, inputs[MAX_INPUTS];
    bool is_revoked;
};

/* Buffers and tasks are indexed by the local part of their ids. */
static struct model {
    uint64_t seed, next_peer;
    struct model_buffer {
        bool is_held, is_ready, has_failed, needs_gpu;
        uint64_t only_on, assigned_to, published_attempt;
    } buffers[ID_LIMIT];
    struct model_worker {
        bool is_away, has_function[2];
        uint8_t copies[ID_LIMIT];
        VEC(struct job) jobs;
        VEC(uint64_t) fetches;
    } workers[PEER_LIMIT];
    VEC(uint64_t) held;
} model;

static size_t ready_count, lost_count, late_count;

#define BUFFER(id) (&model.buffers[local_part_of_id(id)])
#define COPY(worker, id) (model.workers[worker].copies[local_part_of_id(id)])

static uint64_t below(uint64_t limit)
{
    return random_below(&model.seed, limit);
}

static bool has_gpu(uint64_t worker)
{
    return worker % 2 == 0;
}

/* 0 if all have gone. */
static uint64_t some_worker(void)
{
    uint64_t chosen = 0;
    for (uint64_t worker = W0, count = 0; worker < model.next_peer; worker++)
        if (!has_ended[worker] && below(++count) == 0)
            chosen = worker;
    return chosen;
}

static void add_next_worker(void)
{
    add_worker(model.next_peer, has_gpu(model.next_peer));
    model.next_peer++;
}

/* ---- Workers ---- */

static void start_fetch(uint64_t worker, uint64_t buffer)
{
    COPY(worker, buffer) = FETCHING;
    require(vec_push(&model.workers[worker].fetches, buffer));
}

static void on_assign(uint64_t worker, const struct msg_assign *assign)
{
    struct model_buffer *task = BUFFER(assign->task);
    require(model.workers[worker].has_function[task->needs_gpu]);
    require(!task->only_on || task->only_on == worker);
    require(!task->needs_gpu || has_gpu(worker));
    require(!task->assigned_to || has_ended[task->assigned_to]);
    task->assigned_to = worker;
    for (size_t i = 0; i < assign->last_uses.count; i++)
        require(!BUFFER(assign->inputs.items[assign->last_uses.items[i]])->is_held);

    struct job job = {assign->attempt, assign->task, assign->output_count,
                      .input_count = assign->inputs.count};
    for (size_t i = 0; i < job.input_count; i++)
        job.inputs[i] = assign->inputs.items[i];
    require(vec_push(&model.workers[worker].jobs, job));
}

static void on_revoke(uint64_t worker, uint64_t attempt)
{
    for (uint64_t i = 0; i <= local_part_of_id(last_id); i++)
        require(model.buffers[i].published_attempt != attempt);
    late_count++;
    vec_each(job, &model.workers[worker].jobs) {
        job->is_revoked |= job->attempt == attempt;
        late_count -= job->attempt == attempt;
    }
}

/* Each of these three is false if there was nothing to do. */

static bool read_one_message(uint64_t worker)
{
    const struct message *message = mail_take(&mail[worker], ANY_MESSAGE);
    if (!message)
        return false;
    if (message->type == MSG_assign)
        on_assign(worker, &message->assign);
    else if (message->type == MSG_revoke)
        on_revoke(worker, message->revoke.attempt);
    else if (message->type == MSG_function)
        model.workers[worker].has_function[message->function.needs_gpu] = true;
    else if (message->type == MSG_ready && message->ready.holder)
        start_fetch(worker, message->ready.buffer);
    else if (message->type == MSG_ready)
        COPY(worker, message->ready.buffer) = PRESENT;
    else if (message->type == MSG_drop)
        for (size_t i = 0; i < message->drop.buffers.count; i++)
            COPY(worker, message->drop.buffers.items[i]) = ABSENT;
    return true;
}

static bool end_one_fetch(uint64_t worker)
{
    struct model_worker *self = &model.workers[worker];
    if (self->fetches.count == 0)
        return false;
    uint64_t buffer = self->fetches.items[--self->fetches.count];
    if (COPY(worker, buffer) == FETCHING) {
        bool fails = below(30) == 0;
        COPY(worker, buffer) = fails ? ABSENT : PRESENT;
        SAY(worker, fetched, buffer, .status = fails ? TREADLE_NO_MEMORY : TREADLE_OK);
    }
    return true;
}

static bool can_end(uint64_t worker, const struct job *job)
{
    bool has_inputs = true;
    for (size_t i = 0; i < job->input_count; i++)
        has_inputs &= COPY(worker, job->inputs[i]) == PRESENT;
    return has_inputs || job->is_revoked;
}

/* An output's layout names its attempt, which shows whose result is published. */
static void succeed(uint64_t worker, const struct job *job)
{
    struct span tag = {&job->attempt, sizeof job->attempt};
    for (uint64_t i = 0; i < job->output_count; i++) {
        bool is_inline = below(4) == 0;
        COPY(worker, job->task + i) = PRESENT;
        SAY(worker, output, job->attempt, i, is_inline ? tag.size : MIB << below(12), tag,
            is_inline ? tag : (struct span){0});
    }
    SAY(worker, ended, job->attempt, .duration = below(MILLISECOND));
}

static bool end_one_job(uint64_t worker)
{
    struct model_worker *self = &model.workers[worker];
    vec_each(slot, &self->jobs) {
        if (!can_end(worker, slot))
            continue;
        struct job job = *slot;
        *slot = self->jobs.items[--self->jobs.count];
        if (job.is_revoked || below(40) == 0)
            SAY(worker, ended, job.attempt, .status = TREADLE_FAILED);
        else
            succeed(worker, &job);
        return true;
    }
    return false;
}

static bool work(uint64_t worker)
{
    bool progressed = false;
    for (int i = 0; i < 3; i++)
        progressed |= read_one_message(worker);
    progressed |= end_one_fetch(worker);
    progressed |= end_one_job(worker);
    return progressed;
}

static void set_away(uint64_t worker, bool is_away)
{
    model.workers[worker].is_away = is_away;
    happen(is_away ? PEER_DISCONNECTED : PEER_RECONNECTED, worker);
}

/* ---- The client ---- */

static void on_ready(const struct msg_ready *ready)
{
    struct model_buffer *buffer = BUFFER(ready->buffer);
    require(buffer->is_held && !buffer->is_ready && !buffer->has_failed);
    require(ready->value.size == ready->size || COPY(ready->holder, ready->buffer) == PRESENT);
    buffer->is_ready = true;
    if (ready->layout.size > 0)
        memcpy(&buffer->published_attempt, ready->layout.data, sizeof(uint64_t));
    ready_count++;
}

static void on_failed(const struct msg_failed *failed)
{
    struct model_buffer *buffer = BUFFER(failed->buffer);
    require(buffer->is_held && !buffer->has_failed);
    require(!buffer->is_ready || failed->status == TREADLE_LOST);
    buffer->has_failed = true;
    lost_count += buffer->is_ready;
}

static void read_client_mail(void)
{
    for (const struct message *message; (message = mail_take(&mail[CLIENT], ANY_MESSAGE));) {
        if (message->type == MSG_ready)
            on_ready(&message->ready);
        else if (message->type == MSG_failed)
            on_failed(&message->failed);
        else
            start_fetch(message->upload.holder, message->upload.buffer);
    }
}

static void hold(uint64_t id)
{
    BUFFER(id)->is_held = true;
    require(vec_push(&model.held, id));
}

static void release(size_t index)
{
    uint64_t id = model.held.items[index];
    model.held.items[index] = model.held.items[--model.held.count];
    BUFFER(id)->is_held = false;
    SAY(CLIENT, release, NUMBERS(id));
}

static void submit_at_random(uint64_t only_on)
{
    uint64_t inputs[MAX_INPUTS];
    size_t count = 0;
    for (uint64_t i = model.held.count ? below(MAX_INPUTS + 1) : 0; i > 0; i--) {
        uint64_t age = below(min_u64(model.held.count, 8));
        inputs[count] = model.held.items[model.held.count - 1 - age];
        count += !BUFFER(inputs[count])->has_failed || below(10) == 0; /* or soon all would fail */
    }
    bool needs_gpu = below(8) == 0;
    uint64_t task =
        SUBMIT(.function = needs_gpu ? gpu_function : function, .inputs = {inputs, count},
               .output_count = 1 + below(2), .worker = only_on ? name_of(only_on) : "");
    BUFFER(task)->needs_gpu = needs_gpu;
    BUFFER(task)->only_on = only_on;
    for (uint64_t id = task; id <= last_id; id++)
        hold(id);
}

static void put_at_random(uint64_t only_on)
{
    hold(++last_id);
    SAY(CLIENT, put, last_id, below(2) * MIB, .worker = only_on ? name_of(only_on) : "");
}

/* ---- A run ---- */

static void act_at_random(void)
{
    uint64_t worker = some_worker();
    uint64_t only_on = below(6) == 0 ? worker : 0;
    uint64_t dice = below(1000);
    if (dice < 130) {
        submit_at_random(only_on);
    } else if (dice < 150) {
        put_at_random(only_on);
    } else if (dice < 300) {
        if (model.held.count > 4)
            release(below(model.held.count));
    } else if (dice < 315) {
        SAY(CLIENT, cancel, last_id - below(8));
    } else if (dice < 320) {
        if (model.next_peer < PEER_LIMIT - 2)
            add_next_worker();
    } else if (dice < 550 || !worker) {
        now += below(dice < 325 ? WORKER_GRACE : MILLISECOND);
        end_turn();
    } else if (dice < 554) {
        happen(PEER_LEFT, worker);
    } else if (dice < 560 || model.workers[worker].is_away) {
        set_away(worker, dice < 990);
    } else {
        work(worker);
    }
    read_client_mail();
}

/* Time stands still, since no progress may depend on it. */
static void run_until_quiet(void)
{
    for (bool progressed = true; progressed;) {
        end_turn();
        read_client_mail();
        progressed = false;
        for (uint64_t worker = W0; worker < model.next_peer; worker++)
            progressed |= !has_ended[worker] && work(worker);
        read_client_mail();
    }
}

static void run(uint64_t seed)
{
    model = (struct model){.seed = seed, .next_peer = W0};
    start_scheduler();
    for (int i = 0; i < 3; i++)
        add_next_worker();
    for (int i = 0; i < STEP_COUNT; i++)
        act_at_random();

    add_next_worker();
    add_next_worker(); /* one of the two has a GPU */
    for (uint64_t worker = W0; worker < model.next_peer; worker++)
        if (!has_ended[worker])
            set_away(worker, false);
    run_until_quiet();
    while (model.held.count > 0) {
        uint64_t id = model.held.items[0];
        if (!BUFFER(id)->is_ready && !BUFFER(id)->has_failed)
            ck_abort_msg("seed %lu: buffer %lu never ends", seed, local_part_of_id(id));
        release(0);
    }

    run_until_quiet();
    assert_nothing_is_left();
    require(scheduler_deadline(scheduler) == NEVER);
    for (uint64_t worker = W0; worker < model.next_peer; worker++) {
        for (size_t i = 0; i < ID_LIMIT; i++)
            require(has_ended[worker] || COPY(worker, i) == ABSENT);
        vec_free(&model.workers[worker].jobs);
        vec_free(&model.workers[worker].fetches);
    }
    vec_free(&model.held);
    stop_scheduler();
}

START_TEST(every_held_buffer_ends_and_nothing_is_left)
{
    for (uint64_t seed = 1; seed <= 150; seed++)
        run(seed);

    /* The runs must reach the cases that they are for. */
    ck_assert_uint_gt(ready_count, 3000);
    ck_assert_uint_gt(lost_count, 100);
    ck_assert_uint_gt(late_count, 20);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("scheduler_random", TESTS(every_held_buffer_ends_and_nothing_is_left));
}
