/*
 * Sends actors their calls. A call waits for no turn on its worker: only for its inputs, for its
 * caller's earlier calls to have been sent, and for an instance that has room.
 */
#pragma once

struct scheduler;

/* Sends what can be sent of the actors that have been offered. It runs at the end of a turn. */
void calls_run(struct scheduler *scheduler);
