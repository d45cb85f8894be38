/*
 * Each executor leads a process group of its own, which is killed as a whole, so that nothing that
 * a task has started is left behind. An executor that breaks the protocol has been corrupted by a
 * task, and is killed.
 *
 * The loop polls only the channels that are in use. Every other channel is armed, and is polled
 * again once its doorbell rings or there is something to send. So quiet executors cost nothing.
 */
#include "worker/driver/executor_processes.h"

#include "common/base/must.h"
#include "common/daemon/daemon.h"
#include "proto/codec/definition.h"
#include "worker/driver/executor_cores.h"
#include "worker/driver/invocation.h"
#include "worker/ipc/channel.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define PYTHON_ADVICE "; the worker's setting 'python' names another interpreter"

/* What CPU tasks add to the worker's nice value. A thread then gets a third of a normal share. */
enum {
    CPU_TASK_NICENESS = 5
};

/* A channel is armed after this many polls in vain, which cost about as much as a doorbell. */
enum {
    QUIET_POLL_LIMIT = 256
};

struct executor_process {
    struct executor_processes *owner;
    struct list entry; /* in owner->running */
    uint64_t id;       /* the core's */
    bool is_shell, is_python;
    uint64_t near_cpus; /* see executor_cores.h */
    uv_process_t handle;
    struct channel channel;
    uv_poll_t doorbell;       /* wakes the loop when the executor rings */
    struct list polled_entry; /* in owner->polled, unless the channel is armed */
    unsigned quiet_polls;     /* since it was last in use */
    struct bytes inbox;       /* reports that have been read, of which the last may be incomplete */
    struct error corruption;  /* set once it has broken the protocol */
};

/* ---- Killing ---- */

static void kill_process(const struct executor_process *process)
{
    kill(-process->handle.pid, SIGKILL);

    /* A command has a process group of its own. With 0 or 1, kill() would hit other processes. */
    int command_process_group = channel_claims(&process->channel)->process_group;
    if (process->is_shell && command_process_group > 1)
        kill(-command_process_group, SIGKILL);
}

void executor_processes_kill(struct executor_processes *processes, uint64_t id)
{
    const struct executor_process *process = map_get(&processes->by_id, id);
    if (process)
        kill_process(process);
}

static void on_stop_timeout(uv_timer_t *timer)
{
    struct executor_processes *processes =
        CONTAINER_OF(timer, struct executor_processes, stop_timer);
    list_each(process, &processes->running, struct executor_process, entry)
        kill_process(process);
}

void executor_processes_stop(struct executor_processes *processes)
{
    /* SIGHUP lets a shell executor end its command first. */
    list_each(process, &processes->running, struct executor_process, entry)
        kill(-process->handle.pid, process->is_shell ? SIGHUP : SIGKILL);
    loop_set_timer(&processes->stop_timer, on_stop_timeout, deadline_in(STOP_TIMEOUT));
    while (!list_is_empty(&processes->running))
        uv_run(&processes->loop->uv, UV_RUN_ONCE);
    map_free(&processes->by_id);
}

/* ---- Messages ---- */

/* Gives the core the whole messages in the inbox, and removes them from it. */
static bool deliver_reports(struct executor_process *process, struct error *err)
{
    struct span messages = channel_whole_messages(&process->inbox);
    struct worker_event event = {.kind = EXECUTOR_SENT, .id = process->id, .messages = messages};
    bool is_accepted = core_port_deliver(process->owner->port, event, err);
    bytes_consume(&process->inbox, messages.size);
    if (!is_accepted)
        return false;
    if (process->inbox.size > RING_SIZE)
        return fail(err, TREADLE_PROTOCOL, "a report has no end");
    return true;
}

/* Returns true if the channel held anything. */
static bool read_reports(struct executor_process *process)
{
    if (!channel_read(&process->channel, REPORT_RING, &process->inbox))
        return false;

    struct error *corruption = &process->corruption;
    if (corruption->status != TREADLE_OK) {
        bytes_clear(&process->inbox);
    } else if (!deliver_reports(process, corruption)) {
        error_add_context(corruption, "the task has corrupted its executor");
        corruption->status = TREADLE_FAILED;
        kill_process(process);
    }
    return true;
}

/* ---- Polling ---- */

static void start_polling(struct executor_process *process)
{
    process->quiet_polls = 0;
    if (list_is_empty(&process->polled_entry))
        list_push_back(&process->owner->polled, &process->polled_entry);
    channel_disarm(&process->channel);
}

/* Leaves the channel to its doorbell. Returns false if there is something to do first. */
static bool stop_polling(struct executor_process *process)
{
    if (!channel_arm(&process->channel, 1U << REPORT_RING)) {
        start_polling(process);
        return false;
    }
    list_remove(&process->polled_entry);
    return true;
}

