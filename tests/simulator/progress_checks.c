/*
 * For as long as any task is open, the cluster is looked at every so often. Nothing is judged for
 * a while after a fault, and every wait then counts afresh.
 */
#include "tests/simulator/progress_checks.h"

#include "tests/simulator/machine.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/shell_executor.h"
#include "tests/simulator/world.h"

#define LOOK_INTERVAL (500 * MILLISECOND)

/* Long enough for messages, a write to the journal, a theft and a few turns of a shell executor. */
#define REACTION_TIME (2 * SECOND)

/* Longer than a pause or a partition, and than a restarted scheduler waits for its peers. */
#define RECOVERY_TIME (20 * SECOND)

/* How many tasks, each waiting for the next one's reservation, may lie between two others. */
enum {
    CHAIN_LIMIT = 2
};

/* ---- What a task is doing ---- */

static struct open_task *find_open(const struct world *world, const struct plan *plan)
{
    vec_each(task, &world->open_tasks)
        if (task->plan == plan)
            return task;
    return NULL;
}

static bool is_running(const struct world *world, const struct plan *plan)
{
    vec_each(machine, &world->machines)
        vec_each(task, &(*machine)->running)
            if (task->plan == plan)
                return true;
    return false;
}

static bool has_its_input(const struct world *world, const struct plan *plan)
{
    return plan->inputs.count == 0 || !find_open(world, plan - 1);
}

/* ---- Starvation ---- */

/*
 * At worst the tasks run one at a time, and the clients take turns. A task then waits for one round
 * of turns for each open task of its own client. Turns are shared out by time, so a client whose
 * tasks are half as long may run two in a round. A task that fails at once costs its client
 * nothing, so each of those may add a turn.
 */
static uint64_t longest_fair_wait(const struct scenario *scenario, const struct graph *own)
{
    uint64_t client_count = 0, free_turns = 0, longest = 0;
    vec_each(graph, &scenario->graphs) {
        client_count += graph->plans.count / graph_plans_per_client(graph);
        vec_each(plan, &graph->plans) {
            longest = max_u64(longest, plan->duration);
            free_turns += plan->fails ? graph->rounds : 0;
        }
    }
    uint64_t turns = (graph_plans_per_client(own) + 1) * client_count * 2 + free_turns;
    return turns * longest + REACTION_TIME;
}

static void check_starvation(const struct world *world, const struct open_task *task)
{
    uint64_t wait = world->now - task->waiting_since;
    EXPECT(world, wait <= longest_fair_wait(world->scenario, task->graph),
           "plan %td of load %td has starved for %.1f s", task->plan - task->graph->plans.items,
           task->graph - world->scenario->graphs.items, (double)wait / SECOND);
}

/* ---- Idleness ---- */

static bool is_free_for(const struct machine *machine, const struct plan *plan)
{
    if (machine->is_draining || (machine->gpu.lent_to && !running_is_beside_gpu(machine, plan)))
        return false;
    struct vacancy left = running_vacancy(machine, plan);
    return left.share >= 0 && left.licences >= 0 && left.cpus >= 0 && left.memory >= 0;
}

/* Counts the free GPUs that could be in a gang with the leader's, which is one of them. */
static size_t count_free_members(const struct machine *leader)
{
    static const struct plan member_plan = {.share = WHOLE_SHARE};
    size_t count = 0;
    vec_each(item, &leader->peer.world->machines) {
        const struct machine *member = *item;
        if (member->is_gpu && member->host == leader->host &&
            strcmp(member->model, leader->model) == 0 && is_free_for(member, &member_plan))
            count++;
    }
    return count;
}

static bool could_start(const struct machine *machine, const struct plan *plan)
{
    return scenario_can_run(machine->peer.world->scenario, machine->index, plan) &&
           is_free_for(machine, plan) && count_free_members(machine) >= plan->gpus;
}

/* Whether two tasks, on two workers of one host or on the same, would draw on the same thing. */
static bool compete(const struct machine *machine, const struct plan *plan,
                    const struct machine *rival_machine, const struct plan *rival)
{
    if (running_cores_of(machine, plan) > 0 && running_cores_of(rival_machine, rival) > 0)
        return true;
    if (plan->host_memory > 0 && rival->host_memory > 0)
        return true;
    if (machine != rival_machine && plan->gpus <= 1 && rival->gpus <= 1)
        return false;
    if (plan->licences > 0 && rival->licences > 0)
        return true;
    return !running_is_beside_gpu(machine, plan) && !running_is_beside_gpu(rival_machine, rival);
}

