/*
 * Every plan of a program has one output, so plans and buffers have the same indexes. The outputs
 * are small beside the pool, since the other graphs of the scenario are there to fill that.
 */
#include "tests/simulator/scenario_programs.h"

#include "common/base/must.h"
#include "proto/messages/limits.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/random.h"

enum {
    DEEPEST_NESTING = 3
};

struct program_generator {
    uint64_t *random;
    struct scenario *scenario;
    bool is_fragile;
    uint64_t longest_duration;
    uint32_t depth;
    struct graph graph;
};

static uint32_t add_program(struct program_generator generator, const struct plan *inherited);

/* ---- Plans ---- */

static uint32_t add_plan(struct program_generator *generator, struct plan plan)
{
    plan.first_output = generator->graph.buffer_count++;
    plan.output_count = 1;
    must(vec_push(&generator->graph.plans, plan));
    return plan.first_output;
}

static const struct plan *draw_earlier_plan(const struct program_generator *generator)
{
    const struct graph *graph = &generator->graph;
    if (graph->plans.count == 0)
        return NULL;
    return &graph->plans.items[random_below(generator->random, graph->plans.count)];
}

/* Returns the handle of an actor that is not a generator, or NULL if the draw finds none. */
static const struct plan *draw_handle(const struct program_generator *generator)
{
    const struct plan *plan = draw_earlier_plan(generator);
    if (plan && (plan->role == PLAN_LIFE || plan->role == PLAN_CALL))
        plan = &generator->graph.plans.items[plan->actor];
    return plan && plan_is_handle(plan) && !plan->is_generator ? plan : NULL;
}

static void draw_inputs(const struct program_generator *generator, struct plan *plan)
{
    for (size_t count = sometimes_a_few(generator->random, 2); count > 0; count--) {
        const struct plan *input = draw_earlier_plan(generator);
        if (input && input->role != PLAN_LIFE && !input->is_past_end)
            must(vec_push(&plan->inputs, input->first_output));
    }
}

static struct plan draw_work(const struct program_generator *generator, uint32_t function)
{
    uint64_t *random = generator->random;
    struct plan plan = {.function = function, .copies_inputs = function == PYTHON_FUNCTION};
    plan.duration = any_up_to(random, generator->longest_duration);
    plan.sizes[0] = any_up_to(random, generator->scenario->memory_limit / 32);
    if (generator->is_fragile) {
        plan.fails = one_in(random, 40);
        plan.crashes = one_in(random, 30);
        plan.is_flaky = one_in(random, 15);
        plan.is_cancelled = one_in(random, 30);
    }
    return plan;
}

static struct plan draw_task(const struct program_generator *generator, uint32_t function)
{
    struct plan plan = draw_work(generator, function);
    plan.retries = sometimes_a_few(generator->random, 2);
    return plan;
}

static uint32_t draw_function(const struct program_generator *generator)
{
    uint64_t *random = generator->random;
    return one_in(random, 3) ? PYTHON_FUNCTION : random_below(random, FUNCTION_COUNT);
}

/* ---- Nested tasks ---- */

/* A parent has no input but a handle, so it pins nothing while it waits. */
static void make_parent(struct program_generator *generator, struct plan *plan)
{
    const struct plan *handle = plan->role == PLAN_CALL ? NULL : draw_handle(generator);
    if (handle)
        must(vec_push(&plan->inputs, handle->first_output));

    struct program_generator nested = *generator;
    nested.depth++;
    plan->subprogram = add_program(nested, handle);
    plan->awaits_subtasks = !one_in(generator->random, 4);
    plan->crashes |= generator->is_fragile && one_in(generator->random, 4);
}

static void draw_inputs_or_subtasks(struct program_generator *generator, struct plan *plan,
                                    uint64_t odds_of_subtasks)
{
    if (generator->depth < DEEPEST_NESTING && one_in(generator->random, odds_of_subtasks))
        make_parent(generator, plan);
    else
        draw_inputs(generator, plan);
}

static void add_task(struct program_generator *generator)
{
    struct plan plan = draw_task(generator, draw_function(generator));
    draw_inputs_or_subtasks(generator, &plan, 2);
    add_plan(generator, plan);
}

/* ---- Actors ---- */

static struct plan draw_life(const struct program_generator *generator, uint32_t handle)
{
    struct plan life = draw_task(generator, generator->graph.plans.items[handle].function);
    life.role = PLAN_LIFE;
    life.actor = handle;
    life.sizes[0] = 0;
    life.is_cancelled = false;
    return life;
}

static uint32_t add_handle(struct program_generator *generator, struct plan handle)
{
    handle.role = PLAN_HANDLE;
    handle.is_cancelled = generator->is_fragile && one_in(generator->random, 10);
    return add_plan(generator, handle);
}

static void add_actor(struct program_generator *generator)
{
    uint64_t *random = generator->random;
    struct plan handle = {.function = draw_function(generator)};
    handle.is_pool = one_in(random, 4);
    if (handle.function == PYTHON_FUNCTION && one_in(random, 2))
        handle.concurrency = between(random, 2, 4);

    struct plan inputs = {0}; /* drawn first, since an actor cannot read its own handle */
    draw_inputs(generator, &inputs);
    uint32_t actor = add_handle(generator, handle);
    struct plan life = draw_life(generator, actor);
    life.inputs = inputs.inputs;
    add_plan(generator, life);
    for (size_t more = handle.is_pool ? between(random, 1, 2) : 0; more > 0; more--)
        add_plan(generator, draw_life(generator, actor));
}

