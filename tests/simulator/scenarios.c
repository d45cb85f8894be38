#include "common/base/must.h"
#include "common/os/file.h"
#include "proto/messages/limits.h"
#include "tests/simulator/scenario.h"

#include <stdio.h>

uint64_t draw(uint64_t *state, uint64_t limit)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (uint64_t)((unsigned __int128)*state * limit >> 64);
}

void scenario_free(struct scenario *scenario)
{
    vec_each(graph, &scenario->graphs) {
        vec_each(plan, &graph->plans)
            vec_free(&plan->inputs);
        vec_free(&graph->plans);
    }
    vec_free(&scenario->graphs);
}

/* ---- Graphs of known shapes ---- */

struct scenario scenario_calm(size_t worker_count)
{
    struct scenario scenario = {.worker_count = worker_count,
                                .lineage_limit = 256 * MIB,
                                .memory_limit = 64 * GIB,
                                .latency = 30 * MICROSECOND,
                                .bytes_per_nanosecond = 2};
    must(vec_push(&scenario.graphs, (struct graph){.burst = 0}));
    return scenario;
}

uint32_t graph_add(struct graph *graph, const uint32_t *inputs, size_t input_count, uint64_t size,
                   uint64_t duration)
{
    struct plan plan = {.first_output = graph->buffer_count,
                        .output_count = 1,
                        .sizes = {size},
                        .duration = duration};
    for (size_t i = 0; i < input_count; i++)
        must(vec_push(&plan.inputs, inputs[i]));
    must(vec_push(&graph->plans, plan));
    return graph->buffer_count++;
}

void graph_map_reduce(struct graph *graph, uint32_t width, bool pairs_are_far, uint64_t size,
                      uint64_t duration)
{
    uint32_t *level = must_alloc(width * sizeof *level);
    uint64_t random = width;
    for (uint32_t i = 0; i < width; i++)
        level[i] = graph_add(graph, NULL, 0, size, duration / 2 + draw(&random, duration));
    for (; width > 1; width = (width + 1) / 2) {
        uint32_t half = width / 2;
        uint32_t odd = level[width - 1];
        for (size_t i = 0; i < half; i++) {
            uint32_t pair[] = {level[pairs_are_far ? i : 2 * i],
                               level[pairs_are_far ? i + half : 2 * i + 1]};
            level[i] = graph_add(graph, pair, 2, size, duration / 2 + draw(&random, duration));
            graph->plans.items[graph->plans.count - 1].function = 2;
        }
        level[half] = odd;
    }
    free(level);
}

static bool add_row(struct graph *graph, char *row, const char **names, struct error *err)
{
    const char *name = strsep(&row, "\t");
    const char *seconds = strsep(&row, "\t");
    const char *bytes = strsep(&row, "\t");
    if (!row)
        return fail(err, TREADLE_INVALID, "the row of %s lacks a column", name);
    uint32_t task = graph_add(graph, NULL, 0, strtoull(bytes, NULL, 10),
                              (uint64_t)(strtod(seconds, NULL) * SECOND));
    names[task] = name;
    for (const char *parent; (parent = strsep(&row, ",")) && *parent;) {
        uint32_t input = 0;
        while (input < task && strcmp(names[input], parent) != 0)
            input++;
        if (input == task)
            return fail(err, TREADLE_INVALID, "%s comes before its parent %s", name, parent);
        must(vec_push(&graph->plans.items[task].inputs, input));
    }
    return true;
}

bool graph_read_workflow(struct graph *graph, const char *path, struct error *err)
{
    struct bytes text = {0};
    if (!file_read(path, 16 * MIB, &text, err))
        return false;
    must(bytes_append(&text, "", 1));
    const char **names = must_alloc(text.size * sizeof *names);
    char *rest = text.data;
    bool ok = true;
    strsep(&rest, "\n");
    for (char *row; ok && (row = strsep(&rest, "\r\n"));)
        ok = !*row || add_row(graph, row, names, err) || fail_within(err, "%s", path);
    free(names);
    bytes_free(&text);
    return ok;
}

