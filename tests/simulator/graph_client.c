/*
 * Stands for a program that uses the client library. It submits its graph in bursts, uploads its
 * puts when the scheduler asks, and cancels the tasks that the plans say. It releases a buffer once
 * it has submitted the buffer's last reader, and fetches the buffers that nothing reads. It may die
 * before it has submitted everything.
 *
 * It works out from the plans which buffers must fail and which may, and checks every outcome
 * against that. At the end it checks that it has been able to release every buffer, and that the
 * scheduler has let it discard every copy of a put.
 */
#include "tests/simulator/graph_client.h"

#include "common/base/must.h"
#include "proto/messages/ids.h"
#include "tests/simulator/blame_checks.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/memory_checks.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/transfers.h"
#include "tests/simulator/world.h"

#define FETCH_RETRY_DELAY (100 * MILLISECOND)

/* What the client knows of one of its buffers. */
struct future {
    const struct plan *plan; /* that makes the buffer */
    uint64_t size;
    bool is_result;        /* no task reads the buffer, so the client fetches it */
    uint32_t readers_left; /* inputs that name the buffer, in tasks yet to be submitted */
    bool is_held;          /* it has been submitted, and not yet released */
    bool has_ended;        /* it has failed, or is ready and, if need be, fetched */
    bool has_copy;         /* it is a put, and the client has a copy to upload again */

    /* The outcomes to expect. A buffer inherits each of these from its task's inputs. */
    bool must_fail, may_fail, may_be_cancelled, may_be_too_large;
    bool is_irreplaceable; /* it comes from a put with no sure copy, or a task that runs once */
};

struct graph_client {
    struct sim_peer peer;
    const struct graph *graph;
    struct future *futures;  /* by the buffer's index in the graph */
    uint64_t first_id;       /* of the buffer with index 0 */
    size_t submitted_count;  /* of the graph's plans */
    size_t unmet_need_count; /* `unmet_needs` warnings that the scheduler has not withdrawn */
};

static struct future *future_of(const struct graph_client *client, uint64_t id)
{
    return &client->futures[id - client->first_id];
}

static bool must_wait_for_outcome(const struct future *future)
{
    /* A real put with no copy does not return until its upload is over. */
    bool blocks_until_uploaded = future->plan->is_put && !future->has_copy;
    return future->is_result || future->plan->is_cancelled || blocks_until_uploaded;
}

static void release_if_done(struct graph_client *client, uint64_t id)
{
    struct future *future = future_of(client, id);
    if (!future->is_held || future->readers_left > 0)
        return;
    if (!future->has_ended && must_wait_for_outcome(future))
        return;
    future->is_held = false;
    QUEUE(&client->peer, release, .buffers = {&id, 1});
}

/* ---- Submitting ---- */

static void submit_task(struct graph_client *client, const struct plan *plan)
{
    uint64_t *inputs = must_alloc(plan->inputs.count * sizeof *inputs);
    for (size_t i = 0; i < plan->inputs.count; i++)
        inputs[i] = client->first_id + plan->inputs.items[i];
    struct planned_task_args args =
        planned_task_args_for(client->peer.world->scenario, client->graph, plan, client->first_id);

    struct bytes needs = {0};
    struct msg_submit submit = planned_task_submit(plan, &needs);
    submit.task = client->first_id + plan->first_output;
    submit.function = planned_task_function_id(client->peer.id, plan->function);
    submit.inputs = (struct numbers){inputs, plan->inputs.count};
    submit.args = BYTES_OF(args);
    submit.cancel_if_unwanted = client->graph->stops_if_unwanted;
    must(message_encode(&client->peer.outbox, MSG_submit, &submit));
    bytes_free(&needs);
    free(inputs);
}

