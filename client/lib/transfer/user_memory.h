/*
 * Finds out where the memory that the program gives to a get or a put lies: on the host, or on
 * which GPU. The GPUs that this opens stay open until the client disconnects.
 */
#pragma once

#include "common/device/device.h"

#include <treadle/treadle.h>

/* Creates the module's state, before the I/O thread starts. Returns false if memory runs out. */
bool user_memory_init(treadle_client *client);

/* Closes the GPUs, once the I/O thread has ended and no other thread uses the client. */
void user_memory_free(treadle_client *client);

/*
 * Describes `size` bytes at `data` as a region. For GPU memory, it first waits for the work on
 * `stream`. Host memory may get a ferry, which is a GPU through which its transfer can pass.
 *
 * Call it without the lock, on the program's own thread, whose CUDA context decides the ferry.
 */
bool user_memory_locate(treadle_client *client, const void *data, size_t size, void *stream,
                        struct region *region, struct error *err);
