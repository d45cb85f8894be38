/* Builds scenarios and graphs of known shapes, for tests and benchmarks that judge a schedule. */
#include "tests/simulator/scenario.h"

#include "common/base/must.h"
#include "common/os/file.h"
#include "tests/simulator/random.h"

#define WORKFLOW_FILE_LIMIT (16 * MIB)

/* A reduction has a function of its own, so that the scheduler keeps separate estimates for it. */
enum {
    REDUCE_FUNCTION = 2
};

struct scenario scenario_calm(size_t worker_count)
{
    struct scenario scenario = {.worker_count = worker_count,
                                .lineage_limit = 256 * MIB,
                                .memory_limit = 64 * GIB,
                                .licences = 1,
                                .gpu_bytes = AMPLE_BYTES,
                                .latency = 30 * MICROSECOND,
                                .bytes_per_nanosecond = 2};
    struct graph empty = {0};
    must(vec_push(&scenario.graphs, empty));
    return scenario;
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

/* ---- Workers ---- */

bool scenario_has_gpu(const struct scenario *scenario, size_t index)
{
    return index < 64 && (scenario->gpu_workers >> index & 1);
}

const char *scenario_model_of(const struct scenario *scenario, size_t index)
{
    bool is_other =
        scenario_has_gpu(scenario, index) && (scenario->other_model_workers >> index & 1);
    return is_other ? "other model" : "model";
}

uint32_t scenario_licences_of(const struct scenario *scenario, size_t index)
{
    return index % 3 == 0 ? scenario->licences : 0;
}

const struct host_plan *scenario_host_of(const struct scenario *scenario, size_t index)
{
    return scenario->host_count > 0 ? &scenario->hosts[index % scenario->host_count] : NULL;
}

size_t scenario_gpus_like(const struct scenario *scenario, size_t index)
{
    if (!scenario_has_gpu(scenario, index))
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < scenario->worker_count; i++)
        if (scenario_has_gpu(scenario, i) &&
            scenario_host_of(scenario, i) == scenario_host_of(scenario, index) &&
            strcmp(scenario_model_of(scenario, i), scenario_model_of(scenario, index)) == 0)
            count++;
    return count;
}

bool scenario_can_run(const struct scenario *scenario, size_t index, const struct plan *plan)
{
    const struct host_plan *host = scenario_host_of(scenario, index);
    if (host && (plan->cpus > host->cpus || plan->host_memory > host->memory))
        return false;
    if (plan->worker && (plan->worker != index + 1 || plan->gpus > 1))
        return false;
    if (plan->gpus > 0 && plan->gpus > scenario_gpus_like(scenario, index))
        return false;
    return plan->licences <= scenario_licences_of(scenario, index);
}

/* ---- Graphs ---- */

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

const struct plan *graph_producer(const struct graph *graph, uint32_t buffer)
{
    const struct plan *plan = graph->plans.items;
    while (plan->first_output + plan->output_count <= buffer)
        plan++;
    return plan;
}

uint64_t graph_input_bytes(const struct graph *graph, const struct plan *plan)
{
    uint64_t bytes = 0;
    vec_each(input, &plan->inputs) {
        const struct plan *producer = graph_producer(graph, *input);
        bytes += size_in_pool(producer->sizes[*input - producer->first_output]);
    }
    return bytes;
}

uint64_t plan_output_bytes(const struct plan *plan)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < plan->output_count; i++)
        bytes += size_in_pool(plan->sizes[i]);
    return bytes;
}

/* ---- Map-reduce ---- */

static uint64_t draw_around(uint64_t *random, uint64_t mean)
{
    return mean / 2 + random_below(random, mean);
}

void graph_add_map_reduce(struct graph *graph, uint32_t width, enum pairing pairing, uint64_t size,
                          uint64_t mean_duration)
{
    uint64_t random = width;
    uint32_t *level = must_alloc(width * sizeof *level); /* the results yet to be reduced */
    for (uint32_t i = 0; i < width; i++)
        level[i] = graph_add(graph, NULL, 0, size, draw_around(&random, mean_duration));

    for (; width > 1; width = (width + 1) / 2) {
        uint32_t half = width / 2;
        uint32_t last = level[width - 1];
        for (size_t i = 0; i < half; i++) {
            size_t left = pairing == PAIR_FAR_APART ? i : 2 * i;
            size_t right = pairing == PAIR_FAR_APART ? left + half : left + 1;
            uint32_t pair[] = {level[left], level[right]};
            level[i] = graph_add(graph, pair, 2, size, draw_around(&random, mean_duration));
            graph->plans.items[graph->plans.count - 1].function = REDUCE_FUNCTION;
        }
        level[half] = last; /* which has no partner if the width is odd, and so moves up a level */
    }
    free(level);
}

/* ---- Recorded workflows ---- */

/* `names` has the name of each task so far, and gets the new task's, which points into `row`. */
static bool add_row(struct graph *graph, char *row, const char **names, struct error *err)
{
    const char *name = strsep(&row, "\t");
    const char *seconds = strsep(&row, "\t");
    const char *bytes = strsep(&row, "\t");
    char *parents = row;
    if (!parents)
        return fail(err, TREADLE_INVALID, "the row of %s lacks a column", name);

    uint64_t size = strtoull(bytes, NULL, 10);
    uint64_t duration = (uint64_t)(strtod(seconds, NULL) * SECOND);
    uint32_t task = graph_add(graph, NULL, 0, size, duration);
    names[task] = name;

    while (parents) {
        const char *parent = strsep(&parents, ",");
        if (!*parent)
            break;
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
    if (!file_read(path, WORKFLOW_FILE_LIMIT, &text, err))
        return false;
    must(bytes_append(&text, "", 1));
    const char **names = must_alloc(text.size * sizeof *names); /* more than there are rows */

    char *rest = text.data;
    strsep(&rest, "\n"); /* skips the headings */
    bool ok = true;
    while (ok && rest) {
        char *row = strsep(&rest, "\r\n");
        if (*row && !add_row(graph, row, names, err))
            ok = fail_within(err, "%s", path);
    }
    free(names);
    bytes_free(&text);
    return ok;
}
