/*
 * Duties get their memory one at a time, and only after the duties that make their inputs. So the
 * one that is asking waits only for duties that have all they need, and there is no deadlock.
 *
 * If even an idle worker cannot serve it, it lets go of its inputs and asks for a single block for
 * everything, which spilling can always produce. If spilling is impossible too, it is parked, and
 * the duties behind it, which may free something, go ahead.
 *
 * A Python task works on private copies of its GPU inputs. If the pool cannot hold those beside the
 * inputs, the duty is admitted alone, and its executor moves the inputs to the host before it makes
 * the copies. Nothing then pins the inputs, so they are spilled to make room for its reservation.
 */
#include "common/text/units.h"
#include "worker/core/internal.h"

/* For less than this, a lease serves better than a reservation that is only a guess. */
#define SMALLEST_GUESS (256 * KIB)

/* Each costs its holder a record and, if it is on disk, a mapping. */
enum {
    FETCH_LIMIT = 256
};

void admission_enqueue(struct worker_core *core, struct duty *duty)
{
    duty->stage = DUTY_QUEUED;
    duty->wanted = NEVER;
    duty->is_gathering = false;
    (duty->has_starved ? list_move_front : list_move_back)(&core->queue, &duty->entry);
}

static void pin_inputs(struct worker_core *core, struct duty *duty, int change)
{
    for (uint32_t i = 0; i < duty->input_count; i++) {
        duty->inputs[i]->pins += change;
        spill_refile(core, duty->inputs[i]);
    }
}

void admission_withdraw(struct worker_core *core, struct duty *duty)
{
    if (duty->stage >= DUTY_PINNING && !duty->has_moved_inputs)
        pin_inputs(core, duty, -1);
    duty->has_moved_inputs = duty->awaits_reservation = false;
    if (core->lone_duty == duty)
        core->lone_duty = NULL;
    core->admitted_count -= duty->stage == DUTY_ADMITTED;
    pool_free(&core->pool, duty->reservation);
    duty->reservation = NULL;
    duty->stage = DUTY_WAITING;
    duty->checked = 0;
}

bool admission_on_inputs_moved(struct worker_core *core, struct duty *duty, struct error *err)
{
    if (!duty->moves_inputs || duty->has_moved_inputs)
        return fail(err, TREADLE_PROTOCOL, "it has moved inputs that it was not asked to");
    duty->has_moved_inputs = duty->awaits_reservation = true;
    pin_inputs(core, duty, -1);
    return true;
}

/* ---- Sizes ---- */

static bool needs_block(const struct copy *copy)
{
    return copy->state == COPY_REMOTE || copy->state == COPY_SPILLED;
}

struct input_sizes {
    uint64_t all, missing;
};

/* A duty may have one copy as several inputs. A mark on each, undone afterwards, counts it once. */
static struct input_sizes measure_inputs(const struct duty *duty)
{
    struct input_sizes sizes = {0};
    for (uint32_t i = 0; i < duty->input_count; i++) {
        struct copy *input = duty->inputs[i];
        uint64_t size = input->storage && !input->is_counted ? block_size_for(input->size) : 0;
        input->is_counted = true;
        sizes.all = saturating_add(sizes.all, size);
        sizes.missing += needs_block(input) ? size : 0;
    }
    for (uint32_t i = 0; i < duty->input_count; i++)
        duty->inputs[i]->is_counted = false;
    return sizes;
}

/* What its inputs take of the pool while it runs. */
static uint64_t room_of_inputs(const struct duty *duty)
{
    return duty->moves_inputs ? 0 : measure_inputs(duty).all;
}

uint64_t admission_room_for(const struct worker_core *core, const struct duty *duty)
{
    uint64_t limit = core->options.memory_limit;
    return limit - min_u64(limit, room_of_inputs(duty));
}

/* False if the duty can never fit, which has ended it. */
static bool choose_reservation(struct worker_core *core, struct duty *duty)
{
    uint64_t limit = core->options.memory_limit;
    uint64_t need = block_size_for(duty->need);
    if (duty->has_copied_inputs && need > admission_room_for(core, duty))
        duty->moves_inputs = true;
    uint64_t inputs = room_of_inputs(duty);
    if (!range_fits(inputs, need, limit)) {
        struct error why;
        error_set(&why, TREADLE_NO_MEMORY,
                  "it needs %s of memory, but the worker has a limit of %s",
                  format_size(saturating_add(inputs, need)).text, format_size(limit).text);
        duty->outgrown_by = saturating_add(inputs, need);
        duty_end(core, duty, 0, &why);
        return false;
    }
    uint64_t guess = duty->function->appetite >= SMALLEST_GUESS ? duty->function->appetite : 0;
    duty->wanted = need ? need : min_u64(guess, limit - inputs);
    if (duty->moves_inputs) /* its reservation comes once the inputs have made way */
        duty->wanted = 0;
    return true;
}

/* ---- Finding room ---- */

