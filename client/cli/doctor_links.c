/*
 * Measures links as tasks use them: `blank` makes a buffer on one worker, and another needs it, or
 * the client gets it. Each buffer crosses once, so that it can only come from where it was made.
 */
#include "client/cli/doctor.h"
#include "client/lib/client.h"
#include "common/base/must.h"

#define SMALL_SIZE (4 * KIB) /* too large to ride inline through the scheduler */
#define FIRST_SIZE MIB
#define LARGEST_SIZE (256 * MIB)
#define LONG_ENOUGH (100 * MILLISECOND) /* for a transfer to show a link's speed */
#define PATIENCE (10 * SECOND)          /* with any one step */

enum {
    HOP_COUNT = 16,
    REPEAT_COUNT = 3,
};

/* A worker, or this client. */
struct end {
    const treadle_worker_info *worker; /* NULL for the client */
    const char *name;
    uint64_t room; /* the largest buffer that will not crowd it */
};

struct measurement {
    const struct end *from, *to;
    uint64_t latency;    /* of a small buffer */
    uint64_t size, time; /* of a large one */
    struct error failure;
};

struct survey {
    struct checkup *checkup;
    treadle_client *client;
    treadle_function *blank, *nothing;
    uint64_t deadline;
    struct end self;
    VEC(struct end) workers; /* that are free to take part */
    VEC(struct measurement) measurements;
    char *download; /* of LARGEST_SIZE */
};

/* ---- Tasks ---- */

static bool define_built_in(treadle_client *client, const char *name, treadle_function **function,
                            struct error *err)
{
    struct bytes context = {0};
    must(ENCODE(&context, context, .folder = "/"));
    struct msg_function message = {.name = name, .language = "c", .form = FORM_BUILT_IN};
    bool ok = function_register(client, message, bytes_span(&context), function, err);
    bytes_free(&context);
    return ok;
}

/* A task that needs `input`, if that is not NULL, and makes a buffer, if `size` is not 0. */
static treadle_future *start(const struct survey *survey, const struct end *end,
                             treadle_future *input, uint64_t size, struct error *err)
{
    treadle_arg arg = TREADLE_INT("size", size);
    treadle_task task = TREADLE_TASK(.fn = size ? survey->blank : survey->nothing,
                                     .worker = end->name, .inputs = input ? &input : NULL,
                                     .input_count = input != NULL, .args = &arg, .arg_count = 1);
    treadle_future *future = NULL;
    return succeeded(treadle_submit(survey->client, &task, &future), err) ? future : NULL;
}

static bool await(treadle_future *future, struct error *err)
{
    return future && future_wait(future, deadline_in(PATIENCE), err);
}

/* Cancels it too, so that it does not linger behind a busy worker. Accepts NULL. */
static void drop(const struct survey *survey, treadle_future *future)
{
    if (future)
        treadle_cancel(survey->client, future);
    treadle_release(survey->client, future);
}

/* ---- One link ---- */

static bool time_transfer(const struct survey *survey, struct measurement *link, uint64_t size,
                          uint64_t *time)
{
    struct error *err = &link->failure;
    treadle_future *buffer = start(survey, link->from, NULL, size, err), *user = NULL;
    bool ok = await(buffer, err);
    uint64_t began = uv_hrtime();
    if (ok && link->to->worker)
        ok = await(user = start(survey, link->to, buffer, 0, err), err);
    else if (ok)
        ok = succeeded(
            treadle_get(survey->client, buffer, survey->download, size, PATIENCE / MILLISECOND),
            err);
    *time = uv_hrtime() - began;
    drop(survey, user);
    drop(survey, buffer);
    return ok;
}

/* Between workers it is one step of a chain of tasks that goes back and forth, with no client. */
static bool time_hop(const struct survey *survey, struct measurement *link, uint64_t *time)
{
    if (!link->to->worker)
        return time_transfer(survey, link, SMALL_SIZE, time);

    treadle_future *chain[1 + HOP_COUNT] = {
        start(survey, link->from, NULL, SMALL_SIZE, &link->failure)};
    bool ok = await(chain[0], &link->failure);
    uint64_t began = uv_hrtime();
    for (size_t i = 1; ok && i <= HOP_COUNT; i++) {
        chain[i] =
            start(survey, i % 2 ? link->to : link->from, chain[i - 1], SMALL_SIZE, &link->failure);
        ok = chain[i] != NULL;
    }
    ok = ok && await(chain[HOP_COUNT], &link->failure);
    *time = (uv_hrtime() - began) / HOP_COUNT;
    for (size_t i = 0; i <= HOP_COUNT; i++)
        drop(survey, chain[i]);
    return ok;
}

