/*
 * Stands for an executor process and its streams on the device. It speaks the real executor's
 * protocol (proto/messages/executor.def), and each task behaves as its plan says.
 *
 * A launch has two phases. First the executor *calls* the task's function, which takes no time
 * unless it must wait for memory: it claims the launch, and allocates the outputs. Then the task's
 * *work* runs for the plan's duration, after the earlier work in its lane. Work on a GPU leaves the
 * executor free to call the next function. Work on the CPU blocks the executor.
 *
 * It checks that a task's inputs are mapped, and hold the right bytes both when the work starts and
 * when it ends, and that nothing else writes to the task's outputs in between. It also checks that
 * the tasks which run on a worker at one time never take more than a whole share.
 */
#include "tests/simulator/task_executor.h"

#include "common/base/must.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/world.h"
#include "worker/ipc/claims.h"

/* The longest that an executor takes to exit, once it has been killed or retired. */
#define EXIT_TIME (20 * MILLISECOND)

#define ENDLESS_DURATION (3600 * SECOND)

/* A launch has a block for each possible output, and then one for its scratch memory. */
enum {
    SCRATCH_BLOCK = MAX_OUTPUTS,
    BLOCK_COUNT
};

/* What is left of a lease or a reservation. Blocks are taken from its front. */
struct free_range {
    uint64_t slab, offset, size;
};

/* Memory in the pool that a task writes to. */
struct block {
    struct extent where; /* its size is 0 if the block is unused, as for an inline output */
    uint64_t number;     /* counted from 1 in the order of allocation; 0 if it is not allocated */
    uint64_t tag;        /* what it holds while the work is running */
};

struct launch {
    struct list entry; /* in the executor's `uncalled_launches` */
    uint64_t id, lane;
    const struct plan *plan;
    uint64_t first_buffer_id; /* of the plan's graph */
    VEC(struct msg_operand) operands;
    bool moves_inputs; /* as in `run` */
    struct free_range reservation;

    enum outcome outcome; /* OUTCOME_DONE for as long as nothing has gone wrong */
    bool lacks_room;      /* it has failed because its reservation was refused */
    bool is_in_place;     /* the block of the first output is the first input */
    uint64_t copied_size; /* of the inputs that the task copies to its scratch memory */
    struct block blocks[BLOCK_COUNT];
    uint32_t next_block;      /* the index from which allocation goes on after a wait */
    uint64_t allocated_count; /* of the blocks */
};

struct lane {
    uint64_t launch_count; /* ever received */
    uint64_t free_at;      /* when the last work in it ends */
};

/* What the worker's next `lease` message will become. */
enum awaited_memory {
    AWAITS_NOTHING,
    AWAITS_LEASE,       /* the executor's lease, after `need_lease` */
    AWAITS_RESERVATION, /* the current launch's reservation, after `inputs_moved` */
};

struct task_executor {
    struct list entry; /* in the machine's `task_executors` */
    struct machine *machine;
    struct world *world;
    uint64_t id;
    struct claims *claims;
    bool is_dead;
    bool is_blocked; /* by work on the CPU */

    struct bytes control; /* messages from the worker that have yet to be handled */
    struct bytes reports; /* messages on their way to the worker */

    struct map mapped_slabs; /* a set of ids */
    struct free_range lease;
    enum awaited_memory awaited;

    struct map launches;            /* by id: all that the executor has ever received */
    struct launch *incoming_launch; /* has some of its operands, but not yet its `run` */
    struct list uncalled_launches;
    struct launch *current_launch; /* whose function is being called */
    uint64_t unfinished_count;     /* launches that have been called, and not reported finished */
    struct lane lanes[LANE_COUNT];
    uint64_t running_share; /* this executor's part of the machine's `running_share` */
};

static void make_progress(struct task_executor *executor);

/* ---- Reporting and exiting ---- */

/* The time that a message takes between an executor and its worker, through shared memory. */
static uint64_t draw_channel_delay(struct world *world)
{
    return world_draw_link_delay(world) / 8;
}

