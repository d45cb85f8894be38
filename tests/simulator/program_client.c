/*
 * A *session* is one submission of a program's graph. A user's client has one, and an executor's
 * has one for each of its tasks that has had subtasks. A handle is released as soon as all the
 * plans are submitted, and any other future once it has its outcome as well.
 *
 * The client checks that every future gets an outcome. program_checks.c judges each.
 */
#include "tests/simulator/program_client.h"

#include "common/base/must.h"
#include "proto/codec/handle.h"
#include "proto/messages/ids.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/program_checks.h"
#include "tests/simulator/world.h"

enum future_state {
    FUTURE_NONE, /* it is not submitted yet, or has been released */
    FUTURE_PENDING,
    FUTURE_DONE,
};

struct future {
    enum future_state state;
    bool awaits_cancel; /* it is not released before that */
};

struct session {
    struct program_client *client;
    const struct graph *graph;
    uint64_t first_id;
    struct nesting_request request; /* all 0 in a user's client */
    size_t submitted_count, pending_count;
    bool has_failed;
    struct future futures[];
};

struct program_client {
    struct sim_peer peer;
    uint64_t last_id;
    VEC(struct session *) sessions;
    uint64_t parent;          /* the attempt of its latest `nest`, unless `unnest` has followed */
    struct session *blocking; /* whose task has yet to return, or NULL */
    uint64_t barrier;         /* the request that it waits for at last, or 0 */
};

static void tidy_up(struct session *session);

/* ---- Submitting ---- */

static void queue_handle(struct session *session, const struct plan *plan, uint64_t id)
{
    struct sim_peer *peer = &session->client->peer;
    if (plan->role == PLAN_ATTACHED) {
        struct handle_header handle = {.actor = session->request.actor};
        QUEUE(peer, attach, .request = id, .handle = BYTES_OF(handle));
        program_checks_on_attached(peer->world, id, handle.actor);
        return;
    }
    struct handle_header handle = {.actor = id};
    QUEUE(peer, start_actor, .actor = id, .handle = BYTES_OF(handle),
          .concurrency = plan->concurrency, .is_generator = plan->is_generator,
          .is_python = plan->function == PYTHON_FUNCTION);
}

static void queue_task(struct session *session, const struct plan *plan, uint64_t id)
{
    struct sim_peer *peer = &session->client->peer;
    struct planned_task_args args =
        planned_task_args_for(peer->world->scenario, session->graph, plan, session->first_id);
    VEC(uint64_t) inputs = {0};
    vec_each(input, &plan->inputs)
        must(vec_push(&inputs, session->first_id + *input));

    struct bytes needs = {0};
    struct msg_submit submit = planned_task_submit(plan, &needs);
    submit.task = id;
    submit.function = planned_task_function_id(peer->id, plan->function);
    submit.inputs = (struct numbers){inputs.items, inputs.count};
    submit.args = BYTES_OF(args);
    submit.actor = plan->role == PLAN_TASK ? 0 : session->first_id + plan->actor;
    submit.is_life = plan->role == PLAN_LIFE;
    submit.group = plan->ranks ? session->first_id + plan->group : 0;
    submit.rank = plan->rank;
    if (session->graph->is_nested) {
        submit.parent = plan->role == PLAN_CALL ? session->request.attempt : 0;
        submit.depth = session->request.depth + 1;
        submit.priority = session->request.priority + 1;
    }
    must(message_encode(&peer->outbox, MSG_submit, &submit));
    bytes_free(&needs);
    vec_free(&inputs);
}

static void on_cancel_due(void *subject, struct span data)
{
    struct session *session = subject;
    uint64_t index = event_number(data);
    session->futures[index].awaits_cancel = false;
    QUEUE(&session->client->peer, cancel, .buffer = session->first_id + index);
    tidy_up(session);
    sim_peer_flush(&session->client->peer);
}

static void submit_next(struct session *session)
{
    struct world *world = session->client->peer.world;
    uint64_t index = session->submitted_count++;
    const struct plan *plan = &session->graph->plans.items[index];
    if (plan_is_handle(plan))
        queue_handle(session, plan, session->first_id + index);
    else
        queue_task(session, plan, session->first_id + index);

    if (plan->role == PLAN_LIFE) /* it has no future */
        return;
    session->futures[index] = (struct future){FUTURE_PENDING, .awaits_cancel = plan->is_cancelled};
    session->pending_count++;
    if (plan->is_cancelled)
        world_schedule(world, world_draw_duration(world) / 4, on_cancel_due, session,
                       BYTES_OF(index));
}

/* ---- Ending ---- */

static void release(struct session *session, size_t index)
{
    uint64_t id = session->first_id + index;
    session->pending_count -= session->futures[index].state == FUTURE_PENDING;
    session->futures[index].state = FUTURE_NONE;
    QUEUE(&session->client->peer, release, .buffers = {&id, 1});
}

static void queue_barrier(struct program_client *client)
{
    client->barrier = ++client->last_id;
    QUEUE(&client->peer, barrier, .request = client->barrier);
}

static void return_to_parent(struct session *session)
{
    struct program_client *client = session->client;
    if (!session->request.is_call) {
        QUEUE(&client->peer, unnest, .has_failed = session->has_failed);
        client->parent = 0;
    }
    queue_barrier(client);
}

static void tidy_up(struct session *session)
{
    const struct graph *graph = session->graph;
    if (session->submitted_count < graph->plans.count)
        return;
    for (size_t i = 0; i < graph->plans.count; i++) {
        struct future future = session->futures[i];
        bool is_needed = future.state == FUTURE_PENDING && !plan_is_handle(&graph->plans.items[i]);
        if (future.state != FUTURE_NONE && !is_needed && !future.awaits_cancel)
            release(session, i);
    }

    struct program_client *client = session->client;
    if (client->blocking == session && !client->barrier &&
        (session->pending_count == 0 || !session->request.awaits_subtasks))
        return_to_parent(session);
}

