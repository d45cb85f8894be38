/* What the files of the scheduler's core do for one another. */
#pragma once

#include "scheduler/core/state.h"

#include <stdio.h>

/* Of a queue. */
enum end {
    FRONT,
    BACK
};

/* ---- peers.c: who is connected ---- */

struct client *client_create(struct scheduler *, uint64_t id, const char *name);
bool peer_arrive(struct scheduler *, const struct scheduler_event *event, struct error *err);
void peer_disconnect(struct scheduler *, struct peer *peer);
void peer_reconnect(struct scheduler *, struct peer *peer);
void peer_remove(struct scheduler *, struct peer *peer);
/* Clears away about `budget` tasks of the clients that have left. */
void clients_clear_away(struct scheduler *, size_t budget);
bool worker_join(struct scheduler *, struct worker *worker, const struct msg_join *join,
                 struct error *err);

/* Both give NULL unless such a worker has joined. */
struct worker *worker_by_id(const struct scheduler *, uint64_t id);
struct worker *worker_by_name(const struct scheduler *, const char *name);

/* NULL unless it still has its session. */
struct client *client_by_id(const struct scheduler *, uint64_t id);

/* The peer's outbox, which is then due to be sent. */
struct bytes *outbox_of(struct scheduler *, struct peer *peer);
#define SEND(scheduler, peer, ...) must(ENCODE(outbox_of(scheduler, peer), __VA_ARGS__))

/* A request is answered as a buffer would be. */
void answer(struct scheduler *, struct asker asker, struct span value);
void refuse(struct scheduler *, struct asker asker, treadle_status status, const char *format, ...)
    PRINTF_LIKE(4);

/* Checks that `count` ids from `id` are the client's own and new, and takes note of them. */
bool client_claim_ids(struct client *client, uint64_t id, uint64_t count, struct error *err);

/* ---- functions.c: code, and the functions in it ---- */

bool code_add(struct scheduler *, struct client *client, const struct msg_code *piece,
              struct error *err);
bool function_define(struct scheduler *, struct client *client, const struct msg_function *message,
                     struct error *err);
/* Sends a worker the function, and its code, unless it has them. */
void function_ship(struct scheduler *, struct function *function, struct worker *worker);
/* Gives `to` all that `from` has, under the same local ids. */
void functions_copy(struct scheduler *, const struct client *from, struct client *to);
/* Has the workers forget them. They must have no attempts. */
void functions_unship(struct scheduler *, struct client *client);
void functions_remove(struct scheduler *, struct client *client);

/* ---- kinds.c: what tasks need, and what workers offer ---- */

/* Finds or creates it, and takes a reference. */
struct kind *kind_for(struct scheduler *, struct client *client, struct function *function,
                      const struct msg_submit *submit, struct error *err);
/* The same for the kind that has no needs. */
struct kind *kind_of_puts(struct scheduler *, struct client *client);
bool needs_check(struct scheduler *, struct span needs, bool lacks_cpu_version, struct error *err);
/* Accepts NULL. */
void kind_release(struct kind *kind);
/* Those that attempts still hold outlive their client. */
void kinds_abandon(struct client *client);

bool resources_read(struct resources *resources, struct texts names, struct numbers amounts,
                    struct error *err);
void resources_free(struct resources *resources);
/* Takes what the kind needs of the worker's resources, or with a sign of -1 gives it back. */
void resources_take(const struct kind *kind, struct worker *worker, int sign);

/* The first reason why a worker cannot run a kind of task, in the order of the checks. */
enum obstacle {
    WRONG_NAME,
    WRONG_DEVICE,
    LACKS_RESOURCE,
    RESOURCE_IN_USE,
    NO_OBSTACLE
};
/* `*resource` is set for the last two. It may be NULL. */
enum obstacle obstacle_to(const struct kind *kind, const struct worker *worker,
                          const struct resource **resource);

/* Ever, if not now. */
static inline bool can_run(const struct task *task, const struct worker *worker)
{
    return task->footprint <= worker->memory_limit &&
           obstacle_to(task->kind, worker, NULL) >= RESOURCE_IN_USE;
}

static inline bool can_wait_at(const struct task *task, const struct worker *worker)
{
    return can_run(task, worker) && is_welcome(task->kind, worker);
}

