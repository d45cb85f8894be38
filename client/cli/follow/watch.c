/*
 * A loop polls the scheduler for changes to the job. In each round it also acts on signals, whose
 * handler only sets flags, passes on the job's output if that is wanted, and checks for a stall.
 */
#include "client/cli/follow/watch.h"

#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "client/cli/follow/follower.h"
#include "client/cli/follow/poll_delay.h"
#include "client/cli/follow/progress.h"
#include "client/cli/jobs/job_check.h"
#include "client/cli/jobs/job_json.h"
#include "client/cli/jobs/job_text.h"
#include "client/cli/jobs/job_view.h"
#include "client/cli/ui/console.h"
#include "client/cli/ui/print.h"
#include "client/lib/base/request.h"
#include "common/base/must.h"
#include "proto/messages/step_state.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>
#include <uv.h>

/* A job has stalled when no step has been running, and none has ended, for this long. */
#define STALL_TIME (2 * SECOND)

/* A private cluster takes its logs with it, so the ends of the failed steps' logs are printed. */
enum {
    PRINTED_LOG_LIMIT = 10,
    TAIL_LINES = 50,
};

struct stall_timer {
    uint64_t deadline;
    uint64_t ended_count; /* the job's, when the timer was started */
    bool is_explained;    /* the reason for the present stall has been printed */
};

struct watch {
    const struct cli *cli;
    struct watch_options options;
    FILE *stream; /* for the progress and the outcome */
    struct job_view view;
    struct progress progress;
    struct follower *follower; /* NULL unless the job's output is shown */
    struct stall_timer stall;
    bool is_catching_up; /* the view is reading what happened before the watch began */
    bool has_cancelled, is_draining;
};

/* ---- Signals ---- */

static volatile sig_atomic_t was_interrupted, was_terminated;

static void on_signal(int number)
{
    if (number == SIGTERM)
        was_terminated = true;
    else if (was_interrupted)
        _exit(EXIT_INTERRUPTED);
    else
        was_interrupted = true;
}

void watch_catch_interrupts(void)
{
    signal(SIGINT, on_signal);
    signal(SIGPIPE, SIG_IGN);
}

void watch_catch_termination(void)
{
    signal(SIGTERM, on_signal);
}

/* ---- Ending the job early ---- */

static void print_notice(struct watch *watch, const char *notice)
{
    progress_clear(&watch->progress);
    print_line(watch->stream, "%s", notice);
    fflush(watch->stream);
}

static bool cancel_job(struct watch *watch, const char *notice, struct error *err)
{
    print_notice(watch, notice);
    watch->has_cancelled = true;
    return job_summary_cancel(watch->view.client, &watch->view.summary, err);
}

/* Nothing waits for the answers. Their futures are freed when the client disconnects. */
static bool drain_workers(struct watch *watch, struct error *err)
{
    print_notice(watch, "Draining: the tasks that are running may finish, and no others start.");
    watch->is_draining = true;
    treadle_cluster *cluster = control_inspect(watch->view.client, err);
    if (!cluster)
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < cluster->worker_count; i++) {
        struct msg_drain drain = {.worker = cluster->workers[i]->name};
        ok = request_send(watch->view.client, MSG_drain, &drain, &drain.request, err) != NULL;
    }
    treadle_cluster_free(cluster);
    return ok;
}

static bool act_on_signals(struct watch *watch, struct error *err)
{
    if (was_terminated && !watch->is_draining) {
        if (!drain_workers(watch, err))
            return false;
    }
    if (was_interrupted && !watch->has_cancelled)
        return cancel_job(watch, "Cancelling; another Ctrl-C leaves at once.", err);
    return true;
}

/* ---- Stalls ---- */

static void restart_stall_timer(struct watch *watch)
{
    watch->stall.deadline = uv_hrtime() + STALL_TIME;
    watch->stall.ended_count = watch->view.summary.ended_count;
}

static const struct step_view *first_waiting_step(const struct job_view *view)
{
    vec_each(step, &view->steps)
        if (step->state == STEP_WAITING)
            return step;
    return NULL;
}

