/*
 * What the files of the worker's core do for one another. Each *_run() is a step of a turn's end.
 */
#pragma once

#include "worker/core/state.h"

/* ---- slabs.c: what the pool is made of ---- */

/* True if a slab that will hold `needed` is on its way, or one that might. */
bool slabs_grow(struct worker_core *, uint64_t needed);
/* Whether one is being given back, or may be at once. */
bool slabs_are_shrinking(const struct worker_core *);
void slabs_run(struct worker_core *);
void slab_created(struct worker_core *, uint64_t id, struct span handle,
                  const struct error *failure);
void slab_destroyed(struct worker_core *, uint64_t id);
void slabs_share(struct worker_core *, struct executor *executor);
/* Has the empty slabs given back in this turn. True once none is worth waiting for. */
bool slabs_shed(struct worker_core *);
void slabs_free(struct worker_core *);

/* ---- memory.c: room in the pool ---- */

enum prospect {
    ROOM_FOUND,
    ROOM_COMING,  /* by what has been set going */
    ROOM_LACKING, /* unless a task ends, or the scheduler drops something */
};

/* Allocates, or else grows the pool or, if it may, starts to spill. */
enum prospect memory_find(struct worker_core *, uint64_t size, bool may_spill,
                          struct block **block);
/* For one that has found room lacking: whether it has waited long enough. `why` is then filled. */
bool memory_is_hopeless(struct worker_core *, uint64_t size, struct error *why);
void memory_request(struct worker_core *, struct request *request);
void requests_run(struct worker_core *);

/* ---- copies.c: copies of buffers ---- */

/* Finds or creates it. */
struct copy *copy_acquire(struct worker_core *, uint64_t id);
void copy_release(struct worker_core *, struct copy *copy);
void copy_describe(struct copy *copy, uint64_t size, struct span layout, struct span value);
/* Makes it resident: in `block`, which it takes, or inline. */
void copy_fill(struct worker_core *, struct copy *copy, struct block *block);
/* Returns its block of the pool, if it has one, and leaves it in `state`. */
struct block *copy_take_block(struct worker_core *, struct copy *copy, enum copy_state state);
void copy_list(struct copy *copy);
void copy_unlist(struct worker_core *, struct copy *copy);
/* A result that is made again gets a new copy, whatever still uses the old one. */
void copy_forget(struct worker_core *, struct copy *copy);
/* Both of those. */
void copy_drop(struct worker_core *, uint64_t id);
/* Unlists one whose bytes are gone, and tells the scheduler. */
void copy_spoil(struct worker_core *, struct copy *copy, const char *why);
void copy_forecast(struct worker_core *, uint64_t id, uint64_t next_use);
/* Keeps it, and every block that it has, where it is. */
void copy_lend(struct worker_core *, struct copy *copy);
void copy_return(struct worker_core *, struct copy *copy);

/* ---- fetches.c: copies on their way to and from peers ---- */

/* Takes `block`, for a copy that is remote. */
void fetch_into(struct worker_core *, struct copy *copy, struct block *block);
/* A copy that is remote is fetched when a duty's turn comes or, if no duty reads it, at once. */
void fetch_reconsider(struct worker_core *, struct copy *copy);
void fetch_on_ready(struct worker_core *, const struct msg_ready *ready);
void fetch_on_offer(struct worker_core *, uint64_t client, const struct msg_offer *offer);
void pin_on_ended(struct worker_core *, struct pin *base, const struct error *failure);
void pin_on_spoiled(struct worker_core *, struct pin *base, const struct error *failure);
void pin_on_released(struct worker_core *, struct pin *base);
void fetches_run(struct worker_core *);

/* ---- spill.c: copies on their way to and from host memory and the disk ---- */

void spill_init(struct worker_core *);
void spill_free(struct worker_core *);
/*
 * Call it after any change to a copy: it settles which of its blocks are kept, and which may move.
 */
void spill_refile(struct worker_core *, struct copy *copy);
/* Sees to it that `bytes` are leaving the pool, if it can. True if some have left at once. */
bool spill_out(struct worker_core *, uint64_t bytes);
/* Takes `block`, for a copy that has been spilled. */
void spill_load(struct worker_core *, struct copy *copy, struct block *block);
/* Where its bytes can best be read. */
struct extent spill_extent_of(const struct copy *copy);
/* What is on disk has turned out to be unreadable. */
void spill_spoil(struct worker_core *, struct copy *copy, const struct error *why);
void spill_on_moved(struct worker_core *, struct move *base, const struct error *failure);
void spill_run(struct worker_core *);

/* ---- admission.c: the memory that a duty needs ---- */

