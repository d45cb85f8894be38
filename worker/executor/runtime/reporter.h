/*
 * Sends the executor's messages, its reports, to the worker. Reports collect in an outbox until
 * they are flushed. The last report of an executor that cannot go on gives the reason.
 */
#pragma once

#include "common/base/must.h"
#include "proto/codec/message.h"
#include "worker/ipc/channel.h"

#include <pthread.h>

struct reporter {
    struct channel *channel;
    struct bytes outbox;
    pthread_mutex_t ring_mutex; /* held for as long as a message is only partly in the ring */
    bool is_forked; /* this process is a task's child, with a copy of the executor's memory */
};

/* Adds a message to the outbox, as in REPORT(reporter, overwriting, .launch = id). */
#define REPORT(reporter, ...) must(ENCODE(&(reporter)->outbox, __VA_ARGS__))

void reporter_init(struct reporter *reporter, struct channel *channel);

/* Notes that this process is a child that a task has forked, and so must never report. */
void reporter_note_fork(struct reporter *reporter);

/*
 * Writes the outbox to the ring, and sleeps while the ring is full. Afterwards the worker can read
 * every report so far, even if this process dies. A forked child exits instead, because the worker
 * would take the child's reports for the executor's.
 */
void reporter_flush(struct reporter *reporter);

/*
 * Sends one message at once, ahead of those in the outbox. Unlike the rest, any thread may call it.
 */
void reporter_send_now(struct reporter *reporter, enum message_type type, const void *body);

/* Reports why the executor cannot go on, and exits. */
_Noreturn void reporter_fatal(struct reporter *reporter, const struct error *cause);

/* The same, for an error of the GPU's driver. TREADLE_NO_MEMORY then means that the GPU is full. */
_Noreturn void reporter_fatal_on_gpu(struct reporter *reporter, const struct error *cause);