static void submit_put(struct graph_client *client, const struct plan *plan)
{
    static const char zeros[INLINE_LIMIT];
    uint64_t id = client->first_id + plan->first_output;
    struct future *future = future_of(client, id);

    /* A client that has no room for the copy that it wants asks for a second replica instead. */
    bool lacks_copy = false;
    if (plan->keeps_copy && client->graph->drops_copies)
        lacks_copy = world_draw_chance(client->peer.world, 300);
    future->has_copy = plan->keeps_copy && !lacks_copy;

    size_t inline_size = future->size <= INLINE_LIMIT ? future->size : 0;
    QUEUE(&client->peer, put, .buffer = id, .size = future->size, .value = {zeros, inline_size},
          .layout = planned_task_layout(plan->is_host_object[0]),
          .replicas = lacks_copy ? 2 : plan->replicas, .has_copy = future->has_copy,
          .lacks_copy = lacks_copy);
}

static void on_cancel_due(void *subject, struct span id)
{
    struct graph_client *client = subject;
    QUEUE(&client->peer, cancel, .buffer = event_number(id));
    sim_peer_flush(&client->peer);
}

/* The delay ranges from under a microsecond to two seconds, to catch a task in any state. */
static void schedule_cancel(struct graph_client *client, uint64_t id)
{
    struct world *world = client->peer.world;
    uint64_t longest = MICROSECOND << world_draw(world, 22);
    world_schedule(world, world_draw(world, longest), on_cancel_due, client, BYTES_OF(id));
}

static void submit_plan(struct graph_client *client, const struct plan *plan)
{
    if (plan->is_put)
        submit_put(client, plan);
    else
        submit_task(client, plan);
    if (plan->is_cancelled)
        schedule_cancel(client, client->first_id + plan->first_output);

    for (uint32_t i = 0; i < plan->output_count; i++)
        client->futures[plan->first_output + i].is_held = true;
    vec_each(input, &plan->inputs) {
        client->futures[*input].readers_left--;
        release_if_done(client, client->first_id + *input);
    }
}

/* A client that is to die does so in place of the burst after its last one. */
static void on_burst_due(void *subject, struct span data)
{
    (void)data;
    struct graph_client *client = subject;
    struct world *world = client->peer.world;
    const struct graph *graph = client->graph;
    bool will_die = graph->leaves_after > 0;
    size_t total = will_die ? graph->leaves_after : graph->plans.count;
    if (client->submitted_count == total) {
        sim_peer_leave(&client->peer, DEPARTURE_ABRUPT);
        return;
    }

    size_t end = graph->burst ? min_u64(client->submitted_count + graph->burst, total) : total;
    for (; client->submitted_count < end; client->submitted_count++)
        submit_plan(client, &graph->plans.items[client->submitted_count]);
    sim_peer_flush(&client->peer);
    if (end < total || will_die)
        world_schedule(world, 4 * world_draw_link_delay(world), on_burst_due, client, NO_BYTES);
}

/* ---- Outcomes ---- */

static void end_future(struct graph_client *client, uint64_t id)
{
    struct world *world = client->peer.world;
    uint64_t elapsed = world->now - START_TIME;
    if (client->graph == &world->scenario->graphs.items[0])
        world->summary.first_client_done = elapsed;
    if (client->graph->delay > 0)
        world->summary.delayed_client_wait = elapsed - client->graph->delay;
    future_of(client, id)->has_ended = true;
    release_if_done(client, id);
}

/* The scheduler answers with another `ready`, or with `failed`. */
static void on_fetch_retry_due(void *subject, struct span id)
{
    struct graph_client *client = subject;
    QUEUE(&client->peer, locate, .buffer = event_number(id));
    sim_peer_flush(&client->peer);
}

static void on_fetch_ended(void *context, uint64_t id, bool succeeded)
{
    struct graph_client *client = context;
    struct world *world = client->peer.world;
    if (client->peer.is_gone)
        return;
    if (succeeded)
        end_future(client, id);
    else
        world_schedule(world, FETCH_RETRY_DELAY, on_fetch_retry_due, client, BYTES_OF(id));
    sim_peer_flush(&client->peer);
}

