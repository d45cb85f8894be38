/*
 * `call` and `kernel` tasks. Each has up to three stages: NAME:load reads its files, NAME runs, and
 * NAME:save writes its outputs. So workers handle the files, and the job needs no client.
 */
#include "client/jobs/reader.h"
#include "proto/codec/packer.h"

#include <inttypes.h>

/* One item of `inputs`: a file, or `count` of the job's outputs, `stride` apart. */
struct source {
    const struct yaml_node *file;
    uint64_t first, count, stride;
};

struct call_plan {
    struct reader *reader;
    struct task *task;
    struct sweep *sweep;
    VEC(struct source) sources;
    size_t file_count;  /* among those */
    number_list loaded; /* for each step, the outputs that hold its files */
};

/* ---- Inputs ---- */

static bool read_outputs_of(struct reader *reader, const struct yaml_node *name,
                            const struct yaml_node *output, struct source *source)
{
    const struct task *maker = find_task(reader, name);
    if (!maker)
        return false;
    if (maker->kind == KEY_RUN)
        return fail_at(reader, name,
                       "'%s' is a command, which makes no buffer; name it in 'after', and its file "
                       "here as {file: PATH}",
                       maker->name);
    uint64_t index = 0;
    if (!read_count(reader, output, 0, maker->output_count - 1, &index))
        return false;
    source->first = maker->first_output + index;
    source->stride = output ? maker->output_count : 1;
    source->count = maker->step_count * maker->output_count / source->stride;
    return true;
}

static bool read_source(struct reader *reader, const struct yaml_node *node, struct source *source)
{
    static const char *const keys[] = {"file", "task", "output"};
    const struct yaml_node *values[COUNT_OF(keys)] = {0};
    if (node->kind != YAML_MAP)
        return read_outputs_of(reader, node, NULL, source);
    if (!read_keys(reader, node, keys, COUNT_OF(keys), values))
        return false;
    const struct yaml_node *file = values[0], *task = values[1], *output = values[2];
    if (file ? task || output : !task)
        return fail_at(reader, node,
                       "expected a task's name, {task: NAME, output: 0} or {file: PATH}");
    *source = (struct source){file, .count = 1};
    return file || read_outputs_of(reader, task, output, source);
}

static bool read_sources(struct call_plan *plan)
{
    struct reader *reader = plan->reader;
    struct nodes inputs = items_of(&plan->task->values[KEY_INPUTS]);
    uint64_t count = 0;
    for (size_t i = 0; i < inputs.count; i++) {
        struct source source = {0};
        if (!read_source(reader, inputs.items[i], &source))
            return false;
        must(vec_push(&plan->sources, source));
        plan->file_count += source.file != NULL;
        count += source.count;
        reader->input_count += source.count * plan->sweep->count;
        if (count > INPUT_LIMIT || reader->input_count > JOB_INPUT_LIMIT)
            return fail_at(reader, inputs.items[i],
                           "a run may have %d inputs, and a job's runs %d together", INPUT_LIMIT,
                           JOB_INPUT_LIMIT);
    }
    return true;
}

/* ---- Files ---- */

static bool add_file_step(struct call_plan *plan, const char *path, struct msg_step step)
{
    struct bytes args = {0};
    struct packer packer;
    msgpack_packer *pack = packer_begin(&packer, &args);
    msgpack_pack_map(pack, 1);
    pack_text(pack, "path");
    pack_text(pack, path);
    must(packer_end(&packer));

    char *label = name_from(path, STEP_NAME_LIMIT);
    step.label = label;
    step.args = bytes_span(&args);
    bool ok = add_step(plan->reader, plan->task, &step);
    free(label);
    bytes_free(&args);
    return ok;
}

static bool load_once(struct call_plan *plan, const struct yaml_node *file, struct index *paths)
{
    char *path = path_expand(plan->reader, plan->task, plan->sweep, file);
    uint64_t output = plan->reader->output_count;
    bool ok = path != NULL;
    if (ok && index_add(paths, path, &output)) {
        path_note_load(plan->reader, path, output);
        ok = add_file_step(plan, path, (struct msg_step){});
    }
    must(vec_push(&plan->loaded, output));
    free(path);
    return ok;
}

static bool plan_loads(struct call_plan *plan)
{
    if (plan->file_count == 0)
        return true;
    struct index paths = {0};
    bool ok = add_file_stage(plan->reader, plan->task, "load");
    for (uint64_t step = 0; ok && step < plan->sweep->count; step++) {
        sweep_go_to(plan->sweep, step);
        vec_each(source, &plan->sources)
            ok = ok && (!source->file || load_once(plan, source->file, &paths));
    }
    index_free(&paths);
    return ok;
}

static bool save(struct call_plan *plan, const struct yaml_node *file, uint64_t output)
{
    char *path = path_expand(plan->reader, plan->task, plan->sweep, file);
    bool ok = path && path_claim(plan->reader, plan->task, file, path) &&
              add_file_step(plan, path,
                            (struct msg_step){.inputs = {&output, 1},
                                              .overwrites = path_loads(plan->reader, path)});
    free(path);
    return ok;
}

static bool plan_saves(struct call_plan *plan)
{
    struct task *task = plan->task;
    struct nodes files = items_of(&task->values[KEY_SAVE]);
    if (files.count == 0)
        return true;
    if (files.count != task->output_count)
        return fail_at(plan->reader, task->values[KEY_SAVE],
                       "'save' needs a path for each of the %" PRIu64
                       " outputs; /dev/null keeps none",
                       task->output_count);
    bool ok = add_file_stage(plan->reader, task, "save");
    for (uint64_t step = 0; ok && step < plan->sweep->count; step++) {
        sweep_go_to(plan->sweep, step);
        for (size_t i = 0; ok && i < files.count; i++)
            ok = save(plan, files.items[i], task->first_output + step * files.count + i);
    }
    return ok;
}

/* ---- The task itself ---- */

static void list_inputs(const struct call_plan *plan, uint64_t step, number_list *inputs)
{
    size_t next_file = step * plan->file_count;
    inputs->count = 0;
    vec_each(source, &plan->sources) {
        uint64_t first = source->file ? plan->loaded.items[next_file++] : source->first;
        for (uint64_t i = 0; i < source->count; i++)
            must(vec_push(inputs, first + i * source->stride));
    }
}

static bool plan_runs(struct call_plan *plan)
{
    struct reader *reader = plan->reader;
    struct bytes args = {0};
    number_list inputs = {0};
    bool ok = pack_stage_args(reader, plan->task, plan->sweep, &args) &&
              add_main_stage(reader, plan->task, bytes_span(&args));
    for (uint64_t step = 0; ok && step < plan->sweep->count; step++) {
        sweep_go_to(plan->sweep, step);
        list_inputs(plan, step, &inputs);
        args.size = 0;
        pack_step_args(plan->task, plan->sweep, &args);
        ok = add_step(reader, plan->task,
                      &(struct msg_step){.label = plan->sweep->label,
                                         .inputs = {inputs.items, inputs.count},
                                         .args = bytes_span(&args)});
    }
    vec_free(&inputs);
    bytes_free(&args);
    return ok;
}

bool plan_call(struct reader *reader, struct task *task, struct sweep *sweep)
{
    struct call_plan plan = {reader, task, sweep};
    bool ok = read_callee(reader, task) && read_sources(&plan) && plan_loads(&plan) &&
              plan_runs(&plan) && plan_saves(&plan);
    vec_free(&plan.sources);
    vec_free(&plan.loaded);
    return ok;
}
