/*
 * Stands for a user who submits a task again as soon as it has ended, so that one task of each plan
 * is always open. A plan may read the output of the plan before it, and the two are then submitted
 * together. One client may have all the plans. Or each plan has a *visitor*: a client that runs it
 * once, and then leaves its place to a new client. A client that submits a job does the same.
 *
 * It checks that each task ends as planned, and tells progress_checks.c which tasks are open.
 */
#include "tests/simulator/load_client.h"

#include "common/base/must.h"
#include "proto/messages/ids.h"
#include "proto/messages/step_state.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/progress_checks.h"
#include "tests/simulator/shell_executor.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/world.h"

#define POLL_INTERVAL (250 * MILLISECOND)

/* What the client knows of one of its plans. */
struct slot {
    uint64_t task;  /* the id of the latest */
    uint32_t round; /* of that task, counted from 1 */
    bool is_open;
};

/* Which part of a load a client runs. */
struct assignment {
    const struct graph *graph;
    const struct plan *plans;
    size_t count;
    uint32_t rounds_done; /* by the clients that have had these plans before */
};

struct load_client {
    struct sim_peer peer;
    struct assignment part;
    struct slot *slots; /* by plan */
    size_t open_count;
    uint64_t last_id;

    uint64_t job;     /* 0 until the scheduler has accepted it */
    uint64_t request; /* about the job, which is yet to be answered; or 0 */
};

static void start_client(struct world *world, struct assignment part);

static bool runs_only_once(const struct load_client *client)
{
    return client->part.graph->has_visitors || client->part.graph->is_job;
}

/* An endless load stops when the others have ended, so that the simulation can end. */
static bool has_more_rounds(const struct load_client *client, uint32_t rounds_done)
{
    uint32_t rounds = client->part.graph->rounds;
    return rounds == ENDLESS ? client->peer.world->finite_runs_left > 0 : rounds_done < rounds;
}

static bool has_reader(const struct load_client *client, size_t index)
{
    return index + 1 < client->part.count && client->part.plans[index + 1].inputs.count > 0;
}

static void open_slot(struct load_client *client, size_t index)
{
    client->slots[index].round++;
    client->slots[index].is_open = true;
    client->open_count++;
    progress_checks_open(client->peer.world, client->part.graph, &client->part.plans[index]);
}

static void close_slot(struct load_client *client, size_t index)
{
    struct world *world = client->peer.world;
    const struct graph *graph = client->part.graph;
    client->slots[index].is_open = false;
    client->open_count--;
    progress_checks_close(world, &client->part.plans[index]);
    if (graph->rounds != ENDLESS)
        world->finite_runs_left--;
    if (graph->delay > 0)
        world->summary.delayed_client_wait = world->now - START_TIME - graph->delay;
}

static void leave_if_done(struct load_client *client)
{
    if (client->open_count > 0)
        return;
    sim_peer_leave(&client->peer, DEPARTURE_GRACEFUL);
    struct assignment next = client->part;
    next.rounds_done++;
    if (runs_only_once(client) && has_more_rounds(client, next.rounds_done))
        start_client(client->peer.world, next);
}

/* ---- Tasks and commands ---- */

static void queue_task(struct load_client *client, size_t index)
{
    const struct plan *plan = &client->part.plans[index];
    uint64_t id = client->slots[index].task;
    uint64_t first_id = id - plan->first_output; /* which the executor counts this chain's from */
    uint64_t input = id - 1;
    struct planned_task_args args =
        planned_task_args_for(client->peer.world->scenario, client->part.graph, plan, first_id);

    struct bytes needs = {0};
    struct msg_submit submit = planned_task_submit(plan, &needs);
    submit.task = id;
    submit.function = planned_task_function_id(client->peer.id, plan->function);
    submit.inputs = (struct numbers){&input, plan->inputs.count};
    submit.args = BYTES_OF(args);
    must(message_encode(&client->peer.outbox, MSG_submit, &submit));
    bytes_free(&needs);
}

static void submit(struct load_client *client, size_t index)
{
    open_slot(client, index);
    client->slots[index].task = ++client->last_id;
    if (client->part.graph->has_commands)
        shell_executor_queue_command(&client->peer, client->last_id, id_for(client->peer.id, 1),
                                     &client->part.plans[index]);
    else
        queue_task(client, index);
}

/* Releases the tasks of the chain that ends with that plan, and may submit them again. */
static void end_chain(struct load_client *client, size_t last)
{
    size_t first = last - client->part.plans[last].inputs.count;
    bool goes_on = !runs_only_once(client) && has_more_rounds(client, client->slots[last].round);
    for (size_t i = first; i <= last; i++) {
        QUEUE(&client->peer, release, .buffers = {&client->slots[i].task, 1});
        if (goes_on)
            submit(client, i);
    }
}

