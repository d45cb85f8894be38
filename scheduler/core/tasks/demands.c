/*
 * A review compares a class with every worker. So a class is reviewed only once for each change of
 * the workers, and only after a delay, since more workers may be starting.
 */
#include "scheduler/core/tasks/demands.h"

#include "common/text/text_stream.h"
#include "common/text/units.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/resources.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/gang_choice.h"
#include "scheduler/core/tasks/group_choice.h"

#include <assert.h>
#include <treadle/treadle.h>

#define REVIEW_DELAY (2 * SECOND)
#define SHORTEST_INTERVAL (SECOND / 2)

struct demands {
    struct list classes; /* those that have open tasks */
    uint64_t review_at;
};

struct demands *demands_create(void)
{
    struct demands *demands = NEW(struct demands);
    list_init(&demands->classes);
    demands->review_at = NEVER;
    return demands;
}

void demands_destroy(struct demands *demands)
{
    assert(list_is_empty(&demands->classes));
    free(demands);
}

/* ---- Saying what is lacking ---- */

void demands_explain_gang(FILE *out, const struct needs *needs, size_t size)
{
    fprintf(out, "waits for %lu GPUs of one model on one host; the most that are to be had is %zu",
            needs->gpus, size);
}

void demands_explain_group(FILE *out, const struct needs *needs, size_t size)
{
    fprintf(out,
            "waits for %lu %s, one for each rank of its group; the most that are to be had is %zu",
            needs->ranks, needs->is_one_per_host ? "hosts" : "workers", size);
}

static bool explain_lack_of_workers(FILE *out, const struct scheduler *scheduler,
                                    const struct needs *needs)
{
    size_t size =
        group_choose(scheduler, &(struct group_search){.needs = needs, .scope = GANG_EVER}, NULL);
    if (size < needs->ranks)
        demands_explain_group(out, needs, size);
    return size < needs->ranks;
}

/* What is reported is the obstacle on the worker that comes nearest to meeting the needs. */
bool demands_explain_lack(FILE *out, const struct scheduler *scheduler, const struct needs *needs)
{
    const struct resource *resource = NULL;
    enum obstacle least = OBSTACLE_NAME;
    size_t gpus = 0;
    struct host_amounts most = {0}; /* of the workers that have no worse obstacle */
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        if (gang_is_possible(needs, worker))
            return needs->ranks > 1 && explain_lack_of_workers(out, scheduler, needs);
        enum obstacle obstacle = needs_obstacle(needs, worker, &resource);
        if (obstacle > least)
            least = obstacle;
        if (obstacle == OBSTACLE_CORES_LACKING)
            most.cpus = max_u64(most.cpus, worker->member.offer.cpus);
        if (obstacle == OBSTACLE_RAM_LACKING)
            most.memory = max_u64(most.memory, worker->member.offer.memory);
        if (needs_can_be_met(needs, worker))
            gpus = max_u64(gpus, gang_size(needs, worker, GANG_EVER));
    }

    switch (least) {
    case OBSTACLE_NAME:
        if (needs->workers.count == 0)
            fprintf(out, "waits for a first worker");
        else
            fprintf(out, "waits for a worker named '%s'%s", needs->workers.items[0],
                    needs_are_bound(needs) ? "" : ", or another of those that it names");
        break;
    case OBSTACLE_DEVICE:
        fprintf(out, "waits for a %s worker", needs->device == TREADLE_GPU_WORKER ? "GPU" : "cpu");
        break;
    case OBSTACLE_RESOURCE_LACKING:
        assert(resource);
        fprintf(out, "waits for %lu of the resource '%s', which no worker offers", resource->amount,
                resource->name);
        break;
    case OBSTACLE_CORES_LACKING:
        fprintf(out, "waits for %lu cores, but no worker that could run it has more than %lu",
                needs->host.cpus, most.cpus);
        break;
    case OBSTACLE_RAM_LACKING:
        fprintf(out, "waits for %s of RAM, but no worker that could run it has more than %s",
                format_size(needs->host.memory).text, format_size(most.memory).text);
        break;
    case OBSTACLE_RESOURCE_IN_USE:
    case OBSTACLE_RAM_IN_USE:
    case OBSTACLE_SHARE_KEPT:
    case OBSTACLE_CORES_IN_USE:
    case OBSTACLE_NONE:
        demands_explain_gang(out, needs, gpus);
        break;
    }
    return true;
}

