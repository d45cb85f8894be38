#include "client/cli/progress.h"

#include "client/cli/report.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <uv.h>

#define BAR_INTERVAL (100 * MILLISECOND)
#define LINE_INTERVAL (5 * SECOND)

enum {
    SMALL_JOB = 1000, /* up to so many steps, each gets a plain line */
    FAILURE_LIMIT = 20,
    BAR_WIDTH = 20,
    USUAL_COLUMNS = 80,
};

struct progress progress_start(FILE *stream, const struct job_summary *job, uint64_t kept)
{
    return (struct progress){.stream = stream,
                             .is_terminal = is_terminal(stream),
                             .lists_successes = !is_terminal(stream) && job->total <= SMALL_JOB,
                             .kept = kept,
                             .shown_at = uv_hrtime()};
}

void progress_clear(struct progress *progress)
{
    if (progress->has_bar)
        fputs("\r\033[K", progress->stream);
    progress->has_bar = false;
    fflush(progress->stream);
}

void progress_on_step_ended(struct progress *progress, const struct step *step)
{
    bool has_failed = step->state == STEP_FAILED;
    progress->failures += has_failed;
    bool has_run = has_failed || step->state == STEP_SUCCEEDED;
    if (progress->lists_successes ? has_run : has_failed && progress->failures <= FAILURE_LIMIT) {
        progress_clear(progress);
        print_step(progress->stream, step);
    }
}

/* "7/20  12 s left; 6 succeeded, 1 failed, 11 waiting, 2 running" */
static struct phrase describe(const struct progress *progress, const struct job_summary *job)
{
    char left[48] = "";
    uint64_t finished = job->counts[STEP_SUCCEEDED] + job->counts[STEP_FAILED];
    if (finished > progress->kept && !job_has_ended(job)) {
        uint64_t time = job->elapsed / (finished - progress->kept) * (job->total - job->ended);
        snprintf(left, sizeof left, "%s left; ", format_duration(round_up(time, SECOND)).text);
    }
    struct phrase line;
    snprintf(line.text, sizeof line.text, "%" PRIu64 "/%" PRIu64 "  %s%s", job->ended, job->total,
             left, job_counts(job).text);
    return line;
}

/* A bar that wrapped could not be redrawn, so it is cut to fit. */
static void draw_bar(struct progress *progress, const struct job_summary *job)
{
    struct winsize window = {0};
    ioctl(fileno(progress->stream), TIOCGWINSZ, &window);
    char bar[BAR_WIDTH], line[sizeof(struct phrase) + BAR_WIDTH + 4];
    memset(bar, '-', sizeof bar);
    memset(bar, '#', BAR_WIDTH * job->ended / max_u64(job->total, 1));
    snprintf(line, sizeof line, "[%.*s] %s", BAR_WIDTH, bar, describe(progress, job).text);
    fprintf(progress->stream, "\r%.*s\033[K", (window.ws_col ? window.ws_col : USUAL_COLUMNS) - 1,
            line);
    progress->has_bar = true;
}

void progress_show(struct progress *progress, const struct job_summary *job)
{
    uint64_t now = uv_hrtime(), age = now - progress->shown_at;
    if (progress->is_terminal && (!progress->has_bar || age >= BAR_INTERVAL)) {
        draw_bar(progress, job);
        progress->shown_at = now;
    } else if (!progress->is_terminal && age >= LINE_INTERVAL &&
               job->ended != progress->ended_when_shown) {
        print_line(progress->stream, "%s", describe(progress, job).text);
        progress->shown_at = now;
        progress->ended_when_shown = job->ended;
    }
    fflush(progress->stream);
}