/* A restarted scheduler may repeat an outcome. */
static void on_task_ended(struct load_client *client, uint64_t id, bool has_failed)
{
    for (size_t i = 0; i < client->part.count; i++) {
        if (client->slots[i].task != id || !client->slots[i].is_open)
            continue;
        EXPECT(client->peer.world, has_failed == client->part.plans[i].fails,
               "%lx has %s, against its plan", id, has_failed ? "failed" : "succeeded");
        close_slot(client, i);
        if (!has_reader(client, i))
            end_chain(client, i);
    }
}

/* ---- Jobs ---- */

static void send_job_request(struct load_client *client)
{
    client->request = ++client->last_id;
    if (client->job)
        QUEUE(&client->peer, list_steps, .request = client->request, .job = client->job);
    else
        QUEUE(&client->peer, start_job, .request = client->request);
    sim_peer_flush(&client->peer);
}

static void submit_job(struct load_client *client)
{
    QUEUE(&client->peer, job_spec, .name = "load");
    for (size_t i = 0; i < client->part.count; i++) {
        open_slot(client, i);
        planned_task_queue_stage(&client->peer, client->part.graph, &client->part.plans[i],
                                 (struct numbers){0});
        QUEUE(&client->peer, step, );
    }
    send_job_request(client);
}

static void on_poll_due(void *client, struct span data)
{
    (void)data;
    send_job_request(client);
}

static bool handle_reply_part(void *context, const struct message *message, struct error *err)
{
    struct load_client *client = context;
    if (message->type == MSG_job_info) {
        client->job = message->job_info.job;
        return true;
    }
    if (message->type != MSG_step_info)
        return message_unexpected(message, err);

    const struct msg_step_info *info = &message->step_info;
    if (info->state == STEP_WAITING || info->state == STEP_RUNNING)
        return true;
    EXPECT(client->peer.world, info->state == STEP_SUCCEEDED,
           "step %lu of job %lu has ended as %lu", info->step, client->job, info->state);
    if (client->slots[info->step].is_open)
        close_slot(client, info->step);
    return true;
}

static void on_job_reply(struct load_client *client, struct span reply)
{
    struct world *world = client->peer.world;
    client->request = 0;
    world_each_inner_message(world, reply, handle_reply_part, client);
    if (client->open_count > 0)
        world_schedule(world, POLL_INTERVAL, on_poll_due, client, NO_BYTES);
}

/* ---- The session ---- */

static bool handle_message(void *context, const struct message *message, struct error *err)
{
    struct load_client *client = context;
    switch (message->type) {
    case MSG_ready:
        if (message->ready.buffer == client->request)
            on_job_reply(client, message->ready.value);
        else
            on_task_ended(client, message->ready.buffer, /* has_failed */ false);
        return true;
    case MSG_failed:
        on_task_ended(client, message->failed.buffer, /* has_failed */ true);
        return true;
    case MSG_unmet_needs:
        return true;
    default:
        return message_unexpected(message, err);
    }
}

static void on_messages(struct sim_peer *peer, struct span messages)
{
    struct load_client *client = CONTAINER_OF(peer, struct load_client, peer);
    world_each_message(peer->world, messages, handle_message, client);
    sim_peer_flush(peer);
    leave_if_done(client);
}

/* The reply to a request may have been lost, so the client asks again. */
static void on_scheduler_restart(struct sim_peer *peer, uint64_t incarnation)
{
    struct load_client *client = CONTAINER_OF(peer, struct load_client, peer);
    QUEUE(peer, caught_up, .incarnation = incarnation);
    if (client->request)
        send_job_request(client);
    sim_peer_flush(peer);
}

static void finish_client(struct sim_peer *peer)
{
    struct load_client *client = CONTAINER_OF(peer, struct load_client, peer);
    free(client->slots);
    free(client);
}

static void start_client(struct world *world, struct assignment part)
{
    struct load_client *client = NEW(struct load_client);
    *client = (struct load_client){
        .peer = {.on_messages = on_messages,
                 .on_scheduler_restart = on_scheduler_restart,
                 .finish = finish_client},
        .part = part,
        .slots = must_alloc(part.count * sizeof(struct slot)),
    };
    sim_peer_join(world, &client->peer, PROGRAM_CLIENT, "load");
    client->last_id = id_for(client->peer.id, FUNCTION_COUNT);
    if (part.graph->has_commands)
        shell_executor_define_function(&client->peer.outbox, id_for(client->peer.id, 1));
    else
        planned_task_define_functions(&client->peer.outbox, client->peer.id);

    if (part.graph->is_job) {
        submit_job(client);
        return;
    }
    for (size_t i = 0; i < part.count; i++)
        submit(client, i);
    sim_peer_flush(&client->peer);
}

void load_client_start(struct world *world, const struct graph *graph)
{
    size_t count = graph_plans_per_client(graph);
    for (size_t i = 0; i < graph->plans.count; i += count)
        start_client(world, (struct assignment){
                                .graph = graph, .plans = &graph->plans.items[i], .count = count});
}
