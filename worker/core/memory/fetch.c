/*
 * The scheduler's `ready` makes a replica remote. Once it has a block, the driver
 * fetches it. After a failure the worker waits a little, and then sends `locate`, which the
 * scheduler answers with another `ready`, perhaps naming another holder.
 */
#include "worker/core/memory/fetch.h"

#include "proto/codec/layout.h"
#include "proto/link/retry.h"
#include "worker/core/memory/memory.h"

#include <assert.h>

void fetches_init(struct fetches *fetches)
{
    fetches->count = 0;
    list_init(&fetches->retries);
}

static bool is_from_client(const struct fetch_state *fetch)
{
    return fetch->address[0] == '\0';
}

/* ---- Starting ---- */

bool fetch_prefers_host(const struct memory *memory, const struct replica *replica)
{
    return memory->context->options.is_gpu && tiers_fit_on_host(&memory->tiers, replica->size) &&
           layout_is_host_object(replica->layout, replica->size);
}

void fetch_reconsider(struct memory *memory, struct replica *replica)
{
    if (replica->state != REPLICA_REMOTE)
        return;
    struct fetch_state *fetch = &replica->storage->fetch;
    room_request_cancel(&fetch->request);
    if (replica->readers > 0)
        return;

    /* A worker's buffer that can never fit waits for its reader to be assigned, and to fail. */
    const struct worker_options *options = &memory->context->options;
    bool can_fit = replica->size <= options->task_limit || fetch_prefers_host(memory, replica);
    if (can_fit || is_from_client(fetch))
        room_request(&memory->room, &fetch->request, ROOM_FOR_FETCH, replica->size);
}

static void set_holder(struct memory *memory, struct replica *replica, uint64_t holder,
                       const char *address)
{
    struct fetch_state *fetch = &replica->storage->fetch;
    fetch->holder = holder;
    free(fetch->address);
    fetch->address = must_copy_text(address);
    list_remove(&fetch->retry_entry);

    replica->state = REPLICA_REMOTE;
    fetch_reconsider(memory, replica);
    attempt_table_wake_all(memory->attempts, &replica->waiters);
}

/* A buffer that was to be fetched may have been made again, and be inline this time. */
static void fill_inline(struct memory *memory, struct replica *replica)
{
    if (replica->storage) {
        room_request_cancel(&replica->storage->fetch.request);
        list_remove(&replica->storage->fetch.retry_entry);
    }
    replica_fill(memory, replica, NULL);
}

void fetch_on_ready(struct memory *memory, const struct msg_ready *ready)
{
    struct replica *replica = replica_acquire(memory, ready->buffer);
    replica_register(replica);
    replica_release(memory, replica); /* the scheduler's reference keeps it */

    bool is_inline = ready->value.size >= ready->size;
    if (replica_has_bytes(replica)) {
        if (!is_inline)
            SEND_TO_SCHEDULER(memory->context, fetched, .buffer = replica->id);
        return;
    }
    if (replica->state == REPLICA_FETCHING)
        return;

    replica_describe(replica, ready->size, ready->layout, ready->value);
    if (is_inline)
        fill_inline(memory, replica);
    else
        set_holder(memory, replica, ready->holder, ready->address);
}

/* If the scheduler no longer wants the buffer, it will drop it when the fetch is reported. */
void fetch_on_offer(struct memory *memory, uint64_t client, const struct msg_offer *offer)
{
    const struct replica *replica = replicas_get(&memory->replicas, offer->buffer);
    bool is_output_of_task = replica && replica->producer;
    if (is_output_of_task || offer->size > ALLOCATION_LIMIT)
        return;
    fetch_on_ready(memory, &(struct msg_ready){.buffer = offer->buffer,
                                               .size = offer->size,
                                               .layout = offer->layout,
                                               .holder = client,
                                               .address = ""});
}

void fetch_into(struct memory *memory, struct replica *replica, struct block *block)
{
    struct fetch_state *fetch = &replica->storage->fetch;
    assert(replica->is_registered && block->size >= replica->size);
    assert(list_is_empty(&fetch->retry_entry));

    struct pin *pin = pin_for_fetch(memory, replica, block);
    retry_note_start(&fetch->retries, memory->context->now);
    memory->fetches.count++;
    replica->state = REPLICA_FETCHING;
    replica->storage->is_bound_for_host = block_tier(block) == IN_HOST_MEMORY;
    room_request_cancel(&fetch->request);
    context_add_action(memory->context, (struct worker_action){.kind = FETCH,
                                                               .id = fetch->holder,
                                                               .address = fetch->address,
                                                               .buffer = replica->id,
                                                               .pin = pin});
}

/* ---- Ending ---- */

void fetch_give_up(struct memory *memory, struct replica *replica, const struct error *why)
{
    assert(replica->is_registered);
    replica->state = REPLICA_ABSENT;
    SEND_TO_SCHEDULER(memory->context, fetched, .buffer = replica->id, .status = why->status,
                      .message = why->message);
    replica_unregister(memory, replica);
}

static void on_failed(struct memory *memory, struct replica *replica, const struct error *why)
{
    struct fetch_state *fetch = &replica->storage->fetch;
    replica->state = REPLICA_ABSENT;
    attempt_table_wake_all(memory->attempts, &replica->waiters);
    if (!replica->is_registered)
        return;
    if (is_from_client(fetch) && is_transient(why)) { /* the client will offer it again */
        replica_unregister(memory, replica);
        return;
    }

    fetch->retry_at = retry_schedule(&fetch->retries, memory->context->now, why);
    if (fetch->retry_at == NEVER) {
        fetch_give_up(memory, replica, why);
        return;
    }
    assert(list_is_empty(&fetch->retry_entry));
    replica->state = REPLICA_RETRYING;
    list_push_back(&memory->fetches.retries, &fetch->retry_entry);
}

static void on_succeeded(struct memory *memory, struct pin_record *record)
{
    struct worker_context *context = memory->context;
    if (record->replica->is_registered)
        SEND_TO_SCHEDULER(context, fetched, .buffer = record->replica->id,
                          .duration = context->now - record->started_at, .ended_at = context->now);
    replica_fill(memory, record->replica, record->fetch_block);
    record->fetch_block = NULL;
}

void fetch_on_ended(struct memory *memory, struct pin *pin, const struct error *failure)
{
    struct pin_record *record = pin_record_of(pin);
    assert(record->fetch_block && memory->fetches.count > 0);
    memory->fetches.count--;
    if (failure)
        on_failed(memory, record->replica, failure);
    else
        on_succeeded(memory, record);
}

void fetches_run(struct memory *memory)
{
    struct worker_context *context = memory->context;
    list_each(storage, &memory->fetches.retries, struct storage, fetch.retry_entry) {
        if (context->now < storage->fetch.retry_at) {
            context_wake_at(context, storage->fetch.retry_at);
            continue;
        }
        list_remove(&storage->fetch.retry_entry);
        SEND_TO_SCHEDULER(context, locate, .buffer = storage->replica->id);
    }
}
