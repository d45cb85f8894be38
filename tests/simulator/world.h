/*
 * The real scheduler and worker cores, in one process, among models of all that they talk to:
 * clients, links, executors, memory and the disk. One queue of events holds the virtual time, and
 * one seed decides everything, so a failure can be replayed.
 */
#pragma once

#include "common/base/heap.h"
#include "common/base/list.h"
#include "common/base/map.h"
#include "common/base/must.h"
#include "proto/codec/message.h"
#include "scheduler/core/core.h"
#include "tests/simulator/books.h"
#include "tests/simulator/scenario.h"
#include "worker/core/core.h"

/* A client or a worker, as the scheduler's end of its link sees it. */
struct party {
    struct world *world;
    uint64_t id;
    enum program role;
    const char *name;
    bool is_gone;
    bool is_connected;    /* to the present scheduler */
    uint64_t arrivals[2]; /* of the last messages each way, which later ones must not overtake */
    VEC(struct span) undurable; /* its last batches */
    uint64_t last_batch, last_delivered;

    void (*receive)(struct party *party, struct span messages);
    void (*restarted)(struct party *party, uint64_t incarnation);
    void (*finish)(struct party *party); /* checks that nothing is left, and frees it */
    struct machine *machine;             /* NULL for a client */
};

struct world {
    const struct scenario *scenario;
    uint64_t now, random, event_count;
    struct heap events;
    struct decoder decoder;
    VEC(struct party *) parties; /* by id, less 1 */

    struct scheduler *scheduler;
    uint64_t incarnation, turn_at;
    VEC(struct scheduler_event) record; /* of all that it has been told, if it is to be timed */
    struct bytes journal;
    struct journal_entry entry; /* on its way there */
    bool is_writing, has_failed_to_write;
    uint64_t journal_full_until;

    struct party *lock_holder; /* in its own belief */
    bool may_lose_data;        /* something has happened that can destroy a buffer */
    bool may_repeat;           /* a restart may have gone on without a client's last words */
    struct map successes;      /* of tasks, as their workers have reported them */
    struct outcome_summary summary;
};

/* ---- world.c ---- */

_Noreturn void world_fail(const struct world *world, const char *format, ...) PRINTF_LIKE(2);
#define expect(world, condition, ...) ((condition) ? (void)0 : world_fail(world, __VA_ARGS__))

/* `data` is copied, and the handler gets the copy. */
typedef void event_handler(void *subject, struct span data);
void later(struct world *world, uint64_t delay, event_handler *handle, void *subject,
           struct span data);
#define NO_BYTES ((struct span){0})
#define DATA(value) ((struct span){&(value), sizeof(value)})

/* If the scenario is traced, these print a line for each message, or the line that is given. */
void trace(const struct party *party, const char *how, struct span messages);
void trace_journal(const struct world *world, struct span records);
void trace_line(const struct party *party, const char *format, ...) PRINTF_LIKE(2);

uint64_t link_delay(struct world *world);
bool is_unlucky(struct world *world, uint64_t in_a_thousand);

/* Some time within the next 16 s, more likely a short one. */
uint64_t some_time(struct world *world);

/* ---- sessions.c: links to the scheduler, which keep their order ---- */

void party_join(struct world *world, struct party *party, int role, const char *name);
/* Both take all of `outbox`. */
void party_send(struct party *party, struct bytes *outbox);
void party_hear(struct party *party, struct bytes *outbox);
/* With `says_goodbye` the scheduler does not wait for it. */
void party_leave(struct party *party, bool says_goodbye);
/* Nothing passes for a while, and the scheduler notices that it is silent. */
void party_cut_off(struct party *party, uint64_t duration);
void party_forget_up_to(struct party *party, uint64_t batch);
/* After a restart. */
void party_come_back(struct party *party);

/* ---- server.c: the scheduler's driver ---- */

