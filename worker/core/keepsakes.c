/*
 * A Python object may outlive its task: a model, or an input that has found its way into a cache.
 * The memory behind it stays where it is, and counted, until its executor lets go or has exited.
 */
#include "worker/core/internal.h"

/* It has one or the other. */
struct keepsake {
    struct block *block;
    struct copy *input;
};

bool keepsake_add(struct worker_core *core, struct duty *duty, const struct msg_retain_block *keep,
                  struct error *err)
{
    struct map *keepsakes = &duty->lane->executor->keepsakes;
    struct keepsake kept = {0};
    if (keep->block > 0 && keep->block <= duty->blocks.count)
        kept.block = duty->blocks.items[keep->block - 1];
    else if (keep->input > 0 && keep->input <= duty->input_count)
        kept.input = duty->inputs[keep->input - 1];
    if (!(kept.block || (kept.input && block_of(kept.input))) || map_get(keepsakes, keep->id))
        return fail(err, TREADLE_PROTOCOL, "it keeps what it does not have");

    if (kept.block) {
        duty->blocks.items[keep->block - 1] = NULL;
        duty->appetite -= kept.block->size;
    } else {
        copy_lend(core, kept.input);
    }
    struct keepsake *keepsake = NEW(struct keepsake);
    *keepsake = kept;
    must(map_put(keepsakes, keep->id, keepsake));
    return true;
}

static void destroy(struct worker_core *core, struct keepsake *keepsake)
{
    if (keepsake->input)
        copy_return(core, keepsake->input);
    pool_free(&core->pool, keepsake->block);
    note_movement(core);
    free(keepsake);
}

bool keepsake_drop(struct worker_core *core, struct executor *executor, uint64_t id,
                   struct error *err)
{
    struct keepsake *keepsake = map_remove(&executor->keepsakes, id);
    if (keepsake)
        destroy(core, keepsake);
    return keepsake || fail(err, TREADLE_PROTOCOL, "it lets go of what it has not kept");
}

void keepsakes_free(struct worker_core *core, struct executor *executor)
{
    map_each(keepsake, &executor->keepsakes, struct keepsake)
        destroy(core, keepsake);
    map_free(&executor->keepsakes);
}
