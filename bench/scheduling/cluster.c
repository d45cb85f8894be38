/* The peers keep almost no state: one queue holds the attempts of all the workers. */
#include "bench/scheduling/cluster.h"

#include "common/base/map.h"
#include "proto/codec/code.h"
#include "proto/messages/ids.h"
#include "scheduler/core/core.h"

#include <err.h>
#include <stdio.h>

#define TASK_DURATION MILLISECOND

struct assignment {
    uint64_t worker, attempt, task;
};

struct cluster {
    struct scheduler *scheduler;
    uint64_t now, last_peer, last_local_id;
    size_t worker_count, success_count;

    VEC(struct assignment) assignments;
    size_t ended_count;       /* of `assignments`, from the front */
    struct map failures_left; /* a size_t for each task that is still to fail, by its id */

    struct bytes batch; /* for the next delivery */
    struct decoder decoder;
    uint64_t recipient; /* of the messages that are being read */
    VEC(uint64_t) recalled_workers;
};

struct cluster *cluster_create(void)
{
    struct cluster *cluster = NEW(struct cluster);
    cluster->now = SECOND;
    cluster->scheduler = scheduler_create(&(struct scheduler_options){
        .epoch = 1,
        .lineage_limit = 256 * MIB,
        .history_limit = 256 * MIB,
        .timeline_limit = 16 * MIB,
    });
    return cluster;
}

void cluster_destroy(struct cluster *cluster)
{
    scheduler_destroy(cluster->scheduler);
    vec_free(&cluster->assignments);
    vec_free(&cluster->recalled_workers);
    map_free(&cluster->failures_left);
    bytes_free(&cluster->batch);
    decoder_free(&cluster->decoder);
    free(cluster);
}

/* ---- Events and actions ---- */

static void deliver_event(struct cluster *cluster, struct scheduler_event event)
{
    struct error error;
    event.now = cluster->now;
    if (!scheduler_step(cluster->scheduler, &event, &error))
        errx(EXIT_FAILURE, "%s", error.message);
}

static void deliver_batch(struct cluster *cluster, uint64_t peer)
{
    deliver_event(cluster, (struct scheduler_event){.kind = PEER_SENT,
                                                    .peer = peer,
                                                    .messages = bytes_span(&cluster->batch)});
    cluster->batch.size = 0;
}

void cluster_send(struct cluster *cluster, uint64_t peer, enum message_type type, const void *body)
{
    must(message_encode(&cluster->batch, type, body));
    deliver_batch(cluster, peer);
}

static bool read_message(void *context, const struct message *message, struct error *error)
{
    struct cluster *cluster = context;
    if (message->type == MSG_failed)
        return fail(error, TREADLE_FAILED, "a task has failed: %s", message->failed.message);
    if (message->type == MSG_recall)
        must(vec_push(&cluster->recalled_workers, cluster->recipient));
    if (message->type == MSG_assign)
        must(vec_push(&cluster->assignments, (struct assignment){.worker = cluster->recipient,
                                                                 .attempt = message->assign.attempt,
                                                                 .task = message->assign.task}));
    return true;
}

static void end_turn(struct cluster *cluster)
{
    deliver_event(cluster, (struct scheduler_event){.kind = TURN_ENDED});
    struct scheduler_action action;
    while (scheduler_next_action(cluster->scheduler, &action)) {
        if (action.kind != SEND_OUTBOX)
            continue;
        struct error error;
        cluster->recipient = action.peer;
        if (!message_each(&cluster->decoder, bytes_span(action.outbox), read_message, cluster,
                          &error))
            errx(EXIT_FAILURE, "%s", error.message);
        bytes_clear(action.outbox);
    }

    /* A worker gives nothing back, as if all its attempts had started. */
    vec_each(worker, &cluster->recalled_workers)
        cluster_send(cluster, *worker, MSG_recalled, &(struct msg_recalled){.attempts = {0}});
    cluster->recalled_workers.count = 0;
}