/* Ends the previous one, if any, as a crash would. */
void server_start(struct world *world);
/* False if it has refused. */
bool server_tell(struct world *world, struct scheduler_event event);
/* Plays its events to a second scheduler, and gives the CPU time that this takes. */
uint64_t server_time(struct world *world);

/* ---- faults.c ---- */

void faults_plan(struct world *world);
/* It goes, and another takes its name, so that the tasks which name it can end. */
void machine_replace(struct machine *machine, bool says_goodbye);

/* ---- job_client.c ---- */

void job_client_start(struct world *world, const struct graph *graph);

/* ---- locker.c ---- */

void locker_start(struct world *world);

/* ---- follower.c ---- */

/* Its subject is the world. */
event_handler follower_start;

/* ---- namer.c ---- */

/* Its subject is the world. */
event_handler namer_start;

/* ---- client.c ---- */

void client_start(struct world *world, const struct graph *graph);
/* Appends FUNCTION_COUNT of them, with the ids from 1, and their code. */
void functions_encode(struct bytes *out, uint64_t client);
/* All but its ids, inputs and arguments. Its needs are in `needs`, which the caller frees. */
struct msg_submit submit_for(const struct plan *plan, struct bytes *needs);

/* A task's arguments say which plan it follows. They hold no pointer, so that traces repeat. */
struct task_args {
    uint32_t graph, plan; /* indexes into the scenario */
    uint64_t first_id;    /* of the graph's buffers, which are numbered in order */
};

struct task_args task_args_for(const struct world *world, const struct graph *graph,
                               const struct plan *plan, uint64_t first_id);

/* ---- contents.c: which buffer's bytes lie where ---- */

struct contents {
    VEC(struct stretch) stretches;
};

/* Whatever it overlaps is no longer there. A tag is a buffer's id, or any other unique number. */
void contents_write(struct contents *contents, struct extent where, uint64_t tag);
/* 0 if nothing whole starts there. */
uint64_t contents_at(const struct contents *contents, struct extent where);
void contents_free(struct contents *contents);

/* ---- machine.c: a worker's driver ---- */

struct machine {
    struct party party;
    char name[16];
    size_t index;
    bool is_gpu, is_paused, is_draining;
    struct worker_core *core;
    uint64_t turn_at;
    struct contents contents;
    struct map slabs; /* their sizes, as pointers to them */
    uint64_t pool_bytes, memory_limit;
    uint64_t running_share, served;
    struct list processes;
    VEC(struct shell *) shells;
};

void machine_start(struct world *world, size_t index);
void machine_pause(struct machine *machine, bool is_paused);
/* A turn follows. */
void machine_tell(struct machine *machine, struct worker_event event);
void trace_outboxes(const struct machine *machine, const struct executor_outboxes *outboxes);
void machine_write(struct machine *machine, struct extent where, uint64_t tag);
void machine_check(const struct machine *machine, struct extent where, uint64_t tag,
                   const char *who);
/* A tag for bytes that are still being written. */
uint64_t unfinished_tag(struct world *world);

/* ---- transfers.c ---- */

/* Fetches a buffer into a machine's pin or, with neither, to a client, which `done` then tells. */
struct fetch {
    struct world *world;
    uint64_t from, buffer, size;
    struct machine *to;
    struct pin *pin;
    void (*done)(void *context, uint64_t buffer, bool succeeded);
    void *context;
};
void transfer_start(struct fetch fetch);
void move_start(struct machine *machine, struct move *move);

/* ---- process.c: an executor ---- */

void process_start(struct machine *machine, uint64_t id);
void process_kill(struct machine *machine, uint64_t id);
/* Hands the core's outboxes to its executors. */
void processes_flush(struct machine *machine);
void processes_free(struct machine *machine);

/* ---- shell.c: an executor of commands. Those above see to these too. ---- */

/* That each command prints, which is more than its window. */
enum {
    COMMAND_PIECES = 12
};

void shell_start(struct machine *machine, uint64_t id);
void shells_kill(struct machine *machine, uint64_t id);
void shells_flush(struct machine *machine);
void shells_free(struct machine *machine);
