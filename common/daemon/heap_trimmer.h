/* Gives freed heap memory back to the system, once a burst of work is over. */
#pragma once

#include "common/base/base.h"

#include <uv.h>

struct heap_trimmer {
    uv_timer_t timer;
    uint64_t cpu_time; /* when it last looked */
    uint64_t trimmed_at;
    void **pieces; /* of free memory that it has borrowed, each pointing to the next */
    size_t pieces_left;
};

void heap_trimmer_init(struct heap_trimmer *trimmer, uv_loop_t *loop);
void heap_trimmer_stop(struct heap_trimmer *trimmer);

/* Call it in each turn that had work. */
void heap_trimmer_touch(struct heap_trimmer *trimmer);
