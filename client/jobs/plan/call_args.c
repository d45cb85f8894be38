/*
 * Packs arguments. A kernel's options travel among them, under the names that the macros of
 * treadle.h give them, such as "@grid.0".
 */
#include "client/jobs/plan/call_args.h"

#include "client/jobs/parse/scalar.h"
#include "common/base/must.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "proto/codec/packer.h"

#include <stdio.h>

/* CUDA's limits on a kernel launch */
enum {
    LAUNCH_DIMENSION_LIMIT = 3,
    GRID_SIZE_LIMIT = INT32_MAX,
    BLOCK_SIZE_LIMIT = 1024,
};

/* The pairs of the stage's part. The map's header can be written only once they are counted. */
struct pairs {
    const struct reader *reader;
    msgpack_packer *pack;
    size_t count;
};

/* ---- The user's arguments ---- */

/* This accepts the numbers that are too large for scalar_parse_integer(). */
static bool parse_unsigned(const char *text, uint64_t *value)
{
    struct error ignored;
    return strspn(text, "0123456789") == strlen(text) && parse_count(text, value, &ignored);
}

/* An unquoted value is a number if it looks like one, and `true` and `false` are 1 and 0. */
static void pack_unquoted(msgpack_packer *pack, const char *text)
{
    int64_t integer;
    uint64_t large_integer;
    double real;
    if (scalar_parse_integer(text, &integer))
        msgpack_pack_int64(pack, integer);
    else if (parse_unsigned(text, &large_integer))
        msgpack_pack_uint64(pack, large_integer);
    else if (scalar_parse_real(text, &real))
        msgpack_pack_double(pack, real);
    else if (word_equal(text, "true"))
        msgpack_pack_int(pack, 1);
    else if (word_equal(text, "false"))
        msgpack_pack_int(pack, 0);
    else
        pack_text(pack, text);
}

static void pack_argument(msgpack_packer *pack, const char *name, const char *value, bool is_quoted)
{
    pack_text(pack, name);
    if (is_quoted)
        pack_text(pack, value);
    else
        pack_unquoted(pack, value);
}

/* A plugin's function accepts any argument. A kernel accepts only its parameters, and `n`. */
static bool accepts_argument(const struct call_args *call, const char *name)
{
    if (call->task->kind != KEY_KERNEL || strcmp(name, "n") == 0)
        return true;
    for (size_t i = 0; i < call->parameters.count; i++)
        if (strcmp(call->parameters.items[i], name) == 0)
            return true;
    return false;
}

static bool pack_given_args(struct pairs *pairs, const struct call_args *call)
{
    const struct reader *reader = call->reader;
    const struct yaml_node *args = call->task->values[KEY_ARGS];
    if (!args)
        return true;
    if (!reader_expect(reader, args, YAML_MAP))
        return false;

    vec_each(pair, &args->map) {
        const char *name = pair->key->text;
        if (!accepts_argument(call, name))
            return reader_fail(reader, pair->key,
                               "the kernel has no parameter '%.64s'; the nearest is '%s'", name,
                               nearest_name(name, call->parameters.items, call->parameters.count));
        if (sweep_value(call->sweep, name))
            return reader_fail(reader, pair->key, "'%.64s' is in 'for_each' too", name);
        if (!reader_expect(reader, pair->value, YAML_SCALAR))
            return false;
        pack_argument(pairs->pack, name, pair->value->text, pair->value->is_quoted);
        pairs->count++;
    }
    return true;
}

/* ---- A kernel's launch ---- */

static void pack_option(struct pairs *pairs, const char *option, size_t index, uint64_t value)
{
    char name[48];
    snprintf(name, sizeof name, "@%s.%zu", option, index);
    pack_text(pairs->pack, name);
    msgpack_pack_uint64(pairs->pack, value);
    pairs->count++;
}

/* `option` is "grid" or "block". */
static bool pack_dimensions(struct pairs *pairs, const char *option, const struct yaml_node *node,
                            uint64_t size_limit)
{
    if (!node)
        return true;
    struct node_list sizes = reader_items(&node);
    if (sizes.count == 0 || sizes.count > LAUNCH_DIMENSION_LIMIT)
        return reader_fail(pairs->reader, node, "a %s has one, two or three dimensions", option);
    for (size_t i = 0; i < sizes.count; i++) {
        uint64_t size = 0;
        if (!reader_count(pairs->reader, sizes.items[i], 1, size_limit, &size))
            return false;
        pack_option(pairs, option, i, size);
    }
    return true;
}

