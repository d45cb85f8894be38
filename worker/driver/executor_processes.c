/*
 * An executor's exit is reported once its other processes have gone too, since they may hold memory
 * that the next task needs. An executor that breaks the protocol has been corrupted by a task, and
 * is killed.
 *
 * The loop polls only the channels that are in use. Every other channel is armed, and is polled
 * again once its doorbell rings or there is something to send. So quiet executors cost nothing.
 */
#include "worker/driver/executor_processes.h"

#include "common/base/must.h"
#include "common/daemon/daemon.h"
#include "common/os/descendants.h"
#include "proto/codec/definition.h"
#include "worker/driver/executor_cores.h"
#include "worker/driver/invocation.h"
#include "worker/ipc/channel.h"

#include <errno.h>
#include <signal.h>

#define PYTHON_ADVICE "; the worker's setting 'python' names another interpreter"

/* How often to look whether the orphans of an executor have ended. */
#define ORPHAN_POLL_INTERVAL (5 * MILLISECOND)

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
    struct container container;
    uint64_t report_by; /* once it has exited: when to stop waiting for its orphans */
    struct channel channel;
    uv_poll_t doorbell;       /* wakes the loop when the executor rings */
    struct list polled_entry; /* in owner->polled, unless the channel is armed */
    unsigned quiet_polls;     /* since it was last in use */
    struct bytes inbox;       /* reports that have been read, of which the last may be incomplete */
    struct error corruption;  /* set once it has broken the protocol */
};

/* ---- Limiting and killing ---- */

/* This reaches a command's group even without /proc. With 0 or 1, kill() would hit others. */
static void kill_command(const struct executor_process *process)
{
    int process_group = channel_claims(&process->channel)->process_group;
    if (process->is_shell && process_group > 1)
        kill(-process_group, SIGKILL);
}

void executor_processes_limit(struct executor_processes *processes, uint64_t id, uint64_t bytes)
{
    struct executor_process *process = map_get(&processes->by_id, id);
    if (process)
        container_limit_memory(&process->container, bytes);
}

void executor_processes_kill(struct executor_processes *processes, uint64_t id)
{
    struct executor_process *process = map_get(&processes->by_id, id);
    if (process)
        container_kill(&process->container);
}

static void on_stop_timeout(uv_timer_t *timer)
{
    struct executor_processes *processes =
        CONTAINER_OF(timer, struct executor_processes, stop_timer);
    list_each(process, &processes->running, struct executor_process, entry)
        container_kill(&process->container);
}

