#include "common/os/spin.h"

#include "common/config/settings.h"

#include <sched.h>
#include <uv.h>

/* With few cores, a spin covers no more than the answer to an empty task. */
#define BRIEF_SPIN (50 * MICROSECOND)
#define AMPLE_SPIN MILLISECOND

/* One that computes keeps the core for a whole time slice, whereas a sleeper can take it back. */
#define LONG_YIELD MILLISECOND
#define LONGEST_PAUSE SECOND

enum {
    AMPLE_CORES = 8,
    PAUSE_RATIO = 50, /* to the time that a yield has lost */
};

static _Atomic uint64_t paused_until;

uint64_t spin_time_for(uint64_t setting)
{
    if (setting != TIME_AUTO)
        return setting;
    return uv_available_parallelism() >= AMPLE_CORES ? AMPLE_SPIN : BRIEF_SPIN;
}

bool spin_is_welcome(uint64_t now)
{
    return now >= paused_until;
}

void spin_yield(void)
{
    uint64_t start = uv_hrtime();
    sched_yield();
    uint64_t end = uv_hrtime();
    if (end - start > LONG_YIELD)
        paused_until = end + min_u64(PAUSE_RATIO * (end - start), LONGEST_PAUSE);
}
