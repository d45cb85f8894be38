/*
 * An attempt joins the queue only after the attempts that make its inputs have been admitted. So
 * the head of the queue waits only for attempts that have all they need, and there is no deadlock.
 *
 * If even an idle worker has no room for the head, the pool is too fragmented. The attempt then
 * unpins its inputs and asks for a single block for everything, which spilling can always produce.
 * If spilling is impossible too, the attempt is parked, and those behind it go ahead, because they
 * may free something.
 *
 * A Python task works on private copies of its GPU inputs. If the pool cannot hold those beside the
 * inputs, the attempt is admitted alone, and its executor moves the inputs to its own heap before
 * it makes the copies. The originals are then unpinned, and spilled to make room for the copies.
 */
#include "worker/core/attempts/admission.h"

#include "common/text/units.h"
#include "worker/core/attempts/footprint.h"
#include "worker/core/attempts/pipeline.h"

#include <assert.h>

/* The most fetches to have under way. Each costs its holder a pin and, from disk, a mapping. */
enum {
    FETCH_LIMIT = 256
};

void admission_init(struct admission *admission)
{
    *admission = (struct admission){0};
    list_init(&admission->queue);
    list_init(&admission->parked);
}

/* ---- What an attempt holds ---- */

static void pin_inputs(struct memory *memory, const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->input_count; i++)
        replica_pin_in_pool(memory, attempt->inputs[i]);
}

static void unpin_inputs(struct memory *memory, const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->input_count; i++)
        replica_unpin_from_pool(memory, attempt->inputs[i]);
}

void admission_withdraw(struct pipeline *pipeline, struct attempt *attempt)
{
    struct admission *admission = &pipeline->admission;
    assert(!attempt->lane);

    bool has_pinned = attempt->state == ATTEMPT_PINNING || attempt->state == ATTEMPT_ADMITTED;
    if (has_pinned && !attempt->has_moved_inputs)
        unpin_inputs(pipeline->memory, attempt);
    attempt->has_moved_inputs = false;
    attempt->awaits_reservation = false;
    pool_free(&pipeline->memory->pool, attempt->reservation);
    attempt->reservation = NULL;

    if (attempt->state == ATTEMPT_ADMITTED) {
        assert(admission->admitted_count > 0);
        admission->admitted_count--;
    }
    if (admission->pinning == attempt)
        admission->pinning = NULL;
    if (admission->lone_attempt == attempt)
        admission->lone_attempt = NULL;
    attempt->state = ATTEMPT_WAITING;
    attempt->checked_inputs = 0;
}

/* Gives up what the attempt has got so far, but keeps its place in the queue. */
static void start_over(struct pipeline *pipeline, struct attempt *attempt)
{
    assert(attempt->state == ATTEMPT_QUEUED || attempt->state == ATTEMPT_PINNING);
    admission_withdraw(pipeline, attempt);
    attempt->state = ATTEMPT_QUEUED;
}

bool admission_on_inputs_moved(struct pipeline *pipeline, struct attempt *attempt,
                               struct error *err)
{
    if (!attempt->moves_inputs || attempt->has_moved_inputs)
        return fail(err, TREADLE_PROTOCOL, "it has moved inputs that it was not asked to");
    assert(attempt == pipeline->admission.lone_attempt);
    attempt->has_moved_inputs = true;
    attempt->awaits_reservation = true;
    unpin_inputs(pipeline->memory, attempt);
    return true;
}

/* ---- Getting room ---- */

/* Replicas are spilled only for as many attempts as can run at once, and for one more. */
static enum room_effort effort_for(const struct admission *admission, const struct attempt *attempt)
{
    bool runs_soon = admission->admitted_count * attempt->share <= WHOLE_SHARE;
    return runs_soon ? ROOM_BY_SPILLING : ROOM_BY_GROWING;
}

static void bring_into_pool(struct memory *memory, struct replica *input, struct block *block)
{
    if (input->state == REPLICA_REMOTE)
        fetch_into(memory, input, block);
    else
        spill_load(memory, input, block);
}

/*
 * Pins the inputs, and then gets a block for each that needs one, and one for the reservation. If
 * it has to stop, the attempt keeps what it has, and the next call carries on from there. `*wanted`
 * is then the size that it lacks.
 */
