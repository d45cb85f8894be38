/*
 * Jobs get their memory one at a time, and only after the jobs that make their inputs. So the one
 * that is asking waits only for jobs that have all they need, and there is no deadlock.
 *
 * If even an idle worker cannot serve it, it lets go of its inputs and asks for a single block for
 * everything, which spilling can always produce. If spilling is impossible too, it is parked, and
 * the jobs behind it, which may free something, go ahead.
 */
#include "common/units.h"
#include "worker/core/internal.h"

/* For less than this, a lease serves better than a reservation that is only a guess. */
#define SMALLEST_GUESS (256 * KIB)

/* Each costs its holder a record and, if it is on disk, a mapping. */
enum {
    FETCH_LIMIT = 256
};

void admission_enqueue(struct worker_core *core, struct job *job)
{
    job->stage = JOB_QUEUED;
    job->wanted = NEVER;
    job->is_gathering = false;
    (job->has_starved ? list_move_front : list_move_back)(&core->queue, &job->entry);
}

static void pin_inputs(struct worker_core *core, struct job *job, int change)
{
    for (uint32_t i = 0; i < job->input_count; i++) {
        job->inputs[i]->pins += change;
        spill_refile(core, job->inputs[i]);
    }
}

void admission_withdraw(struct worker_core *core, struct job *job)
{
    if (job->stage >= JOB_PINNING)
        pin_inputs(core, job, -1);
    core->admitted_count -= job->stage == JOB_ADMITTED;
    pool_free(&core->pool, job->reservation);
    job->reservation = NULL;
    job->stage = JOB_WAITING;
    job->checked = 0;
}

/* ---- Sizes ---- */

static bool needs_block(const struct copy *copy)
{
    return copy->state == COPY_REMOTE || copy->state == COPY_SPILLED;
}

struct input_sizes {
    uint64_t all, missing;
};

/* A job may have one copy as several inputs. A mark on each, undone afterwards, counts it once. */
static struct input_sizes measure_inputs(const struct job *job)
{
    struct input_sizes sizes = {0};
    for (uint32_t i = 0; i < job->input_count; i++) {
        struct copy *input = job->inputs[i];
        uint64_t size = input->storage && !input->is_counted ? block_size_for(input->size) : 0;
        input->is_counted = true;
        sizes.all = time_after(sizes.all, size);
        sizes.missing += needs_block(input) ? size : 0;
    }
    for (uint32_t i = 0; i < job->input_count; i++)
        job->inputs[i]->is_counted = false;
    return sizes;
}

/* False if the job can never fit, which has ended it. */
static bool choose_reservation(struct worker_core *core, struct job *job)
{
    uint64_t limit = core->options.memory_limit;
    uint64_t inputs = measure_inputs(job).all;
    uint64_t need = block_size_for(job->need);
    if (!range_fits(inputs, need, limit)) {
        struct error why;
        error_set(&why, TREADLE_NO_MEMORY,
                  "it needs %s of memory, but the worker has a limit of %s",
                  format_size(time_after(inputs, need)).text, format_size(limit).text);
        job->outgrown_by = time_after(inputs, need);
        job_end(core, job, 0, &why);
        return false;
    }
    uint64_t guess = job->function->appetite >= SMALLEST_GUESS ? job->function->appetite : 0;
    job->wanted = need ? need : min_u64(guess, limit - inputs);
    return true;
}

/* ---- Finding room ---- */

static void bring_in(struct worker_core *core, struct copy *copy, struct block *block)
{
    (copy->state == COPY_REMOTE ? fetch_into : spill_load)(core, copy, block);
}

/* Data is spilled for the jobs that can run, and for one more; the rest take only what is free. */
static enum prospect find(struct worker_core *core, const struct job *job, uint64_t size,
                          struct block **block)
{
    bool is_next = core->admitted_count * job->share <= WHOLE_SHARE;
    return memory_find(core, size, is_next, block);
}

