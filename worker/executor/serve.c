#include "worker/executor/executor.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static void carry_on(int signal_number)
{
    (void)signal_number;
}

/* The process's one executor, since a fork handler takes no argument. */
static struct executor *serving;

/* A task's child is an ordinary process, which its parent may want to end with SIGTERM. */
static void on_fork_in_child(void)
{
    serving->is_forked = true;
    struct sigaction action;
    if (sigaction(SIGTERM, NULL, &action) == 0 && action.sa_handler == carry_on)
        signal(SIGTERM, SIG_DFL);
}

static bool adopt(struct executor *executor, const char *worker, struct error *err)
{
    /* UCX's sockets are not close-on-exec. Held open here, they would hide the worker's death. */
    closefrom(FIRST_CHANNEL_FD + CHANNEL_FD_COUNT);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (strtol(worker, NULL, 10) != getppid())
        return fail(err, TREADLE_INVALID, "this program is for treadle-worker to start");
    /*
     * Slurm sends it to every process, and the worker then drains. Children would inherit SIG_IGN.
     */
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = carry_on, .sa_flags = SA_RESTART}, NULL);
    serving = executor;
    must(pthread_atfork(NULL, NULL, on_fork_in_child) == 0);
    prctl(PR_SET_TIMERSLACK, MICROSECOND);
    setvbuf(stdout, NULL, _IOLBF, 0); /* what a task printed should survive its crash */
    return channel_inherit(&executor->channel, err);
}

int serve(struct executor *executor, const char *worker)
{
    struct error err;
    if (!adopt(executor, worker, &err)) {
        fprintf(stderr, "treadle-executor: %s\n", err.message);
        return EXIT_FAILURE;
    }
    list_init(&executor->codes);
    must(msgpack_zone_init(&executor->args_zone, MSGPACK_ZONE_CHUNK_SIZE));

    while (!executor->is_retiring) {
        bool was_busy = run_work(executor);
        if (!report_finished(executor) && !was_busy)
            wait_for_news(executor, 1U << CONTROL_PIPE | 1U << WORK_PIPE);
    }

    for (size_t i = executor->states.count; i-- > 0;)
        if (executor->states.items[i].destroy)
            executor->states.items[i].destroy(executor->states.items[i].value);
    return EXIT_SUCCESS;
}