/* Ends turns until the scheduler has done the work that it does in slices. */
static void settle(struct cluster *cluster)
{
    do {
        end_turn(cluster);
    } while (scheduler_deadline(cluster->scheduler) <= cluster->now);
}

/* ---- Peers ---- */

static uint64_t add_peer(struct cluster *cluster, enum program role, const char *name)
{
    uint64_t peer = ++cluster->last_peer;
    deliver_event(cluster, (struct scheduler_event){
                               .kind = PEER_ARRIVED, .peer = peer, .role = role, .name = name});
    return peer;
}

void cluster_add_worker(struct cluster *cluster, struct msg_join join)
{
    char name[24];
    snprintf(name, sizeof name, "w%zu", cluster->worker_count++);
    join.address = name;
    if (!join.host)
        join.host = name;
    cluster_send(cluster, add_peer(cluster, PROGRAM_WORKER, name), MSG_join, &join);
}

uint64_t cluster_add_client(struct cluster *cluster)
{
    return add_peer(cluster, PROGRAM_CLIENT, "client");
}

void cluster_remove_client(struct cluster *cluster, uint64_t client)
{
    deliver_event(cluster, (struct scheduler_event){.kind = PEER_LEFT, .peer = client});
    settle(cluster);
}

/* ---- What clients send ---- */

uint64_t cluster_take_id(struct cluster *cluster, uint64_t client)
{
    return id_for(client, ++cluster->last_local_id);
}

uint64_t cluster_define(struct cluster *cluster, uint64_t client, const char *name,
                        const char *code)
{
    struct span contents = {code, strlen(code)};
    struct code_hash hash = code_hash_of(contents);
    struct msg_function function = {.id = cluster_take_id(cluster, client),
                                    .name = name,
                                    .hash = code_hash_span(&hash),
                                    .language = "c"};
    must(code_encode(&cluster->batch, &hash, contents));
    cluster_send(cluster, client, MSG_function, &function);
    return function.id;
}

void cluster_submit(struct cluster *cluster, struct msg_submit submit)
{
    uint64_t client = owner_of_id(submit.function);
    submit.task = cluster_take_id(cluster, client);
    submit.output_count = 1;
    if (submit.retries > 0) {
        size_t *failures_left = NEW(size_t);
        *failures_left = submit.retries;
        must(map_put(&cluster->failures_left, submit.task, failures_left));
    }
    cluster_send(cluster, client, MSG_submit, &submit);
}

/* ---- Running ---- */

/* Counts one of the task's failures, or returns false if it has none left. */
static bool take_failure(struct cluster *cluster, uint64_t task)
{
    size_t *failures_left = map_get(&cluster->failures_left, task);
    if (!failures_left)
        return false;
    if (--*failures_left == 0)
        free(map_remove(&cluster->failures_left, task));
    return true;
}

static void end_attempt(struct cluster *cluster, struct assignment assignment)
{
    cluster->now += TASK_DURATION / cluster->worker_count;
    struct msg_ended ended = {
        .attempt = assignment.attempt, .duration = TASK_DURATION, .ended_at = cluster->now};
    if (take_failure(cluster, assignment.task)) {
        ended.status = TREADLE_FAILED;
        cluster_send(cluster, assignment.worker, MSG_ended, &ended);
        return;
    }
    cluster_send(cluster, assignment.worker, MSG_ended, &ended);
    cluster->success_count++;

    uint64_t owner = owner_of_id(assignment.task);
    if (owner < SESSION_ID_LIMIT) /* otherwise it is a job's */
        cluster_send(cluster, owner, MSG_release,
                     &(struct msg_release){.buffers = {&assignment.task, 1}});
}

void cluster_run(struct cluster *cluster)
{
    settle(cluster);
    while (cluster->ended_count < cluster->assignments.count) {
        end_attempt(cluster, cluster->assignments.items[cluster->ended_count++]);
        settle(cluster);
    }
    cluster->assignments.count = 0;
    cluster->ended_count = 0;
}

size_t cluster_success_count(const struct cluster *cluster)
{
    return cluster->success_count;
}
