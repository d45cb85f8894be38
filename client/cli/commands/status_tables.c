/* Chooses the rows and the cells of each table. ui/table.c lays them out. */
#include "client/cli/commands/status_tables.h"

#include "client/cli/base/control.h"
#include "client/cli/jobs/job_text.h"
#include "client/cli/ui/table.h"
#include "common/text/text_stream.h"
#include "common/text/units.h"
#include "proto/messages/step_state.h"

#include <inttypes.h>

/* The most rows that a short table has. */
enum {
    ENDED_JOB_LIMIT = 10,
    LINK_LIMIT = 16,  /* for the slow links, and again for the others */
    ACTOR_LIMIT = 32, /* and as many groups */
    STEP_ROW_LIMIT = 100,
};

/* How many of `count` rows go beyond `limit`. */
static size_t excess(size_t count, size_t limit)
{
    return count > limit ? count - limit : 0;
}

/* ---- Workers and their hosts ---- */

static void add_usage_cell(struct table *table, uint64_t bytes, uint64_t limit)
{
    if (limit > 0)
        table_add(table, "%s of %s", format_size(bytes).text, format_size(limit).text);
    else
        table_add(table, "-");
}

static void add_tasks_cell(struct table *table, const treadle_worker_info *worker)
{
    uint64_t all = worker->task_count;
    uint64_t cpu = worker->cpu_task_count;
    uint64_t waiting = worker->waiting_count;
    if (cpu > 0 && waiting > 0)
        table_add(table, "%" PRIu64 " (%" PRIu64 " CPU, %" PRIu64 " waiting)", all, cpu, waiting);
    else if (cpu > 0)
        table_add(table, "%" PRIu64 " (%" PRIu64 " CPU)", all, cpu);
    else if (waiting > 0)
        table_add(table, "%" PRIu64 " (%" PRIu64 " waiting)", all, waiting);
    else
        table_add(table, "%" PRIu64, all);
}

/* `rates` may be NULL. */
static void add_worker_row(struct table *table, const treadle_worker_info *worker,
                           const struct worker_rates *rates)
{
    table_add(table, "%s", worker->name);
    table_add(table, "%s", worker->host);
    table_add(table, "%s", worker->device);
    if (rates) {
        table_add(table, "%.0f%%", 100 * rates->busy_fraction);
        if (worker->gpu_load < 0)
            table_add(table, "-");
        else
            table_add(table, "%d%%", worker->gpu_load);
        if (worker->is_gpu)
            table_add(table, "%.1f", rates->busy_cpus);
        else
            table_add(table, "-");
        table_add(table, "%.0f", rates->tasks_per_second);
    }
    add_usage_cell(table, worker->buffer_bytes, worker->memory_limit);
    add_usage_cell(table, worker->host_bytes, worker->host_limit);
    table_add(table, "%s", format_size(worker->disk_bytes).text);
    add_tasks_cell(table, worker);
    table_add(table, "%s%s%s%s%s", worker->state, *worker->reason ? ": " : "", worker->reason,
              *worker->problem ? "; " : "", worker->problem);
}

static void add_gpu_row(struct table *table, const char *worker, const treadle_gpu_memory *gpu)
{
    table_add(table, "%s", worker);
    table_add(table, "%s", format_size(gpu->total_bytes).text);
    table_add(table, "%s", format_size(gpu->pool_bytes).text);
    const uint64_t parts[] = {gpu->context_bytes, gpu->executor_bytes, gpu->other_bytes};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (gpu->is_attributed)
            table_add(table, "%s", format_size(parts[i]).text);
        else
            table_add(table, "?");
    table_add(table, "%s", format_size(gpu->free_bytes).text);
}

/* Prints nothing unless some worker has measured a GPU. */
static void print_gpus(FILE *out, const treadle_cluster *cluster)
{
    size_t first = 0;
    while (first < cluster->worker_count && !cluster->workers[first]->gpu_memory)
        first++;
    if (first == cluster->worker_count)
        return;

    struct table table = table_start("WORKER GPU-MEMORY POOL CONTEXT EXECUTORS OTHERS FREE");
    bool has_unknown_parts = false;
    for (size_t i = first; i < cluster->worker_count; i++) {
        const treadle_worker_info *worker = cluster->workers[i];
        if (!worker->gpu_memory)
            continue;
        add_gpu_row(&table, worker->name, worker->gpu_memory);
        if (!worker->gpu_memory->is_attributed)
            has_unknown_parts = true;
    }
    fputc('\n', out);
    table_finish(&table, out);
    if (has_unknown_parts)
        fputs("? The driver does not say which process holds what, as in a container or under "
              "MPS.\n",
              out);
}

