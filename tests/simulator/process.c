/* A model of an executor. It speaks the real one's protocol, and its tasks do as planned. */
#include "tests/simulator/world.h"

#define DEATH_TIME (20 * MILLISECOND)

struct value {
    struct extent where; /* of no size if it is inline */
    uint64_t block, input, tag;
};

struct launch {
    struct list entry;
    uint64_t number;
    struct msg_run run;
    const struct plan *plan;
    uint64_t first_id; /* of its graph's buffers */
    VEC(struct msg_operand) operands;
    enum outcome outcome;
    struct value outputs[MAX_OUTPUTS + 1]; /* and then the scratch */
    uint32_t allocated;                    /* how many of those have been seen to */
    uint64_t block_count;
    bool lacks_room;
    uint64_t copied_size; /* of its inputs, which it copies to its scratch */
};

struct process {
    struct list entry;
    struct machine *machine;
    uint64_t id;
    struct claims *claims;
    bool is_dead, is_busy, awaits_lease, awaits_reservation;
    struct bytes control, reports;
    struct list waiting;
    struct launch *draft, *calling;
    struct map launches, slabs;
    struct msg_lease lease;
    uint64_t last_number[LANE_COUNT], free_at[LANE_COUNT];
    uint64_t running_share, started_count;
};

static void step(struct process *process);

static struct world *world_of(const struct process *process)
{
    return process->machine->party.world;
}

/* ---- Reporting and dying ---- */

static void on_reports_due(void *subject, struct span data)
{
    (void)data;
    struct process *process = subject;
    if (process->reports.size > 0)
        machine_tell(process->machine,
                     (struct worker_event){.kind = EXECUTOR_SENT,
                                           .id = process->id,
                                           .messages = bytes_span(&process->reports)});
    process->reports.size = 0;
}

static struct bytes *reports_of(struct process *process)
{
    if (process->reports.size == 0)
        later(world_of(process), link_delay(world_of(process)) / 8, on_reports_due, process,
              NO_BYTES);
    return &process->reports;
}

#define TELL(process, ...) must(ENCODE(reports_of(process), __VA_ARGS__))

static void on_death(void *subject, struct span data)
{
    static const struct error cause = {TREADLE_FAILED, "its executor died"};
    struct process *process = subject;
    if (process->is_dead)
        return;
    process->is_dead = true;
    process->machine->running_share -= process->running_share;
    world_of(process)->may_lose_data |= process->started_count > 0;
    on_reports_due(process, data);
    machine_tell(
        process->machine,
        (struct worker_event){.kind = EXECUTOR_EXITED, .id = process->id, .failure = &cause});
}

/* With no id, all of them. Each goes on working until it has died. */
void process_kill(struct machine *machine, uint64_t id)
{
    struct world *world = machine->party.world;
    list_each(process, &machine->processes, struct process, entry)
        if (id == 0 || process->id == id)
            later(world, draw(&world->random, DEATH_TIME), on_death, process, NO_BYTES);
    shells_kill(machine, id);
}

/* ---- A task's work on the device ---- */

static struct extent input_of(const struct process *process, const struct msg_operand *operand)
{
    if (!operand->producer)
        return (struct extent){IN_POOL, operand->slab, operand->offset,
                               operand->slab ? operand->size : 0, NULL};
    const struct launch *producer = map_get(&process->launches, operand->producer);
    return producer->outputs[operand->output].where;
}

static void check_inputs(const struct process *process, const struct launch *launch, size_t first)
{
    for (size_t i = first; i < launch->operands.count; i++) {
        struct extent where = input_of(process, &launch->operands.items[i]);
        if (where.size == 0)
            continue;
        expect(world_of(process), map_get(&process->slabs, where.slab),
               "a task's input is not mapped");
        machine_check(process->machine, where, launch->first_id + launch->plan->inputs.items[i],
                      "a task");
    }
}

static uint64_t share_of(const struct launch *launch)
{
    return launch->plan->share ? launch->plan->share : WHOLE_SHARE;
}

