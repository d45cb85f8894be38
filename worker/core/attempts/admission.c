/*
 * An attempt joins the queue only after the attempts that make its inputs have been admitted. So
 * the head of the queue waits only for attempts that have all they need, and there is no deadlock.
 *
 * If even an idle worker has no room for the head, the pool may pass its limit. If that is not
 * enough, the pool is too fragmented. The attempt then unpins its inputs and asks for a single
 * block for everything, which spilling can produce unless executors are holding the memory. Those
 * go next. If spilling is impossible, the attempt is parked, and those behind it go ahead, because
 * they may free something.
 *
 * A Python task works on private copies of its GPU inputs. If the pool cannot hold those beside the
 * inputs, the attempt is admitted alone, and its executor moves the inputs to its own heap before
 * it makes the copies. The originals are then unpinned, and spilled to make room for the copies.
 *
 * A GPU worker's CPU tasks have a queue of their own, so neither kind of task waits behind the
 * other. It follows the same rules, with host memory in place of the pool: see home.h.
 */
#include "worker/core/attempts/admission.h"

#include "common/text/units.h"
#include "worker/core/attempts/footprint.h"
#include "worker/core/attempts/home.h"
#include "worker/core/attempts/host_inputs.h"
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

static struct admission *admission_of(struct pipeline *pipeline, const struct attempt *attempt)
{
    return attempt->is_cpu_task ? &pipeline->cpu_admission : &pipeline->admission;
}

static void give_up_room(struct pipeline *pipeline, struct attempt *attempt)
{
    struct admission *admission = admission_of(pipeline, attempt);
    assert(!attempt->lane);

    bool has_pinned = attempt->state == ATTEMPT_PINNING || attempt->state == ATTEMPT_ADMITTED;
    if (has_pinned && !attempt->has_moved_inputs)
        home_unpin_inputs(pipeline->memory, attempt);
    attempt->has_moved_inputs = false;
    attempt->awaits_reservation = false;
    tiers_free_block(pipeline->memory, attempt->reservation);
    attempt->reservation = NULL;

    if (attempt->state == ATTEMPT_ADMITTED && !attempt->is_aside) {
        assert(admission->admitted_count > 0);
        admission->admitted_count--;
        admission->host_bytes -= attempt->host_bytes;
    }
    if (admission->pinning == attempt)
        admission->pinning = NULL;
    if (admission->lone_attempt == attempt)
        admission->lone_attempt = NULL;
    attempt->is_aside = false;
    attempt->state = ATTEMPT_WAITING;
    attempt->checked_inputs = 0;
}

void admission_withdraw(struct pipeline *pipeline, struct attempt *attempt)
{
    give_up_room(pipeline, attempt);
    headroom_release(pipeline, attempt);
}

void admission_set_aside(struct pipeline *pipeline, struct attempt *attempt, bool is_aside)
{
    struct admission *admission = admission_of(pipeline, attempt);
    assert(attempt->state == ATTEMPT_ADMITTED);
    if (attempt->is_aside == is_aside)
        return;
    attempt->is_aside = is_aside;
    if (!is_aside) {
        admission->admitted_count++;
        admission->host_bytes += attempt->host_bytes;
        return;
    }
    admission->admitted_count--;
    admission->host_bytes -= attempt->host_bytes;
    if (admission->lone_attempt == attempt)
        admission->lone_attempt = NULL;
    headroom_release(pipeline, attempt);
}

bool admission_needs_room(const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->input_count; i++)
        if (!replica_has_bytes(attempt->inputs[i]) || !replica_is_inline(attempt->inputs[i]))
            return true;
    return attempt->needed_bytes > 0;
}

void admission_admit_at_once(struct pipeline *pipeline, struct attempt *call)
{
    assert(call->state == ATTEMPT_WAITING);
    call->state = ATTEMPT_ADMITTED;
    call->is_aside = true;
    home_pin_inputs(pipeline->memory, call);
    attempt_table_wake(pipeline->attempts, call);
}