static void add_host_row(struct table *table, const treadle_host_info *host)
{
    if (*host->allocation)
        table_add(table, "%s (%s)", host->name, host->allocation);
    else
        table_add(table, "%s", host->name);
    table_add(table, "%" PRIu64, host->worker_count);
    table_add(table, "%" PRIu64 " of %" PRIu64, host->held_cpus, host->cpus);
    add_usage_cell(table, host->held_memory, host->memory);
    add_usage_cell(table, host->disk_bytes, host->disk_limit);
}

static void print_hosts(FILE *out, const treadle_cluster *cluster)
{
    struct table table = table_start("HOST WORKERS CORES-HELD RAM-HELD SPILL-DISK");
    for (size_t i = 0; i < cluster->host_count; i++)
        add_host_row(&table, cluster->hosts[i]);
    fputc('\n', out);
    table_finish(&table, out);
}

void status_tables_print_workers(FILE *out, const treadle_cluster *cluster,
                                 const struct worker_rates *rates)
{
    if (cluster->worker_count == 0) {
        fputs("No worker has joined.\n", out);
        return;
    }
    struct table table = table_start(
        rates ? "WORKER HOST DEVICE BUSY GPU CORES TASKS/S MEMORY HOST-MEMORY DISK TASKS STATE"
              : "WORKER HOST DEVICE MEMORY HOST-MEMORY DISK TASKS STATE");
    for (size_t i = 0; i < cluster->worker_count; i++)
        add_worker_row(&table, cluster->workers[i], rates ? &rates[i] : NULL);
    table_finish(&table, out);
    print_gpus(out, cluster);
    print_hosts(out, cluster);
}

/* ---- Actors and groups ---- */

static void add_actor_row(struct table *table, const treadle_actor_info *actor)
{
    table_add(table, "%s%s", actor->name, actor->is_generator ? " (generator)" : "");
    table_add(table, "%s", *actor->published_as ? actor->published_as : "-");
    table_add(table, "%s", *actor->worker ? actor->worker : "-");
    table_add(table, "%" PRIu64, actor->call_count);
    table_add(table, "%" PRIu64, actor->restarts_left);
    table_add(table, "%s%s%s", actor->state, *actor->cause ? ": " : "", actor->cause);
}

static void add_group_row(struct table *table, const treadle_group_info *group)
{
    char workers[256];
    FILE *out = text_open(workers, sizeof workers);
    for (size_t i = 0; i < group->worker_count; i++)
        fprintf(out, "%s%s", i > 0 ? " " : "", group->workers[i]);
    fclose(out);

    table_add(table, "%s", group->name);
    table_add(table, "%zu", group->ranks);
    table_add(table, "%s", group->state);
    table_add(table, "%s", *workers ? workers : "-");
}

static void finish_short_table(struct table *table, FILE *out, size_t left_out)
{
    table_finish(table, out);
    if (left_out > 0)
        fprintf(out, "... and %zu more; --all lists them\n", left_out);
}

void status_tables_print_actors(FILE *out, const treadle_cluster *cluster, enum table_length length)
{
    size_t limit = length == TABLE_FULL ? SIZE_MAX : ACTOR_LIMIT;
    if (cluster->actor_count > 0) {
        struct table table = table_start("ACTOR PUBLISHED-AS WORKER CALLS RESTARTS-LEFT STATE");
        for (size_t i = 0; i < min_u64(cluster->actor_count, limit); i++)
            add_actor_row(&table, cluster->actors[i]);
        fputc('\n', out);
        finish_short_table(&table, out, excess(cluster->actor_count, limit));
    }
    if (cluster->group_count > 0) {
        struct table table = table_start("GROUP RANKS STATE WORKERS");
        for (size_t i = 0; i < min_u64(cluster->group_count, limit); i++)
            add_group_row(&table, cluster->groups[i]);
        fputc('\n', out);
        finish_short_table(&table, out, excess(cluster->group_count, limit));
    }
}

/* ---- Jobs ---- */

static void add_job_row(struct table *table, const struct job_summary *job)
{
    table_add(table, "%" PRIu64, job->id);
    table_add(table, "%s", job->name);
    table_add(table, "%s", job_summary_state_name(job));
    table_add(table, "%s", format_duration(job->elapsed).text);
    table_add(table, "%s", job_text_counts(job).text);
}