static enum room_prospect get_separate_blocks(struct pipeline *pipeline, struct attempt *attempt,
                                              uint64_t *wanted)
{
    struct memory *memory = pipeline->memory;
    enum room_effort effort = effort_for(&pipeline->admission, attempt);
    if (attempt->state == ATTEMPT_QUEUED) {
        assert(!pipeline->admission.pinning);
        pipeline->admission.pinning = attempt;
        attempt->state = ATTEMPT_PINNING;
        attempt->checked_inputs = 0;
        pin_inputs(memory, attempt);
    }

    for (; attempt->checked_inputs < attempt->input_count; attempt->checked_inputs++) {
        struct replica *input = attempt->inputs[attempt->checked_inputs];
        if (!replica_needs_room(input))
            continue;
        if (input->state == REPLICA_REMOTE && memory->fetches.count >= FETCH_LIMIT)
            return ROOM_COMING;
        *wanted = input->size;
        struct block *block;
        enum room_prospect prospect = room_find(memory, *wanted, effort, &block);
        if (prospect != ROOM_FOUND)
            return prospect;
        bring_into_pool(memory, input, block);
    }

    if (attempt->reservation_size == 0 || attempt->reservation)
        return ROOM_FOUND;
    *wanted = attempt->reservation_size;
    return room_find(memory, *wanted, effort, &attempt->reservation);
}

/*
 * Gets one block for the missing inputs and the reservation, with nothing pinned, and cuts it up.
 * If it has to stop, the attempt holds nothing, and `*wanted` is the size that it lacks.
 */
static enum room_prospect get_one_block(struct pipeline *pipeline, struct attempt *attempt,
                                        uint64_t *wanted)
{
    struct memory *memory = pipeline->memory;
    enum room_effort effort = effort_for(&pipeline->admission, attempt);
    assert(attempt->state == ATTEMPT_QUEUED && !attempt->reservation);

    /* Making room may spill more of the inputs, and then the block must be larger still. */
    struct block *block = NULL;
    uint64_t obtained = 0;
    for (;;) {
        *wanted = footprint_of_missing_inputs(attempt) + attempt->reservation_size;
        if (*wanted <= obtained)
            break;
        pool_free(&memory->pool, block);
        enum room_prospect prospect = room_find(memory, *wanted, effort, &block);
        if (prospect != ROOM_FOUND)
            return prospect;
        obtained = *wanted;
    }

    for (uint32_t i = 0; i < attempt->input_count; i++) {
        struct replica *input = attempt->inputs[i];
        if (!replica_needs_room(input))
            continue;
        struct block *rest = block_split(block, input->size);
        bring_into_pool(memory, input, block);
        block = rest;
    }
    attempt->reservation = block;
    return get_separate_blocks(pipeline, attempt, wanted); /* which only has to pin the inputs */
}

/* ---- The queue ---- */

void admission_enqueue(struct admission *admission, struct attempt *attempt)
{
    assert(attempt->state == ATTEMPT_WAITING || attempt->state == ATTEMPT_QUEUED);
    attempt->state = ATTEMPT_QUEUED;
    attempt->reservation_size = RESERVATION_NOT_CHOSEN;
    attempt->needs_one_block = false;
    if (attempt->has_starved)
        list_move_front(&admission->queue, &attempt->entry);
    else
        list_move_back(&admission->queue, &attempt->entry);
}

static void admit(struct pipeline *pipeline, struct attempt *attempt)
{
    struct admission *admission = &pipeline->admission;
    assert(attempt == admission->pinning && !admission->lone_attempt);
    admission->pinning = NULL;
    attempt->state = ATTEMPT_ADMITTED;
    admission->admitted_count++;
    if (attempt->moves_inputs)
        admission->lone_attempt = attempt;
    attempt_table_wake(pipeline->attempts, attempt);
    replica_wake_consumers(pipeline->attempts, attempt);
}

