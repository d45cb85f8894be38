/*
 * Stands for a shell executor and the commands that it runs, one at a time. A command prints a
 * piece in each of the executor's turns, through the real executor's feed (worker/shell/feed.h), so
 * it has to wait whenever the follower falls behind. It ends once the follower has confirmed every
 * piece, or when the worker stops it. One command in five fails at its end. A *quiet* command
 * just runs for a while, and succeeds.
 *
 * This model checks nothing. The follower checks what arrives, gpu.c checks the GPUs that a command
 * has been promised, and running.c checks what else it holds.
 */
#include "tests/simulator/shell_executor.h"

#include "common/base/must.h"
#include "proto/codec/code.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/world.h"
#include "worker/ipc/claims.h"
#include "worker/shell/feed.h"

#include <stdio.h>

/* How long an executor takes to exit, once it has been killed. */
#define EXIT_TIME MILLISECOND

/* The commands that print ask for nothing. */
static const struct plan printing_plan;

struct command {
    const struct plan *plan;
    VEC(struct machine *) lenders; /* the machines whose GPUs it has to itself */
};

struct shell_executor {
    struct machine *machine;
    struct world *world;
    uint64_t id;
    const struct process_setup *process;
    struct claims *claims;
    bool is_dead;
    bool is_retiring; /* it exits as soon as no command is running */
    bool is_turn_scheduled;

    struct bytes control; /* messages from the worker that have yet to be handled */
    struct bytes reports; /* messages for the worker, from the present turn */

    /* There is only one lane, so the ids of launches simply count from 1. */
    VEC(struct command) commands; /* of all launches that it has received */
    uint64_t launch_id;           /* of the latest launch that has been started or skipped */

    /* The command of that launch. */
    bool is_running;
    bool must_stop;
    uint64_t started_at;
    uint64_t printed_count; /* of pieces */
    struct feed feed;
};

#define REPORT(executor, ...) must(ENCODE(&(executor)->reports, __VA_ARGS__))

/* ---- Commands ---- */

static const struct command *current_command(const struct shell_executor *executor)
{
    return &executor->commands.items[executor->launch_id - 1];
}

static bool is_quiet(const struct command *command)
{
    return command->plan != &printing_plan;
}

static void give_everything_back(const struct shell_executor *executor)
{
    running_remove_all(executor->machine, executor->process);
    vec_each(lender, &current_command(executor)->lenders)
        gpu_take_back(*lender, executor->machine);
}

static void schedule_turn(struct shell_executor *executor);

static void on_time_up(void *executor, struct span data)
{
    (void)data;
    schedule_turn(executor);
}

static void start_next_command(struct shell_executor *executor)
{
    executor->launch_id++;
    if (!claim_launch(executor->claims, executor->launch_id, BY_EXECUTOR)) {
        REPORT(executor, finished, .outcome = OUTCOME_SKIPPED);
        return;
    }
    executor->is_running = true;
    executor->must_stop = false;
    executor->printed_count = 0;
    executor->started_at = executor->world->now;
    running_add(executor->machine, executor->process, current_command(executor)->plan);
    vec_each(lender, &current_command(executor)->lenders)
        gpu_lend(*lender, executor->machine);
    uint64_t duration = current_command(executor)->plan->duration;
    if (duration > 0)
        world_schedule(executor->world, duration, on_time_up, executor, NO_BYTES);
    feed_open(&executor->feed, executor->launch_id);
    REPORT(executor, started, .attempt = executor->launch_id);
}

/* The pieces alternate between standard error and standard output. */
static void print_piece(struct shell_executor *executor)
{
    static const char text[PIECE_LIMIT];
    executor->printed_count++;
    enum stream stream = executor->printed_count % STREAM_COUNT;
    feed_add(&executor->feed, stream, BYTES_OF(text));
    if (executor->printed_count == COMMAND_PIECES)
        feed_finish(&executor->feed);
}