void status_tables_print_jobs(FILE *out, const job_list *jobs, enum table_length length)
{
    if (jobs->count == 0) {
        fputs("No job has been submitted.\n", out);
        return;
    }
    size_t ended_count = 0;
    vec_each(job, jobs)
        if (job_summary_has_ended(job))
            ended_count++;
    size_t left_out = length == TABLE_FULL ? 0 : excess(ended_count, ENDED_JOB_LIMIT);

    struct table table = table_start("JOB NAME STATE TIME TASKS");
    size_t skipped = 0;
    vec_each(job, jobs) {
        if (skipped < left_out && job_summary_has_ended(job))
            skipped++;
        else
            add_job_row(&table, job);
    }
    table_finish(&table, out);
    if (left_out > 0)
        fprintf(out, "... and %zu older; --all lists them\n", left_out);
}

/* ---- Links ---- */

bool status_tables_is_link_listed(const treadle_link_info *link)
{
    return !starts_with(link->from, CONTROL_NAME_PREFIX);
}

enum link_class {
    SLOW_LINKS,
    OTHER_LINKS,
};

/* Adds rows for up to `limit` links of one class, and returns how many it has left out. */
static size_t add_link_rows(struct table *table, const treadle_cluster *cluster,
                            enum link_class wanted, size_t limit)
{
    size_t count = 0;
    for (size_t i = 0; i < cluster->link_count; i++) {
        const treadle_link_info *link = cluster->links[i];
        enum link_class link_class = link->is_slow ? SLOW_LINKS : OTHER_LINKS;
        if (link_class != wanted || !status_tables_is_link_listed(link))
            continue;
        count++;
        if (count > limit)
            continue;
        table_add(table, "%s", link->from);
        table_add(table, "%s", link->to);
        table_add(table, "%s", link->transport);
        table_add(table, "%s%s", link->is_slow ? "SLOW: " : "", link->detail);
    }
    return excess(count, limit);
}

void status_tables_print_links(FILE *out, const treadle_cluster *cluster, enum table_length length)
{
    size_t limit = length == TABLE_FULL ? SIZE_MAX : LINK_LIMIT;
    struct table table = table_start("FROM TO TRANSPORT DETAIL");
    size_t slow_left_out = add_link_rows(&table, cluster, SLOW_LINKS, limit);
    size_t left_out = slow_left_out + add_link_rows(&table, cluster, OTHER_LINKS, limit);
    table_finish(&table, out);
    if (left_out > 0)
        fprintf(out, "... and %zu more, of which %zu slow; --all lists them\n", left_out,
                slow_left_out);
}

/* ---- Steps ---- */

static void add_step_row(struct table *table, const struct step_view *step)
{
    table_add(table, "%s", step->name);
    table_add(table, "%s", step_state_name(step->state));
    table_add(table, "%s", *step->worker ? step->worker : "-");
    table_add(table, "%" PRIu64, step->tries);
    table_add(table, "%s", step->tries > 0 ? format_duration(step->duration).text : "-");
    table_add(table, "%s", step->message);
}

/* Adds the rows of a short table, and returns how many steps it has left out. */
static size_t add_most_useful_steps(struct table *table, const struct job_view *view,
                                    const char *task)
{
    static const enum step_state state_order[] = {STEP_RUNNING, STEP_FAILED,    STEP_WAITING,
                                                  STEP_SKIPPED, STEP_CANCELLED, STEP_SUCCEEDED};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(state_order); i++) {
        vec_each(step, &view->steps) {
            if (step->state != state_order[i] || !step_view_matches(step, task))
                continue;
            count++;
            if (count <= STEP_ROW_LIMIT)
                add_step_row(table, step);
        }
    }
    return excess(count, STEP_ROW_LIMIT);
}

void status_tables_print_steps(FILE *out, const struct job_view *view, const char *task,
                               enum table_length length)
{
    job_text_print_summary(out, &view->summary);
    fputc('\n', out);
    struct table table = table_start("TASK STATE WORKER TRIES TIME MESSAGE");
    size_t left_out = 0;
    if (length == TABLE_FULL) {
        vec_each(step, &view->steps)
            if (step_view_matches(step, task))
                add_step_row(&table, step);
    } else {
        left_out = add_most_useful_steps(&table, view, task);
    }
    finish_short_table(&table, out, left_out);
}
