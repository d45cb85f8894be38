/*
 * Stands for the `treadle` command. It submits its graph as a job, with a stage of one step for
 * each plan. It polls the job until the job ends, and may cancel it on the way. It then reruns the
 * job once, polls it to its end again, and leaves.
 *
 * Whenever the job ends, it checks each step's state against the step's plan. It also checks that
 * no request is refused without cause, and that the scheduler never forgets a job that it accepted.
 */
#include "tests/simulator/job_client.h"

#include "common/base/must.h"
#include "proto/messages/step_state.h"
#include "tests/simulator/blame_checks.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/world.h"

/* The interval between polls grows, and no job that makes progress lets it get this far. */
#define STUCK_POLL_INTERVAL (86400 * SECOND * 30)

/* A step does not read this one of its plan's inputs. It only comes `after` the input's stage. */
enum {
    ORDERING_INPUT = 1
};

struct job_client {
    struct sim_peer peer;
    const struct graph *graph;
    uint64_t job; /* 0 until the scheduler has accepted it */
    bool has_cancelled, has_rerun, is_done;

    uint64_t request;               /* the id of the latest request */
    enum message_type request_type; /* MSG_unknown while the client waits for its next poll */
    uint64_t poll_interval;         /* grows with each poll */

    enum step_state *step_states; /* by step, which is also by plan */
    uint64_t last_version;        /* of the steps that have been listed */
    bool has_job_ended;           /* according to the latest reply */
};

/* Returns the index of the plan that makes a buffer, which is also that of its stage and step. */
static uint64_t producer_of(const struct graph *graph, uint32_t buffer)
{
    return graph_producer(graph, buffer) - graph->plans.items;
}

/* ---- The job spec ---- */

static void queue_stage(struct job_client *client, const struct plan *plan)
{
    uint64_t earlier_stage = 0;
    struct numbers after = {&earlier_stage, 0};
    if (plan->inputs.count > ORDERING_INPUT) {
        earlier_stage = producer_of(client->graph, plan->inputs.items[ORDERING_INPUT]);
        after.count = 1;
    }
    planned_task_queue_stage(&client->peer, client->graph, plan, after);
}

static void queue_step(struct job_client *client, const struct plan *plan)
{
    uint64_t *inputs = must_alloc(plan->inputs.count * sizeof *inputs);
    size_t count = 0;
    for (size_t i = 0; i < plan->inputs.count; i++)
        if (i != ORDERING_INPUT)
            inputs[count++] = plan->inputs.items[i];
    QUEUE(&client->peer, step, .inputs = {inputs, count});
    free(inputs);
}

/* ---- Requests, of which there is one at a time ---- */

static void send_request(struct job_client *client, enum message_type type)
{
    struct sim_peer *peer = &client->peer;
    client->request++;
    client->request_type = type;
    switch (type) {
    case MSG_start_job:
        QUEUE(peer, start_job, .request = client->request);
        break;
    case MSG_cancel_job:
        QUEUE(peer, cancel_job, .request = client->request, .job = client->job);
        break;
    case MSG_rerun_job:
        QUEUE(peer, rerun_job, .request = client->request, .job = client->job);
        break;
    case MSG_list_steps:
        QUEUE(peer, list_steps, .request = client->request, .job = client->job,
              .since = client->last_version);
        break;
    default:
        world_fail(peer->world, "a job's client has no request of type %d", type);
    }
    sim_peer_flush(peer);
}

static void on_poll_due(void *subject, struct span data)
{
    (void)data;
    struct job_client *client = subject;
    bool may_cancel = client->graph->leaves_after > 0 && !client->has_cancelled;
    if (may_cancel && world_draw_chance(client->peer.world, 300)) {
        client->has_cancelled = true;
        send_request(client, MSG_cancel_job);
    } else {
        send_request(client, MSG_list_steps);
    }
}

static void leave_cluster(struct job_client *client)
{
    client->is_done = true;
    sim_peer_leave(&client->peer, DEPARTURE_GRACEFUL);
}

/* ---- Checking a job that has ended ---- */

static bool have_producers_succeeded(const struct job_client *client, const struct plan *plan)
{
    vec_each(input, &plan->inputs)
        if (client->step_states[producer_of(client->graph, *input)] != STEP_SUCCEEDED)
            return false;
    return true;
}

static bool may_end_as(const struct job_client *client, const struct plan *plan,
                       enum step_state state)
{
    const struct world *world = client->peer.world;
    switch (state) {
    case STEP_SUCCEEDED:
        /*
         * A producer may run again, and then fail after this step has succeeded. That happens in a
         * rerun, and if both its worker and the scheduler are lost before the journal has its end.
         */
        if (plan_must_fail(plan))
            return false;
        return have_producers_succeeded(client, plan) || client->has_rerun ||
               (world->summary.restarts > 0 && world->summary.lost_workers > 0);
    case STEP_FAILED:
        if (plan_must_fail(plan) || plan->is_flaky || plan->is_oversized ||
            world_may_lack_memory(world))
            return true;
        if (world->scenario->broken_worker || blame_checks_may_blame_innocent(world))
            return true;
        return plan->runs_once && world->may_lose_data;
    case STEP_SKIPPED:
        return !have_producers_succeeded(client, plan);
    case STEP_CANCELLED:
        return client->has_cancelled;
    default:
        return false;
    }
}

