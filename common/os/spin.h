/*
 * Polling for a while after activity, since waking a sleeping core can take 100 us a hop, as long
 * as a GPU needs to copy 200 MB. Any thread may call these.
 */
#pragma once

#include "common/base/base.h"

/* Settles `spin: auto` for this machine. */
uint64_t spin_time_for(uint64_t setting);

/* False for a while after a yield has shown that other work wants the core. */
bool spin_is_welcome(uint64_t now);

/* Call it between polls: whoever is being waited for may need this core. */
void spin_yield(void);
