/*
 * A client's life as a whole: connecting, hanging up and disconnecting. These functions are for a
 * program thread that does not hold the lock.
 */
#pragma once

#include "client/lib/base/client.h"

/*
 * Does what treadle_connect() does, for a client whose waits `interrupter` may end, including this
 * wait for the scheduler. The caller ends with treadle_disconnect().
 */
bool connection_open(const treadle_options *options, struct interrupter interrupter,
                     treadle_client **client, struct error *err);

/*
 * Ends the session, which ends every wait. Unless a transfer is under way, it also stops the I/O
 * thread and frees the kept copies. The client, its futures and its functions stay valid until
 * treadle_disconnect(), so other threads may go on using them. Two threads must not make this call
 * at once.
 */
void connection_hang_up(treadle_client *client);
