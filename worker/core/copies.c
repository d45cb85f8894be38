#include "worker/core/internal.h"

struct copy *copy_acquire(struct worker_core *core, uint64_t id)
{
    struct copy *copy = id_map_get(&core->copies, id);
    if (!copy) {
        copy = NEW(struct copy);
        copy->id = id;
        list_init(&copy->waiters);
        must(id_map_put(&core->copies, id, copy));
    }
    copy->references++;
    return copy;
}

void copy_forget(struct worker_core *core, struct copy *copy)
{
    if (!copy->is_forgotten)
        id_map_remove(&core->copies, copy->id);
    core->forgotten_count += !copy->is_forgotten;
    copy->is_forgotten = true;
}

void copy_release(struct worker_core *core, struct copy *copy)
{
    if (--copy->references > 0)
        return;
    if (copy->storage) {
        if (copy->state >= COPY_SPILLED)
            note_movement(core);
        pool_free(&core->pool, copy_take_block(core, copy, COPY_ABSENT));
        free(copy->storage->address);
        free(copy->storage);
    }
    copy_forget(core, copy);
    core->forgotten_count--;
    span_free(copy->layout);
    span_free(copy->value);
    free(copy);
}

void copy_describe(struct copy *copy, uint64_t size, struct span layout, struct span value)
{
    span_free(copy->layout);
    span_free(copy->value);
    copy->size = size;
    copy->layout = must_copy(layout);
    copy->value = must_copy(value);
    if (value.size < size && !copy->storage) {
        copy->storage = NEW(struct storage);
        copy->storage->copy = copy;
        list_init(&copy->storage->duplicate_entry);
        list_init(&copy->storage->request.entry);
    }
}

void copy_fill(struct worker_core *core, struct copy *copy, struct block *block)
{
    copy->state = COPY_RESIDENT;
    if (block) {
        copy->storage->block = block;
        core->usage.buffer_bytes += copy->size;
        core->usage.peak_bytes = max_u64(core->usage.peak_bytes, core->usage.buffer_bytes);
        spill_refile(core, copy);
    }
    duties_wake(core, copy);
}

struct block *copy_take_block(struct worker_core *core, struct copy *copy, enum copy_state state)
{
    struct block *block = block_of(copy);
    if (block) {
        core->usage.buffer_bytes -= copy->size;
        copy->storage->block = NULL;
    }
    copy->state = state;
    spill_refile(core, copy);
    return block;
}

void copy_list(struct copy *copy)
{
    copy->references += !copy->is_listed;
    copy->is_listed = true;
}

void copy_unlist(struct worker_core *core, struct copy *copy)
{
    if (!copy->is_listed)
        return;
    if (copy->state == COPY_REMOTE || copy->state == COPY_RETRYING)
        copy->state = COPY_ABSENT;
    if (copy->storage) {
        list_remove(&copy->storage->request.entry);
        copy->storage->retries = (struct retry_state){0};
    }
    copy->is_listed = false;
    copy_release(core, copy);
}

void copy_drop(struct worker_core *core, uint64_t id)
{
    struct copy *copy = id_map_get(&core->copies, id);
    if (!copy || (!copy->is_listed && copy->state == COPY_ABSENT))
        return;
    copy_forget(core, copy);
    copy_unlist(core, copy);
}

void copy_spoil(struct worker_core *core, struct copy *copy, const char *why)
{
    if (copy->is_listed)
        REPORT(core, replica_lost, .buffer = copy->id, .message = why);
    copy_unlist(core, copy);
}

void copy_forecast(struct worker_core *core, uint64_t id, uint64_t next_use)
{
    struct copy *copy = id_map_get(&core->copies, id);
    if (copy && copy->next_use != next_use) {
        copy->next_use = next_use;
        spill_refile(core, copy);
    }
}

void copy_lend(struct worker_core *core, struct copy *copy)
{
    copy->references++;
    copy->storage->lends++;
    spill_refile(core, copy);
}

void copy_return(struct worker_core *core, struct copy *copy)
{
    copy->storage->lends--;
    spill_refile(core, copy);
    copy_release(core, copy);
}
