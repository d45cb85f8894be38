/*
 * Returns freed malloc() memory to the system after a burst of work, without stalling the event
 * loop. Only the loop's thread may call these functions.
 */
#pragma once

#include "common/base/base.h"

#include <uv.h>

struct heap_trimmer {
    uv_timer_t timer;           /* waits for a quiet interval, and then paces the steps of a trim */
    uint64_t cpu_time_at_start; /* of the interval that the timer is waiting out */
    uint64_t cpu_time_at_trim;  /* when the last trim ended */
    struct heap_piece *pieces;  /* the memory that the current trim has allocated, as a list */
    size_t pieces_left;         /* how many more the current trim is to allocate */
};

/* The trimmer must stay at the same address until the loop is closed. */
void heap_trimmer_init(struct heap_trimmer *trimmer, uv_loop_t *loop);

/* Abandons any trim that is under way, and starts to close the timer. */
void heap_trimmer_stop(struct heap_trimmer *trimmer);

/* Call it in each turn of the loop that did some work. A trim follows when the work has ended. */
void heap_trimmer_note_activity(struct heap_trimmer *trimmer);
