#include "client/cli/watch.h"

#include "client/cli/follower.h"
#include "client/cli/progress.h"
#include "client/cli/report.h"
#include "client/lib/client.h"

#include <inttypes.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

#define SHORTEST_PAUSE (2 * MILLISECOND)
#define LONGEST_PAUSE (200 * MILLISECOND)

/* After so long with nothing running and nothing ending, the user is told why. */
#define STALL_TIME (2 * SECOND)

enum {
    FAILURE_LIMIT = 10, /* whose output a private cluster shows before it goes */
    TAIL_LINES = 50,
};

struct watch {
    const struct cli *cli;
    struct watch_options options;
    struct job_view view;
    struct progress progress;
    struct follower follower; /* if it shows the output */
    bool is_quiet;            /* about successes, while it reads what came before it began */
    bool has_cancelled, is_draining;
    uint64_t check_at, ended_at_check;
    bool has_explained_stall;
};

/* ---- Signals and time ---- */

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

void catch_interrupts(void)
{
    signal(SIGINT, on_signal);
    signal(SIGPIPE, SIG_IGN);
}

void catch_termination(void)
{
    signal(SIGTERM, on_signal);
}

struct pace pace_start(void)
{
    return (struct pace){uv_hrtime()};
}

/* So the end of a wait is seen at most 2% late. */
static uint64_t next_pause(struct pace pace)
{
    return min_u64(max_u64((uv_hrtime() - pace.started_at) / 50, SHORTEST_PAUSE), LONGEST_PAUSE);
}

void pace_pause(struct pace pace)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)next_pause(pace)}, NULL);
}

/* ---- While it runs ---- */

static bool on_step(void *context, struct step *step, enum step_state was, struct error *err)
{
    (void)err;
    struct watch *watch = context;
    bool shows_output = watch->options.shows_output;
    if (step->state < STEP_SUCCEEDED || step->state == was)
        return true;
    if (shows_output)
        follower_on_step_ended(&watch->follower, step);
    if (step->state != STEP_SUCCEEDED || !(watch->is_quiet || shows_output))
        progress_on_step_ended(&watch->progress, step);
    fflush(stdout);
    return true;
}

static void tell(struct watch *watch, const char *notice)
{
    progress_clear(&watch->progress);
    print_line(watch->progress.stream, "%s", notice);
    fflush(watch->progress.stream);
}

/* It does not wait for the answers, which last as long as the client. */
static bool drain_workers(struct watch *watch, struct error *err)
{
    tell(watch, "Draining: the tasks that are running may finish, and no others start.");
    watch->is_draining = true;
    treadle_cluster *cluster = NULL;
    bool ok = succeeded(treadle_inspect(watch->view.client, 0, REQUEST_TIMEOUT_MS, &cluster), err);
    for (size_t i = 0; ok && i < cluster->worker_count; i++) {
        struct msg_drain message = {.worker = cluster->workers[i]->name};
        ok = future_request(watch->view.client, MSG_drain, &message, &message.request, err);
    }
    treadle_cluster_free(cluster);
    return ok;
}

static bool cancel(struct watch *watch, const char *notice, struct error *err)
{
    tell(watch, notice);
    watch->has_cancelled = true;
    return job_cancel(watch->view.client, &watch->view.summary, err);
}

static bool count_workers(const struct watch *watch, size_t *count, struct error *err)
{
    treadle_cluster *cluster;
    if (!succeeded(treadle_inspect(watch->view.client, 0, REQUEST_TIMEOUT_MS, &cluster), err))
        return false;
    *count = cluster->worker_count;
    treadle_cluster_free(cluster);
    return true;
}

/* Steps come after those that they need, so the first that waits is the one that is held up. */
static bool explain_stall(struct watch *watch, struct error *err)
{
    vec_each(step, &watch->view.steps) {
        if (step->state != STEP_WAITING)
            continue;
        char *sentence = view_explain(&watch->view, step, err);
        if (!sentence)
            return false;
        progress_clear(&watch->progress);
        print_line(watch->progress.stream, "%s: %s", step->name, sentence);
        free(sentence);
        break;
    }
    watch->has_explained_stall = true;
    return true;
}

static bool check_for_stall(struct watch *watch, struct error *err)
{
    const struct job_summary *job = &watch->view.summary;
    if (job->counts[STEP_RUNNING] > 0 || job->ended != watch->ended_at_check) {
        watch->has_explained_stall = false;
    } else if (uv_hrtime() < watch->check_at) {
        return true;
    } else {
        size_t workers = 1;
        if (watch->options.is_private && !count_workers(watch, &workers, err))
            return false;
        if (workers == 0)
            return cancel(watch, "Every worker has left, so the rest is cancelled.", err);
        if (!watch->has_explained_stall && !explain_stall(watch, err))
            return false;
    }
    watch->ended_at_check = job->ended;
    watch->check_at = uv_hrtime() + STALL_TIME;
    return true;
}