/* A step comes after the steps that it needs, so the first that waits is holding up the rest. */
static bool explain_stall(struct watch *watch, struct error *err)
{
    const struct step_view *step = first_waiting_step(&watch->view);
    if (!step)
        return true;
    char *sentence = job_view_explain(&watch->view, step, err);
    if (!sentence)
        return false;
    progress_clear(&watch->progress);
    print_line(watch->stream, "%s: %s", step->name, sentence);
    free(sentence);
    return true;
}

/* Workers may have left a private cluster since the job began, or may never have joined it. */
static bool cancel_if_hopeless(struct watch *watch, struct error *err)
{
    treadle_cluster *cluster = control_inspect(watch->view.client, err);
    if (!cluster)
        return false;
    size_t worker_count = cluster->worker_count;
    treadle_cluster_free(cluster);
    if (worker_count == 0)
        return cancel_job(watch, "Every worker has left, so the rest is cancelled.", err);

    const struct step_view *step = first_waiting_step(&watch->view);
    if (!step || uv_hrtime() < watch->options.join_deadline)
        return true;
    if (job_check_step(watch->view.client, watch->options.job, step, err))
        return true;
    if (err->status != TREADLE_INVALID)
        return false;
    char *notice = must_format("The rest is cancelled: %s.", err->message);
    bool ok = cancel_job(watch, notice, err);
    free(notice);
    return ok;
}

/* Cancels a job that can never go on, or else explains the stall if it has not yet done so. */
static bool on_stall(struct watch *watch, struct error *err)
{
    if (watch->options.is_private && !cancel_if_hopeless(watch, err))
        return false;
    if (watch->has_cancelled)
        return true;
    if (!watch->stall.is_explained && !explain_stall(watch, err))
        return false;
    watch->stall.is_explained = true;
    restart_stall_timer(watch);
    return true;
}

static bool check_for_stall(struct watch *watch, struct error *err)
{
    const struct job_summary *job = &watch->view.summary;
    bool is_moving = job->counts[STEP_RUNNING] > 0 || job->ended_count != watch->stall.ended_count;
    if (is_moving) {
        watch->stall.is_explained = false;
        restart_stall_timer(watch);
        return true;
    }
    if (uv_hrtime() < watch->stall.deadline)
        return true;
    return on_stall(watch, err);
}

/* ---- The loop ---- */

static bool on_step_changed(void *context, const struct step_view *step, enum step_state old_state,
                            struct error *err)
{
    (void)err;
    struct watch *watch = context;
    if (!step_state_has_ended(step->state) || step->state == old_state)
        return true;
    if (watch->follower)
        follower_on_step_ended(watch->follower, step);
    bool hides_successes = watch->is_catching_up || watch->options.shows_output;
    if (step->state != STEP_SUCCEEDED || !hides_successes)
        progress_on_step_ended(&watch->progress, step);
    fflush(stdout);
    return true;
}

/* Output that cannot be written is not worth computing, so a write error cancels the job. */
static bool pass_on_output(struct watch *watch, bool *has_read, struct error *err)
{
    if (!follower_read(watch->follower, has_read, err))
        return false;
    if (follower_is_stdout_unwritable(watch->follower) && !watch->has_cancelled)
        return cancel_job(watch, "Cancelling, since the output cannot be written.", err);
    return true;
}

static bool poll_until_ended(struct watch *watch, struct error *err)
{
    const struct job_summary *job = &watch->view.summary;
    uint64_t started_at = uv_hrtime();
    for (;;) {
        if (!act_on_signals(watch, err) ||
            !job_view_refresh(&watch->view, on_step_changed, watch, err))
            return false;
        watch->is_catching_up = false;

        /* The output is complete only if a read finds nothing after the job was seen to end. */
        bool had_ended = job_summary_has_ended(job), has_read = false;
        if (watch->follower && !pass_on_output(watch, &has_read, err))
            return false;
        if (has_read)
            continue;
        if (had_ended)
            return true;

        if (uv_hrtime() >= watch->options.deadline)
            return fail(err, TREADLE_TIMEOUT, "the time is up, with %s", job_text_counts(job).text);
        if (!check_for_stall(watch, err))
            return false;
        if (watch->follower) {
            follower_wait(watch->follower, poll_delay_next(started_at));
        } else {
            progress_show(&watch->progress, job);
            poll_delay_sleep(started_at);
        }
    }
}

