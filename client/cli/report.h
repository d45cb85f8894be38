/* How jobs and their tasks are put into words, and into JSON. */
#pragma once

#include "client/cli/cli.h"
#include "client/cli/job_view.h"

struct phrase {
    char text[STEP_NAME_LIMIT + 64];
};

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* One of the words of step_state_name(), but never "skipped". */
const char *job_state_name(const struct job_summary *job);

struct phrase job_title(const struct job_summary *job);  /* "Job 3 (sweep)" */
struct phrase job_counts(const struct job_summary *job); /* "19 succeeded, 1 failed" */

/* "Job 3 (sweep) failed after 2 s: 19 succeeded, 1 failed" */
void print_job(FILE *stream, const struct job_summary *job);

/* "train[lr=1] failed after 2 s on gpu0: it exited with status 1" */
void print_step(FILE *stream, const struct step *step);

/* Prints the last lines of a step's log, indented and made safe. */
bool print_log_tail(FILE *stream, const struct job_view *view, const struct step *step,
                    size_t line_limit, struct error *err);

/* Prints "  treadle COMMAND ID [TASK]  # purpose", ready to be pasted. `task` may be NULL. */
void print_suggestion(FILE *stream, const struct cli *cli, const char *command, uint64_t job,
                      const char *task, const char *purpose);

json_t *job_to_json(const struct job_summary *job);
json_t *step_to_json(const struct step *step);

/* The job, with the list "tasks" of those that `task` means. */
json_t *view_to_json(const struct job_view *view, const char *task);

/* Connects, and reads the job that the first operand names. The caller frees the view anyhow. */
bool cli_open_job(struct cli *cli, struct job_view *view, struct error *err);

/* The second operand, or NULL. */
static inline const char *cli_task(const struct cli *cli)
{
    return cli->operands.count > 1 ? cli->operands.items[1] : NULL;
}
