#include "proto/codec/code.h"
#include "worker/driver/daemon.h"
#include "worker/driver/invocation.h"
#include "worker/ipc/channel.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define PYTHON_ADVICE "; the worker's setting 'python' names another interpreter"

struct child {
    struct daemon *daemon;
    struct list entry;
    uint64_t id;
    bool is_shell, is_python;
    uv_process_t process;
    struct channel channel;
    uv_poll_t bell;
    struct poller poller;
    struct bytes inbox;
    struct error fault; /* if it has been killed for what it said */
};

/* With its process group, so that nothing that a task started is left behind. */
static void kill_group(const struct child *child)
{
    kill(-child->process.pid, SIGKILL);
    int command = channel_claims(&child->channel)->process_group;
    if (child->is_shell && command > 1)
        kill(-command, SIGKILL);
}

void child_kill(struct daemon *daemon, uint64_t id)
{
    list_each(child, &daemon->children, struct child, entry)
        if (child->id == id)
            kill_group(child);
}

/* ---- Talking ---- */

static bool read_reports(struct child *child)
{
    if (!channel_read(&child->channel, REPORT_PIPE, &child->inbox))
        return false;
    if (child->fault.status) {
        bytes_clear(&child->inbox);
        return true;
    }

    struct worker_event event = {
        .kind = EXECUTOR_SENT, .id = child->id, .messages = whole_messages(&child->inbox)};
    struct error *fault = &child->fault;
    if (!tell_core(child->daemon, event, fault) ||
        (child->inbox.size - event.messages.size > RING_SIZE &&
         !fail(fault, TREADLE_PROTOCOL, "a report has no end"))) {
        error_add_context(fault, "the task has corrupted its executor");
        fault->status = TREADLE_FAILED;
        kill_group(child);
    }
    bytes_consume(&child->inbox, event.messages.size);
    return true;
}

static bool poll_child(struct poller *poller)
{
    struct child *child = CONTAINER_OF(poller, struct child, poller);
    channel_disarm(&child->channel);
    return read_reports(child);
}

static bool arm_child(struct poller *poller)
{
    return channel_arm(&CONTAINER_OF(poller, struct child, poller)->channel, 1U << REPORT_PIPE);
}

static void on_bell(uv_poll_t *bell, int status, int events)
{
    (void)status, (void)events;
    channel_silence_bell(&CONTAINER_OF(bell, struct child, bell)->channel);
}

void children_flush(struct daemon *daemon)
{
    list_each(child, &daemon->children, struct child, entry) {
        struct executor_outboxes *outboxes = worker_executor_outboxes(daemon->core, child->id);
        if (channel_write(&child->channel, CONTROL_PIPE, &outboxes->control))
            channel_write(&child->channel, WORK_PIPE, &outboxes->work);
    }
}

/* ---- Ending ---- */

static void on_process_closed(uv_handle_t *handle)
{
    struct child *child = CONTAINER_OF(handle, struct child, process);
    channel_close(&child->channel);
    bytes_free(&child->inbox);
    free(child);
}

static void on_bell_closed(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(handle, struct child, bell)->process, on_process_closed);
}

static void report_exit(struct daemon *daemon, uint64_t id, const struct error *cause)
{
    tell_core(daemon, (struct worker_event){.kind = EXECUTOR_EXITED, .id = id, .failure = cause},
              NULL);
}

static void on_exit_of(uv_process_t *process, int64_t code, int signal_number)
{
    struct child *child = CONTAINER_OF(process, struct child, process);
    kill_group(child);
    read_reports(child);

    struct error cause = child->fault;
    struct error exit;
    describe_exit(&exit, (int)code, signal_number);
    if (child->is_python && code == NO_PACKAGE_STATUS)
        error_set(&cause, TREADLE_FAILED,
                  "its Python cannot import treadle, as the worker's log shows" PYTHON_ADVICE);
    if (!cause.status)
        error_set(&cause, exit.status, "its executor %s%s", signal_number ? "was " : "",
                  exit.message);
    bool is_orderly = child->daemon->is_stopping || (code == 0 && signal_number == 0);
    log_at(&child->daemon->log, is_orderly ? LOG_DEBUG : LOG_WARNING, "process %d has ended: %s",
           process->pid, cause.message);

    list_remove(&child->entry);
    list_remove(&child->poller.node);
    report_exit(child->daemon, child->id, &cause);
    uv_close((uv_handle_t *)&child->bell, on_bell_closed);
}

