/*
 * A task that needs several GPUs runs on one worker, while others of that host stand idle for it.
 * They are all held in one step, busy or not, so two gangs never wait for each other's members.
 *
 * A task that runs once is a gang of one. It waits only until the journal knows where it is going.
 */
#include "scheduler/core/internal.h"

static bool can_join(const struct kind *kind, const struct worker *leader,
                     const struct worker *worker)
{
    return strcmp(worker->host, leader->host) == 0 &&
           obstacle_to(kind, worker, NULL) > WRONG_DEVICE;
}

static bool is_to_be_had(const struct worker *worker)
{
    return !worker->gang && !is_away(worker) && is_available(worker);
}

/* Two workers may share a GPU, which must not count twice. */
static bool has_device(struct worker *const *members, size_t count, const struct worker *worker)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(members[i]->device_id, worker->device_id) == 0)
            return true;
    return false;
}

/* Idle workers are taken first. Returns how many there are. */
static size_t choose(const struct scheduler *scheduler, const struct kind *kind,
                     const struct worker *leader, struct worker *members[GANG_LIMIT])
{
    size_t count = 0;
    members[count++] = (struct worker *)leader;
    for (int may_be_busy = 0; may_be_busy < 2; may_be_busy++)
        list_each(worker, &scheduler->workers, struct worker, entry)
            if (count < kind->gpus && (may_be_busy || worker->attempt_count == 0) &&
                is_to_be_had(worker) && can_join(kind, leader, worker) &&
                !has_device(members, count, worker))
                members[count++] = worker;
    return count;
}

size_t gang_size_around(const struct scheduler *scheduler, const struct kind *kind,
                        const struct worker *leader)
{
    struct worker *members[GANG_LIMIT];
    return choose(scheduler, kind, leader, members);
}

size_t gang_size_ever(const struct scheduler *scheduler, const struct kind *kind,
                      const struct worker *leader)
{
    struct worker *members[GANG_LIMIT] = {(struct worker *)leader};
    size_t count = 1;
    list_each(worker, &scheduler->workers, struct worker, entry)
        if (count < kind->gpus && can_join(kind, leader, worker) &&
            !has_device(members, count, worker))
            members[count++] = worker;
    return count;
}

bool could_serve(const struct scheduler *scheduler, const struct kind *kind,
                 const struct worker *worker)
{
    return obstacle_to(kind, worker, NULL) >= RESOURCE_IN_USE &&
           (!kind->gpus || gang_size_ever(scheduler, kind, worker) == kind->gpus);
}

static void send_if_gathered(struct scheduler *scheduler, struct gang *gang)
{
    struct attempt *attempt = gang->attempt;
    if (gang->journal_entry > scheduler->recorder.written)
        return;
    vec_each(id, &gang->members)
        if (attempt->kind->gpus &&
            worker_by_id(scheduler, *id)->attempt_count > (id == gang->members.items))
            return;
    list_remove(&gang->entry);
    for (size_t i = 1; i < gang->members.count; i++)
        SEND(scheduler, &worker_by_id(scheduler, gang->members.items[i])->peer, vacate, );
    if (!attempt->kind->gpus)
        gang_disband(scheduler, gang);
    attempt_send(scheduler, attempt);
}

static struct gang *create(struct attempt *attempt)
{
    struct gang *gang = attempt->gang = NEW(struct gang);
    gang->attempt = attempt;
    list_init(&gang->entry);
    return gang;
}

static void hold(struct gang *gang, struct worker *worker)
{
    worker->gang = gang->attempt;
    must(vec_push(&gang->members, worker->peer.id));
}

void gang_form(struct scheduler *scheduler, struct attempt *attempt)
{
    struct worker *members[GANG_LIMIT];
    size_t count = choose(scheduler, attempt->kind, attempt->worker, members);
    struct gang *gang = create(attempt);
    list_push_back(&scheduler->gathering, &gang->entry);
    for (size_t i = 0; i < count; i++)
        hold(gang, members[i]);
    if (attempt->task->runs_once) {
        attempt->task->sent_to = attempt->worker->peer.id;
        record_progress(scheduler, attempt->task);
        gang->journal_entry = record_now(scheduler);
    }
    send_if_gathered(scheduler, gang);
}

void gang_adopt(struct scheduler *scheduler, struct attempt *attempt, struct texts devices)
{
    struct gang *gang = create(attempt);
    list_each(worker, &scheduler->workers, struct worker, entry)
        for (size_t i = 0; i < devices.count && !worker->gang; i++)
            if (strcmp(worker->host, attempt->worker->host) == 0 &&
                strcmp(worker->device_id, devices.items[i]) == 0)
                hold(gang, worker);
}

void gang_disband(struct scheduler *scheduler, struct gang *gang)
{
    vec_each(id, &gang->members) {
        struct worker *member = worker_by_id(scheduler, *id);
        if (member) {
            member->gang = NULL;
            worker_wake(scheduler, member);
        }
    }
    gang->attempt->gang = NULL;
    list_remove(&gang->entry);
    vec_free(&gang->members);
    free(gang);
}

static bool is_whole(const struct scheduler *scheduler, const struct gang *gang)
{
    vec_each(id, &gang->members) {
        const struct worker *member = worker_by_id(scheduler, *id);
        if (!member || !is_welcome(gang->attempt->kind, member))
            return false;
    }
    return gang->attempt->task != NULL;
}

void gangs_run(struct scheduler *scheduler)
{
    list_each(gang, &scheduler->gathering, struct gang, entry) {
        if (is_whole(scheduler, gang))
            send_if_gathered(scheduler, gang);
        else
            attempt_requeue(scheduler, gang->attempt);
    }
}
