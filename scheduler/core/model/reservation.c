/* A reservation is listed wherever a task might get in its way: on its worker, and on its host. */
#include "scheduler/core/model/reservation.h"

#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/waiters.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

struct reservation_table *reservation_table_create(void)
{
    return NEW(struct reservation_table);
}

void reservation_table_destroy(struct reservation_table *reservations)
{
    assert(reservations->by_task.count == 0);
    map_free(&reservations->by_task);
    heap_free(&reservations->reviews);
    free(reservations);
}

struct reservation *reservation_of(const struct scheduler *scheduler, const struct task *task)
{
    return map_get(&scheduler->reservations->by_task, task->id);
}

void reservation_wake_workers(struct scheduler *scheduler, const struct reservation *reservation)
{
    struct host *host = reservation->worker->host;
    worker_wake(scheduler, reservation->worker);
    if (!list_is_empty(&reservation->host_entry))
        waiters_notify(scheduler, host);
    if (reservation->task->task_class->needs.gpus)
        list_each(worker, &host->members, struct worker, member.entry)
            worker_wake(scheduler, worker);
}

static void enter_lists(struct scheduler *scheduler, struct reservation *reservation,
                        struct worker *worker, struct scarcity scarcity)
{
    reservation->worker = worker;
    reservation->scarcity = scarcity;
    reservation->sequence = ++scheduler->reservations->last_sequence;
    list_push_back(&worker->member.reservations, &reservation->worker_entry);
    if (needs_draw_on_host(&reservation->task->task_class->needs, worker))
        list_push_back(&worker->host->reservations, &reservation->host_entry);
}

/* The longest waiter is woken even if nothing is free, so that it can make the next reservation. */
static void leave_lists(struct scheduler *scheduler, struct reservation *reservation)
{
    if (!list_is_empty(&reservation->host_entry))
        waiters_wake_first(scheduler, reservation->worker->host);
    reservation_wake_workers(scheduler, reservation);
    list_remove(&reservation->worker_entry);
    list_remove(&reservation->host_entry);
}

struct reservation *reservation_create(struct scheduler *scheduler, struct task *task,
                                       struct worker *worker, struct scarcity scarcity)
{
    assert(task->queue && !reservation_of(scheduler, task));
    struct reservation *reservation = NEW(struct reservation);
    *reservation = (struct reservation){.task = task, .made_at = scheduler->now, .won_at = NEVER};
    list_init(&reservation->host_entry);
    must(map_put(&scheduler->reservations->by_task, task->id, reservation));
    enter_lists(scheduler, reservation, worker, scarcity);
    return reservation;
}

void reservation_move(struct scheduler *scheduler, struct reservation *reservation,
                      struct worker *worker, struct scarcity scarcity)
{
    leave_lists(scheduler, reservation);
    enter_lists(scheduler, reservation, worker, scarcity);
}

void reservation_end(struct scheduler *scheduler, struct reservation *reservation)
{
    leave_lists(scheduler, reservation);
    heap_remove(&scheduler->reservations->reviews, &reservation->review_node);
    map_remove(&scheduler->reservations->by_task, reservation->task->id);
    free(reservation);
}

void reservation_end_all_on(struct scheduler *scheduler, struct worker *worker)
{
    list_each(reservation, &worker->member.reservations, struct reservation, worker_entry)
        reservation_end(scheduler, reservation);
}
