/*
 * The copies that the client keeps of puts with `keep_copy`, in host memory. A copy is uploaded in
 * the background whenever the scheduler asks for it: at first, and again after a loss. It outlives
 * the put's future, and lasts until the scheduler discards it.
 *
 * All copies together stay within the `copy-limit` setting. A copy that only the lineage needs is
 * spare, and is evicted when a new copy needs its room.
 */
#pragma once

#include "common/device/device.h"
#include "proto/codec/message.h"

#include <treadle/treadle.h>

/* Creates the table of copies, before the I/O thread starts. Returns false if memory runs out. */
bool kept_copies_init(treadle_client *client);

/* Frees the table and every copy, once no other thread uses the client. */
void kept_copies_free(treadle_client *client);

/* Frees every copy, but leaves the module usable. It needs the lock, and no I/O thread may run. */
void kept_copies_clear(treadle_client *client);

/* ---- For a program thread that does not hold the lock ---- */

/*
 * Reserves room for a copy, evicting spare ones if need be. Returns false if there is too little
 * room even so. After a success, the caller must call kept_copies_put() for a region of that size.
 */
bool kept_copies_reserve(treadle_client *client, uint64_t size);

/*
 * Copies `from` into the reserved room, and sends `message`, in which it fills in the buffer's id.
 * It does not wait for the upload. Returns the put's future, which the caller must release. After a
 * failure it gives the room back, and returns NULL.
 */
treadle_future *kept_copies_put(treadle_client *client, struct region from, struct msg_put message,
                                struct error *err);

/*
 * ---- For the I/O thread, with the lock ----
 *
 * A message about a buffer that has no copy is ignored.
 */

/* Queues the copy for upload to the named worker. Returns false if there is no such copy. */
bool kept_copies_on_upload(treadle_client *client, const struct msg_upload *upload);

/* Notes that a worker has the buffer, which ends its upload. */
void kept_copies_on_ready(treadle_client *client, uint64_t buffer);

/* Makes the copy spare. */
void kept_copies_on_demote(treadle_client *client, uint64_t buffer);

/* Frees the copy, as soon as any upload of it has been aborted. */
void kept_copies_on_discard(treadle_client *client, uint64_t buffer);

/*
 * Lists the copies for a scheduler that has restarted, which then repeats any demotion or discard
 * that the client may have missed. Returns false if memory runs out.
 */
bool kept_copies_on_restart(treadle_client *client);