/* Gives up the room that the attempt has got so far, but keeps its place in the queue. */
static void start_over(struct pipeline *pipeline, struct attempt *attempt)
{
    assert(attempt->state == ATTEMPT_QUEUED || attempt->state == ATTEMPT_PINNING);
    give_up_room(pipeline, attempt);
    attempt->state = ATTEMPT_QUEUED;
}

bool admission_give_way(struct pipeline *pipeline)
{
    struct attempt *pinning = pipeline->admission.pinning;
    if (pinning)
        start_over(pipeline, pinning);
    return pinning != NULL;
}

bool admission_on_inputs_moved(struct pipeline *pipeline, struct attempt *attempt,
                               struct error *err)
{
    if (!attempt->moves_inputs || attempt->has_moved_inputs)
        return fail(err, TREADLE_PROTOCOL, "it has moved inputs that it was not asked to");
    assert(attempt == pipeline->admission.lone_attempt);
    attempt->has_moved_inputs = true;
    attempt->awaits_reservation = true;
    home_unpin_inputs(pipeline->memory, attempt);
    return true;
}

/* ---- Getting room ---- */

/* Replicas are spilled only for as many attempts as can run at once, and for one more. */
static enum room_effort effort_for(const struct admission *admission, const struct attempt *attempt)
{
    if (attempt->may_retire_executors && admission->admitted_count == 0)
        return ROOM_AT_ANY_COST;
    if (attempt->may_pass_limit && admission->admitted_count == 0)
        return ROOM_BY_PASSING_LIMIT;
    bool runs_soon = admission->admitted_count * attempt->share <= WHOLE_SHARE;
    return runs_soon ? ROOM_BY_SPILLING : ROOM_BY_GROWING;
}

/* What an attempt lacks when it has to stop. */
struct lack {
    uint64_t size;
    bool is_on_host;
};

static enum room_prospect find_at_home(struct pipeline *pipeline, const struct attempt *attempt,
                                       uint64_t size, struct block **block, struct lack *lack)
{
    *lack = (struct lack){.size = size};
    struct memory *memory = pipeline->memory;
    enum room_effort effort = effort_for(admission_of(pipeline, attempt), attempt);
    if (!attempt->is_cpu_task)
        return room_find(memory, size, effort, attempt->function, block);

    enum room_prospect prospect = room_find_on_host(memory, size, block);
    bool is_last_resort = prospect == ROOM_LACKING && effort == ROOM_AT_ANY_COST;
    return is_last_resort && reclaim_for_host_at_any_cost(memory) ? ROOM_COMING : prospect;
}

/* Starts to fetch or load an input, unless it is where the attempt wants it. */
static enum room_prospect get_input(struct pipeline *pipeline, const struct attempt *attempt,
                                    uint32_t index, struct lack *lack)
{
    struct memory *memory = pipeline->memory;
    struct replica *input = attempt->inputs[index];
    if (!home_needs_room_for(attempt, input) || host_inputs_can_use(attempt, input))
        return ROOM_FOUND;
    if (input->state == REPLICA_REMOTE && memory->fetches.count >= FETCH_LIMIT)
        return ROOM_COMING;

    struct block *block;
    enum room_prospect prospect;
    if (attempt->is_wanted_on_host[index]) {
        *lack = (struct lack){.size = input->size, .is_on_host = true};
        prospect = room_find_on_host(memory, input->size, &block);
    } else {
        prospect = find_at_home(pipeline, attempt, input->size, &block, lack);
    }
    if (prospect == ROOM_FOUND)
        home_bring_in(memory, input, block);
    return prospect;
}

/*
 * Pins the inputs, and then gets a block for each that needs one, and one for the reservation. If
 * it has to stop, the attempt keeps what it has, and the next call carries on from there.
 */
