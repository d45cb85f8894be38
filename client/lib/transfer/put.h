/* The errand that offers a buffer to the worker that the scheduler names, and serves its fetch. */
#pragma once

#include "client/lib/transfer/transfer_op.h"

struct put {
    struct transfer_op errand;
    struct span layout;
    uint64_t offer_at; /* NEVER while an offer stands */
    uint32_t sightings;
    struct list transfers; /* that touch the region: a new one may start while one is quarantined */
};

/* It is done once `future` is ready. */
void put_init(struct put *put, treadle_future *future, struct region from, struct span layout);

/* ---- copies.c: puts that the client can send again ---- */

/* Takes room for a copy, at the cost of spare ones. False if there is too little. */
bool copies_reserve(treadle_client *client, uint64_t size);

/* Uses that room for a copy, sends the message, and leaves the upload to the I/O thread. */
treadle_future *copy_put(treadle_client *client, struct region from, struct msg_put message,
                         struct error *err);

/* The rest need the lock. This one is false if there is no such copy. */
bool copy_on_upload(treadle_client *client, const struct msg_upload *upload);
void copy_on_ready(treadle_client *client, uint64_t id);
void copy_on_spare(treadle_client *client, uint64_t id);
void copy_on_discard(treadle_client *client, uint64_t id);
/* Asks a scheduler that has restarted which are still of use. False if memory runs out. */
bool copies_on_restart(treadle_client *client);

void copies_init(treadle_client *client);
/* Once the I/O thread has ended. It may be called again. */
void copies_free(treadle_client *client);