static void on_reports_due(void *subject, struct span data)
{
    (void)data;
    struct task_executor *executor = subject;
    machine_deliver_reports(executor->machine, executor->id, &executor->reports);
}

/* Returns the buffer to which the caller must add a report, and sees that it will be delivered. */
static struct bytes *begin_report(struct task_executor *executor)
{
    struct world *world = executor->world;
    if (executor->reports.size == 0)
        world_schedule(world, draw_channel_delay(world), on_reports_due, executor, NO_BYTES);
    return &executor->reports;
}

#define REPORT(executor, ...) must(ENCODE(begin_report(executor), __VA_ARGS__))

static void exit_executor(struct task_executor *executor)
{
    static const struct error cause = {.status = TREADLE_FAILED, .message = "its executor died"};
    if (executor->is_dead)
        return;
    executor->is_dead = true;
    executor->machine->running_share -= executor->running_share;
    if (executor->unfinished_count > 0) /* A task may have been overwriting its input. */
        executor->world->may_lose_data = true;

    machine_deliver_reports(executor->machine, executor->id, &executor->reports);
    struct worker_event event = {.kind = EXECUTOR_EXITED, .id = executor->id, .failure = &cause};
    machine_notify(executor->machine, event);
}

static void on_exit_due(void *executor, struct span data)
{
    (void)data;
    exit_executor(executor);
}

/* ---- A task's inputs ---- */

/* Returns where an input lies in the pool. The size is 0 if the input is inline. */
static struct extent input_extent(const struct task_executor *executor, const struct launch *launch,
                                  size_t index)
{
    const struct msg_operand *operand = &launch->operands.items[index];
    if (operand->producer) {
        const struct launch *producer = map_get(&executor->launches, operand->producer);
        return producer->blocks[operand->output].where;
    }
    return (struct extent){.tier = IN_POOL,
                           .slab = operand->slab,
                           .offset = operand->offset,
                           .size = operand->slab ? operand->size : 0};
}

/* Checks that the inputs from index `first` on hold the buffers that the plan names. */
static void check_inputs(const struct task_executor *executor, const struct launch *launch,
                         size_t first)
{
    for (size_t i = first; i < launch->operands.count; i++) {
        struct extent where = input_extent(executor, launch, i);
        if (where.size == 0)
            continue;
        EXPECT(executor->world, map_get(&executor->mapped_slabs, where.slab),
               "a task's input is not mapped");
        uint64_t buffer_id = launch->first_buffer_id + launch->plan->inputs.items[i];
        machine_check(executor->machine, where, buffer_id, "a task");
    }
}

/* ---- A task's work ---- */

static uint64_t share_of(const struct launch *launch)
{
    return launch->plan->share ? launch->plan->share : WHOLE_SHARE;
}

static void on_work_started(void *subject, struct span launch_id)
{
    struct task_executor *executor = subject;
    struct machine *machine = executor->machine;
    struct launch *launch = map_get(&executor->launches, event_number(launch_id));
    if (executor->is_dead)
        return;
    executor->running_share += share_of(launch);
    machine->running_share += share_of(launch);
    EXPECT(executor->world, machine->running_share <= WHOLE_SHARE, "%s runs too much at once",
           machine->name);

    if (!launch->moves_inputs)
        check_inputs(executor, launch, 0);
    for (size_t i = 0; i < BLOCK_COUNT; i++) {
        struct block *block = &launch->blocks[i];
        if (block->where.size == 0)
            continue;
        block->tag = machine_make_unfinished_tag(executor->world);
        machine_write(machine, block->where, block->tag);
    }
}

/* Checks that nothing else has written to the block, and gives the block its final tag. */
static void finish_block(struct task_executor *executor, const struct block *block, uint64_t tag)
{
    if (block->where.size == 0)
        return;
    machine_check(executor->machine, block->where, block->tag, "a task's output");
    machine_write(executor->machine, block->where, tag);
}