static bool poll_channels(struct poller *poller)
{
    struct executor_processes *processes = CONTAINER_OF(poller, struct executor_processes, poller);
    bool has_read = false;
    list_each(process, &processes->polled, struct executor_process, polled_entry) {
        if (read_reports(process)) {
            process->quiet_polls = 0;
            has_read = true;
        } else if (++process->quiet_polls >= QUIET_POLL_LIMIT) {
            stop_polling(process);
        }
    }
    return has_read;
}

static bool arm_channels(struct poller *poller)
{
    struct executor_processes *processes = CONTAINER_OF(poller, struct executor_processes, poller);
    list_each(process, &processes->polled, struct executor_process, polled_entry)
        if (!stop_polling(process))
            return false;
    return true;
}

static void on_doorbell(uv_poll_t *doorbell, int status, int events)
{
    (void)status, (void)events;
    struct executor_process *process = CONTAINER_OF(doorbell, struct executor_process, doorbell);
    channel_clear_doorbell(&process->channel);
    start_polling(process);
}

void executor_processes_init(struct executor_processes *processes)
{
    list_init(&processes->running);
    list_init(&processes->polled);
    processes->poller = (struct poller){.poll = poll_channels, .arm = arm_channels};
    loop_add_poller(processes->loop, &processes->poller);
    uv_timer_init(&processes->loop->uv, &processes->stop_timer);
}

/* An executor rings when it makes room in a ring that was full, so the rest is sent then. */
void executor_processes_flush(struct executor_processes *processes)
{
    struct worker_core *core = processes->port->core;
    for (uint64_t id = worker_next_recipient(core); id; id = worker_next_recipient(core))
        start_polling(map_get(&processes->by_id, id));

    list_each(process, &processes->polled, struct executor_process, polled_entry) {
        struct executor_outboxes *outboxes = worker_executor_outboxes(core, process->id);
        bool has_sent_control = channel_write(&process->channel, CONTROL_RING, &outboxes->control);
        if (has_sent_control)
            channel_write(&process->channel, WORK_RING, &outboxes->work);
    }
}

/* ---- Exiting ---- */

static void on_handle_closed(uv_handle_t *handle)
{
    struct executor_process *process = CONTAINER_OF(handle, struct executor_process, handle);
    channel_close(&process->channel);
    bytes_free(&process->inbox);
    free(process);
}

static void on_doorbell_closed(uv_handle_t *doorbell)
{
    struct executor_process *process = CONTAINER_OF(doorbell, struct executor_process, doorbell);
    uv_close((uv_handle_t *)&process->handle, on_handle_closed);
}

static void report_exit(struct core_port *port, uint64_t id, const struct error *cause)
{
    core_port_notify(port,
                     (struct worker_event){.kind = EXECUTOR_EXITED, .id = id, .failure = cause});
}

/* Describes the exit as the failure of a task that was running. */
static void explain_exit(const struct executor_process *process, int code, int signal_number,
                         struct error *cause)
{
    if (process->is_python && code == NO_PACKAGE_STATUS) {
        error_set(cause, TREADLE_FAILED,
                  "its Python cannot import treadle, as the worker's log shows" PYTHON_ADVICE);
    } else if (process->corruption.status != TREADLE_OK) {
        *cause = process->corruption;
    } else {
        struct error description;
        daemon_describe_exit(&description, code, signal_number);
        error_set(cause, description.status, "its executor %s%s", signal_number ? "was " : "",
                  description.message);
    }
}

static void on_exited(uv_process_t *handle, int64_t code, int signal_number)
{
    struct executor_process *process = CONTAINER_OF(handle, struct executor_process, handle);
    struct executor_processes *owner = process->owner;
    kill_process(process); /* for what it has left in its process groups */

    /*
     * A fault that has hit the worker too is the GPU's, and not the task's. Under MPS it may well
     * be the task's, which must then fail, or it would go on to end every other worker.
     */
    if (!owner->device->has_mps)
        device_exit_if_broken(owner->device);
    read_reports(process);

    struct error cause;
    explain_exit(process, (int)code, signal_number, &cause);
    bool is_expected = owner->port->is_stopping || (code == 0 && signal_number == 0);
    log_at(owner->log, is_expected ? LOG_DEBUG : LOG_WARNING, "process %d has ended: %s",
           handle->pid, cause.message);

    list_remove(&process->entry);
    list_remove(&process->polled_entry);
    map_remove(&owner->by_id, process->id);
    report_exit(owner->port, process->id, &cause);
    uv_close((uv_handle_t *)&process->doorbell, on_doorbell_closed);
}

/* ---- Starting ---- */