/* ---- Random scenarios ---- */

static bool one_in(uint64_t *random, uint64_t count)
{
    return draw(random, count) == 0;
}

/* Spread over every order of magnitude up to `limit`. */
static uint64_t any_up_to(uint64_t *random, uint64_t limit)
{
    return draw(random, (limit >> draw(random, 4) * draw(random, 8)) + 1);
}

static void add_inputs(uint64_t *random, struct plan *plan, const uint64_t *sizes, uint64_t *room)
{
    uint64_t count = plan->first_output ? draw(random, one_in(random, 10) ? 12 : 4) : 0;
    while (count-- > 0) {
        uint32_t input = plan->first_output - 1 - any_up_to(random, plan->first_output - 1);
        if (round_up(sizes[input], 256) <= *room) {
            *room -= round_up(sizes[input], 256);
            must(vec_push(&plan->inputs, input));
        }
    }
}

/* Whatever is drawn, the task fits a worker, though maybe with not a byte to spare. */
static void add_sizes(uint64_t *random, struct plan *plan, uint64_t *sizes, uint64_t room)
{
    plan->is_in_place = plan->inputs.count > 0 && one_in(random, 3) &&
                        round_up(sizes[plan->inputs.items[0]], 256) <= room;
    plan->copies_inputs = plan->function == 2 && !plan->is_in_place;
    for (uint32_t i = 0; i < plan->output_count; i++) {
        plan->sizes[i] = i == 0 && plan->is_in_place
                             ? sizes[plan->inputs.items[0]]
                             : any_up_to(random, room / (1 + draw(random, 3)));
        sizes[plan->first_output + i] = plan->sizes[i];
        room -= round_up(plan->sizes[i], 256);
    }
    plan->scratch = plan->is_put || !one_in(random, 4) ? 0
                    : one_in(random, 4)                ? room
                                                       : any_up_to(random, room);
}

static struct graph random_graph(uint64_t *random, const struct scenario *scenario, bool is_unlucky)
{
    static const uint64_t shares[] = {0, 0, WHOLE_SHARE / 4, WHOLE_SHARE / 3, WHOLE_SHARE / 10 * 7};
    size_t count = 1 + draw(random, 80);
    uint64_t *sizes = must_alloc(count * MAX_OUTPUTS * sizeof *sizes);
    bool is_light = one_in(random, 6); /* so that many tasks are in a worker's streams at once */
    uint64_t longest = MICROSECOND << draw(random, is_light ? 10 : 22);
    bool has_needs = !is_light && one_in(random, 2);
    struct graph graph = {.burst = one_in(random, 2) ? 0 : 1 + draw(random, 10),
                          .leaves_after =
                              is_unlucky && one_in(random, 5) ? 1 + draw(random, count) : 0};

    graph.stops_if_unwanted = one_in(random, 2);
    graph.drops_copies = one_in(random, 4);

    while (graph.plans.count < count) {
        struct plan plan = {.first_output = graph.buffer_count,
                            .is_put = one_in(random, 10),
                            .duration = any_up_to(random, longest),
                            .function = draw(random, FUNCTION_COUNT)};
        uint64_t room = scenario->memory_limit / (is_light ? 32 : 1);
        plan.output_count = plan.is_put || !one_in(random, 4) ? 1 : 1 + draw(random, MAX_OUTPUTS);
        if (!plan.is_put)
            add_inputs(random, &plan, sizes, &room);
        add_sizes(random, &plan, sizes, room);
        plan.fails = is_unlucky && !plan.is_put && one_in(random, 60);
        plan.crashes = is_unlucky && !plan.is_put && one_in(random, 60);
        plan.is_cancelled = is_unlucky && one_in(random, 30);
        plan.is_flaky = is_unlucky && !plan.is_put && one_in(random, 30);
        plan.is_endless = is_unlucky && !plan.is_put && one_in(random, 100);
        plan.runs_once = is_unlucky && !plan.is_put && plan.inputs.count == 0 && one_in(random, 10);
        plan.retries = is_unlucky && one_in(random, 2) ? draw(random, 4) : 0;
        plan.replicas = plan.is_put ? draw(random, 3) : 0;
        plan.keeps_copy = plan.is_put && *plan.sizes > INLINE_LIMIT && !one_in(random, 3);
        plan.share = is_light && !plan.is_put ? WHOLE_SHARE / 4 : 0;
        if (has_needs && !plan.is_put) {
            plan.priority = one_in(random, 4) ? (int32_t)draw(random, 5) - 2 : 0;
            plan.share = shares[draw(random, COUNT_OF(shares))];
            plan.declares_memory = one_in(random, 4);
            plan.needs_licence = one_in(random, 8);
            plan.worker = !plan.needs_licence && one_in(random, 4)
                              ? 1 + draw(random, scenario->worker_count)
                              : 0;
        }
        graph.buffer_count += plan.output_count;
        must(vec_push(&graph.plans, plan));
    }
    free(sizes);
    return graph;
}