static void kill_all(uv_timer_t *timer)
{
    list_each(child, &CONTAINER_OF(timer, struct daemon, timer)->children, struct child, entry)
        kill_group(child);
}

void children_stop(struct daemon *daemon)
{
    list_each(child, &daemon->children, struct child, entry)
        kill(-child->process.pid, child->is_shell ? SIGHUP : SIGKILL);
    timer_set(&daemon->timer, kill_all, deadline_in(STOP_TIMEOUT));
    while (!list_is_empty(&daemon->children))
        uv_run(&daemon->loop.uv, UV_RUN_ONCE);
}

/* ---- Starting ---- */

static bool spawn(struct child *child, struct invocation *invocation, struct error *err)
{
    const struct channel_fds *fds = &child->channel.fds;
    uv_stdio_container_t stdio[] = {
        {.flags = UV_IGNORE},
        {UV_INHERIT_FD, {.fd = STDOUT_FILENO}},
        {UV_INHERIT_FD, {.fd = STDERR_FILENO}},
        [FIRST_CHANNEL_FD] = {UV_INHERIT_FD, {.fd = fds->memory}},
        {UV_INHERIT_FD, {.fd = fds->bells[0]}},
        {UV_INHERIT_FD, {.fd = fds->bells[1]}},
    };
    uv_process_options_t options = {
        .exit_cb = on_exit_of,
        .file = invocation->argv.items[0],
        .args = invocation->argv.items,
        .env = invocation->environment.items,
        .flags = UV_PROCESS_DETACHED, /* in a group of its own, out of reach of a Ctrl-C */
        .stdio = stdio,
        .stdio_count = COUNT_OF(stdio),
    };
    int code = uv_spawn(&child->daemon->loop.uv, &child->process, &options);
    return code == 0 || fail(err, TREADLE_SYSTEM, "cannot start %s: %s%s", options.file,
                             uv_strerror(code), child->is_python ? PYTHON_ADVICE : "");
}

/* Programs that use select(), or close every possible descriptor, cannot bear the worker's. */
static void restore_file_limit(const struct child *child)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = min_u64(files.rlim_cur, daemon_usual_file_limit());
    prlimit(child->process.pid, RLIMIT_NOFILE, &files, NULL);
}

void child_start(struct daemon *daemon, uint64_t id, const struct msg_function *runtime)
{
    struct invocation invocation = {0};
    struct channel channel;
    struct error err;
    if (!invocation_for(&invocation, runtime, daemon->settings, daemon->device, &err) ||
        !channel_create(&channel, &err)) {
        invocation_free(&invocation);
        report_exit(daemon, id, &err);
        return;
    }
    struct child *child = NEW(struct child);
    *child = (struct child){.daemon = daemon,
                            .id = id,
                            .is_shell = is_command(runtime),
                            .is_python = is_python(runtime),
                            .channel = channel};
    bool has_started = spawn(child, &invocation, &err);
    invocation_free(&invocation);
    if (!has_started) {
        uv_close((uv_handle_t *)&child->process, on_process_closed);
        report_exit(daemon, id, &err);
        return;
    }

    if (child->is_shell)
        restore_file_limit(child);
    must(uv_poll_init(&daemon->loop.uv, &child->bell, channel_bell(&channel)) == 0);
    uv_poll_start(&child->bell, UV_READABLE, on_bell);
    child->poller = (struct poller){.poll = poll_child, .arm = arm_child};
    loop_add_poller(&daemon->loop, &child->poller);
    list_push_back(&daemon->children, &child->entry);
    log_debug(&daemon->log, "process %d is an executor", child->process.pid);
    tell_core(daemon,
              (struct worker_event){
                  .kind = EXECUTOR_STARTED, .id = id, .claims = channel_claims(&channel)},
              NULL);
}