static enum room_prospect get_separate_blocks(struct pipeline *pipeline, struct attempt *attempt,
                                              struct lack *lack)
{
    if (attempt->state == ATTEMPT_QUEUED) {
        struct admission *admission = admission_of(pipeline, attempt);
        assert(!admission->pinning);
        admission->pinning = attempt;
        attempt->state = ATTEMPT_PINNING;
        attempt->checked_inputs = 0;
        home_pin_inputs(pipeline->memory, attempt);
    }

    for (; attempt->checked_inputs < attempt->input_count; attempt->checked_inputs++) {
        enum room_prospect prospect = get_input(pipeline, attempt, attempt->checked_inputs, lack);
        if (prospect != ROOM_FOUND)
            return prospect;
    }

    if (attempt->reservation_size == 0 || attempt->reservation)
        return ROOM_FOUND;
    return find_at_home(pipeline, attempt, attempt->reservation_size, &attempt->reservation, lack);
}

/*
 * Gets one block for the missing inputs and the reservation, with nothing pinned, and cuts it up.
 * If it has to stop, the attempt holds nothing.
 */
static enum room_prospect get_one_block(struct pipeline *pipeline, struct attempt *attempt,
                                        struct lack *lack)
{
    struct memory *memory = pipeline->memory;
    assert(attempt->state == ATTEMPT_QUEUED && !attempt->reservation);

    /* Making room may spill more of the inputs, and then the block must be larger still. */
    struct block *block = NULL;
    uint64_t obtained = 0;
    for (;;) {
        uint64_t wanted = footprint_of_missing_inputs(attempt) + attempt->reservation_size;
        if (wanted <= obtained)
            break;
        tiers_free_block(memory, block);
        enum room_prospect prospect = find_at_home(pipeline, attempt, wanted, &block, lack);
        if (prospect != ROOM_FOUND)
            return prospect;
        obtained = wanted;
    }

    for (uint32_t i = 0; i < attempt->input_count; i++) {
        struct replica *input = attempt->inputs[i];
        if (!home_needs_room_for(attempt, input) || attempt->is_wanted_on_host[i])
            continue;
        struct block *rest = block_split(block, input->size);
        home_bring_in(memory, input, block);
        block = rest;
    }
    attempt->reservation = block;
    return get_separate_blocks(pipeline, attempt, lack); /* for the pins, and for host memory */
}

/* ---- The queue ---- */

void admission_enqueue(struct pipeline *pipeline, struct attempt *attempt)
{
    struct admission *admission = admission_of(pipeline, attempt);
    assert(attempt->state == ATTEMPT_WAITING || attempt->state == ATTEMPT_QUEUED);
    attempt->state = ATTEMPT_QUEUED;
    attempt->reservation_size = RESERVATION_NOT_CHOSEN;
    attempt->needs_one_block = false;
    attempt->may_pass_limit = false;
    attempt->may_retire_executors = false;
    attempt->host_budget = UINT64_MAX;
    if (attempt->has_starved || attempt->shortage)
        list_move_front(&admission->queue, &attempt->entry);
    else
        list_move_back(&admission->queue, &attempt->entry);
}

static void admit(struct pipeline *pipeline, struct attempt *attempt)
{
    struct admission *admission = admission_of(pipeline, attempt);
    assert(attempt == admission->pinning && !admission->lone_attempt);
    admission->pinning = NULL;
    attempt->state = ATTEMPT_ADMITTED;
    admission->admitted_count++;
    admission->host_bytes += attempt->host_bytes;
    if (attempt->moves_inputs || attempt == pipeline->headroom.holder)
        admission->lone_attempt = attempt;
    attempt_table_wake(pipeline->attempts, attempt);
    replica_wake_consumers(pipeline->attempts, attempt);
}