static void report_output(struct task_executor *executor, const struct launch *launch, size_t index)
{
    static const char zeros[INLINE_LIMIT];
    const struct block *block = &launch->blocks[index];
    uint64_t size = launch->plan->sizes[index];
    if (size == 0)
        return;
    bool is_inline = block->where.size == 0;
    bool is_in_first_input = index == 0 && launch->is_in_place;
    REPORT(executor, result, .index = index, .size = size, .value = {zeros, is_inline ? size : 0},
           .block = block->number, .input = is_in_first_input ? 1 : 0);
}

static void complete_work(struct task_executor *executor, const struct launch *launch)
{
    struct world *world = executor->world;
    const struct plan *plan = launch->plan;
    executor->running_share -= share_of(launch);
    executor->machine->running_share -= share_of(launch);

    size_t first_intact_input = launch->is_in_place ? 1 : 0;
    if (!launch->moves_inputs)
        check_inputs(executor, launch, first_intact_input);
    for (size_t i = 0; i < plan->output_count; i++) {
        uint64_t buffer_id = launch->first_buffer_id + plan->first_output + i;
        finish_block(executor, &launch->blocks[i], buffer_id);
        report_output(executor, launch, i);
    }
    finish_block(executor, &launch->blocks[SCRATCH_BLOCK], 0);

    world->summary.tasks_run++;
    world->summary.makespan = world->now - START_TIME;
}

static void report_finished(struct task_executor *executor, const struct launch *launch)
{
    treadle_status status = TREADLE_OK;
    if (launch->outcome == OUTCOME_FAILED)
        status = launch->lacks_room ? TREADLE_NO_MEMORY : TREADLE_FAILED;
    uint64_t duration = launch->outcome == OUTCOME_DONE ? launch->plan->duration : 0;
    REPORT(executor, finished, .outcome = launch->outcome, .duration = duration, .status = status,
           .lane = launch->lane, .has_copied_inputs = launch->copied_size > 0);
}

static void on_launch_ended(void *subject, struct span launch_id)
{
    struct task_executor *executor = subject;
    const struct launch *launch = map_get(&executor->launches, event_number(launch_id));
    if (executor->is_dead)
        return;
    if (launch->outcome == OUTCOME_DONE) {
        if (launch->plan->crashes) {
            exit_executor(executor);
            return;
        }
        complete_work(executor, launch);
    }
    report_finished(executor, launch);
    executor->unfinished_count--;
    if (executor->unfinished_count == 0)
        executor->is_blocked = false;
    make_progress(executor);
}

/* ---- Calling a task's function ---- */

/* Gives up the rest of the lease. The caller reports why, and the worker answers with `lease`. */
static void await_memory(struct task_executor *executor, enum awaited_memory awaited)
{
    executor->lease.size = 0;
    executor->awaited = awaited;
}

/* Prefers the launch's reservation to the lease. Returns false if it must wait for a new lease. */
static bool allocate_block(struct task_executor *executor, struct launch *launch,
                           struct block *block, uint64_t size)
{
    uint64_t rounded = round_up(size, TREADLE_ALIGNMENT);
    bool is_reserved = rounded <= launch->reservation.size;
    struct free_range *range = is_reserved ? &launch->reservation : &executor->lease;
    if (rounded > range->size) {
        await_memory(executor, AWAITS_LEASE);
        REPORT(executor, need_lease, .launch = launch->id, .size = rounded);
        return false;
    }

    EXPECT(executor->world, map_get(&executor->mapped_slabs, range->slab), "a lease is not mapped");
    block->where = (struct extent){
        .tier = IN_POOL, .slab = range->slab, .offset = range->offset, .size = size};
    block->number = ++launch->allocated_count;
    range->offset += rounded;
    range->size -= rounded;
    REPORT(executor, allocated, .launch = launch->id, .size = rounded, .is_reserved = is_reserved);
    return true;
}

static bool can_work_in_place(const struct task_executor *executor, const struct launch *launch)
{
    if (!launch->plan->is_in_place)
        return false;
    bool is_in_pool = input_extent(executor, launch, 0).size > 0;
    return is_in_pool && launch->operands.items[0].is_last_use;
}

