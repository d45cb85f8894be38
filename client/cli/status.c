#include "client/cli/report.h"
#include "client/cli/table.h"

#include <inttypes.h>

/* What is shown without --all. */
enum {
    ENDED_JOB_LIMIT = 10,
    LINK_LIMIT = 16, /* and as many again that are slow */
};

/* This command's own links move no buffers, so their speed is of no interest. */
static bool is_listed(const treadle_link_info *link)
{
    return strncmp(link->from, CONTROL_NAME, strlen(CONTROL_NAME)) != 0;
}

/* ---- For people ---- */

static void print_workers(const treadle_cluster *cluster)
{
    if (cluster->worker_count == 0) {
        puts("No worker has joined.");
        return;
    }
    struct table table = table_start("WORKER HOST DEVICE MEMORY SPILLED TASKS STATE");
    for (size_t i = 0; i < cluster->worker_count; i++) {
        const treadle_worker_info *worker = cluster->workers[i];
        table_add(&table, "%s", worker->name);
        table_add(&table, "%s", worker->host);
        table_add(&table, "%s", worker->device);
        table_add(&table, "%s of %s", format_size(worker->buffer_bytes).text,
                  format_size(worker->memory_limit).text);
        table_add(&table, "%s", format_size(worker->host_bytes + worker->disk_bytes).text);
        table_add(&table, "%" PRIu64, worker->task_count);
        table_add(&table, "%s%s%s%s%s", worker->state, *worker->reason ? ": " : "", worker->reason,
                  *worker->problem ? "; " : "", worker->problem);
    }
    table_finish(&table);
}

static void print_jobs(const job_list *jobs, bool shows_all)
{
    if (jobs->count == 0) {
        puts("No job has been submitted.");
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
    table_finish(&table);
    if (left_out > 0)
        printf("... and %zu older; --all lists them\n", left_out);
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

static void print_links(const treadle_cluster *cluster, bool shows_all)
{
    size_t limit = shows_all ? SIZE_MAX : LINK_LIMIT;
    struct table table = table_start("FROM TO TRANSPORT DETAIL");
    size_t slow = add_links(&table, cluster, true, limit);
    size_t others = add_links(&table, cluster, false, limit);
    table_finish(&table);
    if (slow + others > 0)
        printf("... and %zu more, of which %zu slow; --all lists them\n", slow + others, slow);
}

static void print_cluster(const treadle_cluster *cluster, const job_list *jobs, bool shows_all)
{
    print_workers(cluster);
    putchar('\n');
    print_jobs(jobs, shows_all);
    if (cluster->worker_count > 0) {
        putchar('\n');
        print_links(cluster, shows_all);
    }
}

static void print_tasks(const struct job_view *view, const char *task)
{
    print_job(stdout, &view->summary);
    putchar('\n');
    struct table table = table_start("TASK STATE WORKER TRIES TIME MESSAGE");
    vec_each(step, &view->steps) {
        if (!step_matches(step, task))
            continue;
        table_add(&table, "%s", step->name);
        table_add(&table, "%s", step_state_name(step->state));
        table_add(&table, "%s", *step->worker ? step->worker : "-");
        table_add(&table, "%" PRIu64, step->tries);
        table_add(&table, "%s", step->tries ? format_duration(step->duration).text : "-");
        table_add(&table, "%s", step->message);
    }
    table_finish(&table);
}

/* ---- For programs ---- */

static json_t *memory_to_json(const treadle_worker_info *worker)
{
    return json_pack("{sI sI sI sI sI sI sI}", "limit", (json_int_t)worker->memory_limit, "pool",
                     (json_int_t)worker->pool_bytes, "buffers", (json_int_t)worker->buffer_bytes,
                     "peak", (json_int_t)worker->peak_bytes, "quarantined",
                     (json_int_t)worker->quarantined_bytes, "host", (json_int_t)worker->host_bytes,
                     "disk", (json_int_t)worker->disk_bytes);
}

static json_t *worker_to_json(const treadle_worker_info *worker)
{
    return json_pack("{so so so so sb so so so sI sI so}", "name", json_text(worker->name), "host",
                     json_text(worker->host), "address", json_text(worker->address), "device",
                     json_text(worker->device), "is_gpu", worker->is_gpu, "state",
                     json_text(worker->state), "reason", json_text(worker->reason), "problem",
                     json_text(worker->problem), "task_count", (json_int_t)worker->task_count,
                     "buffer_count", (json_int_t)worker->buffer_count, "memory",
                     memory_to_json(worker));
}

static json_t *link_to_json(const treadle_link_info *link)
{
    return json_pack("{so so so so sb}", "from", json_text(link->from), "to", json_text(link->to),
                     "transport", json_text(link->transport), "detail", json_text(link->detail),
                     "is_slow", link->is_slow);
}

static json_t *cluster_to_json(const treadle_cluster *cluster, const job_list *all_jobs)
{
    json_t *workers = json_array(), *jobs = json_array(), *links = json_array();
    for (size_t i = 0; i < cluster->worker_count; i++)
        json_array_append_new(workers, worker_to_json(cluster->workers[i]));
    vec_each(job, all_jobs)
        json_array_append_new(jobs, job_to_json(job));
    for (size_t i = 0; i < cluster->link_count; i++)
        if (is_listed(cluster->links[i]))
            json_array_append_new(links, link_to_json(cluster->links[i]));
    return json_pack("{so so so}", "workers", workers, "jobs", jobs, "links", links);
}

/* ---- The subcommand ---- */

static bool report_cluster(struct cli *cli, struct error *err)
{
    treadle_cluster *cluster = NULL;
    job_list jobs = {0};
    bool ok = cli_connect_for_control(cli, err) &&
              succeeded(treadle_inspect(cli->client, 0, PATIENCE_MS, &cluster), err) &&
              jobs_list(cli->client, &jobs, err);
    if (ok && cli->wants_json)
        print_json(cluster_to_json(cluster, &jobs));
    else if (ok)
        print_cluster(cluster, &jobs, cli_option(cli, "all"));
    treadle_cluster_free(cluster);
    vec_free(&jobs);
    return ok;
}

static bool report_job(struct cli *cli, struct error *err)
{
    struct job_view view = {0};
    bool ok = cli_open_job(cli, &view, err);
    if (ok && cli->wants_json)
        print_json(view_to_json(&view, cli_task(cli)));
    else if (ok)
        print_tasks(&view, cli_task(cli));
    view_free(&view);
    return ok;
}

static int status(struct cli *cli)
{
    struct error err;
    bool ok = cli->operands.count ? report_job(cli, &err) : report_cluster(cli, &err);
    return ok ? EXIT_SUCCESS : cli_fail(&err);
}

const struct subcommand status_command = {
    .name = "status",
    .operands = "[ID [TASK]]",
    .max_operands = 2,
    .summary = "list the workers, jobs and links, or a job's tasks",
    .description = "Lists the workers, the jobs, and the links between processes. A slow link is\n"
                   "marked, with the reason. With an ID, or 'last', it lists that job's tasks.\n",
    .examples = "  treadle status\n"
                "  treadle status last train\n"
                "  treadle status --json | jq -r '.workers[].name'\n",
    .options =
        (const struct cli_option[]){
            {"all", NULL, "leave out no old job, and no link", 'a'},
            {0},
        },
    .has_json = true,
    .run = status,
};
