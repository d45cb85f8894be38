/*
 * The real scheduler and worker cores, in one process, among models of all that they talk to:
 * clients, links, executors, memory and the disk. One queue of events holds the virtual time, and
 * one seed decides everything, so a failure can be replayed.
 */
#pragma once

#include "common/heap.h"
#include "common/list.h"
#include "common/map.h"
#include "common/must.h"
#include "proto/message.h"
#include "scheduler/core/core.h"
#include "tests/simulator/books.h"
#include "tests/simulator/scenario.h"
#include "worker/core/core.h"

/* A client or a worker, as the scheduler's end of its link sees it. */
struct party {
    struct world *world;
    uint64_t id;
    bool is_gone;
    uint64_t arrivals[2]; /* of the last messages each way, which later ones must not overtake */
    void (*receive)(struct party *party, struct span messages);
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
    uint64_t turn_at;
    VEC(struct scheduler_event) record; /* of all that it has been told, if it is to be timed */
    bool may_lose_bystanders;           /* an executor has died with more than one task started */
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

void trace(const struct party *party, const char *how, struct span messages);
uint64_t link_delay(struct world *world);
bool is_unlucky(struct world *world, uint64_t in_a_thousand);

void party_join(struct world *world, struct party *party, int role, const char *name);
/* Takes all of `outbox`. */
void party_send(struct party *party, struct bytes *outbox);
void party_leave(struct party *party);

/* ---- client.c ---- */

void client_start(struct world *world, const struct graph *graph);

/* What a task's arguments hold, in place of code. */
struct errand {
    const struct plan *plan;
    uint64_t first_id; /* of the graph's buffers, which are numbered in order */
};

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
    bool is_gpu;
    struct worker_core *core;
    uint64_t turn_at;
    struct contents contents;
    struct map slabs; /* their sizes, as pointers to them */
    uint64_t pool_bytes, memory_limit;
    uint64_t running_share, served;
    struct list processes;
};

void machine_start(struct world *world, size_t index);
void machine_kill(struct machine *machine);
/* A turn follows. */
void machine_tell(struct machine *machine, struct worker_event event);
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
