/*
 * A value is in the pool or in the heap, and a function may be unable to use one or the other: a
 * CUDA version cannot use the heap, and a CPU version cannot use a GPU's pool. Values are copied
 * across when they are first asked for.
 */
#include "common/text/units.h"
#include "proto/codec/layout.h"
#include "worker/executor/executor.h"

/* What an empty buffer points at. Nobody may read or write it, on either device. */
static const _Alignas(TREADLE_ALIGNMENT) char nothing;

static bool can_use_pool(const struct call *call)
{
    return call->is_cuda || !call->executor->device->is_gpu;
}

static char *data_of(const struct value *value)
{
    return value->size > 0 ? value->data : (char *)&nothing;
}

static bool copy(struct call *call, void *to, const void *from, uint64_t size)
{
    struct executor *executor = call->executor;
    struct error err;
    call->launch->uses_stream = true;
    if (executor->device->ops->copy(executor->device, to, from, size, call->lane->stream, &err))
        return true;
    launch_fail(call->launch, &err);
    return false;
}

/* ---- Allocating ---- */

static bool is_reasonable(struct call *call, uint64_t size)
{
    if (size > ALLOCATION_LIMIT)
        call_fail(call, TREADLE_NO_MEMORY, "it asked for %lu bytes", size);
    return call->launch->outcome == OUTCOME_DONE;
}

static char *from_pool(struct call *call, uint64_t size)
{
    if (!is_reasonable(call, size))
        return NULL;
    char *block = pool_allocate(call, size);
    if (block)
        call->block_count++;
    else
        call->launch->outcome = OUTCOME_STARVED;
    return block;
}

static char *from_heap(struct call *call, uint64_t size, bool is_temporary)
{
    if (!is_reasonable(call, size))
        return NULL;
    char *memory = is_temporary
                       ? temporary(call->executor, size)
                       : aligned_alloc(TREADLE_ALIGNMENT, round_up(size, TREADLE_ALIGNMENT));
    if (!memory)
        call_fail(call, TREADLE_NO_MEMORY, "no host memory for %s", format_size(size).text);
    return memory;
}

static void *scratch(treadle_call *api, size_t size)
{
    struct call *call = call_of(api);
    if (size == 0)
        return (void *)&nothing;
    return can_use_pool(call) ? from_pool(call, size) : from_heap(call, size, true);
}

/* ---- Inputs ---- */

static struct value *input_at(struct call *call, size_t index)
{
    if (index < call->api.input_count)
        return &call->executor->inputs.items[index];
    call_fail(call, TREADLE_INVALID, "it asked for input %zu, but has %zu inputs", index,
              call->api.input_count);
    return NULL;
}

static bool bring_within_reach(struct call *call, struct value *value)
{
    if (value->size == 0 || (value->is_in_pool ? can_use_pool(call) : !call->is_cuda))
        return true;
    char *moved = scratch(&call->api, value->size);
    if (!moved || !copy(call, moved, value->data, value->size))
        return false;

    struct device *device = call->executor->device;
    struct error err;
    if (!call->is_cuda && !device->ops->stream_wait(device, call->lane->stream, &err))
        die(call->executor, &err);
    value->data = moved;
    value->is_in_pool = call->is_cuda;
    value->is_last_use = false;
    return true;
}

static const void *input(treadle_call *api, size_t index, size_t *size)
{
    struct value *value = input_at(call_of(api), index);
    bool ok = value && bring_within_reach(call_of(api), value);
    if (size)
        *size = ok ? value->size : 0;
    return ok ? data_of(value) : NULL;
}

static const treadle_layout *input_layout(treadle_call *api, size_t index)
{
    struct call *call = call_of(api);
    struct value *value = input_at(call, index);
    if (value && value->layout.size > 0 && !value->decoded_layout) {
        struct error err;
        treadle_layout *layout = layout_decode(value->layout, &err);
        if (layout)
            must(vec_push(&call->executor->temporaries, layout));
        else
            launch_fail(call->launch, &err);
        value->decoded_layout = layout;
    }
    return value ? value->decoded_layout : NULL;
}

/* ---- Outputs ---- */

static struct value *output_at(struct call *call, size_t index, bool must_be_made)
{
    if (index >= call->api.output_count) {
        call_fail(call, TREADLE_INVALID, "it asked for output %zu, but was submitted with %zu",
                  index, call->api.output_count);
        return NULL;
    }
    struct value *value = &call->launch->outputs.items[index];
    if (value->is_made == must_be_made)
        return value;
    call_fail(call, TREADLE_INVALID, "its output %zu %s", index,
              must_be_made ? "has not been made" : "has been made already");
    return NULL;
}