static void make_job_of(struct graph *graph)
{
    graph->is_job = true;
    vec_each(plan, &graph->plans) {
        plan->is_put = plan->is_in_place = false;
        for (size_t i = 0; i < MAX_OUTPUTS; i++)
            plan->sizes[i] %= INLINE_LIMIT;
    }
}

static size_t a_few(uint64_t *random, uint64_t odds)
{
    return one_in(random, odds) ? 1 + draw(random, 3) : 0;
}

struct scenario scenario_random(uint64_t seed)
{
    uint64_t random = seed * 0x9e3779b97f4a7c15;
    struct scenario scenario = {.seed = seed, .disk_limit = 1024 * GIB, .checks_invariants = true};
    scenario.worker_count = 1 + draw(&random, 6);
    scenario.late_worker_count = draw(&random, scenario.worker_count + 1);
    scenario.memory_limit = (1 + draw(&random, 8)) * MIB << draw(&random, 10);
    scenario.host_limit = one_in(&random, 2) ? any_up_to(&random, 4 * scenario.memory_limit) : 0;
    scenario.latency = any_up_to(&random, MILLISECOND);
    scenario.jitter = any_up_to(&random, 20 * MILLISECOND);
    scenario.bytes_per_nanosecond = 0.1 * (double)(1 + draw(&random, 200));

    scenario.slice = draw(&random, 4);

    scenario.lineage_limit = one_in(&random, 4) ? any_up_to(&random, 20 * KIB) : GIB;
    scenario.has_journal = !one_in(&random, 4);
    scenario.restarts = scenario.has_journal ? a_few(&random, 2) : 0;
    scenario.drains = a_few(&random, 4);
    scenario.pauses = a_few(&random, 4);

    bool is_unlucky = one_in(&random, 2);
    if (is_unlucky) {
        scenario.worker_deaths = a_few(&random, 3);
        scenario.partitions = a_few(&random, 3);
        scenario.journal_outages = scenario.has_journal ? a_few(&random, 8) : 0;
        scenario.transfer_failures = one_in(&random, 3) ? draw(&random, 200) : 0;
        scenario.write_failures = one_in(&random, 4) ? draw(&random, 300) : 0;
        scenario.read_failures = one_in(&random, 4) ? draw(&random, 50) : 0;
        if (one_in(&random, 4))
            scenario.disk_limit = draw(&random, 3) * scenario.memory_limit;
        scenario.may_run_out = scenario.disk_limit < 1024 * GIB || scenario.write_failures > 0;
    }
    for (uint64_t clients = 1 + draw(&random, 3); clients > 0; clients--)
        must(vec_push(&scenario.graphs, random_graph(&random, &scenario, is_unlucky)));
    vec_each(graph, &scenario.graphs)
        if (one_in(&random, 5))
            make_job_of(graph);
    scenario.locker_count = 2 * a_few(&random, 4);
    scenario.has_namer = one_in(&random, 4);
    return scenario;
}