/* A task that has failed goes back there only if that worker has since succeeded at something. */
static inline bool shuns(const struct task *task, const struct worker *worker)
{
    return task->avoided == worker->peer.id && worker->availability.failure_streak > 0;
}

static inline uint64_t share_on(const struct kind *kind, const struct worker *worker)
{
    return kind->share ? kind->share : worker->default_share;
}

/* ---- graph.c: tasks and buffers, from submission to collection ---- */

bool task_submit(struct scheduler *, struct client *client, const struct msg_submit *submit,
                 struct error *err);
/* Whether its numbers are within the limits. */
bool submit_check_limits(const struct msg_submit *submit, struct error *err);
/* One with no function, whose outputs are pending and held. `client` may be NULL. */
struct task *task_create(struct scheduler *, struct client *client, uint64_t id,
                         uint32_t output_count);
/* Counts it as unfinished, until it is concluded. */
void task_open(struct scheduler *, struct task *task);
/* Makes it a consumer of the buffers that its edges name. */
void task_connect(struct scheduler *, struct task *task);
/* Frees what it needed in order to run. */
void task_strip(struct task *task);
/* It may free the task. */
void task_unreference(struct scheduler *, struct task *task);
/* Adds a task that is known to make sense, and takes over the reference to its kind. */
struct task *task_add(struct scheduler *, struct client *client, struct kind *kind,
                      const struct msg_submit *submit);
/* Publishes the outputs as they have been described. */
void task_succeed(struct scheduler *, struct task *task);
/* Its last step, once it has ended and its outputs have their outcome. It may free the task. */
void task_conclude(struct scheduler *, struct task *task);
/* Takes a task from a client that has left. It may free the task. */
void task_abandon(struct scheduler *, struct task *task);

/* NULL unless the client holds a buffer by that id, which may be an alias's. */
struct buffer *held_buffer(const struct scheduler *, const struct client *client, uint64_t id);
/* Replaces what is known of a pending buffer. */
void buffer_describe(struct buffer *buffer, uint64_t size, struct span layout, struct span value);
bool buffer_check_description(uint64_t size, struct span layout, struct span value,
                              struct error *err);
/* The same for an output of an unfinished task, which the journal then has too. */
void output_describe(struct scheduler *, struct buffer *buffer, uint64_t size, struct span layout,
                     struct span value);
void buffer_release(struct scheduler *, struct client *client, uint64_t id);
/* One that is pending stays, but its task may have asked to be cancelled then. */
void buffer_collect_if_unwanted(struct scheduler *, struct buffer *buffer);

/* ---- puts.c: uploads, and the copies from which clients can repeat them ---- */

bool put_add(struct scheduler *, struct client *client, const struct msg_put *message,
             struct error *err);
/* Names the worker that is to take it, once there is any. One that is inline simply succeeds. */
void put_place(struct scheduler *, struct task *put);
void puts_place_waiting(struct scheduler *);
void put_on_echo(struct scheduler *, struct worker *worker, uint64_t id);
/* The worker that was to take it has left. */
void put_on_worker_lost(struct scheduler *, struct task *put, const struct worker *worker);
/* The client cannot upload it, or no longer has it. */
void put_on_given_up(struct scheduler *, struct client *client, const struct msg_fetched *report);

void put_note_copy(struct task *put);
/* These two tell the client that its copy is of no use, or of use only to the lineage. They are
 * harmless for any task that has no copy. */
void put_discard_copy(struct scheduler *, struct task *put);
void put_spare_copy(struct scheduler *, const struct task *put);
void puts_send_discards(struct scheduler *);
void put_on_discarded(struct scheduler *, struct client *client, uint64_t id);
void puts_review_copies(struct scheduler *, struct client *client, struct numbers ids);

/* ---- demands.c: telling clients of needs that no worker meets ---- */

/* A task of that kind has been opened, or concluded. */
void demand_add(struct scheduler *, struct kind *kind);
void demand_remove(struct scheduler *, struct kind *kind);
/* A worker has joined or, with NULL, left. */
void demands_on_worker(struct scheduler *, const struct worker *newcomer);
void demands_run(struct scheduler *);

/* ---- lineage.c: making lost results again ---- */