static void on_ready(struct graph_client *client, const struct msg_ready *ready)
{
    struct world *world = client->peer.world;
    const struct future *future = future_of(client, ready->buffer);
    EXPECT(world, !future->must_fail, "%lx is ready, but should have failed", ready->buffer);
    EXPECT(world, ready->size == future->size, "%lx has the wrong size", ready->buffer);

    bool is_inline = ready->value.size >= ready->size;
    if (future->is_result && future->is_held && !is_inline)
        transfers_start_fetch((struct fetch){.world = world,
                                             .from = ready->holder,
                                             .buffer = ready->buffer,
                                             .size = ready->size,
                                             .done = on_fetch_ended,
                                             .context = client});
    else
        end_future(client, ready->buffer);
}

static bool may_be_lost(const struct world *world, const struct future *future)
{
    /* A restarted scheduler may not yet know that the client has released the buffer. */
    if (world->may_repeat && !future->is_held)
        return true;
    bool may_forget_lineage = world->scenario->lineage_limit < GIB;
    return world->may_lose_data && (future->is_irreplaceable || may_forget_lineage);
}

static bool may_fail_with(const struct world *world, const struct future *future, uint64_t status)
{
    switch (status) {
    case TREADLE_FAILED:
        return future->must_fail || future->may_fail || blame_checks_may_blame_innocent(world);
    case TREADLE_CANCELLED:
        return future->may_be_cancelled;
    case TREADLE_NO_MEMORY:
        return future->may_be_too_large || world_may_lack_memory(world);
    case TREADLE_SYSTEM:
        return world->scenario->journal_outages > 0;
    case TREADLE_LOST:
        return may_be_lost(world, future);
    default:
        return false;
    }
}

static void on_failed(struct graph_client *client, const struct msg_failed *failed)
{
    const struct world *world = client->peer.world;
    EXPECT(world, may_fail_with(world, future_of(client, failed->buffer), failed->status),
           "%lx has failed because of task %lx, for no good reason: %s", failed->buffer,
           failed->task, failed->message);
    end_future(client, failed->buffer);
}

/* ---- Uploads, and the copies that are kept for them ---- */

/* An offer of a put, on its way to a worker. The worker then fetches the buffer. */
struct pending_offer {
    uint64_t buffer, worker_id;
};

static void on_offer_arrived(void *subject, struct span data)
{
    struct graph_client *client = subject;
    const struct pending_offer *pending = data.data;
    struct sim_peer *worker = world_peer(client->peer.world, pending->worker_id);
    if (worker->is_gone)
        return;
    const struct future *future = future_of(client, pending->buffer);
    struct msg_offer offer = {.buffer = pending->buffer,
                              .size = future->size,
                              .layout = planned_task_layout(future->plan->is_host_object[0])};
    struct worker_event event = {.kind = CLIENT_OFFERED, .id = client->peer.id, .offer = &offer};
    machine_notify(worker->machine, event);
}

static void on_upload(struct graph_client *client, const struct msg_upload *upload)
{
    struct world *world = client->peer.world;
    const struct future *future = future_of(client, upload->buffer);
    bool has_original = future->is_held && !future->has_ended;
    if (!has_original && !future->has_copy) {
        QUEUE(&client->peer, fetched, .buffer = upload->buffer, .status = TREADLE_LOST,
              .message = "it is gone");
    } else if (upload->holder) {
        struct pending_offer offer = {.buffer = upload->buffer, .worker_id = upload->holder};
        uint64_t delay = world_draw_link_delay(world);
        world_schedule(world, delay, on_offer_arrived, client, BYTES_OF(offer));
    }
}

static void on_demote_copy(struct graph_client *client, const struct msg_demote_copy *demote)
{
    struct future *future = future_of(client, demote->buffer);
    if (!future->has_copy || !client->graph->drops_copies)
        return;
    if (world_draw_chance(client->peer.world, 500)) {
        future->has_copy = false;
        QUEUE(&client->peer, discard_copy, .buffer = demote->buffer);
    }
}

/* ---- The session ---- */

static bool handle_message(void *context, const struct message *message, struct error *err)
{
    struct graph_client *client = context;
    switch (message->type) {
    case MSG_ready:
        on_ready(client, &message->ready);
        return true;
    case MSG_failed:
        on_failed(client, &message->failed);
        return true;
    case MSG_upload:
        on_upload(client, &message->upload);
        return true;
    case MSG_demote_copy:
        on_demote_copy(client, &message->demote_copy);
        return true;
    case MSG_discard_copy:
        future_of(client, message->discard_copy.buffer)->has_copy = false;
        return true;
    case MSG_unmet_needs:
        if (message->unmet_needs.is_over)
            client->unmet_need_count--;
        else
            client->unmet_need_count++;
        return true;
    case MSG_problem:
        return true;
    default:
        return message_unexpected(message, err);
    }
}