static void on_work_start(void *subject, struct span data)
{
    struct process *process = subject;
    struct launch *launch = map_get(&process->launches, *(const uint64_t *)data.data);
    struct machine *machine = process->machine;
    if (process->is_dead)
        return;
    process->running_share += share_of(launch);
    machine->running_share += share_of(launch);
    expect(world_of(process), machine->running_share <= WHOLE_SHARE, "%s runs too much at once",
           machine->name);
    if (!launch->run.moves_inputs)
        check_inputs(process, launch, 0);
    for (struct value *value = launch->outputs; value <= launch->outputs + MAX_OUTPUTS; value++)
        if (value->where.size > 0)
            machine_write(machine, value->where, value->tag = unfinished_tag(world_of(process)));
}

static void finish_outputs(struct process *process, struct launch *launch)
{
    static const char zeros[INLINE_LIMIT];
    const struct plan *plan = launch->plan;
    if (!launch->run.moves_inputs)
        check_inputs(process, launch, launch->outputs->input);
    for (size_t i = 0; i <= MAX_OUTPUTS; i++) {
        const struct value *value = &launch->outputs[i];
        if (value->where.size > 0) {
            machine_check(process->machine, value->where, value->tag, "a task's output");
            machine_write(process->machine, value->where,
                          i < MAX_OUTPUTS ? launch->first_id + plan->first_output + i : 0);
        }
        if (i < plan->output_count && plan->sizes[i] > 0)
            TELL(process, result, .index = i, .size = plan->sizes[i],
                 .value = {zeros, value->where.size ? 0 : plan->sizes[i]}, .block = value->block,
                 .input = value->input);
    }
}

static void on_work_end(void *subject, struct span data)
{
    struct process *process = subject;
    struct launch *launch = map_get(&process->launches, *(const uint64_t *)data.data);
    struct world *world = world_of(process);
    if (process->is_dead)
        return;
    bool has_run = launch->outcome == OUTCOME_DONE;
    if (has_run && launch->plan->crashes) {
        on_death(process, NO_BYTES);
        return;
    }
    if (has_run) {
        process->running_share -= share_of(launch);
        process->machine->running_share -= share_of(launch);
        finish_outputs(process, launch);
        world->summary.tasks_run++;
        world->summary.makespan = world->now - SECOND;
    }
    treadle_status failure = launch->lacks_room ? TREADLE_NO_MEMORY : TREADLE_FAILED;
    TELL(process, finished, .outcome = launch->outcome,
         .duration = has_run ? launch->plan->duration : 0,
         .status = launch->outcome == OUTCOME_FAILED ? failure : 0, .lane = launch->run.lane,
         .has_copied_inputs = launch->copied_size > 0);
    process->started_count--;
    process->is_busy &= process->started_count > 0;
    step(process);
}

/* ---- A task's function ---- */

/* False if it has to wait for a lease. */
static bool allocate(struct process *process, struct launch *launch, struct value *value,
                     uint64_t size)
{
    struct msg_run *run = &launch->run;
    struct msg_lease *lease = &process->lease;
    uint64_t rounded = round_up(size, TREADLE_ALIGNMENT);
    bool is_reserved = rounded <= run->size;
    if (!is_reserved && rounded > lease->size) {
        lease->size = 0;
        process->awaits_lease = true;
        TELL(process, need_lease, .launch = launch->number, .size = rounded);
        return false;
    }
    uint64_t *offset = is_reserved ? &run->offset : &lease->offset;
    value->where =
        (struct extent){IN_POOL, is_reserved ? run->slab : lease->slab, *offset, size, NULL};
    value->block = ++launch->block_count;
    *offset += rounded;
    *(is_reserved ? &run->size : &lease->size) -= rounded;
    expect(world_of(process), map_get(&process->slabs, value->where.slab), "a lease is not mapped");
    TELL(process, allocated, .launch = launch->number, .size = rounded, .is_reserved = is_reserved);
    return true;
}

