/*
 * The check chooses the workers that are idle and that answer, measures one link at a time with the
 * link meter, and then reports the speed and the transport of each link.
 */
#include "client/cli/doctor/link_check.h"

#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "client/cli/doctor/link_meter.h"
#include "client/cli/ui/print.h"
#include "client/lib/base/future.h"
#include "common/base/must.h"
#include "common/os/loop.h"
#include "common/text/safe_text.h"
#include "common/text/units.h"

#include <uv.h>

#define BYTES_PER_GB 1e9

struct measurement {
    struct link_end from, to;
    bool has_failed;
    struct link_speed speed; /* unless it has failed */
    struct error error;      /* if it has failed */
};

struct link_check {
    struct diagnosis *diagnosis;
    const struct cli *cli;
    uint64_t deadline; /* no measurement starts after this */
    struct link_meter meter;
    VEC(struct link_end) workers; /* the workers that take part */
    VEC(struct measurement) measurements;
};

/* Returns a snapshot, which the caller frees with treadle_cluster_free(); or NULL. */
static treadle_cluster *inspect_cluster(treadle_client *client, struct error *err)
{
    treadle_cluster *cluster;
    treadle_status status = treadle_inspect(client, 0, LINK_METER_TIMEOUT / MILLISECOND, &cluster);
    return cli_error_check(status, err) ? cluster : NULL;
}

/* ---- Choosing the workers ---- */

static bool check_operands(const struct cli *cli, const treadle_cluster *cluster, struct error *err)
{
    vec_each(name, &cli->operands)
        if (!control_has_worker(cluster, *name))
            return fail(err, TREADLE_NOT_FOUND, "there is no worker '%s'", *name);
    return true;
}

static bool is_selected(const struct cli *cli, const char *worker)
{
    if (cli->operands.count == 0)
        return true;
    vec_each(name, &cli->operands)
        if (strcmp(*name, worker) == 0)
            return true;
    return false;
}

/* Returns NULL if the worker can take part. */
static const char *reason_to_skip(const treadle_worker_info *worker)
{
    if (*worker->state && strcmp(worker->state, "ready") != 0)
        return worker->state;
    if (worker->task_count > 0)
        return "busy";
    struct link_end end = link_meter_worker_end(worker);
    return link_meter_has_room(&end) ? NULL : "short of memory";
}

static void report_skipped(const struct link_check *check, json_t *skipped, const char *worker,
                           const char *reason)
{
    diagnosis_print(check->diagnosis, "  %s is left out: %s", worker, reason);
    json_t *entry = json_object();
    json_object_set_new(entry, "worker", json_text(worker));
    json_object_set_new(entry, "reason", json_text(reason));
    json_array_append_new(skipped, entry);
}

/* Returns the future of the worker's warm-up task, or NULL if the worker does not take part. */
static treadle_future *start_warm_up(const struct link_check *check,
                                     const treadle_worker_info *worker, json_t *skipped)
{
    if (!is_selected(check->cli, worker->name))
        return NULL;
    const char *reason = reason_to_skip(worker);
    if (reason) {
        report_skipped(check, skipped, worker->name, reason);
        return NULL;
    }
    struct error err;
    struct link_end end = link_meter_worker_end(worker);
    treadle_future *warm_up = link_meter_warm_up(&check->meter, &end, &err);
    if (!warm_up)
        report_skipped(check, skipped, worker->name, err.message);
    return warm_up;
}

/*
 * Fills in `check->workers`, and returns a JSON list of the workers that are left out. All workers
 * warm up at the same time, so those that do not answer cost one timeout between them.
 */
