/*
 * A task may declare how much memory it needs. If it does not, the worker guesses from the last run
 * of its function. If a run starves, the worker learns the need from what that run asked for.
 */
#include "worker/core/attempts/footprint.h"

#include "worker/core/attempts/home.h"

#include <assert.h>

/* For less than this, a lease serves better than a reservation that is only a guess. */
#define SMALLEST_GUESS (256 * KIB)

struct input_sizes {
    uint64_t all, missing;
};

/* One replica may be several of the inputs. A mark on each, cleared afterwards, counts it once. */
static struct input_sizes measure_inputs(const struct attempt *attempt)
{
    struct input_sizes sizes = {0};
    for (uint32_t i = 0; i < attempt->input_count; i++) {
        struct replica *input = attempt->inputs[i];
        if (replica_is_inline(input) || input->is_counted || attempt->is_wanted_on_host[i])
            continue;
        input->is_counted = true;
        uint64_t size = block_size_for(input->size);
        sizes.all = saturating_add(sizes.all, size);
        if (home_needs_room_for(attempt, input))
            sizes.missing += size;
    }
    for (uint32_t i = 0; i < attempt->input_count; i++)
        attempt->inputs[i]->is_counted = false;
    return sizes;
}

uint64_t footprint_of_missing_inputs(const struct attempt *attempt)
{
    return measure_inputs(attempt).missing;
}

/* What the inputs take of the pool while the attempt runs. */
static uint64_t footprint_of_inputs(const struct attempt *attempt)
{
    return attempt->moves_inputs ? 0 : measure_inputs(attempt).all;
}

uint64_t footprint_total(const struct attempt *attempt)
{
    return saturating_add(footprint_of_inputs(attempt), block_size_for(attempt->needed_bytes));
}

static uint64_t room_beside_inputs(const struct attempt *attempt, uint64_t limit)
{
    uint64_t inputs = footprint_of_inputs(attempt);
    return inputs < limit ? limit - inputs : 0;
}

static uint64_t guess_need(const struct attempt *attempt, uint64_t limit, uint64_t guess_limit)
{
    uint64_t last_need = attempt->function->allocated_bytes;
    if (last_need < SMALLEST_GUESS)
        return 0;
    /* A reservation that is too small would only be in the way of a large enough lease. */
    uint64_t guess = min_u64(last_need, room_beside_inputs(attempt, limit));
    return guess <= room_beside_inputs(attempt, guess_limit) ? guess : 0;
}

bool footprint_choose_reservation(struct attempt *attempt, uint64_t limit, uint64_t guess_limit)
{
    uint64_t need = block_size_for(attempt->needed_bytes);
    if (attempt->has_copied_inputs && need > room_beside_inputs(attempt, limit))
        attempt->moves_inputs = true;
    uint64_t inputs = footprint_of_inputs(attempt);
    if (!range_fits(inputs, need, limit))
        return false;

    if (attempt->moves_inputs) /* it gets its reservation later, once the inputs have left */
        attempt->reservation_size = 0;
    else if (need > 0)
        attempt->reservation_size = need;
    else
        attempt->reservation_size = guess_need(attempt, limit, guess_limit);
    return true;
}

void footprint_raise_need(struct attempt *attempt, uint64_t limit)
{
    assert(attempt->allocated_bytes > 0);
    uint64_t need = attempt->needed_bytes;
    if (attempt->allocated_bytes > need) {
        attempt->needed_bytes = min_u64(attempt->allocated_bytes, ALLOCATION_LIMIT);
        return;
    }

    /*
     * A task that gives blocks back as it runs can starve without having asked for more than its
     * reservation. The next try gets a quarter more. That guess must not jump over the most that
     * can fit, or the task would be refused without having tried that much.
     */
    uint64_t most = room_beside_inputs(attempt, limit);
    uint64_t ceiling = need < most ? most : ALLOCATION_LIMIT;
    attempt->needed_bytes = min_u64(need + need / 4 + 1, ceiling);
}
