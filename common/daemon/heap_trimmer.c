#include "common/daemon/heap_trimmer.h"

#include <malloc.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define TRIM_INTERVAL SECOND
#define PIECE_SIZE MIB
enum {
    PIECES_PER_STEP = 16
};

static uint64_t cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void return_pieces(struct heap_trimmer *trimmer)
{
    for (void **piece; (piece = trimmer->pieces); free(piece))
        trimmer->pieces = *piece;
}

/*
 * malloc_trim() would stall for as long as the kernel takes to free gigabytes. So the free memory
 * is first borrowed, a few pieces at a step, and its pages given back from there.
 */
static void on_step_due(uv_timer_t *timer)
{
    struct heap_trimmer *trimmer = CONTAINER_OF(timer, struct heap_trimmer, timer);
    size_t page = getpagesize();
    void **piece = NULL;
    for (int i = 0; i < PIECES_PER_STEP && trimmer->pieces_left > 0 && (piece = malloc(PIECE_SIZE));
         i++) {
        madvise((char *)piece + page - (uintptr_t)piece % page, PIECE_SIZE - page, MADV_DONTNEED);
        *piece = trimmer->pieces;
        trimmer->pieces = piece;
        trimmer->pieces_left--;
    }
    if (trimmer->pieces_left > 0 && piece) {
        uv_timer_start(timer, on_step_due, 1, 0);
        return;
    }
    return_pieces(trimmer);
    malloc_trim(0);
    trimmer->trimmed_at = cpu_time();
}

/* Trimming walks the whole heap, so it waits for a lull, and for work that was worth it. */
static void on_trim_due(uv_timer_t *timer)
{
    struct heap_trimmer *trimmer = CONTAINER_OF(timer, struct heap_trimmer, timer);
    uint64_t now = cpu_time();
    if (now - trimmer->cpu_time > TRIM_INTERVAL / 20) {
        heap_trimmer_touch(trimmer);
    } else if (now - trimmer->trimmed_at > TRIM_INTERVAL / 20) {
        trimmer->pieces_left = mallinfo2().fordblks / PIECE_SIZE;
        on_step_due(timer);
    }
}

void heap_trimmer_stop(struct heap_trimmer *trimmer)
{
    uv_close((uv_handle_t *)&trimmer->timer, NULL);
    return_pieces(trimmer);
}

void heap_trimmer_init(struct heap_trimmer *trimmer, uv_loop_t *loop)
{
    *trimmer = (struct heap_trimmer){0};
    uv_timer_init(loop, &trimmer->timer);
}

void heap_trimmer_touch(struct heap_trimmer *trimmer)
{
    if (uv_is_active((uv_handle_t *)&trimmer->timer) ||
        uv_is_closing((uv_handle_t *)&trimmer->timer))
        return;
    trimmer->cpu_time = cpu_time();
    uv_timer_start(&trimmer->timer, on_trim_due, TRIM_INTERVAL / MILLISECOND, 0);
}
