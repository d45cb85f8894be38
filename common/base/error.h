/*
 * The one error convention: a function that can fail returns false or NULL, and fills in the
 * caller's `struct error`, its last parameter. Callers add context on the way up, which gives
 * messages like "cluster file x.yaml: line 2: no address".
 */
#pragma once

#include "common/base/base.h"

#include <stdarg.h>
#include <treadle/types.h>

struct error {
    treadle_status status;
    char message[1024];
};

void error_set(struct error *err, treadle_status status, const char *format, ...) PRINTF_LIKE(3);
void error_vset(struct error *err, treadle_status status, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/* Sets "<formatted>: <what errno says>", with the status that suits errno. */
void error_set_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* Puts "<formatted>: " before the message. */
void error_add_context(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* The same, as expressions that are false: `return fail(err, ...);`. */
#define fail(...) (error_set(__VA_ARGS__), always_false())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), always_false())
#define fail_within(...) (error_add_context(__VA_ARGS__), always_false())
#define fail_memory(err) fail(err, TREADLE_NO_MEMORY, "out of memory")

static inline bool always_false(void)
{
    return false;
}
