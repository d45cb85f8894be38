/*
 * The conventions of the public calls: how they check their arguments and report a failure. Any
 * thread may call these functions, and none of them needs a lock.
 */
#pragma once

#include "common/base/error.h"

/* A call that needs a round trip waits at least this long, however short its timeout is. */
#define ROUND_TRIP_TIMEOUT SECOND

/*
 * Gives the status for a public call to return. After a failure, it also saves the message of `err`
 * for the calling thread's treadle_error(). After a success, it does not read `err`.
 */
treadle_status api_finish(bool succeeded, const struct error *err);

/* Fails if `pointer` is NULL. The error calls the pointer `name`. */
#define api_require(pointer, name, err) \
    ((pointer) != NULL || fail(err, TREADLE_INVALID, "%s is NULL", name))

/* Fails unless the program has set the `struct_size` with which a public struct starts. */
bool api_check_struct(const void *given, const char *type_name, struct error *err);

/*
 * Copies a public struct from a program that may have been compiled against another release. Fields
 * that the program's struct lacks become 0, and all do if `given` is NULL. Fails if the program has
 * set a field that this release does not have.
 */
bool api_read_struct(void *copy, size_t copy_size, const void *given, const char *type_name,
                     struct error *err);

/* Fails if a worker's name is too long. NULL passes, since it stands for any worker. */
bool api_check_worker_name(const char *name, struct error *err);

/* Checks the name of a buffer or a lock. `what` is "a buffer" or "a lock", for the error. */
bool api_check_name(const char *name, const char *what, struct error *err);

/* The time at which a timeout that starts now will end. A negative timeout gives NEVER. */
uint64_t api_deadline(int64_t timeout_ms);

/* Extends a deadline, if need be, so that a round trip that starts now has ROUND_TRIP_TIMEOUT. */
uint64_t api_round_trip_deadline(uint64_t deadline);
