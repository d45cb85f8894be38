/* Everything that daemon_prepare() changes is state of the whole process, and is never undone. */
#include "common/daemon/daemon.h"

#include "common/daemon/log_file.h"
#include "common/daemon/stop_watcher.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

static uint64_t original_file_limit = RLIM_INFINITY;

static void tune_malloc(void)
{
    /*
     * After millions of records are freed, merging the fast bins or trimming the heap would stall
     * some later malloc() or free(). Both are turned off, and heap_trimmer.c trims in small steps.
     */
    mallopt(M_MXFAST, 0);
    mallopt(M_TRIM_THRESHOLD, -1);

    /* Setting M_TRIM_THRESHOLD stops glibc from adapting this threshold by itself. */
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
}

static void raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    original_file_limit = limit.rlim_cur;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

void daemon_prepare(void)
{
    stop_watcher_block_signals();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    tune_malloc();
    raise_file_limit();
    log_file_watch();
}

uint64_t daemon_original_file_limit(void)
{
    return original_file_limit;
}

void daemon_describe_exit(struct error *description, int code, int signal_number)
{
    if (signal_number == 0) {
        error_set(description, TREADLE_FAILED, "exited with status %d", code);
        return;
    }
    const char *name = sigabbrev_np(signal_number); /* NULL for a real-time signal */
    error_set(description, TREADLE_FAILED, "killed by SIG%s (%s)", name ? name : "RT",
              strsignal(signal_number));
}
