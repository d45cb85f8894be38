/*
 * How errors are reported throughout Treadle. A function that can fail returns false or NULL, and
 * fills in the caller's `struct error`, which is its last parameter. Callers add context on the way
 * up, which gives messages like "cluster file x.yaml: line 2: no address".
 *
 * An error owns no memory, so it can be copied or dropped freely. Its contents mean something only
 * after a failure.
 */
#pragma once

#include "common/base/base.h"

#include <stdarg.h>
#include <treadle/types.h>

struct error {
    treadle_status status;
    char message[1024]; /* a longer message is cut short */
};

/* Replaces the error. No argument may point into `err->message`. */
void error_set(struct error *err, treadle_status status, const char *format, ...) PRINTF_LIKE(3);
void error_vset(struct error *err, treadle_status status, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/*
 * Sets the message to "<formatted text>: <strerror(errno)>". The status is TREADLE_NOT_FOUND for
 * ENOENT, TREADLE_NO_MEMORY for ENOMEM, and TREADLE_SYSTEM for anything else.
 */
void error_set_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* Puts "<formatted text>: " in front of the message, and keeps the status. */
void error_add_context(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/*
 * Each of these macros fills in the error and evaluates to false, so that a function can fail in
 * one statement: `return fail(err, TREADLE_INVALID, "no address");`.
 */
#define fail(...) (error_set(__VA_ARGS__), always_false())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), always_false())
#define fail_within(...) (error_add_context(__VA_ARGS__), always_false())
#define fail_memory(err) fail(err, TREADLE_NO_MEMORY, "out of memory")

/* Unlike a plain `false`, a call draws no warning where the macro's value is not used. */
static inline bool always_false(void)
{
    return false;
}
