/*
 * The inputs that are in host memory already come first, and then the others in order. Those that
 * are left over when the budget ends go to the pool.
 */
#include "worker/core/attempts/host_inputs.h"

#include "proto/codec/layout.h"
#include "worker/core/memory/pool.h"

bool host_inputs_include(const struct attempt *attempt, const struct replica *input)
{
    if (attempt->host_reading == READS_NONE_ON_HOST || replica_is_inline(input))
        return false;
    if (attempt->host_reading == READS_PICKLES_ON_HOST)
        return layout_kind_of(input->layout, input->size) == LAYOUT_HOST_PICKLE;
    return attempt->host_reading == READS_ALL_ON_HOST ||
           layout_is_host_object(input->layout, input->size);
}

/* One replica may be several of the inputs. A mark on each that is chosen counts it once. */
static void choose_if_fitting(struct attempt *attempt, struct replica *input)
{
    uint64_t size = block_size_for(input->size);
    bool fits = range_fits(attempt->host_bytes, size, attempt->host_budget);
    if (fits && !input->is_counted && host_inputs_include(attempt, input)) {
        input->is_counted = true;
        attempt->host_bytes += size;
    }
}

void host_inputs_choose(struct attempt *attempt)
{
    if (attempt->host_reading == READS_NONE_ON_HOST)
        return;
    attempt->host_bytes = 0;
    for (uint32_t i = 0; i < attempt->input_count; i++)
        if (replica_host_block(attempt->inputs[i]))
            choose_if_fitting(attempt, attempt->inputs[i]);
    for (uint32_t i = 0; i < attempt->input_count; i++) {
        choose_if_fitting(attempt, attempt->inputs[i]);
        attempt->is_wanted_on_host[i] = attempt->inputs[i]->is_counted;
    }
    for (uint32_t i = 0; i < attempt->input_count; i++)
        attempt->inputs[i]->is_counted = false;
}
