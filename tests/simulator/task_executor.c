/*
 * Stands for an executor process and its streams on the device. It speaks the real executor's
 * protocol (proto/messages/executor.def), and each task behaves as its plan says.
 *
 * A launch has two phases. First the executor *calls* the task's function, which takes no time
 * unless it must wait for memory: it claims the launch, and allocates the outputs. Then the task's
 * *work* runs for the plan's duration, after the earlier work in its lane. Work on a GPU leaves the
 * executor free to call the next function. Work on the CPU blocks the executor.
 */
#include "tests/simulator/task_executor.h"

#include "proto/codec/handle.h"
#include "proto/messages/ids.h"
#include "tests/simulator/blame_checks.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/task_call.h"
#include "tests/simulator/task_roles.h"
#include "tests/simulator/task_work.h"
#include "tests/simulator/world.h"

/* The longest that an executor takes to exit, once it has been killed or retired. */
#define EXIT_TIME (20 * MILLISECOND)

#define ENDLESS_DURATION (3600 * SECOND)

static void make_progress(struct task_executor *executor);

static void on_exit_due(void *executor, struct span data)
{
    (void)data;
    task_process_exit(executor);
}

/* ---- Lanes ---- */

static void on_work_started(void *subject, struct span launch_id)
{
    struct task_executor *executor = subject;
    if (!executor->is_dead)
        task_work_start(executor, map_get(&executor->launches, event_number(launch_id)));
}

static void on_launch_ended(void *subject, struct span launch_id)
{
    struct task_executor *executor = subject;
    struct launch *launch = map_get(&executor->launches, event_number(launch_id));
    if (executor->is_dead)
        return;
    const struct plan *plan = launch->plan;
    if (launch->outcome == OUTCOME_DONE && (plan->crashes || plan->kills_worker)) {
        if (plan->kills_worker)
            blame_checks_kill_worker(executor->machine, launch->graph, plan);
        task_process_exit(executor);
        return;
    }
    task_work_finish(executor, launch);
    executor->unfinished_count--;
    if (executor->unfinished_count == 0)
        executor->is_blocked = false;
    make_progress(executor);
}

/* Queues the task's work in its lane. A launch that has gone wrong has none, but ends in order. */
static void end_call(struct task_executor *executor, struct launch *launch)
{
    struct world *world = executor->world;
    const struct plan *plan = launch->plan;
    struct lane *lane = &executor->lanes[launch->lane];
    struct span id = BYTES_OF(launch->id);
    if (launch->outcome == OUTCOME_STARVED || launch->outcome == OUTCOME_OUT_OF_MEMORY) {
        task_process_release_outside(executor, launch);
        task_process_trim(executor);
    }
    lane->free_at = max_u64(lane->free_at, world->now);
    if (launch->outcome == OUTCOME_DONE) {
        world_schedule(world, lane->free_at - world->now, on_work_started, executor, id);
        lane->free_at += plan->is_endless ? ENDLESS_DURATION : plan->duration;
        bool runs_on_gpu = task_process_has_gpu(executor) && planned_task_has_cuda(plan->function);
        executor->is_blocked = !runs_on_gpu;
    }
    world_schedule(world, lane->free_at - world->now, on_launch_ended, executor, id);
    executor->current_launch = NULL;
    executor->claims->executing = executor->is_blocked ? launch->id : 0;
}

/* ---- Trimming ---- */

static void on_late_trim_due(void *subject, struct span data)
{
    (void)data;
    struct task_executor *executor = subject;
    executor->due_trim_count++;
    make_progress(executor);
}

/* A library may take long to give its cache back, or hang while it tries. */
static void on_trim(struct task_executor *executor)
{
    struct world *world = executor->world;
    bool has_commands = world->commands.count + world->scenario->followed_commands > 0;
    bool may_rank_have_starved = world->summary.ranks > 0 && world->summary.starvations > 0;
    EXPECT(world,
           executor->machine->gpu.has_been_full || has_commands || may_rank_have_starved ||
               world->summary.retentions > 0,
           "%s trims an executor, though nothing has lacked memory", executor->machine->name);
    world->summary.trims++;
    if (!world_draw_chance(world, world->scenario->slow_executors))
        executor->due_trim_count++;
    else if (world_draw_chance(world, 700))
        world_schedule(world, 4 * world_draw_duration(world), on_late_trim_due, executor, NO_BYTES);
}