static void bring_in(struct worker_core *core, struct copy *copy, struct block *block)
{
    (copy->state == COPY_REMOTE ? fetch_into : spill_load)(core, copy, block);
}

/*
 * Data is spilled for the duties that can run, and for one more; the rest take only what is free.
 */
static enum prospect find(struct worker_core *core, const struct duty *duty, uint64_t size,
                          struct block **block)
{
    bool is_next = core->admitted_count * duty->share <= WHOLE_SHARE;
    return memory_find(core, size, is_next, block);
}

static enum prospect supply(struct worker_core *core, struct duty *duty, uint64_t *lacking)
{
    if (duty->stage == DUTY_QUEUED) {
        duty->stage = DUTY_PINNING;
        duty->checked = 0;
        pin_inputs(core, duty, 1);
    }
    for (; duty->checked < duty->input_count; duty->checked++) {
        struct copy *input = duty->inputs[duty->checked];
        struct block *block;
        if (!needs_block(input))
            continue;
        if (input->state == COPY_REMOTE && core->fetch_count >= FETCH_LIMIT)
            return ROOM_COMING;
        enum prospect prospect = find(core, duty, *lacking = input->size, &block);
        if (prospect != ROOM_FOUND)
            return prospect;
        bring_in(core, input, block);
    }
    return duty->wanted && !duty->reservation
               ? find(core, duty, *lacking = duty->wanted, &duty->reservation)
               : ROOM_FOUND;
}

static enum prospect gather(struct worker_core *core, struct duty *duty, uint64_t *lacking)
{
    struct block *room = NULL;
    for (uint64_t asked = 0; (*lacking = measure_inputs(duty).missing + duty->wanted) > asked;) {
        pool_free(&core->pool, room); /* making it has cost some of the inputs their place */
        enum prospect prospect = find(core, duty, asked = *lacking, &room);
        if (prospect != ROOM_FOUND)
            return prospect;
    }
    for (uint32_t i = 0; i < duty->input_count; i++) {
        if (needs_block(duty->inputs[i])) {
            struct block *rest = block_split(room, duty->inputs[i]->size);
            bring_in(core, duty->inputs[i], room);
            room = rest;
        }
    }
    duty->reservation = room;
    return supply(core, duty, lacking);
}

/* ---- The queue ---- */

static void admit(struct worker_core *core, struct duty *duty)
{
    duty->stage = DUTY_ADMITTED;
    core->admitted_count++;
    core->lone_duty = duty->moves_inputs ? duty : NULL;
    duty_wake(core, duty);
    duty_wake_followers(core, duty);
}

/* The worker is idle, and has found no room. Each step here asks for less, or in another way. */
static void try_harder(struct worker_core *core, struct duty *duty, uint64_t lacking)
{
    bool may_gather = !duty->is_gathering && heap_top(&core->spill.victims) == NULL;
    admission_withdraw(core, duty);
    duty->stage = DUTY_QUEUED;
    struct error why;
    if (duty->wanted > block_size_for(duty->need))
        duty->wanted = block_size_for(duty->need);
    else if (may_gather)
        duty->is_gathering = true;
    else if (memory_is_hopeless(core, lacking, &why))
        duty_end(core, duty, 0, &why);
    else
        list_move_back(&core->parked, &duty->entry);
}

static bool inputs_are_known(const struct duty *duty)
{
    for (uint32_t i = 0; i < duty->input_count; i++)
        if (!input_is_known(duty->inputs[i]))
            return false;
    return true;
}

/* False if it has to wait where it is. */
static bool advance_first(struct worker_core *core, struct duty *duty)
{
    /* One that has been overtaken by a starved duty must not keep what it has got. */
    struct duty *second = list_next(&core->queue, duty, struct duty, entry);
    if (second && second->stage == DUTY_PINNING) {
        admission_withdraw(core, second);
        second->stage = DUTY_QUEUED;
    }
    if (duty->stage == DUTY_QUEUED && !inputs_are_known(duty)) {
        admission_withdraw(core, duty);
        duty_wake(core, duty);
        return true;
    }
    if (duty->wanted == NEVER && !choose_reservation(core, duty))
        return true;

    if (core->lone_duty || (duty->moves_inputs && core->admitted_count > 0))
        return false;

    uint64_t lacking = 0;
    enum prospect prospect = (duty->is_gathering ? gather : supply)(core, duty, &lacking);
    if (prospect == ROOM_FOUND)
        admit(core, duty);
    else if (prospect == ROOM_LACKING && core->admitted_count == 0)
        try_harder(core, duty, lacking);
    else
        return false;
    return true;
}

bool admission_run(struct worker_core *core)
{
    bool has_advanced = false;
    for (struct duty *duty;
         (duty = list_first(&core->queue, struct duty, entry)) && advance_first(core, duty);)
        has_advanced = true;
    return has_advanced;
}

void admission_unpark(struct worker_core *core)
{
    if (core->unpark_at > core->now)
        return;
    core->unpark_at = NEVER;
    list_each(duty, &core->parked, struct duty, entry)
        admission_enqueue(core, duty);
}