/* Decides where each input goes, and what to reserve. Returns false if it can never fit. */
static bool plan_room(const struct pipeline *pipeline, struct attempt *attempt)
{
    const struct worker_options *options = &pipeline->context->options;
    attempt->host_budget = min_u64(attempt->host_budget, pipeline->memory->tiers.host_memory.size);
    host_inputs_choose(attempt);
    bool may_guess = attempt != pipeline->headroom.holder && !attempt->is_cpu_task &&
                     !attempt->life && !attempt->function->has_waited;
    return footprint_choose_reservation(attempt, home_limit(pipeline->memory, attempt),
                                        may_guess ? options->memory_limit : 0);
}

/* Returns false if the attempt has no other way left to ask for room in its home. */
static bool try_harder(struct attempt *attempt, bool has_spilled_all)
{
    uint64_t need = block_size_for(attempt->needed_bytes);
    if (attempt->reservation_size > need) /* so the reservation was only a guess */
        attempt->reservation_size = need;
    else if (!attempt->may_pass_limit)
        attempt->may_pass_limit = true;
    else if (has_spilled_all && !attempt->needs_one_block)
        attempt->needs_one_block = true;
    else if (!attempt->may_retire_executors)
        attempt->may_retire_executors = true;
    else
        return false;
    return true;
}

/* Has the pool stand in for some of the host memory. Returns false if it is too small for that. */
static bool use_less_host_memory(const struct pipeline *pipeline, struct attempt *attempt)
{
    attempt->host_budget = attempt->host_bytes / 2;
    return plan_room(pipeline, attempt);
}

/* The worker is idle, yet lacks room. Each call tries the next way out. */
static enum admission_result fall_back(struct pipeline *pipeline, struct attempt *attempt,
                                       struct lack lack, struct admission_refusal *refusal)
{
    struct memory *memory = pipeline->memory;
    bool has_spilled_all = attempt->is_cpu_task ? !replicas_host_victim(&memory->replicas)
                                                : !replicas_pool_victim(&memory->replicas);
    start_over(pipeline, attempt);
    if (lack.is_on_host ? use_less_host_memory(pipeline, attempt)
                        : try_harder(attempt, has_spilled_all))
        return ADMISSION_ADVANCED;

    if (admission_wait_for_room(pipeline)) {
        headroom_release(pipeline, attempt);
        list_move_back(&admission_of(pipeline, attempt)->parked, &attempt->entry);
        return ADMISSION_ADVANCED;
    }
    if (lack.is_on_host)
        room_explain_lack_on_host(memory, lack.size, &refusal->why);
    else
        home_explain_lack(memory, attempt, lack.size, &refusal->why);
    refusal->footprint = 0;
    return ADMISSION_REFUSED;
}

static bool inputs_have_sources(const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->input_count; i++)
        if (!home_has_source_for(attempt, attempt->inputs[i]))
            return false;
    return true;
}

static void explain_excess(const struct attempt *attempt, uint64_t limit,
                           struct admission_refusal *refusal)
{
    refusal->footprint = footprint_total(attempt);
    error_set(&refusal->why, TREADLE_NO_MEMORY,
              "it needs %s of %s, but the worker has a limit of %s",
              format_size(refusal->footprint).text, attempt->is_cpu_task ? "host memory" : "memory",
              format_size(limit).text);
}

/* Starved attempts may have overtaken the head of the queue. Only the head may hold anything. */
static void dispossess_overtaken(struct pipeline *pipeline, const struct attempt *head)
{
    struct attempt *pinning = admission_of(pipeline, head)->pinning;
    if (pinning && pinning != head)
        start_over(pipeline, pinning);
    if (head->is_cpu_task)
        return;
    const struct attempt *holder = pipeline->headroom.holder;
    if (holder && holder != head && holder->state != ATTEMPT_ADMITTED)
        headroom_release(pipeline, holder);
}