static void answer_trims(struct task_executor *executor)
{
    for (; executor->due_trim_count > 0; executor->due_trim_count--) {
        task_process_trim(executor);
        REPORT(executor, trim, );
    }
}

/* ---- The control ring ---- */

static void handle_control_message(struct task_executor *executor, const struct message *message)
{
    switch (message->type) {
    case MSG_map_slab:
        EXPECT(executor->world,
               !executor->process->is_cpu_only || message->map_slab.slab == HOST_SLAB,
               "%s has a CPU-only executor map its pool", executor->machine->name);
        must(map_put(&executor->mapped_slabs, message->map_slab.slab, executor));
        break;
    case MSG_unmap_slab:
        map_remove(&executor->mapped_slabs, message->unmap_slab.slab);
        REPORT(executor, unmap_slab, .slab = message->unmap_slab.slab);
        break;
    case MSG_lease:
        task_call_on_lease(executor, &message->lease);
        break;
    case MSG_host_block:
        task_call_on_host_block(executor, &message->host_block);
        break;
    case MSG_trim:
        on_trim(executor);
        break;
    case MSG_end_lease:
        task_process_end_lease(executor);
        break;
    case MSG_met:
        task_roles_on_met(executor);
        break;
    case MSG_retire:
        executor->is_retiring = true;
        if (!world_draw_chance(executor->world, executor->world->scenario->slow_executors))
            world_schedule(executor->world, EXIT_TIME, on_exit_due, executor, NO_BYTES);
        break;
    default: /* A simulated task needs no code and no definition. */
        break;
    }
}

/* Stops after an awaited answer, since a real executor uses that before it reads any further. */
static void read_control_ring(struct task_executor *executor)
{
    enum awaited_memory awaited_at_start = executor->awaited;
    struct span rest = bytes_span(&executor->control);
    while (rest.size > 0 && executor->awaited == awaited_at_start) {
        struct message message;
        struct error err;
        if (!message_decode(&executor->world->decoder, &rest, &message, &err))
            world_fail(executor->world, "%s", err.message);
        handle_control_message(executor, &message);
    }
    bytes_consume(&executor->control, executor->control.size - rest.size);
}

/* ---- The work ring ---- */

static void find_plan(const struct task_executor *executor, struct launch *launch,
                      struct span encoded)
{
    struct planned_task_args args;
    memcpy(&args, encoded.data, sizeof args);
    launch->graph = &executor->world->scenario->graphs.items[args.graph_index];
    launch->plan = &launch->graph->plans.items[args.plan_index];
    launch->first_buffer_id = args.first_id;
}

static void on_run(struct task_executor *executor, struct launch *launch, const struct msg_run *run)
{
    launch->attempt = run->attempt;
    launch->depth = run->depth;
    launch->priority = run->priority;
    launch->role = run->role;
    launch->submitter = owner_of_id(run->function);
    if (launch->role == ROLE_RESUMED_CALL)
        task_roles_resume(executor, launch);
    else
        find_plan(executor, launch, run->args);
    EXPECT(executor->world,
           !executor->process->is_cpu_only || run->size == 0 || run->slab == HOST_SLAB,
           "%s reserves part of its pool for a CPU task", executor->machine->name);

    struct lane *lane = &executor->lanes[run->lane];
    lane->launch_count++;
    launch->id = run->lane << LANE_SHIFT | lane->launch_count;
    launch->lane = run->lane;
    launch->moves_inputs = run->moves_inputs;
    launch->reservation =
        (struct free_range){.slab = run->slab, .offset = run->offset, .size = run->size};

    list_push_back(&executor->uncalled_launches, &launch->entry);
    must(map_put(&executor->launches, launch->id, launch));
}

static bool handle_work_message(void *context, const struct message *message, struct error *err)
{
    struct task_executor *executor = context;
    if (!executor->incoming_launch)
        executor->incoming_launch = NEW(struct launch);
    switch (message->type) {
    case MSG_operand:
        if (message->operand.value.size == sizeof(struct handle_header))
            executor->incoming_launch->handle_input = handle_actor(message->operand.value);
        must(vec_push(&executor->incoming_launch->operands, message->operand));
        return true;
    case MSG_run:
        on_run(executor, executor->incoming_launch, &message->run);
        executor->incoming_launch = NULL;
        return true;
    default:
        return message_unexpected(message, err);
    }
}