static enum prospect supply(struct worker_core *core, struct job *job, uint64_t *lacking)
{
    if (job->stage == JOB_QUEUED) {
        job->stage = JOB_PINNING;
        job->checked = 0;
        pin_inputs(core, job, 1);
    }
    for (; job->checked < job->input_count; job->checked++) {
        struct copy *input = job->inputs[job->checked];
        struct block *block;
        if (!needs_block(input))
            continue;
        if (input->state == COPY_REMOTE && core->fetch_count >= FETCH_LIMIT)
            return ROOM_COMING;
        enum prospect prospect = find(core, job, *lacking = input->size, &block);
        if (prospect != ROOM_FOUND)
            return prospect;
        bring_in(core, input, block);
    }
    return job->wanted && !job->reservation
               ? find(core, job, *lacking = job->wanted, &job->reservation)
               : ROOM_FOUND;
}

static enum prospect gather(struct worker_core *core, struct job *job, uint64_t *lacking)
{
    struct block *room = NULL;
    for (uint64_t asked = 0; (*lacking = measure_inputs(job).missing + job->wanted) > asked;) {
        pool_free(&core->pool, room); /* making it has cost some of the inputs their place */
        enum prospect prospect = find(core, job, asked = *lacking, &room);
        if (prospect != ROOM_FOUND)
            return prospect;
    }
    for (uint32_t i = 0; i < job->input_count; i++) {
        if (needs_block(job->inputs[i])) {
            struct block *rest = block_split(room, job->inputs[i]->size);
            bring_in(core, job->inputs[i], room);
            room = rest;
        }
    }
    job->reservation = room;
    return supply(core, job, lacking);
}

/* ---- The queue ---- */

static void admit(struct worker_core *core, struct job *job)
{
    job->stage = JOB_ADMITTED;
    core->admitted_count++;
    job_wake(core, job);
    for (uint32_t i = 0; i < job->output_count; i++)
        jobs_wake(core, job->outputs[i]);
}

/* The worker is idle, and has found no room. Each step here asks for less, or in another way. */
static void try_harder(struct worker_core *core, struct job *job, uint64_t lacking)
{
    bool may_gather = !job->is_gathering && heap_top(&core->spill.victims) == NULL;
    admission_withdraw(core, job);
    job->stage = JOB_QUEUED;
    struct error why;
    if (job->wanted > block_size_for(job->need))
        job->wanted = block_size_for(job->need);
    else if (may_gather)
        job->is_gathering = true;
    else if (memory_is_hopeless(core, lacking, &why))
        job_end(core, job, 0, &why);
    else
        list_move_back(&core->parked, &job->entry);
}

static bool inputs_are_known(const struct job *job)
{
    for (uint32_t i = 0; i < job->input_count; i++)
        if (!input_is_known(job->inputs[i]))
            return false;
    return true;
}

/* False if it has to wait where it is. */
static bool advance_first(struct worker_core *core, struct job *job)
{
    /* One that has been overtaken by a starved job must not keep what it has got. */
    struct job *second = list_next(&core->queue, job, struct job, entry);
    if (second && second->stage == JOB_PINNING) {
        admission_withdraw(core, second);
        second->stage = JOB_QUEUED;
    }
    if (job->stage == JOB_QUEUED && !inputs_are_known(job)) {
        admission_withdraw(core, job);
        job_wake(core, job);
        return true;
    }
    if (job->wanted == NEVER && !choose_reservation(core, job))
        return true;

    uint64_t lacking = 0;
    enum prospect prospect = (job->is_gathering ? gather : supply)(core, job, &lacking);
    if (prospect == ROOM_FOUND)
        admit(core, job);
    else if (prospect == ROOM_LACKING && core->admitted_count == 0)
        try_harder(core, job, lacking);
    else
        return false;
    return true;
}

bool admission_run(struct worker_core *core)
{
    bool has_advanced = false;
    for (struct job *job;
         (job = list_first(&core->queue, struct job, entry)) && advance_first(core, job);)
        has_advanced = true;
    return has_advanced;
}

void admission_unpark(struct worker_core *core)
{
    if (core->unpark_at > core->now)
        return;
    core->unpark_at = NEVER;
    list_each(job, &core->parked, struct job, entry)
        admission_enqueue(core, job);
}