static struct plan draw_call(struct program_generator *generator, uint32_t actor)
{
    const struct plan *handle = &generator->graph.plans.items[actor];
    struct plan call = draw_work(generator, handle->function);
    call.role = PLAN_CALL;
    call.actor = actor;
    call.is_suspended = handle->concurrency > 1 && one_in(generator->random, 2);
    return call;
}

static void add_calls(struct program_generator *generator)
{
    const struct plan *handle = draw_handle(generator);
    if (!handle)
        return;
    uint32_t actor = handle->first_output;
    for (size_t count = between(generator->random, 1, 6); count > 0; count--) {
        struct plan call = draw_call(generator, actor);
        draw_inputs_or_subtasks(generator, &call, call.is_suspended ? UINT64_MAX : 12);
        add_plan(generator, call);
    }
}

static void add_generator(struct program_generator *generator)
{
    uint32_t actor = add_handle(
        generator, (struct plan){.function = draw_function(generator), .is_generator = true});
    struct plan life = draw_life(generator, actor);
    life.retries = 0;
    add_plan(generator, life);

    size_t item_count = between(generator->random, 0, 3);
    for (size_t i = 0; i < item_count + 2; i++) {
        struct plan call = draw_call(generator, actor);
        call.is_past_end = i >= item_count;
        add_plan(generator, call);
    }
}

/* ---- Groups ---- */

/* A group's workers are all of one kind, and a broken worker may be paused for good. */
static size_t largest_group(const struct scenario *scenario)
{
    size_t counts[2] = {0};
    for (size_t i = 0; i < scenario->worker_count; i++)
        counts[scenario_has_gpu(scenario, i)] += scenario->broken_worker != i + 1;
    return max_u64(max_u64(counts[0], counts[1]), 1);
}

static void add_group(struct program_generator *generator)
{
    uint64_t *random = generator->random;
    uint32_t function = draw_function(generator);
    uint32_t size = between(random, 1, largest_group(generator->scenario));
    bool is_of_actors = one_in(random, 4);
    struct plan model = draw_task(generator, function);
    model.meets_again = one_in(random, 2);
    draw_inputs(generator, &model);

    uint32_t first = generator->graph.buffer_count + is_of_actors;
    for (uint32_t rank = 0; rank < size; rank++) {
        struct plan plan =
            is_of_actors
                ? draw_life(generator, add_handle(generator, (struct plan){.function = function}))
                : draw_work(generator, function);
        plan.group = first;
        plan.rank = rank;
        plan.ranks = size;
        plan.retries = model.retries;
        plan.meets_again = model.meets_again;
        plan.gives_up = generator->is_fragile && one_in(random, 3);
        vec_each(input, &model.inputs)
            must(vec_push(&plan.inputs, *input));
        add_plan(generator, plan);
    }
    vec_free(&model.inputs);
}

/* ---- Programs ---- */

/* Returns the index of the new graph. `inherited` is a handle that its parent gets, or NULL. */
static uint32_t add_program(struct program_generator generator, const struct plan *inherited)
{
    static void (*const parts[])(struct program_generator *) = {
        add_task,  add_task,  add_task,  add_actor, add_actor,    add_calls,
        add_calls, add_calls, add_group, add_group, add_generator};

    uint64_t *random = generator.random;
    generator.graph = (struct graph){
        .is_program = true, .is_nested = generator.depth > 0, .is_fragile = generator.is_fragile};
    if (inherited) {
        add_plan(&generator, (struct plan){.role = PLAN_ATTACHED,
                                           .function = inherited->function,
                                           .concurrency = inherited->concurrency,
                                           .is_pool = inherited->is_pool});
        add_calls(&generator);
    }
    size_t part_count = between(random, 1, generator.depth > 0 ? 3 : 12);
    for (size_t i = 0; i < part_count || generator.graph.plans.count == 0; i++)
        parts[random_below(random, COUNT_OF(parts))](&generator);

    struct graph *graph = &generator.graph;
    if (generator.depth == 0) {
        graph->burst = one_in(random, 2) ? 0 : between(random, 1, 10);
        if (generator.is_fragile && one_in(random, 5))
            graph->leaves_after = between(random, 1, graph->plans.count);
    }
    must(vec_push(&generator.scenario->graphs, *graph));
    return generator.scenario->graphs.count - 1;
}

void scenario_programs_draw(uint64_t *random, struct scenario *scenario, bool is_harsh)
{
    /* Actors and waiting tasks keep their contexts, for which the other graphs leave no room. */
    scenario->may_run_out |= scenario->gpu_workers && scenario->gpu_bytes < AMPLE_BYTES;

    for (size_t count = between(random, 1, 2); count > 0; count--) {
        struct program_generator generator = {.random = random, .scenario = scenario};
        generator.is_fragile = is_harsh && one_in(random, 2);
        generator.longest_duration = MICROSECOND << between(random, 4, 22);
        add_program(generator, NULL);
    }
}