/* Call it for a task that is being concluded. False if it is of no use to keep it. */
bool lineage_retain(struct scheduler *, struct task *task);
/* Harmless if it is not retained. */
void lineage_forget(struct scheduler *, struct task *task);
/* Lets go of about `budget` tasks that have been forgotten. */
void lineage_clear(struct scheduler *, size_t budget);
/* These buffers have lost their last copies, on `worker` if that is known. Each is made again, or
 * fails. */
void lineage_recover(struct scheduler *, struct numbers buffers, const struct worker *worker,
                     const char *how);

/* ---- consumers.c: passing a buffer's outcome on ---- */

void consumers_tell(struct scheduler *, struct buffer *buffer);
void consumers_tell_more(struct scheduler *);
/* Harmless if there is no outcome yet, or it has heard. */
void consumer_tell(struct scheduler *, struct edge *edge, enum end end);
void consumer_leave(struct scheduler *, struct edge *edge);

/* ---- failures.c: tasks that fail, and all that depends on them ---- */

/* Ends it, unless it has ended. Its dependents follow later, so nothing is freed meanwhile. */
void task_fail(struct scheduler *, struct task *task, const struct worker *worker,
               treadle_status status, const char *format, ...) PRINTF_LIKE(5);
void task_fail_in_detail(struct scheduler *, struct task *task, const struct worker *worker,
                         const struct error *cause, struct span detail);
/* For one that runs once. */
void task_fail_as_suspected(struct scheduler *, struct task *task, const struct worker *worker);
void task_inherit_failure(struct scheduler *, struct task *task, struct failure *failure);
/* With one reference. */
struct failure *failure_create(const struct task *task, const struct worker *worker,
                               const struct error *cause);
/* It was ready, and is gone for good. */
void buffer_lose(struct scheduler *, struct buffer *buffer, struct failure *failure);
/* Applies a `failed` record. */
void failure_replay(struct scheduler *, struct buffer *buffer, const struct msg_failed *record);
void failure_encode(struct bytes *out, uint64_t id, const struct failure *failure);
/* Passes on the failures of about `budget` tasks. */
void failures_spread(struct scheduler *, size_t budget);
void failure_send(struct scheduler *, struct client *client, uint64_t id,
                  const struct failure *failure);
/* Accepts NULL. */
void failure_release(struct failure *failure);

/* ---- names.c: buffers that outlive their clients ---- */

bool name_publish(struct scheduler *, struct client *client, const struct msg_publish *publish,
                  struct error *err);
bool name_lookup(struct scheduler *, struct client *client, const struct msg_lookup *lookup,
                 struct error *err);
/* NULL if there is no such name. */
struct alias *name_find(const struct scheduler *, const char *name);
void names_describe(struct scheduler *, struct client *client);
/* Applies a `kept_alias` record. */
void alias_restore(struct scheduler *, struct buffer *buffer, const struct msg_kept_alias *record);
void names_remove(struct scheduler *);
/* It must be out of its tree or map already. */
void alias_remove(struct scheduler *, struct alias *alias);

/* ---- locks.c: which client holds which lock ---- */

bool lock_request(struct scheduler *, struct client *client, const struct msg_lock *request,
                  struct error *err);
/* The same for a request that is known to make sense. */
void claim_add(struct scheduler *, struct client *client, const struct msg_lock *request);
/* Harmless if the id is not a claim's. */
void claim_release(struct scheduler *, struct client *client, uint64_t id);
/* For a client whose leaving has just been recorded. */
void claims_abandon(struct scheduler *, struct client *client);
/* Answers the claims that have come to be first, as far as the journal allows. */
void locks_grant(struct scheduler *);
/* Appends a `lock` for every claim. */
void locks_write(const struct scheduler *, struct bytes *out);

/* ---- replicas.c: which worker has which buffer ---- */

void replica_add(struct buffer *buffer, struct worker *worker, bool is_present);
struct replica *replica_on(const struct buffer *buffer, const struct worker *worker);
/* Makes sure that a worker has, or is getting, a buffer that is ready. */
void replica_provide(struct scheduler *, struct buffer *buffer, struct worker *worker);
void replica_fetched(struct scheduler *, struct worker *worker, const struct msg_fetched *fetched);
void replica_spoiled(struct scheduler *, struct worker *worker,
                     const struct msg_replica_lost *spoiled);