/* Returns false while the attempt must wait for others to end, or for memory to be taken back. */
static bool await_turn(struct pipeline *pipeline, struct attempt *attempt)
{
    if (attempt->is_cpu_task)
        return true;
    const struct admission *admission = &pipeline->admission;
    bool is_idle = admission->admitted_count == 0;
    if (admission->lone_attempt || (attempt->moves_inputs && !is_idle))
        return false;
    if ((attempt_is_call(attempt) && pipeline->headroom.lent_to) || calls_lack_memory(pipeline))
        return false;

    /* Inputs that are pinned for later tasks must leave room for the running one's outputs. */
    uint64_t host_share = pipeline->memory->tiers.host_memory.size / 2;
    if (attempt->host_bytes > 0 && !is_idle &&
        !range_fits(admission->host_bytes, attempt->host_bytes, host_share))
        return false;

    if (!headroom_is_needed(attempt))
        return true;
    if (attempt->state == ATTEMPT_PINNING && attempt != pipeline->headroom.holder)
        start_over(pipeline, attempt); /* its function has learned its need meanwhile */
    return is_idle && pipeline->executors->busy_share == 0 && headroom_reserve(pipeline, attempt);
}

static bool has_plan(const struct attempt *attempt)
{
    return attempt->reservation_size != RESERVATION_NOT_CHOSEN;
}

enum admission_result admission_advance(struct pipeline *pipeline, struct attempt *attempt,
                                        struct admission_refusal *refusal)
{
    struct admission *admission = admission_of(pipeline, attempt);
    assert(attempt == admission_first(admission));
    assert(attempt->state == ATTEMPT_QUEUED || attempt->state == ATTEMPT_PINNING);
    dispossess_overtaken(pipeline, attempt);

    /* An input may have lost its source while the attempt was in the queue. */
    if (attempt->state == ATTEMPT_QUEUED && !inputs_have_sources(attempt)) {
        admission_withdraw(pipeline, attempt);
        attempt_table_wake(pipeline->attempts, attempt);
        return ADMISSION_ADVANCED;
    }

    bool has_old_plan = has_plan(attempt);
    if (!has_old_plan && !plan_room(pipeline, attempt)) {
        explain_excess(attempt, home_limit(pipeline->memory, attempt), refusal);
        return ADMISSION_REFUSED;
    }
    if (!await_turn(pipeline, attempt))
        return ADMISSION_BLOCKED;
    if (!has_plan(attempt)) /* reserving the GPU has changed what it needs */
        return ADMISSION_ADVANCED;
    if (has_old_plan && attempt->state == ATTEMPT_QUEUED) /* some inputs may have been made since */
        host_inputs_choose(attempt);

    struct lack lack = {0};
    bool wants_one_block = attempt->needs_one_block && attempt->state == ATTEMPT_QUEUED;
    enum room_prospect prospect = wants_one_block ? get_one_block(pipeline, attempt, &lack)
                                                  : get_separate_blocks(pipeline, attempt, &lack);
    if (prospect == ROOM_FOUND) {
        admit(pipeline, attempt);
        return ADMISSION_ADVANCED;
    }
    if (prospect == ROOM_LACKING && admission->admitted_count == 0)
        return fall_back(pipeline, attempt, lack, refusal);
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
        admission_enqueue(pipeline, attempt);
    list_each(attempt, &pipeline->cpu_admission.parked, struct attempt, entry)
        admission_enqueue(pipeline, attempt);
}

void admission_schedule_unpark(struct pipeline *pipeline)
{
    struct worker_context *context = pipeline->context;
    if (!list_is_empty(&pipeline->admission.parked) ||
        !list_is_empty(&pipeline->cpu_admission.parked))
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

/* The end of a CPU task frees host memory, into which the pool can spill. A call's frees either. */
bool admission_wait_for_room(struct pipeline *pipeline)
{
    bool runs_others = pipeline->cpu_admission.admitted_count > 0 || calls_are_running(pipeline);
    return room_wait(pipeline->memory,
                     runs_others ? ATTEMPTS_RUNNING : admission_activity(pipeline));
}
