#include "client/cli/status_tables.h"

#include "client/cli/table.h"

#include <inttypes.h>

/* What is shown without --all. */
enum {
    ENDED_JOB_LIMIT = 10,
    LINK_LIMIT = 16, /* and as many again that are slow */
    TASK_LIMIT = 100,
};

bool is_listed(const treadle_link_info *link)
{
    return !starts_with(link->from, CONTROL_NAME);
}

void print_workers(FILE *out, const treadle_cluster *cluster, const struct worker_rates *rates)
{
    if (cluster->worker_count == 0) {
        fputs("No worker has joined.\n", out);
        return;
    }
    struct table table =
        table_start(rates ? "WORKER HOST DEVICE BUSY GPU TASKS/S MEMORY SPILLED TASKS STATE"
                          : "WORKER HOST DEVICE MEMORY SPILLED TASKS STATE");
    for (size_t i = 0; i < cluster->worker_count; i++) {
        const treadle_worker_info *worker = cluster->workers[i];
        table_add(&table, "%s", worker->name);
        table_add(&table, "%s", worker->host);
        table_add(&table, "%s", worker->device);
        if (rates) {
            table_add(&table, "%.0f%%", 100 * rates[i].busy);
            table_add(&table, worker->gpu_load < 0 ? "-" : "%d%%", worker->gpu_load);
            table_add(&table, "%.0f", rates[i].tasks);
        }
        table_add(&table, "%s of %s", format_size(worker->buffer_bytes).text,
                  format_size(worker->memory_limit).text);
        table_add(&table, "%s", format_size(worker->host_bytes + worker->disk_bytes).text);
        table_add(&table, "%" PRIu64, worker->task_count);
        table_add(&table, "%s%s%s%s%s", worker->state, *worker->reason ? ": " : "", worker->reason,
                  *worker->problem ? "; " : "", worker->problem);
    }
    table_finish(&table, out);
}

void print_jobs(FILE *out, const job_list *jobs, bool shows_all)
{
    if (jobs->count == 0) {
        fputs("No job has been submitted.\n", out);
        return;
    }
    size_t ended = 0;
    vec_each(job, jobs)
        ended += job_has_ended(job);
    size_t left_out = shows_all ? 0 : ended - min_u64(ended, ENDED_JOB_LIMIT), skipped = 0;

    struct table table = table_start("JOB NAME STATE TIME TASKS");
    vec_each(job, jobs) {
        if (job_has_ended(job) && skipped++ < left_out)
            continue;
        table_add(&table, "%" PRIu64, job->id);
        table_add(&table, "%s", job->name);
        table_add(&table, "%s", job_state_name(job));
        table_add(&table, "%s", format_duration(job->elapsed).text);
        table_add(&table, "%s", job_counts(job).text);
    }
    table_finish(&table, out);
    if (left_out > 0)
        fprintf(out, "... and %zu older; --all lists them\n", left_out);
}

/* Gives how many of them it has left out. */
static size_t add_links(struct table *table, const treadle_cluster *cluster, bool slow,
                        size_t limit)
{
    size_t count = 0;
    for (size_t i = 0; i < cluster->link_count; i++) {
        const treadle_link_info *link = cluster->links[i];
        if (!is_listed(link) || (link->is_slow != 0) != slow || count++ >= limit)
            continue;
        table_add(table, "%s", link->from);
        table_add(table, "%s", link->to);
        table_add(table, "%s", link->transport);
        table_add(table, "%s%s", slow ? "SLOW: " : "", link->detail);
    }
    return count - min_u64(count, limit);
}

void print_links(FILE *out, const treadle_cluster *cluster, bool shows_all)
{
    size_t limit = shows_all ? SIZE_MAX : LINK_LIMIT;
    struct table table = table_start("FROM TO TRANSPORT DETAIL");
    size_t slow = add_links(&table, cluster, true, limit);
    size_t others = add_links(&table, cluster, false, limit);
    table_finish(&table, out);
    if (slow + others > 0)
        fprintf(out, "... and %zu more, of which %zu slow; --all lists them\n", slow + others,
                slow);
}

static void add_task(struct table *table, const struct step *step)
{
    table_add(table, "%s", step->name);
    table_add(table, "%s", step_state_name(step->state));
    table_add(table, "%s", *step->worker ? step->worker : "-");
    table_add(table, "%" PRIu64, step->tries);
    table_add(table, "%s", step->tries ? format_duration(step->duration).text : "-");
    table_add(table, "%s", step->message);
}

void print_tasks(FILE *out, const struct job_view *view, const char *task, bool shows_all)
{
    static const enum step_state by_interest[] = {STEP_RUNNING, STEP_FAILED,    STEP_WAITING,
                                                  STEP_SKIPPED, STEP_CANCELLED, STEP_SUCCEEDED};
    print_job(out, &view->summary);
    fputc('\n', out);
    struct table table = table_start("TASK STATE WORKER TRIES TIME MESSAGE");
    size_t count = 0, limit = shows_all ? SIZE_MAX : TASK_LIMIT;
    for (size_t pass = 0; pass < (shows_all ? 1 : COUNT_OF(by_interest)); pass++)
        vec_each(step, &view->steps)
            if ((shows_all || step->state == by_interest[pass]) && step_matches(step, task) &&
                count++ < limit)
                add_task(&table, step);
    table_finish(&table, out);
    if (count > limit)
        fprintf(out, "... and %zu more; --all lists them\n", count - limit);
}