static json_t *choose_workers(struct link_check *check, const treadle_cluster *cluster)
{
    json_t *skipped = json_array();
    treadle_future **warm_ups = must_alloc(cluster->worker_count * sizeof(treadle_future *));
    for (size_t i = 0; i < cluster->worker_count; i++)
        warm_ups[i] = start_warm_up(check, cluster->workers[i], skipped);

    uint64_t deadline = min_u64(check->deadline, deadline_in(LINK_METER_TIMEOUT));
    for (size_t i = 0; i < cluster->worker_count; i++) {
        if (!warm_ups[i])
            continue;
        const treadle_worker_info *worker = cluster->workers[i];
        struct error err;
        if (future_wait(warm_ups[i], deadline, &err))
            must(vec_push(&check->workers, link_meter_worker_end(worker)));
        else if (err.status == TREADLE_TIMEOUT)
            report_skipped(check, skipped, worker->name, "it has not answered in time");
        else
            diagnosis_add_problem(check->diagnosis, "see its log", "%s cannot run tasks: %s",
                                  worker->name, err.message);
        link_meter_discard(&check->meter, warm_ups[i]);
    }
    free(warm_ups);
    return skipped;
}

/* ---- Measuring ---- */

static void measure_if_time_is_left(struct link_check *check, struct link_end from,
                                    struct link_end to)
{
    if (uv_hrtime() >= check->deadline)
        return;
    struct measurement measurement = {.from = from, .to = to};
    measurement.has_failed =
        !link_meter_measure(&check->meter, &from, &to, &measurement.speed, &measurement.error);
    must(vec_push(&check->measurements, measurement));
}

/*
 * The workers form a ring. The first round measures from each worker to its neighbour and to the
 * client, and each later round reaches one worker further. So every worker has been measured early,
 * in case time runs out.
 */
static void measure_links(struct link_check *check)
{
    const struct link_end *workers = check->workers.items;
    struct link_end client = link_meter_client_end(check->cli->client);
    size_t count = check->workers.count, last_stride = max_u64(count / 2, 1);
    for (size_t stride = 1; stride <= last_stride; stride++) {
        for (size_t i = 0; i < count; i++) {
            /* A stride of half the ring would reach each pair twice, once from either side. */
            bool is_repeat = 2 * stride >= count && i + stride >= count;
            if (!is_repeat)
                measure_if_time_is_left(check, workers[i], workers[(i + stride) % count]);
            if (stride == 1)
                measure_if_time_is_left(check, workers[i], client);
        }
    }
}

/* ---- Reporting ---- */

static bool goes_from_to(const treadle_link_info *link, const char *from, const char *to)
{
    return strcmp(link->from, from) == 0 && strcmp(link->to, to) == 0;
}

static const treadle_link_info *find_link(const treadle_cluster *cluster, const char *one,
                                          const char *other)
{
    static const treadle_link_info unknown = {.transport = "unknown", .detail = ""};
    for (size_t i = 0; i < cluster->link_count; i++) {
        const treadle_link_info *link = cluster->links[i];
        if (goes_from_to(link, one, other) || goes_from_to(link, other, one))
            return link;
    }
    return &unknown;
}

static void find_problem(struct diagnosis *diagnosis, const struct measurement *measurement,
                         const treadle_link_info *link)
{
    const char *from = measurement->from.name, *to = measurement->to.name;
    if (measurement->has_failed) {
        diagnosis_add_problem(
            diagnosis, "check that both are idle and can reach each other's ports",
            "%s to %s could not be measured: %s", from, to, measurement->error.message);
        return;
    }
    const char *cure;
    if (strcmp(link->transport, "relay") == 0)
        cure = "open the workers' ports to this machine";
    else if (link->is_slow && !diagnosis_expects_tcp(diagnosis))
        cure = "run 'treadle doctor --local' where each end runs";
    else
        return;
    diagnosis_add_problem(diagnosis, cure, "%s to %s is on a slow path: %s (%s)", from, to,
                          link->transport, link->detail);
}