/* ---- The outcome ---- */

static bool print_logs_of_failures(const struct watch *watch, struct error *err)
{
    size_t count = 0;
    vec_each(step, &watch->view.steps) {
        if (step->state != STEP_FAILED || step->log_size == 0)
            continue;
        if (count == PRINTED_LOG_LIMIT)
            break;
        count++;
        print_line(watch->stream, "The last output of %s:", step->name);
        if (!job_text_print_log_tail(watch->stream, &watch->view, step, TAIL_LINES, err))
            return false;
    }
    return true;
}

/* Prints the outcome of a job that has ended, and returns the exit code. */
static int report_outcome(const struct watch *watch)
{
    const struct job_summary *job = &watch->view.summary;
    struct error err;
    bool would_lose_logs = watch->options.is_private && !watch->options.shows_output;
    if (would_lose_logs && !print_logs_of_failures(watch, &err))
        return cli_error_report(&err);
    if (watch->cli->wants_json)
        print_json(job_json_of_view(&watch->view, NULL));
    job_text_print_summary(watch->stream, job);

    if (job_summary_has_succeeded(job))
        return EXIT_SUCCESS;
    return was_interrupted ? EXIT_INTERRUPTED : EXIT_FAILED;
}

static void suggest_command(const struct watch *watch, const char *subcommand, const char *purpose)
{
    struct suggestion suggestion = {
        .subcommand = subcommand, .job = watch->view.summary.id, .purpose = purpose};
    job_text_print_suggestion(watch->stream, watch->cli, suggestion);
}

static void suggest_next_commands(const struct watch *watch)
{
    const struct job_summary *job = &watch->view.summary;
    if (!job_summary_has_ended(job)) {
        suggest_command(watch, "wait", "it has not been cancelled");
        return;
    }
    if (job->counts[STEP_FAILED] > 0)
        suggest_command(watch, "explain", "why, with the output");
    if (!job_summary_has_succeeded(job))
        suggest_command(watch, "rerun", "run again what has not succeeded");
}

/* Polls until the job ends, prints the outcome and any errors, and returns the exit code. */
static int run_watch(struct watch *watch)
{
    struct error err, output_err;
    bool has_ended = poll_until_ended(watch, &err);
    bool is_output_ok = true;
    if (watch->follower)
        is_output_ok = follower_finish(watch->follower, &output_err);
    watch->follower = NULL;
    progress_clear(&watch->progress);

    int exit_code = has_ended ? report_outcome(watch) : cli_error_report(&err);
    if (!watch->options.is_private)
        suggest_next_commands(watch);
    if (!is_output_ok) {
        int output_exit_code = cli_error_report(&output_err);
        if (exit_code == EXIT_SUCCESS)
            exit_code = output_exit_code;
    }
    return exit_code;
}

int watch_job(const struct cli *cli, const struct job_summary *job, struct watch_options options)
{
    bool is_stdout_taken = cli->wants_json || options.shows_output;
    FILE *stream = is_stdout_taken ? stderr : stdout;
    uint64_t succeeded_before = min_u64(options.succeeded_before, job->counts[STEP_SUCCEEDED]);
    struct watch watch = {
        .cli = cli,
        .options = options,
        .stream = stream,
        .view = {.client = cli->client, .summary = *job},
        .progress = progress_start(stream, job, succeeded_before),
        .is_catching_up = options.is_rerun || !options.is_owner,
    };
    restart_stall_timer(&watch);
    if (options.is_owner) {
        uint64_t count = job->step_count - succeeded_before;
        print_line(stream, "%s: %" PRIu64 " task%s to run", job_text_title(job).text, count,
                   plural(count));
    }
    if (options.shows_output)
        watch.follower = follower_create(&watch.view, cli->command != NULL, &was_interrupted);

    int exit_code = run_watch(&watch);
    job_view_free(&watch.view);

    /*
     * main() fails if standard output has had an error, which is right for a full disk. But a
     * reader of the progress that has left must not change the exit code.
     */
    fflush(stream);
    if (console_reader_has_left(fileno(stream)))
        clearerr(stream);
    if (was_terminated && exit_code != EXIT_SUCCESS)
        return EXIT_TERMINATED;
    return exit_code;
}