static bool may_give_way(const struct machine *machine, const struct plan *plan, unsigned depth);

/*
 * Whether some of what the plan needs on that machine may be kept for another task: one that lacks
 * more, must give way to a third, or waits on its worker.
 */
static bool may_be_reserved(const struct machine *machine, const struct plan *plan,
                            const struct open_task *waiting, unsigned depth)
{
    const struct plan *rival = waiting->plan;
    const struct world *world = machine->peer.world;
    vec_each(item, &world->machines) {
        const struct machine *other = *item;
        if (other->host != machine->host || !scenario_can_run(world->scenario, other->index, rival))
            continue;
        if (!compete(machine, plan, other, rival))
            continue;
        if (waiting->was_assigned || !has_its_input(world, rival) || !could_start(other, rival) ||
            (depth > 0 && may_give_way(other, rival, depth - 1)))
            return true;
    }
    return false;
}

static bool may_give_way(const struct machine *machine, const struct plan *plan, unsigned depth)
{
    const struct world *world = machine->peer.world;
    vec_each(rival, &world->open_tasks)
        if (rival->plan != plan && !is_running(world, rival->plan) &&
            may_be_reserved(machine, plan, rival, depth))
            return true;
    return false;
}

static bool has_reason_to_wait(const struct machine *machine, const struct plan *plan)
{
    const struct world *world = machine->peer.world;
    if (!has_its_input(world, plan) || !could_start(machine, plan))
        return true;
    if (plan->fails) /* it may be withheld from this worker while another tries it */
        return true;
    for (unsigned depth = 0; depth <= CHAIN_LIMIT; depth++) /* deep searches are slow */
        if (may_give_way(machine, plan, depth))
            return true;
    return false;
}

static void check_idleness(const struct world *world, struct open_task *task)
{
    vec_each(machine, &world->machines) {
        if (task->was_assigned || has_reason_to_wait(*machine, task->plan))
            continue;
        task->startable_since = min_u64(task->startable_since, world->now);
        EXPECT(world, world->now - task->startable_since < REACTION_TIME,
               "plan %td of load %td waits, though %s has all that it needs",
               task->plan - task->graph->plans.items, task->graph - world->scenario->graphs.items,
               (*machine)->name);
        return;
    }
    task->startable_since = NEVER;
}

/* ---- Looking ---- */

static void on_look_due(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    bool is_recovering = world->disturbed_at && world->now < world->disturbed_at + RECOVERY_TIME;
    vec_each(task, &world->open_tasks) {
        if (is_recovering || is_running(world, task->plan)) {
            task->waiting_since = world->now;
            task->startable_since = NEVER;
        } else {
            check_starvation(world, task);
            check_idleness(world, task);
            world->summary.judged_waits++;
        }
    }
    world->is_look_due = world->open_tasks.count > 0;
    if (world->is_look_due)
        world_schedule(world, LOOK_INTERVAL, on_look_due, world, NO_BYTES);
}

void progress_checks_open(struct world *world, const struct graph *graph, const struct plan *plan)
{
    struct open_task task = {
        .graph = graph, .plan = plan, .waiting_since = world->now, .startable_since = NEVER};
    must(vec_push(&world->open_tasks, task));
    if (!world->is_look_due)
        world_schedule(world, LOOK_INTERVAL, on_look_due, world, NO_BYTES);
    world->is_look_due = true;
}

/* Returns NULL for a command that has no plan. */
static const struct plan *plan_of(struct world *world, struct span encoded)
{
    struct planned_task_args args;
    if (encoded.size == sizeof args) {
        memcpy(&args, encoded.data, sizeof args);
        if (args.graph_index < world->scenario->graphs.count)
            return &world->scenario->graphs.items[args.graph_index].plans.items[args.plan_index];
    }
    return shell_executor_plan_of(world, encoded);
}

static bool note_assignment(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct world *world = context;
    struct open_task *task =
        message->type == MSG_assign ? find_open(world, plan_of(world, message->assign.args)) : NULL;
    if (task)
        task->was_assigned = true;
    return true;
}

void progress_checks_on_sent_to_worker(struct world *world, struct span messages)
{
    if (world->open_tasks.count > 0)
        world_each_message(world, messages, note_assignment, world);
}

void progress_checks_close(struct world *world, const struct plan *plan)
{
    struct open_task *task = find_open(world, plan);
    *task = world->open_tasks.items[--world->open_tasks.count];
}
