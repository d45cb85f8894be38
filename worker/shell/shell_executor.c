/*
 * The shell executor's main loop. Each turn handles the worker's messages, advances the command,
 * sends the reports, and then polls the channel, the signals and the command's output together.
 * Nothing in a turn blocks on the worker, so a command can be stopped even if the worker hangs.
 */
#include "worker/shell/shell_executor.h"

#include "common/base/map.h"
#include "common/base/must.h"
#include "proto/codec/code.h"
#include "proto/codec/definition.h"
#include "proto/codec/extent.h"
#include "worker/ipc/channel.h"
#include "worker/shell/shell_command.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>
#include <uv.h>

struct shell_executor {
    struct channel channel;
    struct bytes control_inbox, work_inbox, reports;
    size_t work_taken; /* bytes at the front of `work_inbox` that have been handled */
    struct decoder decoder;
    int signal_fd;
    bool is_retiring; /* the executor exits once its command has ended and has been reported */
    bool got_sighup;  /* the executor exits once its command has been stopped */

    struct worker_identity worker;
    struct code_table codes;   /* each is an encoded `context` message */
    struct bytes partial_code; /* the pieces so far of the code that is arriving */
    struct map functions;      /* struct definition, by id */

    struct shell_command command;
};

/* ---- Control messages ---- */

static bool on_code(struct shell_executor *shell, const struct msg_code *piece, struct error *err)
{
    struct code *whole;
    if (!code_receive(&shell->codes, &shell->partial_code, piece, &whole, err))
        return false;

    /* The worker sends each code only once, so the executor counts as a user for good. */
    if (whole)
        code_retain(whole);
    return true;
}

static bool on_function(struct shell_executor *shell, const struct msg_function *message,
                        struct error *err)
{
    struct definition *function = NEW(struct definition);
    must(map_put(&shell->functions, message->id, function));
    return definition_init(function, &shell->codes, message, err);
}

static void on_forget_function(struct shell_executor *shell, uint64_t id)
{
    struct definition *function = map_remove(&shell->functions, id);
    if (!function)
        return;
    definition_free(function);
    free(function);
}

static bool on_control_message(void *context, const struct message *message, struct error *err)
{
    struct shell_executor *shell = context;
    switch (message->type) {
    case MSG_start_executor:
        shell->worker.name = must_copy_text(message->start_executor.worker);
        shell->worker.device = must_copy_text(message->start_executor.device);
        return true;
    case MSG_code:
        return on_code(shell, &message->code, err);
    case MSG_function:
        return on_function(shell, &message->function, err);
    case MSG_forget_function:
        on_forget_function(shell, message->forget_function.id);
        return true;
    case MSG_stop:
        if (message->stop.launch == shell->command.launch_id)
            shell_command_stop(&shell->command);
        return true;
    case MSG_piece_taken:
    case MSG_unfollowed:
    case MSG_repeat_pieces:
        feed_handle_message(&shell->command.capture.feed, message);
        return true;
    case MSG_retire:
        shell->is_retiring = true;
        return true;
    default:
        return message_unexpected(message, err);
    }
}

static bool handle_control_messages(struct shell_executor *shell, struct error *err)
{
    channel_read(&shell->channel, CONTROL_RING, &shell->control_inbox);
    struct span messages = channel_whole_messages(&shell->control_inbox);
    bool ok = message_each(&shell->decoder, messages, on_control_message, shell, err);
    bytes_consume(&shell->control_inbox, messages.size);
    return ok;
}

/* ---- Work messages ---- */

/* Returns the next message, which is valid until the next call, or nothing if none is complete. */
static struct span take_work_message(struct shell_executor *shell)
{
    /* Removing each message as it is taken would move a long queue again and again. */
    if (shell->work_taken >= shell->work_inbox.size / 2) {
        bytes_consume(&shell->work_inbox, shell->work_taken);
        shell->work_taken = 0;
    }
    channel_read(&shell->channel, WORK_RING, &shell->work_inbox);

    struct span message = bytes_span(&shell->work_inbox);
    if (shell->work_taken > 0)
        span_skip(&message, shell->work_taken);
    message.size = message_extent(message);
    shell->work_taken += message.size;
    return message;
}

static void on_run(struct shell_executor *shell, const struct msg_run *run)
{
    /* Only the claim guarantees that the launch's function still exists. */
    if (!shell_command_claim_next(&shell->command))
        return;
    const struct definition *function = map_get(&shell->functions, run->function);
    shell_command_start(&shell->command, bytes_span(&function->code->contents), run->args,
                        &shell->worker);
}

static bool on_work_message(void *context, const struct message *message, struct error *err)
{
    switch (message->type) {
    case MSG_run:
        on_run(context, &message->run);
        return true;
    case MSG_operand:
        return true; /* A command does not read its inputs, which only set the order of tasks. */
    default:
        return message_unexpected(message, err);
    }
}

/* ---- Waiting ---- */

/* SIGCHLD needs no handling here: it only has to wake the loop, which then reaps. */
static void read_signals(struct shell_executor *shell)
{
    struct signalfd_siginfo signals[2];
    ssize_t size = read(shell->signal_fd, signals, sizeof signals);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *signals; i++)
        if (signals[i].ssi_signo == SIGHUP)
            shell->got_sighup = true;
    if (shell->got_sighup)
        shell_command_stop(&shell->command);
}