/* How many it has or is getting, on workers that are not draining. */
size_t replicas_lasting(const struct buffer *buffer);
/* Has one more worker fetch it. False if there is none that could. */
bool replica_add_spare(struct scheduler *, struct buffer *buffer);
/* Gives a put the replicas that it has asked for, and announces it once none is on its way. */
void replicas_top_up(struct scheduler *, struct buffer *buffer);
/* The same for every put that had too few workers to choose from. */
void replicas_top_up_all(struct scheduler *);
/* Without telling its worker. */
void replica_remove(struct scheduler *, struct replica *replica);
void replica_drop(struct scheduler *, struct replica *replica);
void replicas_drop(struct scheduler *, struct buffer *buffer);
void replicas_lose(struct scheduler *, struct worker *worker);

/* Tells a peer, which knows the buffer as `id`, that it is ready and who has it. */
void buffer_announce(struct scheduler *, const struct buffer *buffer, struct peer *peer,
                     uint64_t id);
/* Tells all that hold it, or have looked it up, of its outcome. */
void buffer_tell_holders(struct scheduler *, const struct buffer *buffer);
/* The same after a fetch has failed, unless the peer is being told that it has no use for it. */
void buffer_locate(struct scheduler *, uint64_t id, struct peer *peer);
/* Tells its holders when it is next read, which is how they choose what to spill. */
void buffer_forecast(struct scheduler *, const struct buffer *buffer);
void worker_forecast(struct scheduler *, struct worker *worker, const struct buffer *buffer);
void worker_drop_later(struct scheduler *, struct worker *worker, uint64_t buffer);
/* Sends the drops and forecasts that have been collected. */
void worker_send_news(struct worker *worker);

/* ---- spreading.c: which replica is fetched from which ---- */

/* Enters a replica that is not present, as waiting for a source or, for a put, as needing none. */
void spread_join(struct replica *replica);
/* Takes it out again. Its source is free for another. */
void spread_leave(struct scheduler *, struct replica *replica, bool has_failed);
/* Gives sources to those that wait, as far as there are any to spare. */
void spread_advance(struct scheduler *, struct buffer *buffer);
void spreads_run(struct scheduler *);
/* One that is not away, if there is one. NULL if the buffer has no present replica. */
struct replica *best_source(const struct buffer *buffer);

/* ---- attempts.c: tasks on workers ---- */

/*
 * The record alone. With no task it is one that has been revoked, and has yet to learn its outputs.
 */
struct attempt *attempt_create(struct scheduler *, uint64_t id, struct task *task,
                               struct worker *worker);
/* Lets the consumers of its outputs follow it. */
void attempt_announce(struct scheduler *, const struct attempt *attempt);
void attempt_start(struct scheduler *, struct task *task, struct worker *worker);
/* All its inputs exist now. */
void attempt_enable(struct scheduler *, struct attempt *attempt);
/* It is not to be recalled again. */
void attempt_settle(struct attempt *attempt);
void attempt_revoke(struct scheduler *, struct attempt *attempt);
/* The same, but its task is placed again afterwards. */
void attempt_retract(struct scheduler *, struct attempt *attempt);
void attempt_send(struct scheduler *, struct attempt *attempt);
/* Counts it as a try of its task's, once. */
void attempt_note_start(struct attempt *attempt);
/* Returns its task, or NULL if it was revoked. */
struct task *attempt_remove(struct scheduler *, struct attempt *attempt, uint64_t duration);
struct attempt *attempt_of(const struct scheduler *, const struct worker *worker, uint64_t id,
                           struct error *err);
/* Forgets an attempt that will not run. Returns its task, waiting again, unless it was revoked. */
struct task *attempt_withdraw(struct scheduler *, struct attempt *attempt);
/* The same, and places the task again. */
void attempt_requeue(struct scheduler *, struct attempt *attempt);
/* No attempt is making the buffer after all, so its consumers cannot run ahead. */
void consumers_hold_back(struct scheduler *, struct buffer *buffer);

/* ---- reports.c: what workers say of attempts ---- */

/* Has its task try another worker next. False if it has no retries left. */
bool attempt_spend_retry(struct scheduler *scheduler, struct attempt *attempt, const char *cause);

bool attempt_on_report(struct scheduler *, struct worker *worker, const struct message *message,
                       struct error *err);

/* ---- gangs.c: attempts that cannot be sent at once ---- */

