/*
 * One call of malloc_trim() would stall the loop for as long as the kernel takes to free gigabytes.
 * So a trim first allocates the heap's free memory for itself, a few pieces in each step, and
 * releases the pages of each piece with madvise(). Then it frees the pieces and calls
 * malloc_trim(), which has little left to do.
 *
 * A trim walks the whole heap. So it waits for an interval in which the thread was nearly idle, and
 * is skipped if the thread has hardly run since the last trim.
 */
#include "common/daemon/heap_trimmer.h"

#include <malloc.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define QUIET_INTERVAL SECOND
#define NEGLIGIBLE_CPU_TIME (50 * MILLISECOND)
#define PIECE_SIZE MIB

enum {
    PIECES_PER_STEP = 16,
    STEP_INTERVAL_MS = 1,
};

/* The start of an allocation of PIECE_SIZE bytes. */
struct heap_piece {
    struct heap_piece *next;
};

static uint64_t thread_cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* Allocates one piece, and releases the whole pages that it spans after its first. */
static void release_piece(struct heap_trimmer *trimmer)
{
    struct heap_piece *piece = malloc(PIECE_SIZE);
    if (!piece) {
        trimmer->pieces_left = 0;
        return;
    }
    size_t page_size = getpagesize();
    char *second_page = (char *)piece + page_size - (uintptr_t)piece % page_size;
    madvise(second_page, PIECE_SIZE - page_size, MADV_DONTNEED);

    piece->next = trimmer->pieces;
    trimmer->pieces = piece;
    trimmer->pieces_left--;
}

static void free_pieces(struct heap_trimmer *trimmer)
{
    while (trimmer->pieces) {
        struct heap_piece *piece = trimmer->pieces;
        trimmer->pieces = piece->next;
        free(piece);
    }
}

static void on_step_due(uv_timer_t *timer)
{
    struct heap_trimmer *trimmer = CONTAINER_OF(timer, struct heap_trimmer, timer);
    for (int i = 0; i < PIECES_PER_STEP && trimmer->pieces_left > 0; i++)
        release_piece(trimmer);
    if (trimmer->pieces_left > 0) {
        uv_timer_start(timer, on_step_due, STEP_INTERVAL_MS, 0);
        return;
    }
    free_pieces(trimmer);
    malloc_trim(0);
    trimmer->cpu_time_at_trim = thread_cpu_time();
}

static void on_interval_end(uv_timer_t *timer)
{
    struct heap_trimmer *trimmer = CONTAINER_OF(timer, struct heap_trimmer, timer);
    uint64_t cpu_time = thread_cpu_time();
    bool is_still_busy = cpu_time - trimmer->cpu_time_at_start > NEGLIGIBLE_CPU_TIME;
    bool has_worked_since_trim = cpu_time - trimmer->cpu_time_at_trim > NEGLIGIBLE_CPU_TIME;
    if (is_still_busy) {
        heap_trimmer_note_activity(trimmer);
    } else if (has_worked_since_trim) {
        size_t free_bytes = mallinfo2().fordblks;
        trimmer->pieces_left = free_bytes / PIECE_SIZE;
        on_step_due(timer);
    }
}

void heap_trimmer_init(struct heap_trimmer *trimmer, uv_loop_t *loop)
{
    *trimmer = (struct heap_trimmer){0};
    uv_timer_init(loop, &trimmer->timer);
}

void heap_trimmer_stop(struct heap_trimmer *trimmer)
{
    uv_close((uv_handle_t *)&trimmer->timer, NULL);
    free_pieces(trimmer);
}

void heap_trimmer_note_activity(struct heap_trimmer *trimmer)
{
    const uv_handle_t *timer = (uv_handle_t *)&trimmer->timer;
    if (uv_is_active(timer) || uv_is_closing(timer))
        return;
    trimmer->cpu_time_at_start = thread_cpu_time();
    uv_timer_start(&trimmer->timer, on_interval_end, QUIET_INTERVAL / MILLISECOND, 0);
}
