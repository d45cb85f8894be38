/* A waiter that is woken in vain lists itself again at the back, so a round reaches each once. */
#include "scheduler/core/model/waiters.h"

/* ---- For cores and RAM ---- */

void waiters_add(struct worker *worker, struct host_amounts wanted)
{
    struct host_waiters *waiters = &worker->host->waiters;
    if (waiters->count == 0)
        waiters->least_wanted = wanted;
    waiters->least_wanted.cpus = min_u64(waiters->least_wanted.cpus, wanted.cpus);
    waiters->least_wanted.memory = min_u64(waiters->least_wanted.memory, wanted.memory);
    if (list_is_empty(&worker->member.waiter_entry)) {
        list_push_back(&waiters->members, &worker->member.waiter_entry);
        waiters->count++;
    }
}

static void unlist(struct worker *worker)
{
    if (list_is_empty(&worker->member.waiter_entry))
        return;
    struct host_waiters *waiters = &worker->host->waiters;
    list_remove(&worker->member.waiter_entry);
    if (--waiters->count == 0)
        list_remove(&waiters->notified_entry);
}

void waiters_notify(struct scheduler *scheduler, struct host *host)
{
    struct host_waiters *waiters = &host->waiters;
    waiters->left_in_round = waiters->count;
    if (waiters->count > 0)
        list_move_back(&scheduler->workers->notified_hosts, &waiters->notified_entry);
}

void waiters_wake_first(struct scheduler *scheduler, struct host *host)
{
    struct worker *worker = list_first(&host->waiters.members, struct worker, member.waiter_entry);
    if (!worker)
        return;
    unlist(worker);
    worker_wake(scheduler, worker);
}

bool waiters_wake_next(struct scheduler *scheduler)
{
    list_each(host, &scheduler->workers->notified_hosts, struct host, waiters.notified_entry) {
        struct host_waiters *waiters = &host->waiters;
        struct host_amounts unheld = host_amounts_beside(host->capacity, host->held);
        if (waiters->left_in_round > 0 && host_amounts_fit(waiters->least_wanted, unheld)) {
            waiters->left_in_round--;
            waiters_wake_first(scheduler, host);
            return true;
        }
        list_remove(&waiters->notified_entry);
    }
    return false;
}

/* ---- For GPUs ---- */

void waiters_add_for_gpus(struct worker *worker)
{
    list_move_back(&worker->host->waiters.for_gpus, &worker->member.gang_waiter_entry);
}

void waiters_wake_for_gpus(struct scheduler *scheduler, const struct worker *freed)
{
    if (!worker_has_joined(freed))
        return;
    struct list *waiters = &freed->host->waiters.for_gpus;
    while (!list_is_empty(waiters))
        worker_wake(scheduler, list_pop(waiters, struct worker, member.gang_waiter_entry));
}

void waiters_forget(struct worker *worker)
{
    unlist(worker);
    list_remove(&worker->member.gang_waiter_entry);
}