void executor_processes_stop(struct executor_processes *processes)
{
    /* SIGHUP lets a shell executor end its command first. */
    list_each(process, &processes->running, struct executor_process, entry) {
        if (process->is_shell && !process->container.has_exited)
            kill(process->container.pid, SIGHUP);
        else
            container_kill(&process->container);
    }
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

    container_note_activity(&process->container, uv_now(&process->owner->loop->uv) * MILLISECOND);
    struct error *corruption = &process->corruption;
    if (corruption->status != TREADLE_OK) {
        bytes_clear(&process->inbox);
    } else if (!deliver_reports(process, corruption)) {
        error_add_context(corruption, "the task has corrupted its executor");
        corruption->status = TREADLE_FAILED;
        container_kill(&process->container);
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

static void on_doorbell_closed(uv_handle_t *doorbell)
{
    struct executor_process *process = CONTAINER_OF(doorbell, struct executor_process, doorbell);
    channel_close(&process->channel);
    bytes_free(&process->inbox);
    free(process);
}

/* Describes the exit as the failure of a task that was running. */
static void explain_exit(const struct executor_process *process, struct error *cause)
{
    int code = process->container.exit.code;
    int signal_number = process->container.exit.signal_number;
    if (process->is_python && code == NO_PACKAGE_STATUS) {
        error_set(cause, TREADLE_FAILED,
                  "its Python cannot import treadle, as the worker's log shows" PYTHON_ADVICE);
    } else if (process->corruption.status != TREADLE_OK) {
        *cause = process->corruption;
    } else if (process->container.oom_peak > 0) {
        error_set(cause, TREADLE_NO_MEMORY, "its executor was killed for lack of RAM");
    } else {
        struct error description;
        daemon_describe_exit(&description, code, signal_number);
        error_set(cause, description.status, "its executor %s%s", signal_number ? "was " : "",
                  description.message);
    }
}

static void report_exit(struct executor_process *process)
{
    struct executor_processes *owner = process->owner;
    struct container *container = &process->container;
    struct error cause;
    explain_exit(process, &cause);
    bool has_retired = container->exit.code == 0 && container->exit.signal_number == 0;
    log_at(owner->log, has_retired || owner->port->is_stopping ? LOG_DEBUG : LOG_WARNING,
           "process %d has ended: %s", container->pid, cause.message);

    list_remove(&process->entry);
    list_remove(&process->polled_entry);
    map_remove(&owner->by_id, process->id);
    container_close(container);
    core_port_notify(owner->port, (struct worker_event){.kind = EXECUTOR_EXITED,
                                                        .id = process->id,
                                                        .size = container->oom_peak,
                                                        .failure = &cause});
    uv_close((uv_handle_t *)&process->doorbell, on_doorbell_closed);
}

static void on_exited(struct executor_process *process)
{
    kill_command(process);
    process->report_by = deadline_in(KILLING_TIMEOUT);

    /*
     * A fault that has hit the worker too is the GPU's, and not the task's. Under MPS it may well
     * be the task's, which must then fail, or it would go on to end every other worker.
     */
    struct executor_processes *owner = process->owner;
    if (!owner->device->has_mps)
        device_exit_if_broken(owner->device);
    read_reports(process);
}

static void on_orphan_timer(uv_timer_t *timer);

static void reap_children(struct executor_processes *processes)
{
    /* Orphans are killed at once, in case the worker turns out to be broken and exits. */
    containment_kill_orphans(&processes->containment);
    list_each(process, &processes->running, struct executor_process, entry)
        if (container_reap(&process->container))
            on_exited(process);

    bool has_orphans = !containment_kill_orphans(&processes->containment);
    list_each(process, &processes->running, struct executor_process, entry) {
        if (!process->container.has_exited)
            continue;
        bool is_gone = container_remove_cgroup(&process->container) && !has_orphans;
        if (is_gone || uv_hrtime() >= process->report_by)
            report_exit(process);
        else
            loop_set_timer(&processes->orphan_timer, on_orphan_timer,
                           deadline_in(ORPHAN_POLL_INTERVAL));
    }
}

static void on_orphan_timer(uv_timer_t *timer)
{
    reap_children(CONTAINER_OF(timer, struct executor_processes, orphan_timer));
}

static void on_sigchld(uv_signal_t *handle, int signal_number)
{
    (void)signal_number;
    reap_children(CONTAINER_OF(handle, struct executor_processes, sigchld));
}

/* ---- Starting ---- */

void executor_processes_init(struct executor_processes *processes)
{
    list_init(&processes->running);
    list_init(&processes->polled);
    processes->poller = (struct poller){.poll = poll_channels, .arm = arm_channels};
    loop_add_poller(processes->loop, &processes->poller);
    uv_timer_init(&processes->loop->uv, &processes->stop_timer);
    uv_timer_init(&processes->loop->uv, &processes->orphan_timer);
    must(uv_signal_init(&processes->loop->uv, &processes->sigchld) == 0);
    must(uv_signal_start(&processes->sigchld, on_sigchld, SIGCHLD) == 0);
    containment_init(&processes->containment, processes->log);
}

/* Returns the process's id, or -1. */
static pid_t spawn(const struct executor_processes *processes, const struct worker_action *start,
                   uint64_t threads, const struct channel *channel, struct error *err)
{
    pid_t pid = -1;
    struct invocation invocation = {0};
    if (invocation_for(&invocation, start, threads, processes->settings, processes->device, err)) {
        pid = child_process_spawn(&invocation, &channel->fds);
        if (pid < 0)
            error_set(err, TREADLE_SYSTEM, "cannot start %s: %s%s", invocation.argv.items[0],
                      uv_strerror(uv_translate_sys_error(errno)),
                      is_python(start->function) ? PYTHON_ADVICE : "");
    }
    invocation_free(&invocation);
    return pid;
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

static struct executor_process *create_process(struct executor_processes *processes,
                                               const struct worker_action *start, struct error *err)
{
    struct channel channel;
    if (!channel_create(&channel, err))
        return NULL;
    struct executor_cores cores = choose_cores(processes, start);
    pid_t pid = spawn(processes, start, cores.threads, &channel, err);
    if (pid < 0) {
        channel_close(&channel);
        return NULL;
    }

    struct executor_process *process = NEW(struct executor_process);
    *process = (struct executor_process){
        .owner = processes,
        .id = start->id,
        .is_shell = is_command(start->function),
        .is_python = is_python(start->function),
        .near_cpus = cores.near_cpus,
        .channel = channel,
    };
    if (cores.is_anywhere)
        sched_setaffinity(pid, sizeof(cpu_set_t), &processes->limits->allowed_cpus);
    if (process->is_shell)
        child_process_restore_file_limit(pid);
    container_open(&process->container, &processes->containment, start, pid);
    return process;
}

void executor_processes_start(struct executor_processes *processes,
                              const struct worker_action *start)
{
    struct error err;
    struct executor_process *process = create_process(processes, start, &err);
    if (!process) {
        core_port_notify(
            processes->port,
            (struct worker_event){.kind = EXECUTOR_EXITED, .id = start->id, .failure = &err});
        return;
    }

    watch_channel(process);
    list_push_back(&processes->running, &process->entry);
    must(map_put(&processes->by_id, process->id, process));
    log_debug(processes->log, "process %d is an executor", process->container.pid);
    core_port_notify(processes->port,
                     (struct worker_event){.kind = EXECUTOR_STARTED,
                                           .id = process->id,
                                           .claims = channel_claims(&process->channel)});
}