bool value_make(struct call *call, struct value *value, uint64_t size, bool in_pool)
{
    if (size > 0) {
        value->data = in_pool ? from_pool(call, size) : from_heap(call, size, false);
        value->is_in_pool = in_pool;
        value->block = in_pool ? call->block_count : 0;
    }
    value->is_made = size == 0 || value->data;
    value->size = value->is_made ? size : 0;
    return value->is_made;
}

static void *output(treadle_call *api, size_t index, size_t size)
{
    struct call *call = call_of(api);
    struct value *value = output_at(call, index, false);
    bool in_pool = call->is_cuda || (size > INLINE_LIMIT && can_use_pool(call));
    return value && value_make(call, value, size, in_pool) ? data_of(value) : NULL;
}

static treadle_status output_value(treadle_call *api, size_t index, const void *data, size_t size)
{
    struct call *call = call_of(api);
    struct value *value = output_at(call, index, false);
    if (!value || !value_make(call, value, size, size > INLINE_LIMIT))
        return TREADLE_FAILED;
    if (value->is_in_pool)
        return copy(call, value->data, data, size) ? TREADLE_OK : TREADLE_DEVICE;
    if (size > 0)
        memcpy(value->data, data, size);
    return TREADLE_OK;
}

static void *take(treadle_call *api, size_t index, size_t input_index)
{
    struct call *call = call_of(api);
    size_t input_size;
    const void *from = input(api, input_index, &input_size);
    struct value *value = from ? output_at(call, index, false) : NULL;
    if (!value || call->launch->outcome != OUTCOME_DONE)
        return NULL;

    struct value *taken = input_at(call, input_index);
    if (taken->is_last_use && taken->is_in_pool && input_size > 0) {
        TELL_WORKER(call->executor, overwriting, .launch = call->lane->last_started);
        flush_reports(call->executor);
        taken->is_last_use = false;
        *value = (struct value){.data = taken->data,
                                .size = input_size,
                                .is_in_pool = true,
                                .is_made = true,
                                .input = input_index + 1};
        return value->data;
    }

    void *to = output(api, index, input_size);
    if (!to || input_size == 0)
        return to;
    if (call->is_cuda)
        return copy(call, to, from, input_size) ? to : NULL;
    return memcpy(to, from, input_size);
}

static void *take_input(treadle_call *api, size_t index, size_t input_index, size_t *size)
{
    void *data = take(api, index, input_index);
    if (size)
        *size = data ? call_of(api)->launch->outputs.items[index].size : 0;
    return data;
}

static treadle_status shrink(treadle_call *api, size_t index, size_t size)
{
    struct call *call = call_of(api);
    struct value *value = output_at(call, index, true);
    if (!value)
        return TREADLE_FAILED;
    if (size > value->size || value->layout.size > 0)
        return call_fail(call, TREADLE_INVALID, "its output %zu cannot shrink %s", index,
                         size > value->size ? "to a larger size" : "once it has a layout");
    value->size = size;
    return TREADLE_OK;
}

static treadle_status output_layout(treadle_call *api, size_t index, const treadle_layout *layout)
{
    struct call *call = call_of(api);
    struct value *value = output_at(call, index, true);
    struct bytes encoded = {0};
    struct error err;
    if (!value)
        return TREADLE_FAILED;
    if (!layout_encode(layout, value->size, &encoded, &err)) {
        bytes_free(&encoded);
        return call_fail(call, err.status, "its output %zu: %s", index, err.message);
    }
    span_free(value->layout);
    value->layout = bytes_span(&encoded);
    return TREADLE_OK;
}

void values_settle(struct call *call)
{
    vec_each(value, &call->launch->outputs) {
        if (value->is_in_pool || value->size <= INLINE_LIMIT)
            continue;
        char *heap = value->data;
        if (value_make(call, value, value->size, true))
            copy(call, value->data, heap, value->size);
        free(heap);
    }
}

void values_connect(treadle_call *api)
{
    api->input = input;
    api->input_layout = input_layout;
    api->output = output;
    api->output_value = output_value;
    api->take_input = take_input;
    api->shrink = shrink;
    api->output_layout = output_layout;
    api->scratch = scratch;
}