static uv_stdio_container_t inherited(int fd)
{
    return (uv_stdio_container_t){.flags = UV_INHERIT_FD, .data.fd = fd};
}

/* The process's handle must be closed even if this fails. */
static bool spawn(struct executor_process *process, struct invocation *invocation,
                  struct error *err)
{
    const struct channel_fds *fds = &process->channel.fds;
    uv_stdio_container_t stdio[] = {
        [STDIN_FILENO] = {.flags = UV_IGNORE},
        [STDOUT_FILENO] = inherited(STDOUT_FILENO),
        [STDERR_FILENO] = inherited(STDERR_FILENO),
        [FIRST_CHANNEL_FD] = inherited(fds->memory),
        [FIRST_CHANNEL_FD + 1] = inherited(fds->doorbells[0]),
        [FIRST_CHANNEL_FD + 2] = inherited(fds->doorbells[1]),
    };
    uv_process_options_t options = {
        .exit_cb = on_exited,
        .file = invocation->argv.items[0],
        .args = invocation->argv.items,
        .env = invocation->environment.items,
        .flags = UV_PROCESS_DETACHED, /* its own process group, which Ctrl-C does not reach */
        .stdio = stdio,
        .stdio_count = COUNT_OF(stdio),
    };
    int code = uv_spawn(&process->owner->loop->uv, &process->handle, &options);
    if (code != 0)
        return fail(err, TREADLE_SYSTEM, "cannot start %s: %s%s", options.file, uv_strerror(code),
                    process->is_python ? PYTHON_ADVICE : "");
    return true;
}

static struct executor_process *create_process(struct executor_processes *processes, uint64_t id,
                                               const struct msg_function *runtime,
                                               struct invocation *invocation, struct error *err)
{
    struct channel channel;
    if (!channel_create(&channel, err))
        return NULL;
    struct executor_process *process = NEW(struct executor_process);
    *process = (struct executor_process){
        .owner = processes,
        .id = id,
        .is_shell = is_command(runtime),
        .is_python = is_python(runtime),
        .channel = channel,
    };
    if (!spawn(process, invocation, err)) {
        uv_close((uv_handle_t *)&process->handle, on_handle_closed);
        return NULL;
    }
    return process;
}

/*
 * The worker has raised its limit on open files. Commands get the usual one, because a high limit
 * breaks programs that use select(), and slows those that close every possible descriptor.
 */
static void restore_file_limit(const struct executor_process *process)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = min_u64(files.rlim_cur, daemon_original_file_limit());
    prlimit(process->handle.pid, RLIMIT_NOFILE, &files, NULL);
}

static void watch_channel(struct executor_process *process)
{
    struct loop *loop = process->owner->loop;
    must(uv_poll_init(&loop->uv, &process->doorbell, channel_doorbell_fd(&process->channel)) == 0);
    uv_poll_start(&process->doorbell, UV_READABLE, on_doorbell);
    list_init(&process->polled_entry);
    start_polling(process);
}

static struct executor_cores choose_cores(const struct executor_processes *processes,
                                          const struct worker_action *start)
{
    uint64_t taken = 0;
    list_each(process, &processes->running, struct executor_process, entry)
        taken += process->near_cpus;
    return executor_cores_choose(start, processes->limits, processes->settings->concurrency, taken);
}

void executor_processes_start(struct executor_processes *processes,
                              const struct worker_action *start)
{
    uint64_t id = start->id;
    struct executor_cores cores = choose_cores(processes, start);
    struct error err;
    struct invocation invocation = {0};
    struct executor_process *process = NULL;
    if (invocation_for(&invocation, start, cores.threads, processes->settings, processes->device,
                       &err))
        process = create_process(processes, id, start->function, &invocation, &err);
    invocation_free(&invocation);
    if (!process) {
        report_exit(processes->port, id, &err);
        return;
    }

    pid_t pid = process->handle.pid;
    process->near_cpus = cores.near_cpus;
    if (cores.is_anywhere)
        sched_setaffinity(pid, sizeof(cpu_set_t), &processes->limits->allowed_cpus);
    if (start->is_cpu_only)
        setpriority(PRIO_PGRP, pid, getpriority(PRIO_PROCESS, 0) + CPU_TASK_NICENESS);
    if (process->is_shell)
        restore_file_limit(process);
    watch_channel(process);
    list_push_back(&processes->running, &process->entry);
    must(map_put(&processes->by_id, process->id, process));
    log_debug(processes->log, "process %d is an executor", process->handle.pid);
    core_port_notify(processes->port,
                     (struct worker_event){.kind = EXECUTOR_STARTED,
                                           .id = id,
                                           .claims = channel_claims(&process->channel)});
}