static void end_command(struct shell_executor *executor)
{
    bool fails = !is_quiet(current_command(executor)) && world_draw_chance(executor->world, 200);
    if (fails || executor->must_stop)
        REPORT(executor, finished, .outcome = OUTCOME_FAILED, .status = TREADLE_FAILED,
               .duration = executor->world->now - executor->started_at);
    else
        REPORT(executor, finished, .outcome = OUTCOME_DONE,
               .duration = executor->world->now - executor->started_at);
    feed_close(&executor->feed);
    executor->is_running = false;
    executor->machine->command_ended_at = executor->world->now;
    give_everything_back(executor);
}

static bool has_run_its_time(const struct shell_executor *executor)
{
    uint64_t duration = current_command(executor)->plan->duration;
    if (duration == 0)
        return world_draw_chance(executor->world, 100);
    return executor->world->now >= executor->started_at + duration;
}

/* Returns false if the command can do nothing until a message comes, or its time is up. */
static bool continue_command(struct shell_executor *executor)
{
    if (is_quiet(current_command(executor))) {
        if (executor->must_stop || has_run_its_time(executor))
            end_command(executor);
        return !executor->is_running || current_command(executor)->plan->duration == 0;
    }

    bool can_print = executor->printed_count < COMMAND_PIECES && !feed_is_full(&executor->feed);
    if (can_print)
        print_piece(executor);
    feed_report(&executor->feed, &executor->reports);

    bool is_done = executor->printed_count == COMMAND_PIECES && feed_is_empty(&executor->feed);
    if (is_done || executor->must_stop) {
        end_command(executor);
        return true;
    }
    return can_print;
}

/* ---- Turns ---- */

static void exit_executor(struct shell_executor *executor)
{
    static const struct error cause = {.status = TREADLE_FAILED, .message = "its executor died"};
    if (executor->is_dead)
        return;
    executor->is_dead = true;
    if (executor->is_running)
        give_everything_back(executor);
    struct worker_event event = {.kind = EXECUTOR_EXITED, .id = executor->id, .failure = &cause};
    machine_notify(executor->machine, event);
}

static void on_exit_due(void *executor, struct span data)
{
    (void)data;
    exit_executor(executor);
}

static bool handle_control_message(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct shell_executor *executor = context;
    if (message->type == MSG_stop && message->stop.launch == executor->launch_id)
        executor->must_stop = true;
    if (message->type == MSG_retire)
        executor->is_retiring = true;
    feed_handle_message(&executor->feed, message);
    return true;
}

static void read_control_ring(struct shell_executor *executor)
{
    struct span messages = bytes_span(&executor->control);
    world_each_message(executor->world, messages, handle_control_message, executor);
    executor->control.size = 0;
}

static void on_turn_due(void *subject, struct span data);

static void schedule_turn(struct shell_executor *executor)
{
    struct world *world = executor->world;
    if (executor->is_turn_scheduled)
        return;
    executor->is_turn_scheduled = true;
    world_schedule(world, world_draw_duration(world) / 32, on_turn_due, executor, NO_BYTES);
}

static void on_turn_due(void *subject, struct span data)
{
    (void)data;
    struct shell_executor *executor = subject;
    executor->is_turn_scheduled = false;
    if (executor->is_dead)
        return;
    read_control_ring(executor);

    if (executor->is_running) {
        if (continue_command(executor))
            schedule_turn(executor);
    } else if (executor->launch_id < executor->commands.count) {
        start_next_command(executor);
        schedule_turn(executor);
    }
    machine_deliver_reports(executor->machine, executor->id, &executor->reports);
    if (executor->is_retiring && !executor->is_running)
        exit_executor(executor);
}

/* ---- For clients and for the machine ---- */

void shell_executor_define_function(struct bytes *out, uint64_t id)
{
    struct span code = {"context", strlen("context")};
    struct code_hash hash = code_hash_of(code);
    must(code_encode(out, &hash, code));
    must(ENCODE(out, function, .id = id, .name = "command", .hash = code_hash_span(&hash),
                .language = "shell"));
}

