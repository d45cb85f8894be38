/*
 * The policy for spinning, which is polling for a while after activity instead of sleeping.
 *
 * Waking a sleeping core can add 100 us to each hop of a message, as long as a GPU takes to copy
 * 200 MB. But spinning pays only if the core is otherwise idle, so it pauses when other work wants
 * the core. A pause applies to the whole process, and any thread may call these functions.
 */
#pragma once

#include "common/base/base.h"

/* Returns the `spin` setting as a duration. TIME_AUTO gives one that suits the number of cores. */
uint64_t spin_duration(uint64_t setting);

/* Returns false during a pause. `now` is from uv_hrtime(). */
bool spin_is_allowed(uint64_t now);

/*
 * Offers the core to other threads, and starts a pause if one of them keeps it for long. Call this
 * between polls, because the thread that the caller is waiting for may need this very core.
 */
void spin_yield(void);