static uint64_t wanted_size(const struct launch *launch, size_t block_index)
{
    if (block_index == SCRATCH_BLOCK)
        return launch->plan->scratch + launch->copied_size;
    return launch->plan->sizes[block_index];
}

/* Returns false if it must wait for a lease. The next call then goes on where this one stopped. */
static bool allocate_blocks(struct task_executor *executor, struct launch *launch)
{
    bool is_in_place = can_work_in_place(executor, launch);
    for (; launch->next_block < BLOCK_COUNT; launch->next_block++) {
        uint32_t index = launch->next_block;
        uint64_t size = wanted_size(launch, index);
        if (size <= INLINE_LIMIT || (index == 0 && is_in_place))
            continue;
        if (!allocate_block(executor, launch, &launch->blocks[index], size))
            return false;
    }
    if (is_in_place) {
        launch->is_in_place = true;
        launch->blocks[0].where = input_extent(executor, launch, 0);
        REPORT(executor, overwriting, .launch = launch->id);
    }
    return true;
}

static bool is_repeated_input(const struct plan *plan, size_t index)
{
    for (size_t earlier = 0; earlier < index; earlier++)
        if (plan->inputs.items[earlier] == plan->inputs.items[index])
            return true;
    return false;
}

/* An input that the task reads twice is copied once. */
static void copy_inputs(struct task_executor *executor, struct launch *launch)
{
    for (size_t i = 0; i < launch->operands.count; i++) {
        if (is_repeated_input(launch->plan, i))
            continue;
        launch->copied_size += round_up(input_extent(executor, launch, i).size, TREADLE_ALIGNMENT);
    }
    if (launch->moves_inputs) {
        /* The worker may spill the inputs from now on, so this is the last chance to check them. */
        check_inputs(executor, launch, 0);
        await_memory(executor, AWAITS_RESERVATION);
        REPORT(executor, inputs_moved, .launch = launch->id);
        executor->world->summary.inputs_moved++;
    }
}

/* A launch is skipped if an earlier launch that makes one of its inputs has gone wrong. */
static void check_producers(const struct task_executor *executor, struct launch *launch)
{
    vec_each(operand, &launch->operands) {
        if (!operand->producer)
            continue;
        const struct launch *producer = map_get(&executor->launches, operand->producer);
        EXPECT(executor->world, producer && producer->lane == launch->lane,
               "a task reads the output of a launch in another lane");
        if (producer->outcome != OUTCOME_DONE)
            launch->outcome = OUTCOME_SKIPPED;
    }
}

static void begin_call(struct task_executor *executor, struct launch *launch)
{
    const struct plan *plan = launch->plan;
    executor->current_launch = launch;
    executor->unfinished_count++;
    if (!claim_launch(executor->claims, launch->id, BY_EXECUTOR))
        launch->outcome = OUTCOME_SKIPPED;
    check_producers(executor, launch);
    if (launch->outcome != OUTCOME_DONE)
        return;

    bool fails = plan->fails;
    if (!fails && plan->is_flaky)
        fails = world_draw_chance(executor->world, 333);
    if (fails)
        launch->outcome = OUTCOME_FAILED;
    else if (plan->copies_inputs)
        copy_inputs(executor, launch);
}

/* Queues the task's work in its lane. A launch that has gone wrong has none, but ends in order. */
static void end_call(struct task_executor *executor, struct launch *launch)
{
    struct world *world = executor->world;
    const struct plan *plan = launch->plan;
    struct lane *lane = &executor->lanes[launch->lane];
    struct span id = BYTES_OF(launch->id);
    lane->free_at = max_u64(lane->free_at, world->now);
    if (launch->outcome == OUTCOME_DONE) {
        world_schedule(world, lane->free_at - world->now, on_work_started, executor, id);
        lane->free_at += plan->is_endless ? ENDLESS_DURATION : plan->duration;
        bool runs_on_gpu = executor->machine->is_gpu && planned_task_has_cuda(plan->function);
        executor->is_blocked = !runs_on_gpu;
    }
    world_schedule(world, lane->free_at - world->now, on_launch_ended, executor, id);
    executor->current_launch = NULL;
    executor->claims->executing = executor->is_blocked ? launch->id : 0;
}