/* What the limit leaves beside its inputs. */
uint64_t admission_room_for(const struct worker_core *core, const struct duty *duty);
void admission_enqueue(struct worker_core *, struct duty *duty);
/* Gives up its pins and its reservation, and leaves it waiting. */
void admission_withdraw(struct worker_core *, struct duty *duty);
/* Unpins the inputs of a running duty. Fails unless its executor was asked to move them. */
bool admission_on_inputs_moved(struct worker_core *, struct duty *duty, struct error *err);
/* Has the parked ask again, if anything has changed. */
void admission_unpark(struct worker_core *);
/* True if it has changed the lot of some duty. */
bool admission_run(struct worker_core *);

/* ---- duties.c: attempts, from assignment to their end ---- */

bool duty_assign(struct worker_core *, const struct msg_assign *assign, struct error *err);
void duty_revoke(struct worker_core *, uint64_t attempt);
void duties_recall(struct worker_core *, struct numbers attempts);
/* Whether it is known where a duty's input will come from. */
bool input_is_known(const struct copy *input);
/* Has it look at its inputs again, from the first. */
void duty_wake(struct worker_core *, struct duty *duty);
void duties_wake(struct worker_core *, struct copy *copy);
/* Those that wait for its outputs. */
void duty_wake_followers(struct worker_core *, const struct duty *duty);
/* Reports its end, and frees it. `failure` is NULL if its outputs have been filled. */
void duty_end(struct worker_core *, struct duty *duty, uint64_t duration,
              const struct error *failure);
/* It had a launch that came to nothing. With `is_starved`, it first waits for what it asked for. */
void duty_rerun(struct worker_core *, struct duty *duty, bool is_starved);
void duties_run(struct worker_core *);

/* ---- rejoin.c: what a scheduler that has restarted must be told ---- */

void rejoin(struct worker_core *, uint64_t incarnation, struct span introduction);

/* ---- executors.c: their lives ---- */

struct executor *executor_by_id(const struct worker_core *, uint64_t id);
bool executor_suits(const struct executor *executor, const struct task_function *function);
/* Starts one for the function, or makes way for one, if that is allowed. */
void executor_wanted(struct worker_core *, const struct task_function *function);
void executor_started(struct worker_core *, struct executor *executor, struct claims *claims);
void executor_exited(struct worker_core *, struct executor *executor, const struct error *failure);
void executors_forget_function(struct worker_core *, uint64_t id);
/* Frees what a GPU holds for functions that are not running. True once that has been done. */
bool make_way_for_command(struct worker_core *);
void executors_run(struct worker_core *);

/* ---- keepsakes.c: memory that an executor holds on to between tasks ---- */

bool keepsake_add(struct worker_core *, struct duty *duty, const struct msg_retain_block *keep,
                  struct error *err);
bool keepsake_drop(struct worker_core *, struct executor *executor, uint64_t id, struct error *err);
void keepsakes_free(struct worker_core *, struct executor *executor);

/* ---- stopping.c: tasks that are revoked or overdue ---- */

/* Returns when the executor is to be killed for the sake of one, or NEVER. */
uint64_t stopping_run(struct worker_core *, const struct executor *executor);

/* ---- lanes.c: which duties run at the same time ---- */

/*
 * The lane that can take a duty now, or NULL. `producers` is the one that makes its inputs, if any.
 */
struct lane *lane_for(struct worker_core *, const struct duty *duty, struct lane *producers);
/* Gives the duty the lane's next launch. */
void lane_push(struct worker_core *, struct lane *lane, struct duty *duty);
/* Ends the lane's oldest launch. Returns its duty, unless that was taken back. */
struct duty *lane_pop(struct worker_core *, struct lane *lane);
/* NULL unless the executor has that launch, and it was not taken back. */
struct duty *duty_with_launch(const struct executor *executor, uint64_t launch);

/* ---- commands.c: what only shell executors say and hear ---- */

bool command_on_report(struct worker_core *, const struct executor *executor,
                       const struct message *message, struct error *err);
/* Passes on a `piece_taken` or an `unfollowed`. */
void command_tell(struct worker_core *, struct message message);
void commands_on_restart(struct worker_core *);

/* ---- launches.c: what is said of a duty to an executor, and by it ---- */

void launch_issue(struct worker_core *, struct lane *lane, struct duty *duty);
/* False if the executor has started it. */
bool launch_take_back(struct duty *duty);
bool launch_on_report(struct worker_core *, struct executor *executor,
                      const struct message *message, struct error *err);
void launch_forget_results(struct executor *executor);
/* Frees what is left of the lease. */
void lease_end(struct worker_core *, struct executor *executor);