/* ---- The main loop ---- */

/* Calls functions until the executor is blocked, must wait for memory, or has no launches left. */
static void make_progress(struct task_executor *executor)
{
    while (executor->is_ready && !executor->is_dead && !executor->is_blocked) {
        read_control_ring(executor);
        if (executor->awaited != AWAITS_NOTHING)
            return;
        if (!executor->current_launch) {
            answer_trims(executor);
            if (list_is_empty(&executor->uncalled_launches))
                return;
            task_call_begin(executor, list_pop(&executor->uncalled_launches, struct launch, entry));
            if (executor->awaited != AWAITS_NOTHING)
                return;
        }
        if (task_call_continue(executor))
            end_call(executor, executor->current_launch);
    }
}

static void on_doorbell(void *executor, struct span data)
{
    (void)data;
    make_progress(executor);
}

void task_executor_wake(struct task_executor *executor)
{
    struct world *world = executor->world;
    world_schedule(world, task_process_draw_delay(world), on_doorbell, executor, NO_BYTES);
}

/* An executor that finds no room for its context says so, and exits. */
static void on_context_due(void *subject, struct span data)
{
    (void)data;
    struct task_executor *executor = subject;
    struct world *world = executor->world;
    if (executor->is_dead)
        return;
    executor->is_ready = executor->process->is_cpu_only || gpu_create_context(executor->machine);
    if (executor->is_ready) {
        make_progress(executor);
        return;
    }
    REPORT(executor, executor_failed, .status = TREADLE_NO_MEMORY,
           .message = "there is no room for a context", .lacks_gpu_memory = true);
    world_schedule(world, world_draw(world, EXIT_TIME), on_exit_due, executor, NO_BYTES);
    world->summary.failed_starts++;
}

/* ---- For the machine ---- */

void task_executor_start(struct machine *machine, const struct process_setup *process)
{
    uint64_t id = process->id;
    struct task_executor *executor = NEW(struct task_executor);
    *executor = (struct task_executor){.machine = machine,
                                       .world = machine->peer.world,
                                       .id = id,
                                       .process = process,
                                       .claims = NEW(struct claims)};
    list_init(&executor->uncalled_launches);
    list_push_back(&machine->task_executors, &executor->entry);
    struct worker_event event = {.kind = EXECUTOR_STARTED, .id = id, .claims = executor->claims};
    machine_notify(machine, event);
    struct world *world = executor->world;
    uint64_t delay = task_process_draw_delay(world);
    if (world_draw_chance(world, world->scenario->slow_executors))
        delay = world_draw_duration(world);
    world_schedule(world, delay, on_context_due, executor, NO_BYTES);
}

void task_executor_kill(struct machine *machine, uint64_t id)
{
    struct world *world = machine->peer.world;
    list_each(executor, &machine->task_executors, struct task_executor, entry)
        if (id == ALL_EXECUTORS || executor->id == id)
            world_schedule(world, world_draw(world, EXIT_TIME), on_exit_due, executor, NO_BYTES);
}

static void take_outboxes(struct task_executor *executor)
{
    struct world *world = executor->world;
    struct executor_outboxes *outboxes =
        worker_executor_outboxes(executor->machine->core, executor->id);
    if (!outboxes || outboxes->control.size + outboxes->work.size == 0)
        return;
    machine_trace_outboxes(executor->machine, outboxes);

    must(bytes_append(&executor->control, outboxes->control.data, outboxes->control.size));
    struct span work = bytes_span(&outboxes->work);
    world_each_message(world, work, handle_work_message, executor);
    outboxes->control.size = 0;
    outboxes->work.size = 0;
    task_executor_wake(executor);
}

void task_executors_flush(struct machine *machine)
{
    list_each(executor, &machine->task_executors, struct task_executor, entry)
        take_outboxes(executor);
}

void task_executors_free(struct machine *machine)
{
    list_append_all(&machine->task_executors, &machine->dead_task_executors);
    list_each(executor, &machine->task_executors, struct task_executor, entry) {
        map_each(launch, &executor->launches, struct launch) {
            vec_free(&launch->operands);
            free(launch);
        }
        map_free(&executor->launches);
        map_free(&executor->mapped_slabs);
        bytes_free(&executor->control);
        bytes_free(&executor->reports);
        free(executor->claims);
        free(executor);
    }
}