/* The name of the command's program is the plan's index in the world's list. */
void shell_executor_queue_command(struct sim_peer *client, uint64_t id, uint64_t function,
                                  const struct plan *plan)
{
    char program[24];
    snprintf(program, sizeof program, "%05zu", client->world->commands.count);
    must(vec_push(&client->world->commands, plan));

    struct bytes needs = {0}, args = {0};
    must(ENCODE(&args, command, .argv = {(const char *[]){program}, 1}));
    struct msg_submit submit = planned_task_submit(plan, &needs);
    submit.task = id;
    submit.function = function;
    submit.args = bytes_span(&args);
    must(message_encode(&client->outbox, MSG_submit, &submit));
    bytes_free(&needs);
    bytes_free(&args);
}

void shell_executor_start(struct machine *machine, const struct process_setup *process)
{
    uint64_t id = process->id;
    struct shell_executor *executor = NEW(struct shell_executor);
    *executor = (struct shell_executor){.machine = machine,
                                        .world = machine->peer.world,
                                        .id = id,
                                        .process = process,
                                        .claims = NEW(struct claims)};
    must(vec_push(&machine->shell_executors, executor));
    struct worker_event event = {.kind = EXECUTOR_STARTED, .id = id, .claims = executor->claims};
    machine_notify(machine, event);
}

void shell_executor_kill(struct machine *machine, uint64_t id)
{
    vec_each(executor, &machine->shell_executors)
        if (id == ALL_EXECUTORS || (*executor)->id == id)
            world_schedule(machine->peer.world, EXIT_TIME, on_exit_due, *executor, NO_BYTES);
}

const struct plan *shell_executor_plan_of(const struct world *world, struct span args)
{
    struct decoder decoder = {0};
    struct message message;
    struct error err;
    const struct plan *plan = NULL;
    if (message_decode(&decoder, &args, &message, &err) && message.command.argv.count > 0)
        plan = world->commands.items[strtoull(message.command.argv.items[0], NULL, 10)];
    decoder_free(&decoder);
    return plan;
}

/* The arguments of a launch are `command` messages, from its client and from the scheduler. */
static bool read_argument(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct shell_executor *executor = context;
    struct command *command = &executor->commands.items[executor->commands.count - 1];
    struct texts devices = message->command.devices;
    for (size_t i = 0; i < devices.count; i++)
        must(vec_push(&command->lenders, machine_with_device(executor->world, devices.items[i])));
    return true;
}

static bool handle_work_message(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct shell_executor *executor = context;
    if (message->type != MSG_run)
        return true;
    const struct plan *quiet = shell_executor_plan_of(executor->world, message->run.args);
    must(vec_push(&executor->commands, (struct command){.plan = quiet ? quiet : &printing_plan}));
    world_each_inner_message(executor->world, message->run.args, read_argument, executor);

    struct command *command = &executor->commands.items[executor->commands.count - 1];
    const struct plan *plan = command->plan;
    bool has_whole_share = plan->share == 0 || plan->share == WHOLE_SHARE;
    bool has_gpu = executor->machine->is_gpu && !plan->is_cpu_task;
    if (command->lenders.count == 0 && has_whole_share && has_gpu)
        must(vec_push(&command->lenders, executor->machine));
    return true;
}

static void take_outboxes(struct shell_executor *executor)
{
    struct executor_outboxes *outboxes =
        worker_executor_outboxes(executor->machine->core, executor->id);
    if (outboxes->control.size + outboxes->work.size == 0)
        return;
    machine_trace_outboxes(executor->machine, outboxes);

    must(bytes_append(&executor->control, outboxes->control.data, outboxes->control.size));
    struct span work = bytes_span(&outboxes->work);
    world_each_message(executor->world, work, handle_work_message, executor);
    outboxes->control.size = 0;
    outboxes->work.size = 0;
    schedule_turn(executor);
}

void shell_executors_flush(struct machine *machine)
{
    vec_each(executor, &machine->shell_executors)
        if (!(*executor)->is_dead)
            take_outboxes(*executor);
}

void shell_executors_free(struct machine *machine)
{
    vec_each(executor, &machine->shell_executors) {
        vec_each(command, &(*executor)->commands)
            vec_free(&command->lenders);
        vec_free(&(*executor)->commands);
        feed_close(&(*executor)->feed);
        bytes_free(&(*executor)->control);
        bytes_free(&(*executor)->reports);
        free((*executor)->claims);
        free(*executor);
    }
    vec_free(&machine->shell_executors);
}
