/* Sets the process up as an executor, and runs its main loop. */
#include "worker/executor/executor.h"

#include "common/base/must.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

/* These are global because handlers of forks and of signals take no argument. */
static struct reporter *process_reporter;
static pid_t executor_pid;

/*
 * Slurm sends SIGTERM to every process of a job. The worker then drains, and needs its executors to
 * finish their tasks. SIG_IGN will not do, because the programs that tasks start would inherit it.
 *
 * A task's child is an ordinary process, which the task may end with SIGTERM. That can come before
 * the child has run at all, so a fork handler would be too late to restore the default.
 */
static void on_sigterm(int signal_number)
{
    if (getpid() == executor_pid)
        return;
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void on_fork_in_child(void)
{
    reporter_note_fork(process_reporter);
}

static bool set_up_process(struct runtime *runtime, const char *worker_pid, struct error *err)
{
    /* UCX's sockets are not close-on-exec. Held open here, they would hide the worker's death. */
    closefrom(FIRST_CHANNEL_FD + CHANNEL_FD_COUNT);

    /* The parent is checked afterwards, in case the worker has died before this call. */
    leftovers_init(&runtime->leftovers);
    if (strtol(worker_pid, NULL, 10) != getppid())
        return fail(err, TREADLE_INVALID, "this program is for treadle-worker to start");

    executor_pid = getpid();
    struct sigaction action = {.sa_handler = on_sigterm, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    process_reporter = &runtime->reporter;
    must(pthread_atfork(NULL, NULL, on_fork_in_child) == 0);

    prctl(PR_SET_TIMERSLACK, MICROSECOND); /* The sleeps between polls of the GPU are very short. */
    setvbuf(stdout, NULL, _IOLBF, 0);      /* What a task has printed should survive its crash. */
    return true;
}

/* The runtime is not the other threads' to use, which a C task may have started. */
static void tend_on_main_thread(treadle_parent *api)
{
    struct runtime *runtime = CONTAINER_OF(api, struct runtime, parent.api);
    if (gettid() != executor_pid)
        return;
    runtime_report_ended(runtime); /* its subtasks may need what earlier launches have made */
    control_poll(&runtime->control);
}

int executor_serve(struct executor *executor, const char *worker_pid,
                   const struct interpreter *python)
{
    struct runtime *runtime = &executor->runtime;
    struct error err;
    if (!set_up_process(runtime, worker_pid, &err) || !runtime_init(runtime, &err)) {
        fprintf(stderr, "treadle-executor: %s\n", err.message);
        return EXIT_FAILURE;
    }
    invoker_init(&executor->invoker, runtime);
    runtime->parent.api.tend = python ? python->tend : tend_on_main_thread;
    loader_init(&executor->loader, runtime, python ? python->run : NULL);
    runner_init(&executor->runner, runtime, &executor->loader, &executor->invoker,
                python ? python->trim : NULL);

    while (!runtime->control.is_retiring) {
        bool had_messages = runner_poll(&executor->runner);
        bool has_reported = runtime_report_ended(runtime);
        if (!had_messages && !has_reported)
            runtime_wait(runtime, 1U << CONTROL_RING | 1U << WORK_RING);
    }

    task_states_destroy(&executor->invoker.states);
    return EXIT_SUCCESS;
}