/* The worker is idle, yet has no room for `wanted` bytes. Each call tries the next way out. */
static enum admission_result fall_back(struct pipeline *pipeline, struct attempt *attempt,
                                       uint64_t wanted, struct admission_refusal *refusal)
{
    struct memory *memory = pipeline->memory;
    bool has_spilled_all = !replicas_pool_victim(&memory->replicas);
    start_over(pipeline, attempt);

    uint64_t need = block_size_for(attempt->needed_bytes);
    if (attempt->reservation_size > need) { /* so the reservation was only a guess */
        attempt->reservation_size = need;
        return ADMISSION_ADVANCED;
    }
    if (has_spilled_all && !attempt->needs_one_block) {
        attempt->needs_one_block = true;
        return ADMISSION_ADVANCED;
    }
    if (room_wait(memory, admission_activity(pipeline))) {
        list_move_back(&pipeline->admission.parked, &attempt->entry);
        return ADMISSION_ADVANCED;
    }
    room_explain_lack(memory, wanted, &refusal->why);
    refusal->footprint = 0;
    return ADMISSION_REFUSED;
}

static bool inputs_have_sources(const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->input_count; i++)
        if (!replica_has_source(attempt->inputs[i]))
            return false;
    return true;
}

static void explain_excess(const struct attempt *attempt, uint64_t limit,
                           struct admission_refusal *refusal)
{
    refusal->footprint = footprint_total(attempt);
    error_set(&refusal->why, TREADLE_NO_MEMORY,
              "it needs %s of memory, but the worker has a limit of %s",
              format_size(refusal->footprint).text, format_size(limit).text);
}

enum admission_result admission_advance(struct pipeline *pipeline, struct attempt *attempt,
                                        struct admission_refusal *refusal)
{
    struct admission *admission = &pipeline->admission;
    assert(attempt && attempt == admission_first(admission));
    assert(attempt->state == ATTEMPT_QUEUED || attempt->state == ATTEMPT_PINNING);

    /* Starved attempts may have overtaken one that was pinning. Only the head may hold memory. */
    if (admission->pinning && admission->pinning != attempt)
        start_over(pipeline, admission->pinning);

    /* An input may have lost its source while the attempt was in the queue. */
    if (attempt->state == ATTEMPT_QUEUED && !inputs_have_sources(attempt)) {
        admission_withdraw(pipeline, attempt);
        attempt_table_wake(pipeline->attempts, attempt);
        return ADMISSION_ADVANCED;
    }

    if (attempt->reservation_size == RESERVATION_NOT_CHOSEN) {
        uint64_t limit = pipeline->context->options.memory_limit;
        if (!footprint_choose_reservation(attempt, limit)) {
            explain_excess(attempt, limit, refusal);
            return ADMISSION_REFUSED;
        }
    }

    bool is_idle = admission->admitted_count == 0;
    if (admission->lone_attempt || (attempt->moves_inputs && !is_idle))
        return ADMISSION_BLOCKED;

    uint64_t wanted = 0;
    enum room_prospect prospect = attempt->needs_one_block
                                      ? get_one_block(pipeline, attempt, &wanted)
                                      : get_separate_blocks(pipeline, attempt, &wanted);
    if (prospect == ROOM_FOUND) {
        admit(pipeline, attempt);
        return ADMISSION_ADVANCED;
    }
    if (prospect == ROOM_LACKING && is_idle)
        return fall_back(pipeline, attempt, wanted, refusal);
    return ADMISSION_BLOCKED;
}

/* ---- Waiting ---- */

void admission_unpark_if_due(struct pipeline *pipeline)
{
    struct stall *stall = &pipeline->memory->stall;
    if (pipeline->context->now < stall->retry_at)
        return;
    stall_note_retry(stall);
    list_each(attempt, &pipeline->admission.parked, struct attempt, entry)
        admission_enqueue(&pipeline->admission, attempt);
}

void admission_schedule_unpark(struct pipeline *pipeline)
{
    struct worker_context *context = pipeline->context;
    if (!list_is_empty(&pipeline->admission.parked))
        context_wake_at(context, max_u64(pipeline->memory->stall.retry_at, context->now));
}

/* A lone attempt that awaits its reservation does not count: it is itself waiting for room. */
static bool is_running_any(const struct pipeline *pipeline)
{
    const struct admission *admission = &pipeline->admission;
    if (admission->lone_attempt)
        return !admission->lone_attempt->awaits_reservation;
    return admission->admitted_count > 0 || pipeline->executors->busy_share > 0;
}

enum attempt_activity admission_activity(const struct pipeline *pipeline)
{
    if (is_running_any(pipeline))
        return ATTEMPTS_RUNNING;
    const struct attempt *first = admission_first(&pipeline->admission);
    return first && first->state == ATTEMPT_PINNING ? ATTEMPTS_PINNING : ATTEMPTS_IDLE;
}
