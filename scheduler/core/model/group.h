/*
 * The record of a group: tasks that start together on different workers, and that succeed, fail and
 * are retried as one. It lasts until all its ranks are concluded.
 *
 * tasks/group_runs.h follows a group from run to run, and policy/group_starts.h finds its workers.
 * No rank ever waits in a queue.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/list.h"
#include "common/base/map.h"
#include "common/base/vec.h"

struct failure;
struct scheduler;
struct task;
struct worker;

/* How far the ranks of the present run have come. Kept by handlers/meetings.h. */
struct group_run {
    bool has_started;  /* their first meeting is over */
    size_t met_count;  /* how many have come to the meeting that is under way */
    struct span value; /* owned: what rank 0 has brought to it, or else the first to come */
    bool has_dissent;  /* they have not all brought the same */
    size_t settled_count;
};

/* A rank's failure that may only be the effect of another's, which is awaited for a while. */
struct group_doubt {
    struct failure *failure; /* NULL if there is none */
    uint64_t until;
};

/* The workers that are kept for a group as they come free. Kept by policy/group_starts.h. */
struct group_claim {
    VEC(struct worker *) workers;
    uint64_t made_at;   /* when the group first had a claim, or 0 */
    uint64_t start_by;  /* when it was then expected to start */
    uint64_t review_at; /* when its workers are chosen again */
};

struct group {
    uint64_t id; /* that of rank 0's task */
    size_t size;
    size_t submitted_count, open_count;
    struct list due_entry; /* in groups->due or groups->doubting */

    struct failure *failure; /* of the first rank to fail for good, or NULL */
    bool is_broken;          /* a rank has lost its attempt, so the others must stop */
    bool has_spent_retry;    /* on the run that is broken */
    bool has_lost_state;     /* that run had constructed an actor */
    bool is_committed;       /* every rank has succeeded, though some have yet to report it */
    uint64_t blamed_run;     /* the last run that has failed */
    struct group_run run;
    struct group_doubt doubt;

    /* While the ranks' `commit` waits for the journal */
    struct list commit_entry; /* in groups->committing */
    uint64_t journal_entry;

    /* While every rank is ready to start */
    struct group_line *line;
    struct list line_entry;
    struct group_claim claim;

    struct task *ranks[]; /* NULL before a rank is submitted, and once it is concluded */
};

/* The groups of one task class that are ready to start, best first. Only the first is tried. */
struct group_line {
    struct list entry; /* in groups->lines */
    uint64_t key;      /* in groups->lines_by_class */
    struct list groups;
};

struct group_table {
    struct map by_id;
    struct list due;           /* the groups that tasks/group_runs.h is to review */
    struct list doubting;      /* those that wait for a better cause of failure */
    struct list committing;    /* those whose commit waits for the journal, oldest first */
    struct list lines;         /* none of which is empty */
    struct map lines_by_class; /* by the class's address */
    size_t waiting_rank_count; /* of the ranks that have given up their turns for subtasks */

    /* For policy/group_starts.h */
    bool have_lines_changed;
    uint64_t look_at, may_look_at;
};

struct group_table *group_table_create(void);

/* Every group's ranks must have been concluded. */
void group_table_destroy(struct group_table *groups);

/*
 * Makes a new task the next rank of the group `id`, which rank 0 creates. Returns false if the task
 * does not fit: either the group has ended already, or its client is mistaken.
 */
bool group_add_rank(struct scheduler *scheduler, struct task *task, uint64_t id, size_t rank);

/* Takes out a rank that is being concluded, and frees the group if that was its last. */
void group_remove_rank(struct scheduler *scheduler, struct task *task);

/* Has tasks/group_runs.h look at the group, later in this turn. */
void group_review_soon(struct scheduler *scheduler, struct group *group);

/* Forgets how far the ranks have come. */
void group_reset_run(struct group *group);

/* Declares `rank`, which is each task of the group in turn that has not been concluded. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this is a declaration */
#define group_each_rank(rank, group)                               \
    for (struct task * rank, *const *next_##rank = (group)->ranks; \
         group_next_rank(group, &next_##rank, &rank);)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool group_next_rank(const struct group *group, struct task *const **next,
                                   struct task **rank)
{
    for (*rank = NULL; !*rank && *next < group->ranks + group->size; ++*next)
        *rank = **next;
    return *rank != NULL;
}

/* ---- Lines and claims ---- */

/* Each of these does nothing if the group is in its line already, or is not in it. */
void group_join_line(struct scheduler *scheduler, struct group *group);
void group_leave_line(struct scheduler *scheduler, struct group *group);

void group_claim_worker(struct group *group, struct worker *worker);

/* Lets the workers that the group has claimed take tasks again. */
void group_release_claim(struct scheduler *scheduler, struct group *group);
