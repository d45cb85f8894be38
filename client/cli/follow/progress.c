/* The bar is a line without a newline, which is redrawn in place after a carriage return. */
#include "client/cli/follow/progress.h"

#include "client/cli/jobs/job_text.h"
#include "client/cli/ui/console.h"
#include "client/cli/ui/print.h"
#include "common/text/units.h"
#include "proto/messages/step_state.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <uv.h>

#define BAR_INTERVAL (100 * MILLISECOND)
#define LINE_INTERVAL (5 * SECOND)

#define CLEAR_REST_OF_LINE "\033[K"

enum {
    LISTED_STEP_LIMIT = 1000,  /* a job with more steps does not list its successes */
    LISTED_FAILURE_LIMIT = 20, /* when successes are not listed, only so many failures are */
    BAR_WIDTH = 20,
    DEFAULT_COLUMNS = 80,
};

struct progress progress_start(FILE *stream, const struct job_summary *job,
                               uint64_t succeeded_before)
{
    bool is_terminal = console_is_terminal(stream);
    return (struct progress){
        .stream = stream,
        .is_terminal = is_terminal,
        .lists_successes = !is_terminal && job->step_count <= LISTED_STEP_LIMIT,
        .succeeded_before = succeeded_before,
        .shown_at = uv_hrtime(),
    };
}

void progress_clear(struct progress *progress)
{
    if (progress->is_bar_visible)
        fputs("\r" CLEAR_REST_OF_LINE, progress->stream);
    progress->is_bar_visible = false;
    fflush(progress->stream);
}

static bool deserves_line(const struct progress *progress, const struct step_view *step)
{
    if (step->state == STEP_FAILED)
        return progress->lists_successes || progress->failure_count <= LISTED_FAILURE_LIMIT;
    return step->state == STEP_SUCCEEDED && progress->lists_successes;
}

void progress_on_step_ended(struct progress *progress, const struct step_view *step)
{
    if (step->state == STEP_FAILED)
        progress->failure_count++;
    if (deserves_line(progress, step)) {
        progress_clear(progress);
        job_text_print_step(progress->stream, step);
    }
}

/* "7/20  12 s left; 6 succeeded, 1 failed, 11 waiting, 2 running" */
static struct phrase describe_progress(const struct progress *progress,
                                       const struct job_summary *job)
{
    char estimate[48] = "";
    uint64_t finished = job->counts[STEP_SUCCEEDED] + job->counts[STEP_FAILED];
    if (finished > progress->succeeded_before && !job_summary_has_ended(job)) {
        uint64_t time_per_step = job->elapsed / (finished - progress->succeeded_before);
        uint64_t time_left = time_per_step * (job->step_count - job->ended_count);
        snprintf(estimate, sizeof estimate, "%s left; ",
                 format_duration(round_up(time_left, SECOND)).text);
    }
    struct phrase line;
    snprintf(line.text, sizeof line.text, "%" PRIu64 "/%" PRIu64 "  %s%s", job->ended_count,
             job->step_count, estimate, job_text_counts(job).text);
    return line;
}

static int count_columns(FILE *terminal)
{
    struct winsize window = {0};
    ioctl(fileno(terminal), TIOCGWINSZ, &window);
    return window.ws_col > 0 ? window.ws_col : DEFAULT_COLUMNS;
}

static void draw_bar(struct progress *progress, const struct job_summary *job)
{
    char bar[BAR_WIDTH];
    size_t filled = BAR_WIDTH * job->ended_count / max_u64(job->step_count, 1);
    memset(bar, '-', sizeof bar);
    memset(bar, '#', filled);
    char line[sizeof "[] " + BAR_WIDTH + sizeof(struct phrase)];
    snprintf(line, sizeof line, "[%.*s] %s", BAR_WIDTH, bar, describe_progress(progress, job).text);

    /* A line that wrapped could not be redrawn, so it is cut to fit. */
    int width = count_columns(progress->stream) - 1;
    fprintf(progress->stream, "\r%.*s" CLEAR_REST_OF_LINE, width, line);
    progress->is_bar_visible = true;
}

void progress_show(struct progress *progress, const struct job_summary *job)
{
    uint64_t now = uv_hrtime(), age = now - progress->shown_at;
    if (progress->is_terminal) {
        if (!progress->is_bar_visible || age >= BAR_INTERVAL) {
            draw_bar(progress, job);
            progress->shown_at = now;
        }
    } else if (age >= LINE_INTERVAL && job->ended_count != progress->ended_when_shown) {
        print_line(progress->stream, "%s", describe_progress(progress, job).text);
        progress->shown_at = now;
        progress->ended_when_shown = job->ended_count;
    }
    fflush(progress->stream);
}
