/* Checks of the program's arguments, and each thread's last error. */
#include "client/lib/base/api.h"

#include "common/os/loop.h"
#include "proto/messages/limits.h"

#include <treadle/treadle.h>

enum {
    /* No public struct will ever be this large, so a larger `struct_size` was never set. */
    STRUCT_SIZE_LIMIT = 4096
};

static _Thread_local struct error last_error;

const char *treadle_version(void)
{
    return TREADLE_VERSION;
}

/* ---- Errors ---- */

const char *treadle_error(void)
{
    return last_error.message;
}

treadle_status api_finish(bool succeeded, const struct error *err)
{
    if (succeeded)
        return TREADLE_OK;
    last_error = *err;
    return err->status;
}

/* ---- Arguments ---- */

static size_t struct_size_of(const void *given)
{
    return *(const size_t *)given;
}

bool api_check_struct(const void *given, const char *type_name, struct error *err)
{
    size_t size = struct_size_of(given);
    if (size < sizeof size || size > STRUCT_SIZE_LIMIT)
        return fail(err, TREADLE_INVALID, "the struct_size of a %s is not set", type_name);
    return true;
}

bool api_read_struct(void *copy, size_t copy_size, const void *given, const char *type_name,
                     struct error *err)
{
    memset(copy, 0, copy_size);
    if (!given)
        return true;
    if (!api_check_struct(given, type_name, err))
        return false;

    const char *given_bytes = given;
    size_t given_size = struct_size_of(given);
    for (size_t i = copy_size; i < given_size; i++)
        if (given_bytes[i] != 0)
            return fail(err, TREADLE_UNSUPPORTED,
                        "a %s sets a field that libtreadle " TREADLE_VERSION " does not have",
                        type_name);
    memcpy(copy, given, min_u64(copy_size, given_size));
    return true;
}

bool api_check_worker_name(const char *name, struct error *err)
{
    if (name && strnlen(name, NAME_LIMIT + 1) > NAME_LIMIT)
        return fail(err, TREADLE_INVALID, "a worker's name has at most %d bytes", NAME_LIMIT);
    return true;
}

bool api_check_name(const char *name, const char *what, struct error *err)
{
    if (!api_require(name, "the name", err))
        return false;
    size_t length = strnlen(name, LABEL_LIMIT + 1);
    if (length == 0 || length > LABEL_LIMIT)
        return fail(err, TREADLE_INVALID, "%s's name has 1 to %d bytes", what, LABEL_LIMIT);
    return true;
}

uint64_t api_deadline(int64_t timeout_ms)
{
    if (timeout_ms < 0 || (uint64_t)timeout_ms > NEVER / MILLISECOND)
        return NEVER;
    return deadline_in((uint64_t)timeout_ms * MILLISECOND);
}

uint64_t api_round_trip_deadline(uint64_t deadline)
{
    return max_u64(deadline, deadline_in(ROUND_TRIP_TIMEOUT));
}
