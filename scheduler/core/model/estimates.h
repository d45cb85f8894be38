/*
 * How long tasks and transfers are expected to take, and how much memory tasks are expected to use,
 * as learned from those that have ended.
 */
#pragma once

#include "scheduler/core/model/function.h"

struct attempt;
struct buffer;
struct estimates;
struct replica;
struct task;
struct worker;

/* How much work a worker is sent ahead: little more than a round trip on a busy machine. */
#define QUEUE_TIME (4 * MILLISECOND)

/* No single duration counts for more than this, which keeps sums far from overflowing. */
#define LONGEST_ESTIMATE (86400 * SECOND)

/* The totals of recent transfers, in which older ones count for less and less. */
struct speed {
    double bytes, time;
};

struct estimates *estimates_create(void);
void estimates_destroy(struct estimates *estimates);

/* Updates the means of a task's function. The task's outputs must have been described. */
void estimates_learn_from_task(struct task *task, uint64_t duration);

/* Updates the speed of the link by which a replica has come. Its `source` must still be set. */
void estimates_learn_from_fetch(struct scheduler *scheduler, const struct replica *replica,
                                uint64_t duration);

/* Frees the speeds of all links to and from a worker that has been unlisted. */
void estimates_forget_worker(struct scheduler *scheduler, struct worker *worker);

/* A function that has never run counts as a full queue, so few of its tasks are sent ahead. */
static inline uint64_t estimate_duration(const struct function *function)
{
    return function->mean_duration ? function->mean_duration : QUEUE_TIME;
}

/* The bytes that a buffer takes of a pool, or will take once it is made. */
uint64_t estimate_size(const struct buffer *buffer);

/* How much memory a task will add to the cluster: its outputs, less the inputs that it frees. */
int64_t estimate_growth(const struct task *task);

/* How long `size` bytes take between two workers or, if `from` is NULL, over an average link. */
uint64_t estimate_transfer_time(const struct scheduler *scheduler, const struct worker *from,
                                const struct worker *to, uint64_t size);

/* How long a worker would take to fetch all the inputs of a task that it lacks. */
uint64_t estimate_fetch_time(const struct scheduler *scheduler, const struct task *task,
                             const struct worker *worker);

/*
 * How much longer an attempt is expected to take at the time `now`, once it runs. That is what is
 * left of its function's mean duration, or as long again as it has run if that has passed or is not
 * known. It is never more than its time limit leaves.
 */
uint64_t estimate_time_left(const struct attempt *attempt, uint64_t now);

/* Whether that estimate rests on a mean, and is not a mere guess. */
bool estimate_is_known(const struct attempt *attempt, uint64_t now);

/* How long it will be until the oldest of a GPU worker's CPU tasks ends; 0 if it has none. */
uint64_t estimate_wait_for_core(const struct scheduler *scheduler, const struct worker *worker);

/* How long a task that is sent to a worker now would wait behind that worker's attempts. */
uint64_t estimate_wait(const struct scheduler *scheduler, const struct worker *worker);
