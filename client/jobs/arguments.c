/* The arguments of `call` and `kernel` tasks, among which go a kernel's outputs and grid. */
#include "client/jobs/reader.h"
#include "common/text/spelling.h"
#include "common/text/units.h"
#include "proto/codec/packer.h"

#include <stdio.h>

/* The pairs of a map, whose header must wait until they have been counted. */
struct pairs {
    struct reader *reader;
    msgpack_packer *pack;
    size_t count;
};

/* ---- Values: YAML leaves it to the reader to say what is a number ---- */

static bool is_huge_count(const char *text, uint64_t *count)
{
    struct error ignored;
    return !text[strspn(text, "0123456789")] && parse_count(text, count, &ignored);
}

static void pack_value(msgpack_packer *pack, const char *text, bool is_quoted)
{
    int64_t integer;
    uint64_t count;
    double real;
    if (!is_quoted && is_integer(text, &integer))
        msgpack_pack_int64(pack, integer);
    else if (!is_quoted && is_huge_count(text, &count))
        msgpack_pack_uint64(pack, count);
    else if (!is_quoted && is_real(text, &real))
        msgpack_pack_double(pack, real);
    else if (!is_quoted && (word_equal(text, "true") || word_equal(text, "false")))
        msgpack_pack_int(pack, word_equal(text, "true"));
    else
        pack_text(pack, text);
}

/* A kernel refuses an argument that it has no use for. */
static bool takes(const struct task *task, const char *name)
{
    for (size_t i = 0; i < task->parameters.count; i++)
        if (strcmp(task->parameters.items[i], name) == 0)
            return true;
    return task->kind != KEY_KERNEL || strcmp(name, "n") == 0;
}

static bool pack_given(struct pairs *pairs, const struct task *task, const struct sweep *sweep)
{
    struct reader *reader = pairs->reader;
    const struct yaml_node *args = task->values[KEY_ARGS];
    if (!args)
        return true;
    if (!expect(reader, args, YAML_MAP))
        return false;
    vec_each(pair, &args->map) {
        const char *name = pair->key->text;
        if (!takes(task, name))
            return fail_at(reader, pair->key,
                           "the kernel has no parameter '%.64s'; the nearest is '%s'", name,
                           nearest_name(name, task->parameters.items, task->parameters.count));
        if (sweep_value(sweep, name))
            return fail_at(reader, pair->key, "'%.64s' is in 'for_each' too", name);
        if (!expect(reader, pair->value, YAML_SCALAR))
            return false;
        pack_text(pairs->pack, name);
        pack_value(pairs->pack, pair->value->text, pair->value->is_quoted);
        pairs->count++;
    }
    return true;
}

/* ---- A kernel's options, named as the macros of treadle.h name them ---- */

static void pack_option(struct pairs *pairs, const char *option, size_t index, uint64_t value)
{
    char name[48];
    snprintf(name, sizeof name, "@%s.%zu", option, index);
    pack_text(pairs->pack, name);
    msgpack_pack_uint64(pairs->pack, value);
    pairs->count++;
}

static bool pack_dimensions(struct pairs *pairs, const char *option,
                            const struct yaml_node *const *node, uint64_t most)
{
    struct nodes sizes = items_of(node);
    if (*node && (sizes.count == 0 || sizes.count > 3))
        return fail_at(pairs->reader, *node, "a %s has one, two or three dimensions", option);
    for (size_t i = 0; i < sizes.count; i++) {
        uint64_t size;
        if (!read_count(pairs->reader, sizes.items[i], 1, most, &size))
            return false;
        pack_option(pairs, option, i, size);
    }
    return true;
}

static bool pack_launch(struct pairs *pairs, const struct task *task)
{
    uint64_t shared_bytes = 0;
    if (!read_size(pairs->reader, task->values[KEY_SHARED_MEMORY], &shared_bytes))
        return false;
    if (shared_bytes > 0)
        pack_option(pairs, "shared_memory", 0, shared_bytes);
    return pack_dimensions(pairs, "grid", &task->values[KEY_GRID], INT32_MAX) &&
           pack_dimensions(pairs, "block", &task->values[KEY_BLOCK], 1024);
}

static bool pack_output(struct pairs *pairs, size_t index, const struct yaml_node *node)
{
    static const char *const keys[] = {"size", "count", "like", "from"};
    const struct yaml_node *values[COUNT_OF(keys)] = {0};
    struct reader *reader = pairs->reader;
    if (node->kind != YAML_MAP || node->map.count > 1)
        return fail_at(reader, node,
                       "expected one of {size: 4MB}, {count: 1000}, {like: 0}, {from: 0} and {}");
    if (!read_keys(reader, node, keys, COUNT_OF(keys), values))
        return false;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        uint64_t amount;
        if (!values[i])
            continue;
        if (!(i == 0 ? read_size(reader, values[i], &amount)
                     : read_count(reader, values[i], 0, ALLOCATION_LIMIT, &amount)))
            return false;
        pack_option(pairs, keys[i], index, amount);
    }
    return true;
}

/* A number of them, or a kernel's list. By default there is one for each file to save. */
static bool pack_outputs(struct pairs *pairs, struct task *task)
{
    const struct yaml_node *node = task->values[KEY_OUTPUTS];
    task->output_count = max_u64(items_of(&task->values[KEY_SAVE]).count, 1);
    if (node && (task->kind == KEY_CALL || node->kind == YAML_SCALAR))
        return read_count(pairs->reader, node, 1, OUTPUT_LIMIT, &task->output_count);

    struct nodes outputs = items_of(&task->values[KEY_OUTPUTS]);
    if (node)
        task->output_count = outputs.count;
    if (task->output_count == 0 || task->output_count > OUTPUT_LIMIT)
        return fail_at(pairs->reader, node ? node : task->node, "a task has 1 to %d outputs",
                       OUTPUT_LIMIT);
    for (size_t i = 0; i < outputs.count; i++)
        if (!pack_output(pairs, i, outputs.items[i]))
            return false;
    return true;
}

/* ---- The two parts ---- */

bool pack_stage_args(struct reader *reader, struct task *task, const struct sweep *sweep,
                     struct bytes *args)
{
    struct bytes body = {0};
    struct packer packer;
    struct pairs pairs = {reader, packer_begin(&packer, &body), 0};
    bool ok =
        pack_given(&pairs, task, sweep) && pack_outputs(&pairs, task) && pack_launch(&pairs, task);
    must(packer_end(&packer));
    vec_each(axis, &sweep->axes)
        pairs.count += takes(task, axis->name);

    if (pairs.count > 0) {
        msgpack_pack_map(packer_begin(&packer, args), pairs.count);
        must(packer_end(&packer) && bytes_append(args, body.data, body.size));
    }
    bytes_free(&body);
    return ok;
}

void pack_step_args(const struct task *task, const struct sweep *sweep, struct bytes *args)
{
    struct packer packer;
    msgpack_packer *pack = packer_begin(&packer, args);
    vec_each(axis, &sweep->axes) {
        if (!takes(task, axis->name))
            continue;
        pack_text(pack, axis->name);
        pack_value(pack, axis->value, axis->is_quoted);
    }
    must(packer_end(&packer));
}