/* Tells the class's client what the class lacks, if that has changed. `lack` is "" for nothing. */
static void set_lack(struct scheduler *scheduler, struct task_class *task_class, const char *lack)
{
    struct client *client = task_class->client;
    char *earlier = task_class->demand.lack;
    if (strcmp(earlier ? earlier : "", lack) == 0)
        return;
    if (client && earlier)
        SEND(scheduler, &client->peer, unmet_needs, .lack = earlier, .is_over = true);
    if (client && *lack)
        SEND(scheduler, &client->peer, unmet_needs, .lack = lack);
    free(earlier);
    task_class->demand.lack = *lack ? must_copy_text(lack) : NULL;
}

/* ---- Planning reviews ---- */

static void plan_review(struct scheduler *scheduler, struct task_class *task_class)
{
    struct task_class_demand *demand = &task_class->demand;
    demand->review_at = min_u64(demand->review_at, scheduler->now + REVIEW_DELAY);
    scheduler->demands->review_at = min_u64(scheduler->demands->review_at, demand->review_at);
}

/* Tries only the likeliest worker, which spares most classes a review. */
static bool is_plainly_met(const struct scheduler *scheduler, const struct needs *needs)
{
    const struct worker *worker;
    if (needs->workers.count > 0)
        worker = worker_by_name(scheduler, needs->workers.items[0]);
    else
        worker = list_first(&scheduler->workers->joined, struct worker, entry);
    return worker && needs->ranks <= 1 && gang_is_possible(needs, worker);
}

void demands_add(struct scheduler *scheduler, struct task_class *task_class)
{
    struct task_class_demand *demand = &task_class->demand;
    if (demand->task_count++ > 0)
        return;
    list_push_back(&scheduler->demands->classes, &demand->entry);
    demand->review_at = NEVER;
    if (!is_plainly_met(scheduler, &task_class->needs))
        plan_review(scheduler, task_class);
}

void demands_remove(struct scheduler *scheduler, struct task_class *task_class)
{
    struct task_class_demand *demand = &task_class->demand;
    assert(demand->task_count > 0);
    if (--demand->task_count > 0)
        return;
    list_remove(&demand->entry);
    set_lack(scheduler, task_class, "");
}

void demands_on_worker_joined(struct scheduler *scheduler, const struct worker *worker)
{
    list_each(task_class, &scheduler->demands->classes, struct task_class, demand.entry) {
        if (!task_class->demand.lack)
            continue;
        if (task_class->needs.ranks <= 1 && gang_is_possible(&task_class->needs, worker))
            set_lack(scheduler, task_class, "");
        plan_review(scheduler, task_class);
    }
}

void demands_on_worker_left(struct scheduler *scheduler)
{
    list_each(task_class, &scheduler->demands->classes, struct task_class, demand.entry)
        plan_review(scheduler, task_class);
}

/* ---- Reviewing ---- */

static void review_class(struct scheduler *scheduler, struct task_class *task_class)
{
    char lack[512];
    FILE *out = text_open(lack, sizeof lack);
    demands_explain_lack(out, scheduler, &task_class->needs);
    fclose(out);
    set_lack(scheduler, task_class, lack);
    task_class->demand.review_at = NEVER;
}

void demands_run(struct scheduler *scheduler)
{
    struct demands *demands = scheduler->demands;
    if (scheduler->now < demands->review_at)
        return;
    uint64_t next = NEVER;
    list_each(task_class, &demands->classes, struct task_class, demand.entry) {
        if (task_class->demand.review_at <= scheduler->now)
            review_class(scheduler, task_class);
        next = min_u64(next, task_class->demand.review_at);
    }
    demands->review_at = max_u64(next, scheduler->now + SHORTEST_INTERVAL);
}

uint64_t demands_deadline(const struct scheduler *scheduler)
{
    return scheduler->demands->review_at;
}