static bool allocate_all(struct process *process, struct launch *launch)
{
    const struct plan *plan = launch->plan;
    struct extent first =
        plan->is_in_place ? input_of(process, launch->operands.items) : (struct extent){0};
    bool takes_input = first.size > 0 && launch->operands.items->is_last_use;
    for (; launch->allocated <= MAX_OUTPUTS; launch->allocated++) {
        uint32_t i = launch->allocated;
        uint64_t size = i < MAX_OUTPUTS ? plan->sizes[i] : plan->scratch + launch->copied_size;
        if (size > INLINE_LIMIT && !(i == 0 && takes_input) &&
            !allocate(process, launch, &launch->outputs[i], size))
            return false;
    }
    if (takes_input) {
        *launch->outputs = (struct value){first, .input = 1};
        TELL(process, overwriting, .launch = launch->number);
    }
    return true;
}

static void enqueue(struct process *process, struct launch *launch)
{
    struct world *world = world_of(process);
    uint64_t *free_at = &process->free_at[launch->run.lane];
    *free_at = max_u64(*free_at, world->now);
    if (launch->outcome == OUTCOME_DONE) {
        later(world, *free_at - world->now, on_work_start, process, DATA(launch->number));
        *free_at += launch->plan->is_endless ? 3600 * SECOND : launch->plan->duration;
        process->is_busy = !(process->machine->is_gpu && launch->plan->function % 2);
    }
    later(world, *free_at - world->now, on_work_end, process, DATA(launch->number));
    process->calling = NULL;
    process->claims->executing = process->is_busy ? launch->number : 0;
}

/* An input that it has twice is copied once. */
static void copy_inputs(struct process *process, struct launch *launch)
{
    const uint32_t *ids = launch->plan->inputs.items;
    for (size_t i = 0; i < launch->operands.count; i++) {
        bool is_repeated = false;
        for (size_t earlier = 0; earlier < i; earlier++)
            is_repeated |= ids[earlier] == ids[i];
        uint64_t size = is_repeated ? 0 : input_of(process, &launch->operands.items[i]).size;
        launch->copied_size += round_up(size, TREADLE_ALIGNMENT);
    }
    if (launch->run.moves_inputs) {
        check_inputs(process, launch, 0);
        process->lease.size = 0;
        process->awaits_lease = process->awaits_reservation = true;
        TELL(process, inputs_moved, .launch = launch->number);
        world_of(process)->summary.inputs_moved++;
    }
}

static void call(struct process *process, struct launch *launch)
{
    const struct plan *plan = launch->plan;
    process->started_count++;
    process->calling = launch;
    if (!claim_launch(process->claims, launch->number, BY_EXECUTOR))
        launch->outcome = OUTCOME_SKIPPED;
    vec_each(operand, &launch->operands) {
        const struct launch *producer = map_get(&process->launches, operand->producer);
        expect(world_of(process),
               !operand->producer || (producer && producer->run.lane == launch->run.lane),
               "a task follows one on another stream");
        if (producer && producer->outcome != OUTCOME_DONE)
            launch->outcome = OUTCOME_SKIPPED;
    }
    if (launch->outcome == OUTCOME_DONE &&
        (plan->fails || (plan->is_flaky && is_unlucky(world_of(process), 333))))
        launch->outcome = OUTCOME_FAILED;
    if (launch->outcome == OUTCOME_DONE && plan->copies_inputs)
        copy_inputs(process, launch);
}

/* ---- The worker's commands ---- */

static void take_lease(struct process *process, struct launch *launch, struct msg_lease lease)
{
    if (process->awaits_reservation) {
        launch->run.slab = lease.slab;
        launch->run.offset = lease.offset;
        launch->run.size = lease.size;
        launch->lacks_room = lease.size == 0;
        launch->outcome = lease.size ? OUTCOME_DONE : OUTCOME_FAILED;
    } else {
        process->lease = lease;
        launch->outcome = lease.size ? OUTCOME_DONE : OUTCOME_STARVED;
        world_of(process)->summary.starvations += !lease.size;
    }
    process->awaits_lease = process->awaits_reservation = false;
}