/* How many workers, `leader` included, could be held with it now; at most the kind's number. */
size_t gang_size_around(const struct scheduler *, const struct kind *kind,
                        const struct worker *leader);
/* The same if all were to be had. */
size_t gang_size_ever(const struct scheduler *, const struct kind *kind,
                      const struct worker *leader);
/* Whether the worker, with others of its host if need be, could ever run tasks of that kind. */
bool could_serve(const struct scheduler *, const struct kind *kind, const struct worker *worker);
void gang_form(struct scheduler *, struct attempt *attempt);
/* For an attempt that is running already, on these devices. */
void gang_adopt(struct scheduler *, struct attempt *attempt, struct texts devices);
void gang_disband(struct scheduler *, struct gang *gang);
/* Sends those that have gathered, and gives up those that never will. */
void gangs_run(struct scheduler *);

/* ---- availability.c: workers that are paused or draining ---- */

void worker_pause(struct scheduler *, struct worker *worker, const char *reason);
/* Notes how a task has ended on it. */
void worker_judge(struct scheduler *, struct worker *worker, const struct task *task,
                  bool succeeded);
/* A worker that asks for itself has no `asker`. */
void worker_drain(struct scheduler *, struct worker *worker, const struct asker *asker);
/* A worker has failed to take a copy of it, and would most likely fail again at once. */
void evacuation_back_off(struct scheduler *, const struct buffer *buffer);
/* Answers those who have waited for it to leave. */
void availability_end(struct scheduler *, struct worker *worker);
void availability_run(struct scheduler *);
uint64_t availability_deadline(const struct scheduler *);
/* Writes why it is not available. */
void availability_explain(FILE *out, const struct worker *worker);

/* ---- estimates.c: times and sizes, as learned ---- */

void learn_from_task(struct task *task, uint64_t duration);
void learn_from_fetch(struct scheduler *, const struct replica *replica, uint64_t duration);
uint64_t expected_duration(const struct function *function);
/* The bytes that a buffer takes, or will take, of a pool. */
uint64_t expected_size(const struct buffer *buffer);
/* By how much running a task will add to the cluster's memory. It may be negative. */
int64_t expected_growth(const struct task *task);
/* With no `from`, at the speed of the average link. */
uint64_t transfer_time(const struct scheduler *, const struct worker *from, const struct worker *to,
                       uint64_t size);
/* For all the inputs that the worker lacks. */
uint64_t move_time(const struct scheduler *, const struct task *task, const struct worker *worker);
/* How long a task that is sent now would wait. */
uint64_t expected_wait(const struct scheduler *, const struct worker *worker);

/* ---- queues.c ---- */

void queue_init(struct queue *queue, struct kind *kind, struct worker *worker, enum tier tier);
/* Moves a task into one of a worker's queues or, with no worker, into its kind's shared one. */
void enqueue(struct scheduler *, struct task *task, struct worker *worker, enum tier tier,
             enum end end);
/* Leaves it waiting, if it was queued. */
void dequeue(struct scheduler *, struct task *task);
struct task *queue_first(const struct queue *queue);
/* The one that its worker would miss least. */
struct task *queue_spare(const struct queue *queue);

/* ---- placement.c: which queue a task waits in ---- */

/* Takes every task out of its queues, to the front of `tasks`. */
void placement_empty_queues(struct scheduler *, struct worker *worker, struct list *tasks);
/* Considers each, from the first, for the front of a queue. */
void placement_consider_all(struct scheduler *, struct list *tasks);
/* Queues a task, if its inputs now allow it. */
void placement_consider(struct scheduler *, struct task *task, enum end end);
/* Fails a task if it is too large for every worker that could otherwise run it. */
bool placement_check_size(struct scheduler *, struct task *task);
/* Hurries along what else `consumer` needs, since one of its inputs is made on `worker`. */
void placement_pull(struct scheduler *, struct task *consumer, struct worker *worker);
/* A worker that lacks the buffer and has room, or else the largest; NULL if there is none. */
struct worker *placement_keeper(struct scheduler *, const struct buffer *buffer);

/* ---- dispatch.c: which task a worker gets next, and when ---- */

/* Something has changed that may let it take a task. */
void worker_wake(struct scheduler *, struct worker *worker);
void worker_forget(struct worker *worker);
/* Whether its resources and memory allow the task now, and whether its queue does. */
bool is_admissible(const struct scheduler *, const struct task *task, const struct worker *worker);
bool has_room_for(const struct scheduler *, const struct task *task, const struct worker *worker);
void dispatch_run(struct scheduler *);

