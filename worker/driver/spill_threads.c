/* Spilling, reading back and checking run on libuv's threads, a few chores at a time. */
#include "worker/driver/daemon.h"

struct chore {
    uv_work_t work;
    struct list entry;
    struct daemon *daemon;
    struct mover *mover;
    struct error failure;

    /* A move, or else the check of what a paused transfer is to send */
    struct move *move;
    char *pool;
    struct pin *pin;
    struct transfer *transfer;
};

static void start_chores(struct daemon *daemon);

static void perform(uv_work_t *work)
{
    struct chore *chore = CONTAINER_OF(work, struct chore, work);
    struct spill_store *store = chore->daemon->store;
    struct spill_tools *tools = &chore->mover->tools;
    if (chore->move ? spill_store_move(store, tools, chore->move, chore->pool, &chore->failure)
                    : spill_store_verify(store, tools, chore->pin, &chore->failure))
        chore->failure.status = TREADLE_OK;
}

static void finish(struct chore *chore)
{
    struct daemon *daemon = chore->daemon;
    struct error *failure = chore->failure.status ? &chore->failure : NULL;
    const struct move *move = chore->move;
    if (failure && !daemon->is_stopping && (!move || move->to.medium == IN_POOL))
        log_error(&daemon->log, "a buffer is lost: %s", failure->message);

    struct worker_event event = {move ? MOVE_ENDED : PIN_SPOILED, .pin = chore->pin,
                                 .move = chore->move, .failure = failure};
    if (move || failure)
        tell_core(daemon, event, NULL);
    if (chore->transfer) {
        chore->failure.status = TREADLE_UNREACHABLE; /* so that the peer asks the scheduler */
        transfer_resume(chore->transfer, failure);
    }
    free(chore);
}

static void on_performed(uv_work_t *work, int status)
{
    (void)status;
    struct chore *chore = CONTAINER_OF(work, struct chore, work);
    struct daemon *daemon = chore->daemon;
    chore->mover->is_busy = false;
    finish(chore);
    start_chores(daemon);
}

static void start_chores(struct daemon *daemon)
{
    for (struct mover *mover = daemon->movers; mover < daemon->movers + MOVER_COUNT; mover++) {
        struct chore *chore =
            mover->is_busy ? NULL : list_pop(&daemon->chores, struct chore, entry);
        if (chore) {
            chore->mover = mover;
            mover->is_busy = true;
            uv_queue_work(&daemon->loop.uv, &chore->work, perform, on_performed);
        }
    }
}

static void add(struct daemon *daemon, struct chore chore)
{
    struct chore *copy = NEW(struct chore);
    *copy = chore;
    copy->daemon = daemon;
    list_push_back(&daemon->chores, &copy->entry);
    start_chores(daemon);
}

void move_start(struct daemon *daemon, struct move *move)
{
    const struct extent *side = move->from.medium == IN_POOL ? &move->from : &move->to;
    char *pool = side->medium == IN_POOL
                     ? region_of(daemon, side->slab, side->offset, side->size).data
                     : NULL;
    add(daemon, (struct chore){.move = move, .pool = pool});
}

void verification_start(struct daemon *daemon, struct pin *pin, struct transfer *transfer)
{
    add(daemon, (struct chore){.pin = pin, .transfer = transfer});
}

void movers_stop(struct daemon *daemon)
{
    for (struct chore *chore; (chore = list_pop(&daemon->chores, struct chore, entry));) {
        error_set(&chore->failure, TREADLE_CANCELLED, "the worker has stopped");
        finish(chore);
    }
    for (struct mover *mover = daemon->movers; mover < daemon->movers + MOVER_COUNT; mover++) {
        while (mover->is_busy)
            uv_run(&daemon->loop.uv, UV_RUN_ONCE);
        spill_tools_free(daemon->store, &mover->tools);
    }
}
