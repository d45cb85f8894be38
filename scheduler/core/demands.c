/*
 * A kind is in demand while it has unfinished tasks. If no worker could ever run those, its client
 * is told what they lack, and told again when that no longer holds. A kind is looked at once for
 * each set of workers, and only after a while, since workers may be starting.
 */
#include "scheduler/core/internal.h"

#define PATIENCE (2 * SECOND)
#define SHORTEST_INTERVAL (SECOND / 2)

static void review_by(struct demands *demands, uint64_t when)
{
    demands->review_at = min_u64(demands->review_at, when);
}

/* `lack` is empty if it lacks nothing. */
static void tell_client(struct scheduler *scheduler, struct kind *kind, const char *lack)
{
    char **told = &kind->demand.lack;
    if (strcmp(*told ? *told : "", lack) == 0)
        return;
    if (*told && kind->client)
        SEND(scheduler, &kind->client->peer, unmet_needs, .lack = *told, .is_over = true);
    if (*lack && kind->client)
        SEND(scheduler, &kind->client->peer, unmet_needs, .lack = lack);
    free(*told);
    *told = *lack ? must_copy_text(lack) : NULL;
}

/* This spares most kinds a review. */
static bool is_plainly_met(const struct scheduler *scheduler, const struct kind *kind)
{
    const struct worker *likeliest = kind->workers.count > 0
                                         ? worker_by_name(scheduler, kind->workers.items[0])
                                         : list_first(&scheduler->workers, struct worker, entry);
    return likeliest && could_serve(scheduler, kind, likeliest);
}

void demand_add(struct scheduler *scheduler, struct kind *kind)
{
    if (kind->demand.task_count++ > 0)
        return;
    kind->demand.due_at = is_plainly_met(scheduler, kind) ? NEVER : scheduler->now + PATIENCE;
    list_push_back(&scheduler->demands.kinds, &kind->demand.entry);
    review_by(&scheduler->demands, kind->demand.due_at);
}

void demand_remove(struct scheduler *scheduler, struct kind *kind)
{
    if (--kind->demand.task_count > 0)
        return;
    list_remove(&kind->demand.entry);
    tell_client(scheduler, kind, "");
}

void demands_on_worker(struct scheduler *scheduler, const struct worker *newcomer)
{
    list_each(kind, &scheduler->demands.kinds, struct kind, demand.entry) {
        if (newcomer && !kind->demand.lack)
            continue;
        if (newcomer && could_serve(scheduler, kind, newcomer))
            tell_client(scheduler, kind, "");
        kind->demand.due_at = min_u64(kind->demand.due_at, scheduler->now + PATIENCE);
        review_by(&scheduler->demands, kind->demand.due_at);
    }
}

static void review(struct scheduler *scheduler, struct kind *kind)
{
    char lack[512];
    FILE *out = text_open(lack, sizeof lack);
    explain_lack(out, scheduler, kind);
    fclose(out);
    tell_client(scheduler, kind, lack);
    kind->demand.due_at = NEVER;
}

void demands_run(struct scheduler *scheduler)
{
    struct demands *demands = &scheduler->demands;
    if (scheduler->now < demands->review_at)
        return;
    demands->review_at = NEVER;
    list_each(kind, &demands->kinds, struct kind, demand.entry) {
        if (kind->demand.due_at <= scheduler->now)
            review(scheduler, kind);
        review_by(demands, max_u64(kind->demand.due_at, scheduler->now + SHORTEST_INTERVAL));
    }
}