/* ---- stealing.c: work for workers that have none ---- */

void victim_add(struct scheduler *, struct worker *worker);
/* A task of another worker's queues that would finish sooner on `thief`, and outranks `rival`. */
struct task *steal_queued(struct scheduler *, struct worker *thief, const struct task *rival);
/* Asks some worker for attempts that would finish sooner on `thief`. */
bool steal_assigned(struct scheduler *, struct worker *thief);
/* Asks for all that it has not started. */
void recall_all(struct scheduler *, struct worker *worker);
/* Takes back a queue that has turned out to be far longer than it seemed. */
void steal_misjudged(struct scheduler *, struct worker *worker);
bool steal_on_recalled(struct scheduler *, struct worker *victim, struct numbers attempts,
                       struct error *err);

/* ---- recorder.c: what goes to the journal, and who waits for that ---- */

#define RECORD(scheduler, ...) \
    must(!(scheduler)->recorder.is_on || ENCODE(&(scheduler)->recorder.records, __VA_ARGS__))

void recorder_free(struct recorder *recorder);
void record_batch(struct scheduler *, struct peer *peer, uint64_t batch, struct span messages);
void record_progress(struct scheduler *, const struct task *task);
/* The number of the entry that has, or will have, the last record so far. */
uint64_t record_entry(const struct scheduler *);
/* Has the records so far written soon. Gives the number of their entry. */
uint64_t record_now(struct scheduler *);
/* Answers once they have been written. */
void promise(struct scheduler *, struct asker asker, uint64_t job);
void promises_keep(struct scheduler *);
/* `problem` is NULL if the entry has been written. */
void recorder_on_outcome(struct scheduler *, const char *problem);
/* Fails a new task, if the journal cannot be written. */
void task_refuse_if_unrecorded(struct scheduler *, struct task *task);

/* ---- snapshot.c and replay.c: the scheduler as records, and back ---- */

/* Not while anything is half done. */
bool snapshot_is_possible(const struct scheduler *);
void snapshot_write(const struct scheduler *, struct bytes *out);
/* Every record of a task, in the order of submission. The caller frees the array. */
struct task **tasks_in_order(const struct scheduler *);
bool replay(struct scheduler *, struct span records, struct error *err);

/* ---- recovery.c: taking back the peers of the previous scheduler ---- */

void recovery_begin(struct scheduler *);
/* The peer is from before the restart. */
void recovery_expect(struct scheduler *, struct peer *peer);
void recovery_forget(struct peer *peer);
/* A worker of that name that has yet to come back, or NULL. */
struct worker *recovery_find(const struct scheduler *, const char *name);
/* True if it has taken the message. */
bool recovery_intercept(struct scheduler *, struct peer *peer, const struct message *message);
/* Ends the recovery, if everyone is back or has had their time. */
void recovery_run(struct scheduler *);
uint64_t recovery_deadline(const struct scheduler *);
void recovery_free(struct scheduler *);

/* ---- core.c ---- */

bool peer_hear(struct scheduler *, struct peer *peer, struct span messages, struct error *err);
/* Work that is done a slice at a turn. settle() does all of it. */
bool has_slices_left(const struct scheduler *);
void settle(struct scheduler *);

/* ---- inspect.c and explain.c: what the cluster looks like, and why a task waits ---- */

void link_report_add(struct scheduler *, struct peer *peer, const struct msg_linked *linked);
void link_reports_remove(struct scheduler *, struct peer *peer);
/* "ready", "paused", "draining" or "disconnected". */
const char *worker_state(const struct worker *worker);
void inspect(struct scheduler *, struct client *client, uint64_t request);
bool explain(struct scheduler *, struct client *client, const struct msg_explain *request,
             struct error *err);
/* What an unfinished task waits for, as the rest of a sentence. */
void explain_progress(FILE *out, const struct scheduler *, const struct task *task);
/* The same if no worker could ever run that kind. Otherwise it writes nothing, and is false. */
bool explain_lack(FILE *out, const struct scheduler *, const struct kind *kind);
/* A stream that writes into `text`, which always ends with a NUL. */
FILE *text_open(char *text, size_t capacity);
