/*
 * The variables are torchrun's. Each rank sees only its own GPUs, so each is presented as a node of
 * its own, whose LOCAL_RANK is 0. A program that selects its device by that gets its worker's.
 */
#include "scheduler/core/handlers/meetings.h"

#include "common/base/hash.h"
#include "common/os/environment.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"

#define ADD_VARIABLE(list, ...) must(vec_push(list, must_format(__VA_ARGS__)))

/* ---- A rank's environment ---- */

/* Returns the host of an address such as "10.0.0.1:700" or "[::1]:700". The caller frees it. */
static char *host_of(const char *address)
{
    const char *colon = strrchr(address, ':');
    int length = colon ? (int)(colon - address) : (int)strlen(address);
    if (*address == '[')
        return must_format("%.*s", length - 2, address + 1);
    return must_format("%.*s", length, address);
}

static bool shares_gpu_with_peer(const struct task *task)
{
    const struct worker *worker = task->attempt->worker;
    group_each_rank(rank, task->group) {
        const struct worker *other = rank->attempt->worker;
        if (other != worker && strcmp(other->host->name, worker->host->name) == 0 &&
            strcmp(other->device_id, worker->device_id) == 0)
            return worker->is_gpu;
    }
    return false;
}

/* A command that is torchrun itself takes the defaults of its options from these. */
static void add_launcher_variables(string_list *list, const struct task *task, const char *master,
                                   const char *port)
{
    ADD_VARIABLE(list, "NODE_RANK=%u", task->rank);
    ADD_VARIABLE(list, "PET_NNODES=%zu", task->group->size);
    ADD_VARIABLE(list, "PET_NODE_RANK=%u", task->rank);
    ADD_VARIABLE(list, "PET_NPROC_PER_NODE=%lu", max_u64(task->task_class->needs.gpus, 1));
    ADD_VARIABLE(list, "PET_MASTER_ADDR=%s", master);
    ADD_VARIABLE(list, "PET_MASTER_PORT=%s", port);
}

/* The same for all groups that have the same workers in the same order. */
static uint64_t key_of(const struct group *group)
{
    uint64_t key = 0;
    group_each_rank(rank, group)
        key = hash_number(key, rank->attempt->worker->peer.id);
    return key;
}

static string_list variables_for(const struct task *task)
{
    const struct group *group = task->group;
    const struct task *first = group->ranks[0];
    char *master = host_of(first->attempt->worker->address);
    char *port =
        must_format("%.*s", (int)group->run.value.size, (const char *)group->run.value.data);

    string_list list = {0};
    for (const char *const *prefix = (const char *[]){"TREADLE_", "", "GROUP_", "ROLE_", NULL};
         *prefix; prefix++) {
        ADD_VARIABLE(&list, "%sRANK=%u", *prefix, task->rank);
        ADD_VARIABLE(&list, "%sWORLD_SIZE=%zu", *prefix, group->size);
    }
    ADD_VARIABLE(&list, "TREADLE_GROUP_KEY=%lx", key_of(group));
    ADD_VARIABLE(&list, "LOCAL_RANK=0");
    ADD_VARIABLE(&list, "LOCAL_WORLD_SIZE=1");
    ADD_VARIABLE(&list, "MASTER_ADDR=%s", master);
    ADD_VARIABLE(&list, "MASTER_PORT=%s", port);
    ADD_VARIABLE(&list, "TORCHELASTIC_RESTART_COUNT=%u", first->tries);
    ADD_VARIABLE(&list, "TORCHELASTIC_MAX_RESTARTS=%u", first->tries + first->retries_left);
    ADD_VARIABLE(&list, "TORCHELASTIC_RUN_ID=%lu", group->id);
    if (task->function->is_command)
        add_launcher_variables(&list, task, master, port);
    if (shares_gpu_with_peer(task)) /* NCCL refuses that, unless it takes them for two hosts */
        ADD_VARIABLE(&list, "NCCL_HOSTID=%s", task->attempt->worker->peer.name);
    free(master);
    free(port);
    return list;
}

/* ---- Meeting ---- */

static void answer(struct scheduler *scheduler, const struct task *rank)
{
    const struct group_run *run = &rank->group->run;
    string_list variables = run->has_started ? (string_list){0} : variables_for(rank);
    rank->attempt->is_meeting = false;
    SEND(scheduler, &rank->attempt->worker->peer, met, .attempt = rank->attempt->id,
         .value = run->value, .is_unanimous = !run->has_dissent,
         .variables = {(const char *const *)variables.items, variables.count});
    vec_each(variable, &variables)
        free(*variable);
    vec_free(&variables);
}

static void end_meeting(struct scheduler *scheduler, struct group *group)
{
    group_each_rank(rank, group)
        answer(scheduler, rank);
    group_each_rank(rank, group)
        if (!rank->function->is_command) /* a command's start is reported */
            attempt_note_start(rank->attempt);
    span_free(group->run.value);
    group->run = (struct group_run){.has_started = true, .settled_count = group->run.settled_count};
}

bool meetings_on_meet(struct scheduler *scheduler, struct worker *worker,
                      const struct msg_meet *meet, struct error *err)
{
    struct attempt *attempt = attempt_find(scheduler, worker, meet->attempt, err);
    if (!attempt)
        return false;
    if (!attempt->task || attempt->is_meeting) /* the second is so after a restart */
        return true;
    struct group *group = attempt->task->group;
    if (!group || meet->value.size > MEETING_VALUE_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "the attempt %lu cannot meet", meet->attempt);

    struct group_run *run = &group->run;
    attempt->is_meeting = true;
    if (run->met_count > 0 && !span_equal(run->value, meet->value))
        run->has_dissent = true;
    if (run->met_count++ == 0 || attempt->task->rank == 0) {
        span_free(run->value);
        run->value = must_copy(meet->value);
    }
    if (run->met_count == group->size && !group->is_broken && !group->failure)
        end_meeting(scheduler, group);
    return true;
}
