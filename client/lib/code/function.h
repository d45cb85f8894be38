/*
 * The functions that a client has defined. Each is sent to the scheduler once, and its record
 * lasts, unchanged, until the client disconnects. So any thread may read a record without the lock.
 */
#pragma once

#include "proto/codec/code.h"

#include <treadle/treadle.h>

struct treadle_function {
    treadle_client *client;
    uint64_t id;
    struct code_hash hash;
    bool needs_gpu; /* it has no CPU version */
    bool is_python;
    char name[];
};

/* Creates the list of functions, before the I/O thread starts. Returns false if memory runs out. */
bool functions_init(treadle_client *client);

/* Frees every function, once no other thread uses the client. */
void functions_free(treadle_client *client);

/*
 * Defines a function by sending `message`, in which it fills in the id and the hash. It also sends
 * `code`, which must not be empty, unless an earlier function had the same. It keeps no pointer
 * into either. The client owns the new record.
 *
 * It is for a program thread that does not hold the lock, and waits as client_await_room() does.
 */
bool function_register(treadle_client *client, struct msg_function message, struct span code,
                       treadle_function **function, struct error *err);
