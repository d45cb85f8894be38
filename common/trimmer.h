/* Gives freed heap memory back to the system, once a burst of work is over. */
#pragma once

#include "common/base.h"

#include <uv.h>

struct trimmer {
    uv_timer_t timer;
    uint64_t cpu_time; /* when it last looked */
    uint64_t trimmed_at;
    void **pieces; /* of free memory that it has borrowed, each pointing to the next */
    size_t pieces_left;
};

void trimmer_init(struct trimmer *trimmer, uv_loop_t *loop);
void trimmer_stop(struct trimmer *trimmer);

/* Call it in each turn that had work. */
void trimmer_touch(struct trimmer *trimmer);