static void on_messages(struct sim_peer *peer, struct span messages)
{
    struct graph_client *client = CONTAINER_OF(peer, struct graph_client, peer);
    world_each_message(peer->world, messages, handle_message, client);
    sim_peer_flush(peer);
}

static void on_scheduler_restart(struct sim_peer *peer, uint64_t incarnation)
{
    struct graph_client *client = CONTAINER_OF(peer, struct graph_client, peer);
    client->unmet_need_count = 0; /* the new scheduler gives its own warnings */
    QUEUE(peer, caught_up, .incarnation = incarnation);
    for (uint32_t i = 0; i < client->graph->buffer_count; i++) {
        uint64_t id = client->first_id + i;
        if (client->futures[i].has_copy)
            QUEUE(peer, kept_copies, .buffers = {&id, 1});
    }
    sim_peer_flush(peer);
}

static void check_nothing_left(const struct graph_client *client)
{
    const struct world *world = client->peer.world;
    for (uint32_t i = 0; i < client->graph->buffer_count; i++) {
        uint64_t id = client->first_id + i;
        EXPECT(world, !client->futures[i].is_held, "%lx has never ended", id);
        EXPECT(world, !client->futures[i].has_copy, "the copy of %lx is kept for ever", id);
    }
    EXPECT(world, client->unmet_need_count == 0, "a warning of unmet needs is never withdrawn");
}

static void finish_client(struct sim_peer *peer)
{
    struct graph_client *client = CONTAINER_OF(peer, struct graph_client, peer);
    if (!peer->is_gone)
        check_nothing_left(client);
    free(client->futures);
    free(client);
}

/* ---- Starting ---- */

/* Sets up the futures of a plan's outputs, and counts the plan as a reader of its inputs. */
static void add_futures(struct graph_client *client, const struct plan *plan)
{
    bool has_sure_copy = plan->keeps_copy && !client->graph->drops_copies;
    struct future output = {
        .plan = plan,
        .is_result = true,
        .must_fail = plan_must_fail(plan),
        .may_fail = plan->is_flaky || client->peer.world->scenario->broken_worker,
        .may_be_cancelled = plan->is_cancelled,
        .may_be_too_large = plan->is_oversized,
        .is_irreplaceable = plan->runs_once || (plan->is_put && !has_sure_copy),
    };
    vec_each(index, &plan->inputs) {
        struct future *input = &client->futures[*index];
        input->readers_left++;
        input->is_result = false;
        output.must_fail |= input->must_fail;
        output.may_fail |= input->may_fail;
        output.may_be_cancelled |= input->may_be_cancelled;
        output.may_be_too_large |= input->may_be_too_large;
        output.is_irreplaceable |= input->is_irreplaceable;
    }
    for (uint32_t i = 0; i < plan->output_count; i++) {
        output.size = plan->sizes[i];
        client->futures[plan->first_output + i] = output;
    }
}

void graph_client_start(struct world *world, const struct graph *graph)
{
    struct graph_client *client = NEW(struct graph_client);
    *client = (struct graph_client){
        .peer = {.on_messages = on_messages,
                 .on_scheduler_restart = on_scheduler_restart,
                 .finish = finish_client},
        .graph = graph,
        .futures = must_alloc(graph->buffer_count * sizeof(struct future)),
    };
    sim_peer_join(world, &client->peer, PROGRAM_CLIENT, "client");
    vec_each(plan, &graph->plans)
        add_futures(client, plan);

    planned_task_define_functions(&client->peer.outbox, client->peer.id);
    client->first_id = id_for(client->peer.id, FUNCTION_COUNT + 1);
    memory_checks_add_graph(world, graph, client->first_id);
    on_burst_due(client, NO_BYTES);
}
