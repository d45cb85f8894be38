/*
 * A model of a client. It releases a buffer once it has submitted its last reader, fetches those
 * that nothing reads, and knows which of them may fail, and how.
 */
#include "common/config/settings.h"
#include "proto/codec/code.h"
#include "tests/simulator/world.h"

#include <stdio.h>

struct future {
    const struct plan *plan;
    uint32_t readers_left;
    bool is_result, is_held, has_ended;
    bool must_fail, may_fail, may_be_cancelled;
    bool
        is_irreplaceable; /* it comes of an upload with no sure copy, or of a task that runs once */
    bool has_copy;
};

struct client {
    struct party party;
    const struct graph *graph;
    struct future *futures;
    uint64_t first_id;
    size_t submitted;
    size_t lack_count; /* that it has been told of, and that are not over */
    struct bytes outbox;
};

#define SAY(client, ...) must(ENCODE(&(client)->outbox, __VA_ARGS__))

static uint64_t size_of(const struct client *client, uint64_t id)
{
    const struct plan *plan = client->futures[id - client->first_id].plan;
    return plan->sizes[id - client->first_id - plan->first_output];
}

static struct future *future_of(const struct client *client, uint64_t id)
{
    return &client->futures[id - client->first_id];
}

/* A put with no copy is held until its upload is over, since a real call lasts that long. */
static void release_if_done(struct client *client, uint32_t index)
{
    struct future *future = &client->futures[index];
    bool awaits_end = future->is_result || future->plan->is_cancelled ||
                      (future->plan->is_put && !future->has_copy);
    if (future->is_held && future->readers_left == 0 && (future->has_ended || !awaits_end)) {
        future->is_held = false;
        SAY(client, release, .buffers = {&(uint64_t){client->first_id + index}, 1});
    }
}

/* ---- Submitting ---- */

static void on_cancel_due(void *subject, struct span id)
{
    struct client *client = subject;
    SAY(client, cancel, .buffer = *(const uint64_t *)id.data);
    if (!client->party.is_gone)
        party_send(&client->party, &client->outbox);
}

struct msg_submit submit_for(const struct plan *plan, struct bytes *needs)
{
    char name[16] = "";
    snprintf(name, sizeof name, "w%u", plan->worker - 1);
    if (plan->share || plan->worker || plan->needs_licence)
        must(ENCODE(needs, needs, .share = plan->share,
                    .workers = {(const char *[]){name}, plan->worker > 0},
                    .resources = {(const char *[]){"licence"}, plan->needs_licence},
                    .amounts = {(uint64_t[]){1}, plan->needs_licence}));
    uint64_t memory = plan->sizes[0] + plan->sizes[1] + plan->sizes[2] + plan->scratch;
    return (struct msg_submit){.output_count = plan->output_count,
                               .needs = bytes_span(needs),
                               .priority = (uint32_t)plan->priority,
                               .memory = plan->declares_memory ? memory : 0,
                               .retries = plan->retries,
                               .time_limit = plan->is_endless ? plan->duration + 1 : 0,
                               .runs_once = plan->runs_once};
}

struct task_args task_args_for(const struct world *world, const struct graph *graph,
                               const struct plan *plan, uint64_t first_id)
{
    return (struct task_args){.graph = graph - world->scenario->graphs.items,
                              .plan = plan - graph->plans.items,
                              .first_id = first_id};
}

static void submit_task(struct client *client, const struct plan *plan)
{
    uint64_t *inputs = must_alloc(plan->inputs.count * sizeof *inputs);
    for (size_t i = 0; i < plan->inputs.count; i++)
        inputs[i] = client->first_id + plan->inputs.items[i];
    struct task_args args =
        task_args_for(client->party.world, client->graph, plan, client->first_id);
    struct bytes needs = {0};
    struct msg_submit submit = submit_for(plan, &needs);
    submit.task = client->first_id + plan->first_output;
    submit.function = client->first_id - FUNCTION_COUNT + plan->function;
    submit.inputs = (struct numbers){inputs, plan->inputs.count};
    submit.args = DATA(args);
    submit.cancel_if_unwanted = client->graph->stops_if_unwanted;
    must(message_encode(&client->outbox, MSG_submit, &submit));
    free(inputs);
    bytes_free(&needs);
}