/* ---- The control ring ---- */

static void on_lease(struct task_executor *executor, const struct msg_lease *lease)
{
    struct launch *launch = executor->current_launch;
    EXPECT(executor->world, launch, "an executor gets a lease that it has not asked for");
    struct free_range range = {.slab = lease->slab, .offset = lease->offset, .size = lease->size};
    bool is_refused = lease->size == 0;
    if (executor->awaited == AWAITS_RESERVATION) {
        launch->reservation = range;
        launch->lacks_room = is_refused;
        launch->outcome = is_refused ? OUTCOME_FAILED : OUTCOME_DONE;
    } else {
        executor->lease = range;
        launch->outcome = is_refused ? OUTCOME_STARVED : OUTCOME_DONE;
        if (is_refused)
            executor->world->summary.starvations++;
    }
    executor->awaited = AWAITS_NOTHING;
}

static void handle_control_message(struct task_executor *executor, const struct message *message)
{
    switch (message->type) {
    case MSG_map_slab:
        must(map_put(&executor->mapped_slabs, message->map_slab.slab, executor));
        break;
    case MSG_unmap_slab:
        map_remove(&executor->mapped_slabs, message->unmap_slab.slab);
        REPORT(executor, unmap_slab, .slab = message->unmap_slab.slab);
        break;
    case MSG_lease:
        on_lease(executor, &message->lease);
        break;
    case MSG_end_lease:
        if (executor->lease.size > 0) {
            executor->lease.size = 0;
            REPORT(executor, end_lease, );
        }
        break;
    case MSG_retire:
        world_schedule(executor->world, EXIT_TIME, on_exit_due, executor, NO_BYTES);
        break;
    default: /* A simulated task needs no code and no definition. */
        break;
    }
}

/* Stops after an awaited lease, since a real executor uses that before it reads any further. */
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

static void on_run(struct task_executor *executor, struct launch *launch, const struct msg_run *run)
{
    struct planned_task_args args;
    memcpy(&args, run->args.data, sizeof args);
    const struct graph *graph = &executor->world->scenario->graphs.items[args.graph_index];
    launch->plan = &graph->plans.items[args.plan_index];
    launch->first_buffer_id = args.first_id;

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
    while (!executor->is_dead && !executor->is_blocked) {
        read_control_ring(executor);
        if (executor->awaited != AWAITS_NOTHING)
            return;
        if (!executor->current_launch) {
            if (list_is_empty(&executor->uncalled_launches))
                return;
            begin_call(executor, list_pop(&executor->uncalled_launches, struct launch, entry));
            if (executor->awaited != AWAITS_NOTHING)
                return;
        }

        struct launch *launch = executor->current_launch;
        if (launch->outcome == OUTCOME_DONE && !allocate_blocks(executor, launch))
            continue;
        end_call(executor, launch);
    }
}

static void on_doorbell(void *executor, struct span data)
{
    (void)data;
    make_progress(executor);
}

/* ---- For the machine ---- */

void task_executor_start(struct machine *machine, uint64_t id)
{
    struct task_executor *executor = NEW(struct task_executor);
    *executor = (struct task_executor){
        .machine = machine, .world = machine->peer.world, .id = id, .claims = NEW(struct claims)};
    list_init(&executor->uncalled_launches);
    list_push_back(&machine->task_executors, &executor->entry);
    struct worker_event event = {.kind = EXECUTOR_STARTED, .id = id, .claims = executor->claims};
    machine_notify(machine, event);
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
    world_schedule(world, draw_channel_delay(world), on_doorbell, executor, NO_BYTES);
}

void task_executors_flush(struct machine *machine)
{
    list_each(executor, &machine->task_executors, struct task_executor, entry)
        if (!executor->is_dead)
            take_outboxes(executor);
}

void task_executors_free(struct machine *machine)
{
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