/* The best of a few, since the first pays for connecting, and for mapping memory. */
static bool measure(const struct survey *survey, struct measurement *link)
{
    uint64_t time;
    link->latency = NEVER;
    for (int i = 0; i < REPEAT_COUNT; i++) {
        if (!time_hop(survey, link, &time))
            return false;
        link->latency = min_u64(link->latency, time);
    }

    uint64_t largest = min_u64(link->from->room, link->to->room);
    for (link->size = min_u64(FIRST_SIZE, largest);;) {
        link->time = NEVER;
        for (int i = 0; i < REPEAT_COUNT; i++) {
            if (!time_transfer(survey, link, link->size, &time))
                return false;
            link->time = min_u64(link->time, time);
        }
        if (link->size == largest || 4 * link->time > LONG_ENOUGH)
            return true;
        link->size = min_u64(4 * link->size, largest);
    }
}

static void add_measurement(struct survey *survey, const struct end *from, const struct end *to)
{
    if (uv_hrtime() >= survey->deadline)
        return;
    struct measurement link = {from, to};
    if (measure(survey, &link))
        link.failure.status = TREADLE_OK;
    must(vec_push(&survey->measurements, link));
}

/* Round a ring with ever longer strides, so that every worker has had a turn if time runs out. */
static void measure_all(struct survey *survey)
{
    const struct end *workers = survey->workers.items;
    size_t count = survey->workers.count;
    for (size_t stride = 1; stride == 1 || 2 * stride <= count; stride++) {
        for (size_t i = 0; i < count; i++) {
            if (2 * stride < count || i + stride < count)
                add_measurement(survey, &workers[i], &workers[(i + stride) % count]);
            if (stride == 1)
                add_measurement(survey, &workers[i], &survey->self);
        }
    }
}

/* ---- Who takes part ---- */

static bool check_names(const struct cli *cli, const treadle_cluster *cluster, struct error *err)
{
    vec_each(name, &cli->operands) {
        bool exists = false;
        for (size_t i = 0; i < cluster->worker_count; i++)
            exists |= strcmp(cluster->workers[i]->name, *name) == 0;
        if (!exists)
            return fail(err, TREADLE_NOT_FOUND, "there is no worker '%s'", *name);
    }
    return true;
}

static bool is_wanted(const struct cli *cli, const char *worker)
{
    vec_each(name, &cli->operands)
        if (strcmp(*name, worker) == 0)
            return true;
    return cli->operands.count == 0;
}

/* A quarter of what is free, since a buffer that was released may take a moment to go. */
static struct end end_of(const treadle_worker_info *worker)
{
    uint64_t free_bytes =
        worker->memory_limit - min_u64(worker->memory_limit, worker->buffer_bytes);
    return (struct end){worker, worker->name, min_u64(free_bytes / 4, LARGEST_SIZE)};
}

/* NULL if there is none. */
static const char *obstacle_of(const struct end *end)
{
    if (*end->worker->state && strcmp(end->worker->state, "ready") != 0)
        return end->worker->state;
    if (end->worker->task_count > 0)
        return "busy";
    return end->room < HOP_COUNT * SMALL_SIZE ? "short of memory" : NULL;
}

static void skip(const struct survey *survey, json_t *skipped, const char *name, const char *reason)
{
    tell(survey->checkup, "  %s is left out: %s", name, reason);
    json_array_append_new(
        skipped, json_pack("{s:o, s:o}", "worker", json_text(name), "reason", json_text(reason)));
}

/* All are woken at once, which starts their executors, so that the silent cost one wait in all. */
static json_t *choose_workers(struct survey *survey, const struct cli *cli,
                              const treadle_cluster *cluster)
{
    json_t *skipped = json_array();
    struct error err = {0};
    treadle_future **calls = must_alloc(cluster->worker_count * sizeof(treadle_future *));
    for (size_t i = 0; i < cluster->worker_count; i++) {
        struct end end = end_of(cluster->workers[i]);
        if (is_wanted(cli, end.name) && obstacle_of(&end))
            skip(survey, skipped, end.name, obstacle_of(&end));
        else if (is_wanted(cli, end.name) && !(calls[i] = start(survey, &end, NULL, 0, &err)))
            skip(survey, skipped, end.name, err.message);
    }

    uint64_t deadline = min_u64(survey->deadline, deadline_in(PATIENCE));
    for (size_t i = 0; i < cluster->worker_count; i++) {
        struct end end = end_of(cluster->workers[i]);
        if (calls[i] && future_wait(calls[i], deadline, &err))
            must(vec_push(&survey->workers, end));
        else if (calls[i] && err.status == TREADLE_TIMEOUT)
            skip(survey, skipped, end.name, "it has not answered in time");
        else if (calls[i])
            checkup_add_problem(survey->checkup, "see its log", "%s cannot run tasks: %s", end.name,
                                err.message);
        drop(survey, calls[i]);
    }
    free(calls);
    return skipped;
}

/* ---- Reporting ---- */

