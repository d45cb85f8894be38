/*
 * Connects a task's steps to their inputs and files. A step names its inputs by the numbers of the
 * job's outputs, and an input file is the output of a step of the load stage.
 */
#include "client/jobs/plan/call_task.h"

#include "client/jobs/parse/path_template.h"
#include "client/jobs/parse/scalar.h"
#include "client/jobs/plan/call_args.h"
#include "common/base/must.h"
#include "proto/codec/packer.h"

#include <inttypes.h>

/* One item of `inputs`: a file, or `count` outputs of an earlier task that are `stride` apart. */
struct input_item {
    const struct yaml_node *file; /* its path, or NULL */
    uint64_t first_output, count, stride;
};

struct call_task {
    const struct reader *reader;
    struct builder *builder;
    struct file_uses *files;
    struct task_plan *plan;
    struct sweep *sweep;

    VEC(struct input_item) items;
    size_t file_count;          /* of the items that are files */
    struct text_index loads;    /* gives the output that holds a file, by its path */
    VEC(uint64_t) file_outputs; /* for each step in turn, the output that holds each of its files */
    VEC(uint64_t) step_inputs;  /* of the step that is being added */
};

/* ---- Inputs ---- */

/* The item takes from each step of the named task the given `output`, or else every output. */
static bool read_task_input(const struct call_task *call, const struct yaml_node *name,
                            const struct yaml_node *output, struct input_item *item)
{
    const struct job_task *producer = task_list_resolve(call->builder->tasks, call->reader, name);
    if (!producer)
        return false;
    if (producer->kind == KEY_RUN)
        return reader_fail(call->reader, name,
                           "'%s' is a command, which makes no buffer; name it in 'after', and its "
                           "file here as {file: PATH}",
                           producer->name);

    const struct task_plan *plan = builder_plan_of(call->builder, producer);
    if (!output) {
        *item = (struct input_item){
            .first_output = plan->first_output,
            .count = plan->step_count * plan->outputs_per_step,
            .stride = 1,
        };
        return true;
    }
    uint64_t index;
    if (!reader_count(call->reader, output, 0, plan->outputs_per_step - 1, &index))
        return false;
    *item = (struct input_item){
        .first_output = plan->first_output + index,
        .count = plan->step_count,
        .stride = plan->outputs_per_step,
    };
    return true;
}

static bool read_input_item(const struct call_task *call, const struct yaml_node *node,
                            struct input_item *item)
{
    if (node->kind != YAML_MAP)
        return read_task_input(call, node, NULL, item);

    static const char *const keys[] = {"file", "task", "output"};
    const struct yaml_node *values[COUNT_OF(keys)] = {0};
    if (!reader_keys(call->reader, node, keys, COUNT_OF(keys), values))
        return false;
    const struct yaml_node *file = values[0];
    const struct yaml_node *task = values[1];
    const struct yaml_node *output = values[2];

    if (task && !file)
        return read_task_input(call, task, output, item);
    if (file && !task && !output) {
        *item = (struct input_item){.file = file, .count = 1};
        return true;
    }
    return reader_fail(call->reader, node,
                       "expected a task's name, {task: NAME, output: 0} or {file: PATH}");
}

static bool read_inputs(struct call_task *call)
{
    struct node_list inputs = reader_items(&call->plan->task->values[KEY_INPUTS]);
    for (size_t i = 0; i < inputs.count; i++) {
        struct input_item item = {0};
        if (!read_input_item(call, inputs.items[i], &item))
            return false;
        if (!builder_count_inputs(call->builder, call->plan, inputs.items[i], item.count))
            return false;
        must(vec_push(&call->items, item));
        if (item.file)
            call->file_count++;
    }
    return true;
}

/* ---- Files ---- */

/* Adds a step that loads or saves a file. The path becomes its label and its only argument. */
static bool add_file_step(struct call_task *call, const char *path, struct msg_step step)
{
    struct bytes args = {0};
    struct packer packer;
    msgpack_packer *pack = packer_begin(&packer, &args);
    msgpack_pack_map(pack, 1);
    pack_text(pack, "path");
    pack_text(pack, path);
    must(packer_end(&packer));

    char *label = scalar_to_name(path, STEP_NAME_LIMIT);
    step.label = label;
    step.args = bytes_span(&args);
    bool ok = builder_add_step(call->builder, call->plan->task, &step);
    free(label);
    bytes_free(&args);
    return ok;
}

