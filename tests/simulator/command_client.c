/*
 * Stands for a user who runs commands that print nothing, at any time and beside the other clients'
 * tasks. A command takes part of a worker, all of one, the GPUs of several, or no GPU, and may ask
 * for cores and RAM. Some are cancelled.
 *
 * It checks that each command ends, and fails only for a cause. gpu.c checks that the command has
 * the GPUs that it was promised.
 */
#include "tests/simulator/command_client.h"

#include "common/base/must.h"
#include "proto/messages/ids.h"
#include "tests/simulator/scenario_hosts.h"
#include "tests/simulator/shell_executor.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/world.h"

struct command {
    struct plan plan;
    bool is_cancelled, has_ended;
};

struct command_client {
    struct sim_peer peer;
    uint64_t function; /* its id; those of the commands follow */
    struct command *commands;
    size_t submitted_count;
};

static struct command *command_of(const struct command_client *client, uint64_t id)
{
    return &client->commands[id - client->function - 1];
}

/* ---- Submitting ---- */

static size_t largest_gang_on(const struct scenario *scenario, const struct host_plan *host)
{
    size_t largest = 0;
    for (size_t i = 0; i < scenario->worker_count; i++)
        if (scenario_host_of(scenario, i) == host)
            largest = max_u64(largest, scenario_gpus_like(scenario, i));
    return largest;
}

/* Some host of the scenario can run the command. */
static struct plan draw_plan(struct world *world)
{
    const struct scenario *scenario = world->scenario;
    struct plan plan = {.output_count = 1, .share = WHOLE_SHARE};
    const struct host_plan *host = NULL;
    if (scenario->host_count > 0) {
        host = &scenario->hosts[world_draw(world, scenario->host_count)];
        scenario_hosts_draw_amounts(&world->random, host, &plan);
        plan.is_cpu_task = world_draw_chance(world, 200);
    }
    if (world_draw_chance(world, 200))
        plan.share = WHOLE_SHARE / 4;
    else if (!plan.is_cpu_task)
        plan.gpus = world_draw(world, largest_gang_on(scenario, host) + 1);
    return plan;
}

static void on_cancel_due(void *subject, struct span id)
{
    struct command_client *client = subject;
    command_of(client, event_number(id))->is_cancelled = true;
    QUEUE(&client->peer, cancel, .buffer = event_number(id));
    sim_peer_flush(&client->peer);
}

static void on_submit_due(void *subject, struct span data)
{
    (void)data;
    struct command_client *client = subject;
    struct world *world = client->peer.world;
    uint64_t id = client->function + ++client->submitted_count;

    struct command *command = command_of(client, id);
    command->plan = draw_plan(world);
    shell_executor_queue_command(&client->peer, id, client->function, &command->plan);
    sim_peer_flush(&client->peer);

    if (world_draw_chance(world, 200))
        world_schedule(world, world_draw_duration(world) / 4, on_cancel_due, client, BYTES_OF(id));
}

/* ---- Outcomes ---- */

static void end_command(struct command_client *client, uint64_t id)
{
    struct command *command = command_of(client, id);
    if (!command->has_ended)
        QUEUE(&client->peer, release, .buffers = {&id, 1});
    command->has_ended = true;
}

static void on_failed(struct command_client *client, const struct msg_failed *failed)
{
    const struct world *world = client->peer.world;
    const struct command *command = command_of(client, failed->buffer);
    EXPECT(world, command->is_cancelled || world->scenario->journal_outages > 0,
           "the command %lx has failed for no good reason: %s", failed->buffer, failed->message);
    end_command(client, failed->buffer);
}

/* ---- The session ---- */

static bool handle_message(void *context, const struct message *message, struct error *err)
{
    struct command_client *client = context;
    switch (message->type) {
    case MSG_ready:
        end_command(client, message->ready.buffer);
        return true;
    case MSG_failed:
        on_failed(client, &message->failed);
        return true;
    case MSG_problem:
    case MSG_unmet_needs:
        return true;
    default:
        return message_unexpected(message, err);
    }
}

static void on_messages(struct sim_peer *peer, struct span messages)
{
    struct command_client *client = CONTAINER_OF(peer, struct command_client, peer);
    world_each_message(peer->world, messages, handle_message, client);
    sim_peer_flush(peer);
}

static void on_scheduler_restart(struct sim_peer *peer, uint64_t incarnation)
{
    QUEUE(peer, caught_up, .incarnation = incarnation);
    sim_peer_flush(peer);
}

static void finish_client(struct sim_peer *peer)
{
    struct command_client *client = CONTAINER_OF(peer, struct command_client, peer);
    for (size_t i = 0; i < client->submitted_count; i++)
        EXPECT(peer->world, peer->is_gone || client->commands[i].has_ended,
               "the command %lx has never ended", client->function + 1 + i);
    free(client->commands);
    free(client);
}

void command_client_start(struct world *world)
{
    size_t count = world->scenario->quiet_commands;
    struct command_client *client = NEW(struct command_client);
    *client = (struct command_client){
        .peer = {.on_messages = on_messages,
                 .on_scheduler_restart = on_scheduler_restart,
                 .finish = finish_client},
        .commands = must_alloc(count * sizeof(struct command)),
    };
    sim_peer_join(world, &client->peer, PROGRAM_CLIENT, "commander");
    client->function = id_for(client->peer.id, 1);
    shell_executor_define_function(&client->peer.outbox, client->function);
    for (size_t i = 0; i < count; i++)
        world_schedule(world, world_draw_duration(world), on_submit_due, client, NO_BYTES);
}