/* Sets `*has_read` if there may be more. What cannot be written is not worth computing. */
static bool pass_on_output(struct watch *watch, bool *has_read, struct error *err)
{
    if (!follower_read(&watch->follower, has_read, err))
        return false;
    return !follower_is_refused(&watch->follower) || watch->has_cancelled ||
           cancel(watch, "Cancelling, since the output cannot be written.", err);
}

static bool follow(struct watch *watch, struct error *err)
{
    const struct job_summary *job = &watch->view.summary;
    bool shows_output = watch->options.shows_output;
    for (struct pace pace = pace_start();;) {
        if (was_terminated && !watch->is_draining && !drain_workers(watch, err))
            return false;
        if (was_interrupted && !watch->has_cancelled &&
            !cancel(watch, "Cancelling; another Ctrl-C leaves at once.", err))
            return false;
        if (!view_refresh(&watch->view, on_step, watch, err))
            return false;
        watch->is_quiet = false;
        bool had_ended = job_has_ended(job), has_read = false;
        if (shows_output && !pass_on_output(watch, &has_read, err))
            return false;
        if (has_read)
            continue;
        if (had_ended)
            return true;
        if (uv_hrtime() >= watch->options.deadline)
            return fail(err, TREADLE_TIMEOUT, "the time is up, with %s", job_counts(job).text);
        if (!check_for_stall(watch, err))
            return false;
        if (shows_output) {
            follower_pause(&watch->follower, next_pause(pace));
        } else {
            progress_show(&watch->progress, job);
            pace_pause(pace);
        }
    }
}

/* ---- Afterwards ---- */

static bool print_failures(const struct watch *watch, struct error *err)
{
    FILE *stream = watch->progress.stream;
    size_t count = 0;
    vec_each(step, &watch->view.steps) {
        if (step->state != STEP_FAILED || step->log_size == 0 || count++ >= FAILURE_LIMIT)
            continue;
        print_line(stream, "The last output of %s:", step->name);
        if (!print_log_tail(stream, &watch->view, step, TAIL_LINES, err))
            return false;
    }
    return true;
}

static void suggest_next(const struct watch *watch)
{
    FILE *stream = watch->progress.stream;
    const struct job_summary *job = &watch->view.summary;
    if (!job_has_ended(job)) {
        print_suggestion(stream, watch->cli, "wait", job->id, NULL, "it has not been cancelled");
        return;
    }
    if (job->counts[STEP_FAILED] > 0)
        print_suggestion(stream, watch->cli, "explain", job->id, NULL, "why, with the output");
    if (!job_has_succeeded(job))
        print_suggestion(stream, watch->cli, "rerun", job->id, NULL,
                         "run again what has not succeeded");
}

static bool report(const struct watch *watch, struct error *err)
{
    if (watch->options.is_private && !watch->options.shows_output && !print_failures(watch, err))
        return false;
    if (watch->cli->wants_json)
        print_json(view_to_json(&watch->view, NULL));
    print_job(watch->progress.stream, &watch->view.summary);
    return true;
}

static int exit_code_of(const struct job_summary *job)
{
    if (job_has_succeeded(job))
        return EXIT_SUCCESS;
    return was_interrupted ? EXIT_INTERRUPTED : EXIT_FAILED;
}

int watch_job(const struct cli *cli, const struct job_summary *job, struct watch_options options)
{
    FILE *stream = cli->wants_json || options.shows_output ? stderr : stdout;
    uint64_t kept = min_u64(options.succeeded_before, job->counts[STEP_SUCCEEDED]);
    struct watch watch = {
        .cli = cli,
        .options = options,
        .view = {cli->client, *job},
        .progress = progress_start(stream, job, kept),
        .is_quiet = options.is_rerun || !options.is_owner,
        .check_at = uv_hrtime() + STALL_TIME,
        .ended_at_check = job->ended,
    };
    if (options.is_owner)
        print_line(stream, "%s: %" PRIu64 " task%s to run", job_title(job).text, job->total - kept,
                   plural(job->total - kept));

    if (options.shows_output)
        watch.follower = follower_start(&watch.view, cli->command != NULL, &was_interrupted);

    struct error err, flaw;
    bool ok = follow(&watch, &err);
    bool is_whole = !options.shows_output || follower_end(&watch.follower, &flaw);
    progress_clear(&watch.progress);
    int exit_code = ok && report(&watch, &err) ? exit_code_of(&watch.view.summary) : cli_fail(&err);
    if (!options.is_private)
        suggest_next(&watch);
    if (!is_whole) {
        int flaw_code = cli_fail(&flaw);
        exit_code = exit_code == EXIT_SUCCESS ? flaw_code : exit_code;
    }
    /* That nobody is reading the progress any more does not change the outcome. A full disk does.
     */
    fflush(stream);
    if (reader_has_left(fileno(stream)))
        clearerr(stream);
    view_free(&watch.view);
    return was_terminated && exit_code != EXIT_SUCCESS ? EXIT_TERMINATED : exit_code;
}