/* Prints a row for a link that has been measured, and returns JSON for any link. */
static json_t *report_link(struct diagnosis *diagnosis, const struct measurement *measurement,
                           const treadle_cluster *cluster)
{
    const struct link_end *from = &measurement->from, *to = &measurement->to;
    const treadle_link_info *link = find_link(cluster, from->name, to->name);
    find_problem(diagnosis, measurement, link);

    json_t *object = json_object();
    json_object_set_new(object, "from", json_text(from->name));
    json_object_set_new(object, "to", json_text(to->name));
    json_object_set_new(object, "to_client", json_boolean(to->is_client));
    json_object_set_new(object, "transport", json_text(link->transport));
    json_object_set_new(object, "detail", json_text(link->detail));
    json_object_set_new(object, "slow", json_boolean(link->is_slow));
    if (measurement->has_failed) {
        json_object_set_new(object, "error", json_text(measurement->error.message));
        return object;
    }

    const struct link_speed *speed = &measurement->speed;
    double bytes_per_second = (double)speed->size * SECOND / (double)speed->duration;
    diagnosis_print(diagnosis, "  %-16s %-16s %8.3g GB/s %9s %9s  %s (%s)", from->name,
                    to->is_client ? "(this client)" : to->name, bytes_per_second / BYTES_PER_GB,
                    format_size(speed->size).text, format_duration(speed->latency).text,
                    link->transport, link->detail);
    json_object_set_new(object, "bytes_per_second", json_count((uint64_t)bytes_per_second));
    json_object_set_new(object, "bytes", json_count(speed->size));
    json_object_set_new(object, "latency_seconds", json_real(in_seconds(speed->latency)));
    return object;
}

/* Prints the table of links, and adds the same to the JSON object `result`. */
static bool report_links(const struct link_check *check, json_t *result, struct error *err)
{
    /* The scheduler lists a link only once it has been used, so this needs a new snapshot. */
    treadle_cluster *cluster = inspect_cluster(check->cli->client, err);
    if (!cluster)
        return false;
    if (check->measurements.count > 0)
        diagnosis_print(check->diagnosis, "  %-16s %-16s %13s %9s %9s  %s", "FROM", "TO",
                        "BANDWIDTH", "BUFFER", "LATENCY", "TRANSPORT");
    json_t *links = json_array();
    vec_each(measurement, &check->measurements)
        json_array_append_new(links, report_link(check->diagnosis, measurement, cluster));
    treadle_cluster_free(cluster);

    size_t end_count = check->workers.count + 1; /* with the client */
    size_t link_count = end_count * (end_count - 1) / 2;
    size_t unmeasured = link_count - check->measurements.count;
    if (unmeasured > 0)
        diagnosis_print(check->diagnosis,
                        "  No time was left for %zu links: raise --timeout, or name workers",
                        unmeasured);
    json_object_set_new(result, "links", links);
    json_object_set_new(result, "unmeasured_links", json_count(unmeasured));
    return true;
}

/* ---- The whole check ---- */

static bool measure_and_report(struct link_check *check, const treadle_cluster *cluster,
                               struct error *err)
{
    diagnosis_print(check->diagnosis, "Links, in a cluster of %zu worker%s", cluster->worker_count,
                    plural(cluster->worker_count));
    fflush(stdout);
    json_t *result = json_object();
    diagnosis_set(check->diagnosis, "cluster", result);
    json_object_set_new(result, "worker_count", json_count(cluster->worker_count));
    json_object_set_new(result, "skipped", choose_workers(check, cluster));
    measure_links(check);
    return report_links(check, result, err);
}

bool link_check_run(struct diagnosis *diagnosis, const struct cli *cli, uint64_t timeout,
                    struct error *err)
{
    struct link_check check = {
        .diagnosis = diagnosis, .cli = cli, .deadline = deadline_in(timeout)};
    treadle_cluster *cluster = inspect_cluster(cli->client, err);
    if (!cluster)
        return false;
    bool ok = check_operands(cli, cluster, err);
    ok = ok && link_meter_init(&check.meter, cli->client, err);
    ok = ok && measure_and_report(&check, cluster, err);

    link_meter_free(&check.meter);
    vec_free(&check.workers);
    vec_free(&check.measurements);
    treadle_cluster_free(cluster);
    return ok;
}