/* Finds the output that holds a file at the current step. Steps that read one path share a load. */
static bool add_load(struct call_task *call, const struct yaml_node *file)
{
    char *path = path_template_expand(call->reader, call->plan->task, call->sweep, file);
    if (!path)
        return false;
    bool ok = true;
    uint64_t output;
    if (!text_index_find(&call->loads, path, &output)) {
        output = call->builder->output_count;
        text_index_add(&call->loads, path, output);
        file_uses_add_load(call->files, path, output);
        ok = add_file_step(call, path, (struct msg_step){});
    }
    must(vec_push(&call->file_outputs, output));
    free(path);
    return ok;
}

static bool plan_load_stage(struct call_task *call)
{
    if (call->file_count == 0)
        return true;
    if (!builder_add_load_stage(call->builder, call->plan))
        return false;
    for (uint64_t step = 0; step < call->sweep->step_count; step++) {
        sweep_go_to(call->sweep, step);
        vec_each(item, &call->items)
            if (item->file && !add_load(call, item->file))
                return false;
    }
    return true;
}

static bool add_save(struct call_task *call, const struct yaml_node *file, uint64_t output)
{
    const struct job_task *task = call->plan->task;
    char *path = path_template_expand(call->reader, task, call->sweep, file);
    if (!path)
        return false;
    struct msg_step step = {
        .inputs = {&output, 1},
        .overwrites = file_uses_overwritten_loads(call->files, path),
    };
    bool ok = file_uses_add_write(call->files, task, file, path) && add_file_step(call, path, step);
    free(path);
    return ok;
}

static bool plan_save_stage(struct call_task *call)
{
    struct task_plan *plan = call->plan;
    const struct yaml_node *node = plan->task->values[KEY_SAVE];
    struct node_list files = reader_items(&node);
    if (files.count == 0)
        return true;
    if (files.count != plan->outputs_per_step)
        return reader_fail(call->reader, node,
                           "'save' needs a path for each of the %" PRIu64
                           " outputs; /dev/null keeps none",
                           plan->outputs_per_step);
    if (!builder_add_save_stage(call->builder, plan))
        return false;

    uint64_t output = plan->first_output;
    for (uint64_t step = 0; step < call->sweep->step_count; step++) {
        sweep_go_to(call->sweep, step);
        for (size_t i = 0; i < files.count; i++)
            if (!add_save(call, files.items[i], output++))
                return false;
    }
    return true;
}

/* ---- The main stage ---- */

/* The numbers of the outputs that a step reads. The list is valid until the next call. */
static struct numbers list_step_inputs(struct call_task *call, uint64_t step)
{
    size_t next_file = step * call->file_count;
    call->step_inputs.count = 0;
    vec_each(item, &call->items) {
        if (item->file) {
            must(vec_push(&call->step_inputs, call->file_outputs.items[next_file++]));
            continue;
        }
        for (uint64_t i = 0; i < item->count; i++)
            must(vec_push(&call->step_inputs, item->first_output + i * item->stride));
    }
    return (struct numbers){call->step_inputs.items, call->step_inputs.count};
}

static bool plan_main_stage(struct call_task *call)
{
    struct task_plan *plan = call->plan;
    struct call_args args = {
        .reader = call->reader,
        .task = plan->task,
        .parameters = call->builder->job->functions.items[plan->function].parameters,
        .sweep = call->sweep,
    };
    struct bytes packed = {0};
    bool ok = call_args_pack_stage(&args, &packed, &plan->outputs_per_step) &&
              builder_add_main_stage(call->builder, plan, bytes_span(&packed));

    for (uint64_t step = 0; ok && step < call->sweep->step_count; step++) {
        sweep_go_to(call->sweep, step);
        packed.size = 0;
        call_args_pack_step(&args, &packed);
        struct msg_step message = {
            .label = call->sweep->label,
            .inputs = list_step_inputs(call, step),
            .args = bytes_span(&packed),
        };
        ok = builder_add_step(call->builder, plan->task, &message);
    }
    bytes_free(&packed);
    return ok;
}

bool call_task_plan(struct builder *builder, struct file_uses *files, struct task_plan *plan,
                    struct sweep *sweep)
{
    struct call_task call = {
        .reader = builder->reader,
        .builder = builder,
        .files = files,
        .plan = plan,
        .sweep = sweep,
    };
    bool ok = read_inputs(&call) && plan_load_stage(&call) && plan_main_stage(&call) &&
              plan_save_stage(&call);
    vec_free(&call.items);
    text_index_free(&call.loads);
    vec_free(&call.file_outputs);
    vec_free(&call.step_inputs);
    return ok;
}
