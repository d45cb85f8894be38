/*
 * Starts and stops a client's I/O thread, which keeps the session with the scheduler and runs all
 * transfers. These functions are for a program thread that does not hold the lock.
 */
#pragma once

#include "common/base/error.h"

#include <treadle/treadle.h>

/*
 * Starts the thread, which then dials the scheduler. The client's settings and modules must be
 * ready. The thread sets the client's `last_id` once it has connected, or the client's `end_reason`
 * if it cannot connect.
 */
bool io_thread_start(treadle_client *client, struct error *err);

/*
 * Ends the thread, waits for it, and closes its links and descriptors. No thread may be waiting for
 * a transfer op. A second call does nothing.
 */
void io_thread_stop(treadle_client *client);