static void let_parent_go_on(struct program_client *client)
{
    const struct session *session = client->blocking;
    client->blocking = NULL;
    client->barrier = 0;
    session->request.on_done(session->request.context, session->has_failed);
}

/* ---- Sessions ---- */

static void on_burst_due(void *subject, struct span data)
{
    (void)data;
    struct session *session = subject;
    const struct graph *graph = session->graph;
    struct sim_peer *peer = &session->client->peer;
    size_t end = graph->plans.count;
    if (graph->burst)
        end = min_u64(end, session->submitted_count + graph->burst);
    while (session->submitted_count < end)
        submit_next(session);
    tidy_up(session);
    sim_peer_flush(peer);

    struct world *world = peer->world;
    if (graph->leaves_after && end >= graph->leaves_after)
        sim_peer_leave(peer, world_draw_chance(world, 500) ? DEPARTURE_ABRUPT : DEPARTURE_GRACEFUL);
    else if (end < graph->plans.count)
        world_schedule(world, world_draw_duration(world) / 16, on_burst_due, session, NO_BYTES);
}

static struct session *add_session(struct program_client *client, const struct graph *graph)
{
    struct session *session =
        must_alloc(sizeof *session + graph->plans.count * sizeof(struct future));
    *session = (struct session){.client = client, .graph = graph, .first_id = client->last_id + 1};
    client->last_id += graph->plans.count;
    must(vec_push(&client->sessions, session));
    return session;
}

static void on_outcome(struct program_client *client, uint64_t id, const struct msg_failed *failed)
{
    if (id == client->barrier)
        let_parent_go_on(client);
    vec_each(item, &client->sessions) {
        struct session *session = *item;
        uint64_t index = id - session->first_id;
        if (index >= session->graph->plans.count || session->futures[index].state != FUTURE_PENDING)
            continue;

        const struct plan *plan = &session->graph->plans.items[index];
        program_checks_on_outcome(client->peer.world, session->graph, plan, id, failed);
        session->has_failed |= failed && failed->status != TREADLE_END;
        session->futures[index].state = FUTURE_DONE;
        session->pending_count--;
        tidy_up(session);
        return;
    }
}

/* ---- The connection ---- */

static bool handle_message(void *client, const struct message *message, struct error *err)
{
    (void)err;
    if (message->type == MSG_ready)
        on_outcome(client, message->ready.buffer, NULL);
    else if (message->type == MSG_failed)
        on_outcome(client, message->failed.buffer, &message->failed);
    return true;
}

static void on_messages(struct sim_peer *peer, struct span messages)
{
    struct program_client *client = CONTAINER_OF(peer, struct program_client, peer);
    world_each_message(peer->world, messages, handle_message, client);
    sim_peer_flush(peer);
}

static void on_scheduler_restart(struct sim_peer *peer, uint64_t incarnation)
{
    struct program_client *client = CONTAINER_OF(peer, struct program_client, peer);
    QUEUE(peer, caught_up, .incarnation = incarnation);
    if (client->barrier) /* the reply may have been lost */
        queue_barrier(client);
    sim_peer_flush(peer);
}

/* Its family has ended, or its parent has been stopped. */
static void on_dismissed(struct sim_peer *peer)
{
    struct program_client *client = CONTAINER_OF(peer, struct program_client, peer);
    if (client->blocking) {
        client->blocking->has_failed = true;
        let_parent_go_on(client);
    }
}

static void finish_client(struct sim_peer *peer)
{
    struct program_client *client = CONTAINER_OF(peer, struct program_client, peer);
    vec_each(item, &client->sessions) {
        struct session *session = *item;
        for (size_t i = 0; i < session->graph->plans.count && !peer->is_gone; i++)
            EXPECT(peer->world, session->futures[i].state == FUTURE_NONE,
                   "%lx never gets an outcome", session->first_id + i);
        free(session);
    }
    vec_free(&client->sessions);
    free(client);
}

static struct program_client *connect_client(struct world *world)
{
    struct program_client *client = NEW(struct program_client);
    client->peer = (struct sim_peer){.may_be_refused = true,
                                     .on_messages = on_messages,
                                     .on_scheduler_restart = on_scheduler_restart,
                                     .finish = finish_client};
    sim_peer_join(world, &client->peer, PROGRAM_CLIENT, "program");
    planned_task_define_functions(&client->peer.outbox, client->peer.id);
    client->last_id = id_for(client->peer.id, FUNCTION_COUNT);
    return client;
}

void program_client_start(struct world *world, const struct graph *graph)
{
    on_burst_due(add_session(connect_client(world), graph), NO_BYTES);
}

void program_client_nest(struct world *world, struct program_client **kept,
                         const struct nesting_request *request)
{
    if (!*kept || (*kept)->peer.is_gone)
        *kept = connect_client(world);
    struct program_client *client = *kept;
    client->peer.on_dismissed = on_dismissed;
    if (client->parent != request->attempt)
        QUEUE(&client->peer, nest, .attempt = request->attempt, .client = request->submitter);
    client->parent = request->attempt;
    client->blocking = add_session(client, request->graph);
    client->blocking->request = *request;
    on_burst_due(client->blocking, NO_BYTES);
}

void program_client_leave(struct program_client *client, enum departure departure)
{
    if (client->peer.is_gone)
        return;
    if (client->blocking && !client->barrier)
        program_checks_on_orphaned(client->peer.world, client->blocking->first_id);
    sim_peer_leave(&client->peer, departure);
}