static void obey(struct process *process, const struct message *message)
{
    if (message->type == MSG_map_slab) {
        must(map_put(&process->slabs, message->map_slab.slab, process));
    } else if (message->type == MSG_unmap_slab) {
        map_remove(&process->slabs, message->unmap_slab.slab);
        TELL(process, unmap_slab, .slab = message->unmap_slab.slab);
    } else if (message->type == MSG_lease) {
        expect(world_of(process), process->calling, "an executor gets a lease unasked");
        take_lease(process, process->calling, message->lease);
    } else if (message->type == MSG_end_lease && process->lease.size > 0) {
        process->lease.size = 0;
        TELL(process, end_lease, );
    } else if (message->type == MSG_retire) {
        later(world_of(process), DEATH_TIME, on_death, process, NO_BYTES);
    }
}

/* As in the real one, a lease that was waited for is used before any later command is seen. */
static void obey_all(struct process *process)
{
    struct span rest = bytes_span(&process->control);
    for (bool was_waiting = process->awaits_lease;
         rest.size > 0 && process->awaits_lease == was_waiting;) {
        struct message message;
        struct error err;
        must(message_decode(&world_of(process)->decoder, &rest, &message, &err));
        obey(process, &message);
    }
    bytes_consume(&process->control, process->control.size - rest.size);
}

static void step(struct process *process)
{
    while (!process->is_dead && !process->is_busy) {
        obey_all(process);
        if (process->awaits_lease)
            return;
        if (!process->calling && !list_is_empty(&process->waiting))
            call(process, list_pop(&process->waiting, struct launch, entry));
        struct launch *launch = process->calling;
        if (!launch || process->awaits_lease)
            return;
        if (launch->outcome != OUTCOME_DONE || allocate_all(process, launch))
            enqueue(process, launch);
    }
}

static void on_bell(void *subject, struct span data)
{
    (void)data;
    step(subject);
}

static bool take_work(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct process *process = context;
    struct launch *launch = process->draft ? process->draft : NEW(struct launch);
    process->draft = message->type == MSG_operand ? launch : NULL;
    if (message->type == MSG_operand) {
        must(vec_push(&launch->operands, message->operand));
        return true;
    }
    launch->run = message->run;
    launch->number = message->run.lane << LANE_SHIFT | ++process->last_number[message->run.lane];
    struct task_args args;
    memcpy(&args, message->run.args.data, sizeof args);
    const struct scenario *scenario = process->machine->party.world->scenario;
    launch->plan = &scenario->graphs.items[args.graph].plans.items[args.plan];
    launch->first_id = args.first_id;
    list_push_back(&process->waiting, &launch->entry);
    must(map_put(&process->launches, launch->number, launch));
    return true;
}

void processes_flush(struct machine *machine)
{
    struct world *world = machine->party.world;
    list_each(process, &machine->processes, struct process, entry) {
        struct executor_outboxes *outboxes =
            process->is_dead ? NULL : worker_executor_outboxes(machine->core, process->id);
        if (!outboxes || outboxes->control.size + outboxes->work.size == 0)
            continue;
        trace_outboxes(machine, outboxes);
        struct error err;
        must(bytes_append(&process->control, outboxes->control.data, outboxes->control.size) &&
             message_each(&world->decoder, bytes_span(&outboxes->work), take_work, process, &err));
        outboxes->control.size = outboxes->work.size = 0;
        later(world, link_delay(world) / 8, on_bell, process, NO_BYTES);
    }
    shells_flush(machine);
}

void process_start(struct machine *machine, uint64_t id)
{
    struct process *process = NEW(struct process);
    *process = (struct process){.machine = machine, .id = id, .claims = NEW(struct claims)};
    list_init(&process->waiting);
    list_push_back(&machine->processes, &process->entry);
    machine_tell(machine, (struct worker_event){
                              .kind = EXECUTOR_STARTED, .id = id, .claims = process->claims});
}

void processes_free(struct machine *machine)
{
    list_each(process, &machine->processes, struct process, entry) {
        map_each(launch, &process->launches, struct launch) {
            vec_free(&launch->operands);
            free(launch);
        }
        map_free(&process->launches);
        map_free(&process->slabs);
        bytes_free(&process->control);
        bytes_free(&process->reports);
        free(process->claims);
        free(process);
    }
    shells_free(machine);
}
