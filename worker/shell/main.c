/* treadle-shell WORKER-PID, with a channel on its descriptors from 3 on. SIGHUP ends it. */
#include "common/base/map.h"
#include "proto/codec/code.h"
#include "worker/ipc/channel.h"
#include "worker/shell/shell.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>
#include <uv.h>

/* With LOG_LIMIT, this bounds what a command can cost the worker and the scheduler. */
#define PRINT_INTERVAL (100 * MILLISECOND)

struct shell {
    struct channel channel;
    struct bytes control, work, reports;
    size_t work_done; /* bytes at its front */
    struct decoder decoder;
    int signals;
    bool is_retiring, is_terminated;

    struct place place;
    struct list codes;
    struct bytes partial_code;
    struct map functions; /* struct definition */

    uint64_t launch; /* the latest. Only lane 0 is used. */
    enum {
        STAGE_IDLE,
        STAGE_RUNNING,
        STAGE_DELIVERING /* its processes have gone */
    } stage;
    bool is_stopped;
    uint64_t started, print_at;
    struct family family;
    struct output output;
};

#define TELL_WORKER(shell, ...) must(ENCODE(&(shell)->reports, __VA_ARGS__))

/* ---- Control ---- */

static void forget_function(struct shell *shell, uint64_t id)
{
    struct definition *function = map_remove(&shell->functions, id);
    if (function)
        definition_free(function);
    free(function);
}

static bool obey(void *context, const struct message *message, struct error *err)
{
    struct shell *shell = context;
    struct code *code;
    struct definition *function;
    switch (message->type) {
    case MSG_start_executor:
        shell->place.worker = must_copy_text(message->start_executor.worker);
        shell->place.device = must_copy_text(message->start_executor.device);
        return true;
    case MSG_code:
        if (!code_receive(&shell->codes, &shell->partial_code, &message->code, &code, err))
            return false;
        if (code)
            code->users++; /* the worker will not send it again */
        return true;
    case MSG_function:
        function = NEW(struct definition);
        must(map_put(&shell->functions, message->function.id, function));
        return definition_init(function, &shell->codes, &message->function, err);
    case MSG_forget_function:
        forget_function(shell, message->forget_function.id);
        return true;
    case MSG_stop:
        shell->is_stopped |= message->stop.launch == shell->launch;
        return true;
    case MSG_piece_taken:
    case MSG_unfollowed:
    case MSG_repeat_pieces:
        feed_obey(&shell->output.feed, message);
        return true;
    case MSG_retire:
        shell->is_retiring = true;
        return true;
    default:
        return message_unexpected(message, err);
    }
}

static bool read_control(struct shell *shell, struct error *err)
{
    channel_read(&shell->channel, CONTROL_PIPE, &shell->control);
    struct span messages = whole_messages(&shell->control);
    bool ok = message_each(&shell->decoder, messages, obey, shell, err);
    bytes_consume(&shell->control, messages.size);
    return ok;
}

/* ---- Commands ---- */

/* A file that has failed is the first cause, since the command was stopped for it. */
static void finish(struct shell *shell, struct error failure)
{
    feed_report(&shell->output.feed, &shell->reports);
    tail_report(&shell->output.tail, shell->launch, &shell->reports);
    if (!failure.status && !output_is_delivered(&shell->output))
        error_set(&failure, TREADLE_FAILED, "it was stopped before all of its output was read");
    output_close(&shell->output, &failure);
    TELL_WORKER(shell, finished, .outcome = failure.status ? OUTCOME_FAILED : OUTCOME_DONE,
                .duration = uv_hrtime() - shell->started,
                .status = failure.status ? TREADLE_FAILED : TREADLE_OK, .message = failure.message);
    shell->stage = STAGE_IDLE;
}

static void start(struct shell *shell, const struct msg_run *run)
{
    struct claims *claims = channel_claims(&shell->channel);
    if (!claim_launch(claims, ++shell->launch, BY_EXECUTOR)) {
        TELL_WORKER(shell, finished, .outcome = OUTCOME_SKIPPED);
        return;
    }
    shell->started = uv_hrtime();
    shell->print_at = shell->started + PRINT_INTERVAL;
    shell->is_stopped = false;

    const struct definition *function = map_get(&shell->functions, run->function);
    struct recipe recipe;
    struct error err;
    if (recipe_read(&recipe, bytes_span(&function->code->contents), run->args, &shell->place,
                    environ, &err) &&
        spawn_command(&recipe, shell->launch, &shell->output, &claims->process_group, &err)) {
        shell->stage = STAGE_RUNNING;
        shell->family = family_of(claims->process_group);
        TELL_WORKER(shell, started, .attempt = shell->launch);
    } else {
        finish(shell, err);
    }
    recipe_free(&recipe);
}

/* This and the next two return when they are next due. */
static uint64_t tend_processes(struct shell *shell, uint64_t now)
{
    if (shell->is_stopped || shell->output.failure.status)
        family_stop(&shell->family, now);
    uint64_t due = family_tend(&shell->family, now);
    if (family_is_alive(&shell->family))
        return due;

    channel_claims(&shell->channel)->process_group = 0;
    shell->is_retiring |= shell->family.state == FAMILY_ABANDONED; /* to be rid of them */
    shell->stage = STAGE_DELIVERING;
    output_drain(&shell->output);
    if (shell->family.has_left_others)
        output_remark(&shell->output,
                      "treadle: the command left processes running, and they have been stopped\n");
    if (!shell->family.failure.status)
        feed_seal(&shell->output.feed);
    if (!output_is_delivered(&shell->output))
        TELL_WORKER(shell, exited, .launch = shell->launch);
    return now;
}