static void on_job_ended(struct job_client *client)
{
    for (size_t step = 0; step < client->graph->plans.count; step++) {
        enum step_state state = client->step_states[step];
        EXPECT(client->peer.world, may_end_as(client, &client->graph->plans.items[step], state),
               "step %zu of job %lu has ended as %d", step, client->job, state);
    }
    if (client->has_rerun) {
        leave_cluster(client);
    } else {
        client->has_rerun = true;
        send_request(client, MSG_rerun_job);
    }
}

/* ---- Replies ---- */

static bool handle_reply_part(void *context, const struct message *message, struct error *err)
{
    struct job_client *client = context;
    if (message->type == MSG_job_info) {
        const uint64_t *counts = message->job_info.counts.items;
        client->job = message->job_info.job;
        client->has_job_ended = counts[STEP_WAITING] + counts[STEP_RUNNING] == 0;
    } else if (message->type == MSG_step_info) {
        client->step_states[message->step_info.step] = message->step_info.state;
        client->last_version = message->step_info.version;
    } else {
        return message_unexpected(message, err);
    }
    return true;
}

static void on_reply(struct job_client *client, struct span reply)
{
    struct world *world = client->peer.world;
    client->has_job_ended = false;
    world_each_inner_message(world, reply, handle_reply_part, client);

    /* Only a listing brings the steps' states up to date. */
    if (client->has_job_ended && client->request_type == MSG_list_steps) {
        on_job_ended(client);
        return;
    }
    client->request_type = MSG_unknown;
    client->poll_interval += client->poll_interval / 2;
    EXPECT(world, client->poll_interval < STUCK_POLL_INTERVAL, "job %lu is stuck", client->job);
    world_schedule(world, client->poll_interval, on_poll_due, client, NO_BYTES);
}

static void on_refusal(struct job_client *client, const struct msg_failed *failed)
{
    const struct world *world = client->peer.world;

    /* A rerun that is asked for again after a restart may find the job already running. */
    bool may_be_repeat = client->request_type == MSG_rerun_job && world->summary.restarts > 0;
    EXPECT(world, may_be_repeat || world->scenario->journal_outages > 0,
           "a job's request has failed: %s", failed->message);
    if (!client->job) {
        leave_cluster(client);
        return;
    }
    EXPECT(world, failed->status != TREADLE_NOT_FOUND, "job %lu has been lost", client->job);
    send_request(client, MSG_list_steps);
}

/* ---- The session ---- */

static bool handle_message(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct job_client *client = context;
    if (message->type == MSG_ready && message->ready.buffer == client->request)
        on_reply(client, message->ready.value);
    else if (message->type == MSG_failed && message->failed.buffer == client->request)
        on_refusal(client, &message->failed);
    return true;
}

static void on_messages(struct sim_peer *peer, struct span messages)
{
    struct job_client *client = CONTAINER_OF(peer, struct job_client, peer);
    world_each_message(peer->world, messages, handle_message, client);
}

/* The reply to the latest request may have been lost, so the client asks again. */
static void on_scheduler_restart(struct sim_peer *peer, uint64_t incarnation)
{
    struct job_client *client = CONTAINER_OF(peer, struct job_client, peer);
    QUEUE(peer, caught_up, .incarnation = incarnation);
    if (client->request_type != MSG_unknown)
        send_request(client, client->request_type);
    sim_peer_flush(peer);
}

static void finish_client(struct sim_peer *peer)
{
    struct job_client *client = CONTAINER_OF(peer, struct job_client, peer);
    EXPECT(peer->world, client->is_done, "job %lu has never ended", client->job);
    free(client->step_states);
    free(client);
}

void job_client_start(struct world *world, const struct graph *graph)
{
    struct job_client *client = NEW(struct job_client);
    *client = (struct job_client){
        .peer = {.on_messages = on_messages,
                 .on_scheduler_restart = on_scheduler_restart,
                 .finish = finish_client},
        .graph = graph,
        .poll_interval = MILLISECOND,
        .step_states = must_alloc(graph->plans.count * sizeof(enum step_state)),
    };
    sim_peer_join(world, &client->peer, PROGRAM_CLIENT, "treadle");

    planned_task_define_functions(&client->peer.outbox, client->peer.id);
    QUEUE(&client->peer, job_spec, .name = "job");
    vec_each(plan, &graph->plans) {
        queue_stage(client, plan);
        queue_step(client, plan);
    }
    send_request(client, MSG_start_job);
}