static bool pack_launch_options(struct pairs *pairs, const struct job_task *task)
{
    uint64_t shared_bytes = 0;
    if (!reader_size(pairs->reader, task->values[KEY_SHARED_MEMORY], &shared_bytes))
        return false;
    if (shared_bytes > 0)
        pack_option(pairs, "shared_memory", 0, shared_bytes);
    if (!pack_dimensions(pairs, "grid", task->values[KEY_GRID], GRID_SIZE_LIMIT))
        return false;
    return pack_dimensions(pairs, "block", task->values[KEY_BLOCK], BLOCK_SIZE_LIMIT);
}

/* ---- Outputs ---- */

/* One item of a kernel's `outputs`. It has one key, which is also its option's name, or none. */
static bool pack_kernel_output(struct pairs *pairs, size_t index, const struct yaml_node *node)
{
    static const char *const keys[] = {"size", "count", "like", "from"};
    const struct reader *reader = pairs->reader;
    if (node->kind != YAML_MAP || node->map.count > 1)
        return reader_fail(
            reader, node,
            "expected one of {size: 4MB}, {count: 1000}, {like: 0}, {from: 0} and {}");
    const struct yaml_node *values[COUNT_OF(keys)] = {0};
    if (!reader_keys(reader, node, keys, COUNT_OF(keys), values))
        return false;

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!values[i])
            continue;
        uint64_t value;
        bool ok;
        if (strcmp(keys[i], "size") == 0)
            ok = reader_size(reader, values[i], &value);
        else
            ok = reader_count(reader, values[i], 0, ALLOCATION_LIMIT, &value);
        if (!ok)
            return false;
        pack_option(pairs, keys[i], index, value);
    }
    return true;
}

static bool check_output_count(const struct reader *reader, const struct yaml_node *node,
                               uint64_t count)
{
    if (count == 0 || count > OUTPUT_LIMIT)
        return reader_fail(reader, node, "a task has 1 to %d outputs", OUTPUT_LIMIT);
    return true;
}

/*
 * `outputs` is a number or, for a kernel, a list that describes each. Without it, a task has an
 * output for each path in `save`, and at least one.
 */
static bool pack_outputs(struct pairs *pairs, const struct job_task *task, uint64_t *count)
{
    const struct yaml_node *node = task->values[KEY_OUTPUTS];
    if (!node) {
        *count = max_u64(reader_items(&task->values[KEY_SAVE]).count, 1);
        return check_output_count(pairs->reader, task->node, *count);
    }
    if (task->kind == KEY_CALL || node->kind == YAML_SCALAR)
        return reader_count(pairs->reader, node, 1, OUTPUT_LIMIT, count);

    struct node_list outputs = reader_items(&node);
    *count = outputs.count;
    if (!check_output_count(pairs->reader, node, outputs.count))
        return false;
    for (size_t i = 0; i < outputs.count; i++)
        if (!pack_kernel_output(pairs, i, outputs.items[i]))
            return false;
    return true;
}

/* ---- The two parts ---- */

static size_t count_step_args(const struct call_args *call)
{
    size_t count = 0;
    vec_each(variable, &call->sweep->variables)
        if (accepts_argument(call, variable->name))
            count++;
    return count;
}

bool call_args_pack_stage(const struct call_args *call, struct bytes *out, uint64_t *output_count)
{
    struct bytes body = {0};
    struct packer packer;
    struct pairs pairs = {.reader = call->reader, .pack = packer_begin(&packer, &body)};
    bool ok = pack_given_args(&pairs, call) && pack_outputs(&pairs, call->task, output_count) &&
              pack_launch_options(&pairs, call->task);
    must(packer_end(&packer));

    size_t pair_count = pairs.count + count_step_args(call);
    if (ok && pair_count > 0) {
        msgpack_pack_map(packer_begin(&packer, out), pair_count);
        must(packer_end(&packer));
        must(bytes_append(out, body.data, body.size));
    }
    bytes_free(&body);
    return ok;
}

/* A variable that a kernel has no parameter for is left out. It may be meant only for a path. */
void call_args_pack_step(const struct call_args *call, struct bytes *out)
{
    struct packer packer;
    msgpack_packer *pack = packer_begin(&packer, out);
    vec_each(variable, &call->sweep->variables)
        if (accepts_argument(call, variable->name))
            pack_argument(pack, variable->name, variable->value, variable->is_quoted);
    must(packer_end(&packer));
}