static uint64_t tend_tail(struct shell *shell, uint64_t now)
{
    if (shell->output.tail.text.size == 0 || shell->reports.size > 0)
        return NEVER;
    if (now < shell->print_at)
        return shell->print_at;
    tail_report(&shell->output.tail, shell->launch, &shell->reports);
    shell->print_at = now + PRINT_INTERVAL;
    return NEVER;
}

/* A command has not finished until its output has been delivered, so no success hides a gap. */
static uint64_t tend_command(struct shell *shell)
{
    uint64_t now = uv_hrtime();
    uint64_t due = shell->stage == STAGE_RUNNING ? tend_processes(shell, now) : NEVER;
    if (shell->stage == STAGE_DELIVERING &&
        (shell->is_stopped || output_is_delivered(&shell->output))) {
        finish(shell, shell->family.failure);
        return now;
    }
    due = min_u64(due, tend_tail(shell, now));
    feed_report(&shell->output.feed, &shell->reports);
    return due;
}

/* The next message, or nothing if not all of it has come. It lasts until the next call. */
static struct span next_work(struct shell *shell)
{
    if (shell->work_done >= shell->work.size / 2) {
        bytes_consume(&shell->work, shell->work_done);
        shell->work_done = 0;
    }
    channel_read(&shell->channel, WORK_PIPE, &shell->work);
    struct span rest = bytes_span(&shell->work);
    if (shell->work_done > 0)
        span_skip(&rest, shell->work_done);
    rest.size = message_extent(rest);
    shell->work_done += rest.size;
    return rest;
}

static bool on_work(void *context, const struct message *message, struct error *err)
{
    if (message->type == MSG_run)
        start(context, &message->run);
    return message->type == MSG_run || message->type == MSG_operand ||
           message_unexpected(message, err);
}

/* ---- The loop ---- */

static void read_signals(struct shell *shell)
{
    struct signalfd_siginfo signals[2];
    ssize_t size = read(shell->signals, signals, sizeof signals);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *signals; i++)
        shell->is_terminated |= signals[i].ssi_signo == SIGHUP;
    shell->is_stopped |= shell->is_terminated;
}

static void wait_until(struct shell *shell, uint64_t deadline, unsigned pipes)
{
    struct pollfd fds[] = {
        {channel_bell(&shell->channel), POLLIN},
        {shell->signals, POLLIN},
        output_interest(&shell->output, STREAM_STDOUT),
        output_interest(&shell->output, STREAM_STDERR),
    };
    uint64_t now = uv_hrtime();
    int timeout = -1;
    if (deadline <= now || !channel_arm(&shell->channel, pipes))
        timeout = 0;
    else if (deadline != NEVER)
        timeout = (int)((deadline - now) / MILLISECOND) + 1;
    poll(fds, COUNT_OF(fds), timeout);
    channel_disarm(&shell->channel);

    if (fds[0].revents)
        channel_silence_bell(&shell->channel);
    if (fds[1].revents)
        read_signals(shell);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        if (fds[2 + stream].revents)
            output_move(&shell->output, stream);
}

/* A command starts only once the worker can read all about the last, so a crash has one suspect. */
static bool turn(struct shell *shell, struct error *err)
{
    bool is_running = shell->stage != STAGE_IDLE;
    bool is_free = !is_running && shell->reports.size == 0;
    struct span work = is_free ? next_work(shell) : (struct span){0};
    if (!read_control(shell, err)) /* which has all that was sent before that work */
        return false;
    if (!shell->is_retiring && !message_each(&shell->decoder, work, on_work, shell, err))
        return false;

    uint64_t deadline = is_running ? tend_command(shell) : NEVER;
    size_t unsent = shell->reports.size;
    channel_write(&shell->channel, REPORT_PIPE, &shell->reports);
    bool has_advanced = work.size > 0 || shell->reports.size < unsent;
    wait_until(shell, has_advanced || (is_free && shell->is_retiring) ? 0 : deadline,
               1U << CONTROL_PIPE | (is_free ? 1U << WORK_PIPE : 0));
    return true;
}

static bool has_ended(const struct shell *shell)
{
    return shell->stage == STAGE_IDLE &&
           (shell->is_terminated || (shell->is_retiring && shell->reports.size == 0));
}

static bool adopt(struct shell *shell, int argc, char **argv, struct error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGCHLD);
    sigset_t blocked = signals;
    sigaddset(&blocked, SIGTERM); /* Slurm sends it to every process, and the worker then drains */
    sigaddset(&blocked, SIGPIPE); /* these two would end it where a write should only fail */
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_SETMASK, &blocked, NULL);

    closefrom(FIRST_CHANNEL_FD + CHANNEL_FD_COUNT); /* UCX's sockets are not close-on-exec */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    if (argc != 2 || strtol(argv[1], NULL, 10) != getppid())
        return fail(err, TREADLE_INVALID, "this program is for treadle-worker to start");
    if (!channel_inherit(&shell->channel, err))
        return false;
    shell->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return shell->signals >= 0 || fail_errno(err, "cannot watch for signals");
}

int main(int argc, char **argv)
{
    static struct shell shell;
    output_init(&shell.output);
    list_init(&shell.codes);
    struct error err;
    bool ok = adopt(&shell, argc, argv, &err);
    while (ok && !has_ended(&shell))
        ok = turn(&shell, &err);
    if (!ok)
        fprintf(stderr, "treadle-shell: %s\n", err.message);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