/* Returns a timeout for poll(), and arms the channel unless the deadline has passed. */
static int prepare_to_sleep(struct shell_executor *shell, uint64_t deadline, unsigned rings_to_read)
{
    uint64_t now = uv_hrtime();
    if (deadline <= now || !channel_arm(&shell->channel, rings_to_read))
        return 0;
    if (deadline == NEVER)
        return -1;
    return (int)((deadline - now) / MILLISECOND) + 1;
}

/* Waits for an event or the deadline. Takes the signals and the output that have arrived. */
static void poll_until(struct shell_executor *shell, uint64_t deadline, unsigned rings_to_read)
{
    enum {
        DOORBELL,
        SIGNALS,
        FIRST_STREAM
    };
    struct capture *capture = &shell->command.capture;
    struct pollfd fds[] = {
        [DOORBELL] = {.fd = channel_doorbell_fd(&shell->channel), .events = POLLIN},
        [SIGNALS] = {.fd = shell->signal_fd, .events = POLLIN},
        [FIRST_STREAM + STREAM_STDOUT] = capture_pollfd(capture, STREAM_STDOUT),
        [FIRST_STREAM + STREAM_STDERR] = capture_pollfd(capture, STREAM_STDERR),
    };
    int timeout = prepare_to_sleep(shell, deadline, rings_to_read);
    poll(fds, COUNT_OF(fds), timeout);
    channel_disarm(&shell->channel);

    if (fds[DOORBELL].revents)
        channel_clear_doorbell(&shell->channel);
    if (fds[SIGNALS].revents)
        read_signals(shell);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        if (fds[FIRST_STREAM + stream].revents)
            capture_on_ready(capture, stream);
}

/* ---- The loop ---- */

static bool run_turn(struct shell_executor *shell, struct error *err)
{
    /*
     * A command starts only when all the reports on the previous one are in the ring. So if this
     * process dies, the worker can tell which command was running.
     */
    bool was_idle = shell_command_is_idle(&shell->command);
    bool can_take_work = was_idle && shell->reports.size == 0;
    struct span work = can_take_work ? take_work_message(shell) : (struct span){0};

    /* In this order, every control message that was sent before the work is handled before it. */
    if (!handle_control_messages(shell, err))
        return false;
    if (!shell->is_retiring && !message_each(&shell->decoder, work, on_work_message, shell, err))
        return false;

    uint64_t deadline = was_idle ? NEVER : shell_command_advance(&shell->command);
    if (shell->command.has_abandoned_processes)
        shell->is_retiring = true; /* The next command must not find them among its children. */

    size_t unsent_size = shell->reports.size;
    channel_write(&shell->channel, REPORT_RING, &shell->reports);

    bool has_progressed = work.size > 0 || shell->reports.size < unsent_size;
    bool can_retire = can_take_work && shell->is_retiring;
    if (has_progressed || can_retire)
        deadline = 0;
    unsigned rings_to_read = 1U << CONTROL_RING;
    if (can_take_work)
        rings_to_read |= 1U << WORK_RING;
    poll_until(shell, deadline, rings_to_read);
    return true;
}

static bool should_exit(const struct shell_executor *shell)
{
    if (!shell_command_is_idle(&shell->command))
        return false;
    return shell->got_sighup || (shell->is_retiring && shell->reports.size == 0);
}

/* ---- Starting ---- */

/* Blocks the signals that must not end this process. Returns those of them that the loop reads. */
static sigset_t block_signals(void)
{
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGHUP);
    sigaddset(&watched, SIGCHLD);

    /* Slurm sends SIGTERM to every process of a job, and it is for the worker to act on. */
    sigset_t blocked = watched;
    sigaddset(&blocked, SIGTERM);

    /* With these two blocked, a write to a command's output file merely fails. */
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    return watched;
}

static bool set_up_process(struct shell_executor *shell, const char *worker_pid, struct error *err)
{
    sigset_t watched = block_signals();

    /* UCX's sockets are not close-on-exec. Held open here, they would hide the worker's death. */
    closefrom(FIRST_CHANNEL_FD + CHANNEL_FD_COUNT);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* process_tree.h depends on this. */

    /* The parent is checked afterwards, in case the worker has died before this call. */
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    if (!*worker_pid || strtol(worker_pid, NULL, 10) != getppid())
        return fail(err, TREADLE_INVALID, "this program is for treadle-worker to start");

    if (!channel_inherit(&shell->channel, err))
        return false;
    shell->signal_fd = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
    if (shell->signal_fd < 0)
        return fail_errno(err, "cannot watch for signals");
    return true;
}

bool shell_executor_serve(const char *worker_pid, struct error *err)
{
    static struct shell_executor shell; /* It lasts until the process exits, and is never freed. */
    if (!set_up_process(&shell, worker_pid, err))
        return false;
    code_table_init(&shell.codes);
    shell_command_init(&shell.command, channel_claims(&shell.channel), &shell.reports);

    while (!should_exit(&shell))
        if (!run_turn(&shell, err))
            return false;
    return true;
}