static const treadle_link_info *find_link(const treadle_cluster *cluster, const char *one,
                                          const char *other)
{
    static const treadle_link_info unknown = {.transport = "unknown", .detail = ""};
    for (size_t i = 0; i < cluster->link_count; i++) {
        const treadle_link_info *link = cluster->links[i];
        if ((strcmp(link->from, one) == 0 && strcmp(link->to, other) == 0) ||
            (strcmp(link->from, other) == 0 && strcmp(link->to, one) == 0))
            return link;
    }
    return &unknown;
}

static void judge(struct checkup *checkup, const struct measurement *measured,
                  const treadle_link_info *link)
{
    const char *from = measured->from->name, *to = measured->to->name;
    bool is_relay = strcmp(link->transport, "relay") == 0;
    if (measured->failure.status)
        checkup_add_problem(checkup, "check that both are idle and can reach each other's ports",
                            "%s to %s could not be measured: %s", from, to,
                            measured->failure.message);
    else if (is_relay || (link->is_slow && !checkup_expects_tcp(checkup)))
        checkup_add_problem(checkup,
                            is_relay ? "open the workers' ports to this machine"
                                     : "run 'treadle doctor --local' where each end runs",
                            "%s to %s is on a slow path: %s (%s)", from, to, link->transport,
                            link->detail);
}

static json_t *report_link(struct checkup *checkup, const struct measurement *measured,
                           const treadle_cluster *cluster)
{
    const struct end *from = measured->from, *to = measured->to;
    const treadle_link_info *link = find_link(cluster, from->name, to->name);
    judge(checkup, measured, link);
    json_t *result = json_pack("{s:o, s:o, s:b, s:o, s:o, s:b}", "from", json_text(from->name),
                               "to", json_text(to->name), "to_client", !to->worker, "transport",
                               json_text(link->transport), "detail", json_text(link->detail),
                               "slow", link->is_slow);
    if (measured->failure.status) {
        json_object_set_new(result, "error", json_text(measured->failure.message));
        return result;
    }
    double speed = (double)measured->size * SECOND / (double)measured->time;
    tell(checkup, "  %-16s %-16s %8.3g GB/s %9s %9s  %s (%s)", from->name,
         to->worker ? to->name : "(this client)", speed / 1e9, format_size(measured->size).text,
         format_duration(measured->latency).text, link->transport, link->detail);
    json_object_update_new(result, json_pack("{s:I, s:I, s:f}", "bytes_per_second",
                                             (json_int_t)speed, "bytes", (json_int_t)measured->size,
                                             "latency_seconds", in_seconds(measured->latency)));
    return result;
}

/* A link is named once it has been used, so this takes a new snapshot. */
static bool report(const struct survey *survey, json_t *result, struct error *err)
{
    struct checkup *checkup = survey->checkup;
    treadle_cluster *cluster;
    if (!succeeded(treadle_inspect(survey->client, 0, PATIENCE / MILLISECOND, &cluster), err))
        return false;
    json_t *links = json_array();
    if (survey->measurements.count > 0)
        tell(checkup, "  %-16s %-16s %13s %9s %9s  %s", "FROM", "TO", "BANDWIDTH", "BUFFER",
             "LATENCY", "TRANSPORT");
    vec_each(measured, &survey->measurements)
        json_array_append_new(links, report_link(checkup, measured, cluster));
    treadle_cluster_free(cluster);

    size_t count = survey->workers.count;
    size_t left = count * (count + 1) / 2 - survey->measurements.count;
    if (left > 0)
        tell(checkup, "  No time was left for %zu links: raise --timeout, or name workers", left);
    json_object_set_new(result, "links", links);
    json_object_set_new(result, "unmeasured_links", json_integer((json_int_t)left));
    return true;
}

bool examine_links(struct checkup *checkup, const struct cli *cli, uint64_t time_limit,
                   struct error *err)
{
    treadle_client *client = cli->client;
    struct survey survey = {checkup, client, .deadline = deadline_in(time_limit),
                            .self = {.name = client->io.node.name, .room = LARGEST_SIZE}};
    treadle_cluster *cluster = NULL;
    bool ok = succeeded(treadle_inspect(client, 0, PATIENCE / MILLISECOND, &cluster), err) &&
              check_names(cli, cluster, err) &&
              define_built_in(client, "blank", &survey.blank, err) &&
              define_built_in(client, "nothing", &survey.nothing, err);
    if (ok) {
        tell(checkup, "Links, in a cluster of %zu worker%s", cluster->worker_count,
             cluster->worker_count == 1 ? "" : "s");
        fflush(stdout);
        json_t *result = json_pack("{s:i, s:o}", "worker_count", (int)cluster->worker_count,
                                   "skipped", choose_workers(&survey, cli, cluster));
        json_object_set_new(checkup->report, "cluster", result);
        survey.download = must_alloc(LARGEST_SIZE); /* of which only what is used takes memory */
        measure_all(&survey);
        ok = report(&survey, result, err);
    }
    free(survey.download);
    vec_free(&survey.workers);
    vec_free(&survey.measurements);
    treadle_cluster_free(cluster);
    return ok;
}