static void submit(struct client *client, const struct plan *plan)
{
    static const char zeros[INLINE_LIMIT];
    struct world *world = client->party.world;
    uint64_t id = client->first_id + plan->first_output;
    bool wants_copy = plan->is_put && plan->keeps_copy;
    bool lacks_copy = wants_copy && client->graph->drops_copies && is_unlucky(world, 300);
    future_of(client, id)->has_copy = wants_copy && !lacks_copy;
    if (plan->is_put)
        SAY(client, put, .buffer = id, .size = *plan->sizes,
            .value = {zeros, *plan->sizes <= INLINE_LIMIT ? *plan->sizes : 0},
            .replicas = lacks_copy ? 2 : plan->replicas,
            .has_copy = future_of(client, id)->has_copy, .lacks_copy = lacks_copy);
    else
        submit_task(client, plan);
    if (plan->is_cancelled)
        later(world, draw(&world->random, MICROSECOND << draw(&world->random, 22)), on_cancel_due,
              client, DATA(id));

    for (uint32_t i = 0; i < plan->output_count; i++)
        client->futures[plan->first_output + i].is_held = true;
    vec_each(input, &plan->inputs) {
        client->futures[*input].readers_left--;
        release_if_done(client, *input);
    }
}

static void on_burst_due(void *subject, struct span data)
{
    struct client *client = subject;
    const struct graph *graph = client->graph;
    size_t last = graph->leaves_after ? graph->leaves_after : graph->plans.count;
    if (client->submitted == last) {
        party_leave(&client->party, false);
        return;
    }
    size_t end = graph->burst ? min_u64(client->submitted + graph->burst, last) : last;
    while (client->submitted < end)
        submit(client, &graph->plans.items[client->submitted++]);
    party_send(&client->party, &client->outbox);
    if (end < last || graph->leaves_after)
        later(client->party.world, 4 * link_delay(client->party.world), on_burst_due, client, data);
}

/* ---- Outcomes ---- */

static void end(struct client *client, uint64_t id)
{
    struct world *world = client->party.world;
    if (client->graph == world->scenario->graphs.items)
        world->summary.first_client_done = world->now - SECOND;
    if (client->graph->delay > 0)
        world->summary.longest_wait = world->now - SECOND - client->graph->delay;
    client->futures[id - client->first_id].has_ended = true;
    release_if_done(client, id - client->first_id);
}

static void on_retry_due(void *subject, struct span id)
{
    struct client *client = subject;
    SAY(client, locate, .buffer = *(const uint64_t *)id.data);
    if (!client->party.is_gone)
        party_send(&client->party, &client->outbox);
}

static void on_fetched(void *context, uint64_t id, bool succeeded)
{
    struct client *client = context;
    if (client->party.is_gone)
        return;
    if (succeeded)
        end(client, id);
    else
        later(client->party.world, 100 * MILLISECOND, on_retry_due, client, DATA(id));
    party_send(&client->party, &client->outbox);
}

static void on_ready(struct client *client, const struct msg_ready *ready)
{
    struct world *world = client->party.world;
    const struct future *future = &client->futures[ready->buffer - client->first_id];
    expect(world, !future->must_fail && ready->size == size_of(client, ready->buffer),
           "%lx is ready, and should not be, or not so", ready->buffer);
    if (future->is_result && future->is_held && ready->value.size < ready->size)
        transfer_start((struct fetch){world, ready->holder, ready->buffer, ready->size,
                                      .done = on_fetched, client});
    else
        end(client, ready->buffer);
}

static void on_failed(struct client *client, const struct msg_failed *failed)
{
    const struct world *world = client->party.world;
    const struct scenario *scenario = world->scenario;
    const struct future *future = &client->futures[failed->buffer - client->first_id];
    bool can_be_lost = future->is_irreplaceable || scenario->lineage_limit < GIB;
    bool is_fitting =
        (failed->status == TREADLE_LOST && world->may_repeat && !future->is_held) ||
        (failed->status == TREADLE_FAILED && (future->must_fail || future->may_fail)) ||
        (failed->status == TREADLE_CANCELLED && future->may_be_cancelled) ||
        (failed->status == TREADLE_NO_MEMORY && scenario->may_run_out) ||
        (failed->status == TREADLE_SYSTEM && scenario->journal_outages > 0) ||
        (failed->status == TREADLE_LOST && world->may_lose_data && can_be_lost);
    expect(world, is_fitting, "%lx has failed of %lx, for no good reason: %s", failed->buffer,
           failed->task, failed->message);
    end(client, failed->buffer);
}

struct upload {
    uint64_t buffer, holder;
};

static void on_offer_due(void *subject, struct span data)
{
    struct client *client = subject;
    const struct upload *upload = data.data;
    struct party *holder = client->party.world->parties.items[upload->holder - 1];
    struct msg_offer offer = {
        .buffer = upload->buffer, .size = size_of(client, upload->buffer), .layout = NO_BYTES};
    if (!holder->is_gone)
        machine_tell(
            holder->machine,
            (struct worker_event){.kind = CLIENT_OFFERED, .id = client->party.id, .offer = &offer});
}

static void on_upload(struct client *client, struct upload upload)
{
    const struct future *future = future_of(client, upload.buffer);
    if (!future->has_copy && (future->has_ended || !future->is_held))
        SAY(client, fetched, .buffer = upload.buffer, .status = TREADLE_LOST,
            .message = "it is gone");
    else if (upload.holder)
        later(client->party.world, link_delay(client->party.world), on_offer_due, client,
              DATA(upload));
}

static void on_spare(struct client *client, uint64_t id)
{
    struct future *future = future_of(client, id);
    if (future->has_copy && client->graph->drops_copies && is_unlucky(client->party.world, 500)) {
        future->has_copy = false;
        SAY(client, discard_copy, .buffer = id);
    }
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    struct client *client = context;
    if (message->type == MSG_ready)
        on_ready(client, &message->ready);
    else if (message->type == MSG_failed)
        on_failed(client, &message->failed);
    else if (message->type == MSG_upload)
        on_upload(client, (struct upload){message->upload.buffer, message->upload.holder});
    else if (message->type == MSG_demote_copy)
        on_spare(client, message->demote_copy.buffer);
    else if (message->type == MSG_discard_copy)
        future_of(client, message->discard_copy.buffer)->has_copy = false;
    else if (message->type == MSG_unmet_needs)
        client->lack_count += message->unmet_needs.is_over ? -1 : 1;
    else if (message->type != MSG_problem)
        return message_unexpected(message, err);
    return true;
}

static void receive(struct party *party, struct span messages)
{
    struct client *client = CONTAINER_OF(party, struct client, party);
    struct error err;
    expect(party->world, message_each(&party->world->decoder, messages, on_message, client, &err),
           "%s", err.message);
    party_send(party, &client->outbox);
}

/* ---- A life ---- */

static void restarted(struct party *party, uint64_t incarnation)
{
    struct client *client = CONTAINER_OF(party, struct client, party);
    client->lack_count = 0;
    SAY(client, caught_up, .incarnation = incarnation);
    for (uint64_t id = client->first_id; id < client->first_id + client->graph->buffer_count; id++)
        if (future_of(client, id)->has_copy)
            SAY(client, kept_copies, .buffers = {&id, 1});
    party_send(party, &client->outbox);
}

static void finish(struct party *party)
{
    struct client *client = CONTAINER_OF(party, struct client, party);
    for (uint32_t i = 0; i < client->graph->buffer_count && !party->is_gone; i++)
        expect(party->world, !client->futures[i].is_held && !client->futures[i].has_copy,
               "%lx has never ended, or its copy is kept for ever", client->first_id + i);
    expect(party->world, party->is_gone || client->lack_count == 0, "a lack is never over");
    free(client->futures);
    bytes_free(&client->outbox);
    free(client);
}

static void foresee(struct client *client, const struct plan *plan)
{
    bool has_sure_copy = plan->keeps_copy && !client->graph->drops_copies;
    struct future output = {plan,
                            .is_result = true,
                            .must_fail = plan->fails || plan->crashes || plan->is_endless,
                            .may_fail = plan->is_flaky,
                            .is_irreplaceable = plan->runs_once || (plan->is_put && !has_sure_copy),
                            .may_be_cancelled = plan->is_cancelled};
    vec_each(index, &plan->inputs) {
        struct future *input = &client->futures[*index];
        input->readers_left++;
        input->is_result = false;
        output.must_fail |= input->must_fail;
        output.may_fail |= input->may_fail;
        output.is_irreplaceable |= input->is_irreplaceable;
        output.may_be_cancelled |= input->may_be_cancelled;
    }
    for (uint32_t i = 0; i < plan->output_count; i++)
        client->futures[plan->first_output + i] = output;
}

void functions_encode(struct bytes *out, uint64_t client)
{
    struct span plugin = {"plugin", 6};
    struct code_hash hash = code_hash_of(plugin);
    must(code_encode(out, &hash, plugin));
    for (int i = 0; i < FUNCTION_COUNT; i++)
        must(ENCODE(out, function, .id = id_for(client, i + 1), .name = "f",
                    .hash = code_hash_span(&hash), .language = "c",
                    .import_path = i == 3 ? "other" : "", .has_cuda = i % 2));
}

void client_start(struct world *world, const struct graph *graph)
{
    struct client *client = NEW(struct client);
    *client = (struct client){{.receive = receive, .restarted = restarted, .finish = finish},
                              graph,
                              .futures = must_alloc(graph->buffer_count * sizeof(struct future))};
    vec_each(plan, &graph->plans)
        foresee(client, plan);
    party_join(world, &client->party, PROGRAM_CLIENT, "client");

    functions_encode(&client->outbox, client->party.id);
    client->first_id = id_for(client->party.id, FUNCTION_COUNT + 1);
    on_burst_due(client, NO_BYTES);
}
