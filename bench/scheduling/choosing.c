/* A workload is one way to vary the tasks' needs, and one way to submit the tasks. */
#include "bench/scheduling/choosing.h"

#include <stdio.h>
#include <treadle/treadle.h>

#define HOST_MEMORY (64 * GIB)
#define SEAT_COUNT ((uint64_t)1000000000) /* of the resource */

static const char *const seats = "seats";

struct msg_join choosing_join(void)
{
    static const uint64_t seat_count = SEAT_COUNT;
    return (struct msg_join){.is_gpu = true,
                             .host_limit = HOST_MEMORY,
                             .host_memory = HOST_MEMORY,
                             .resources = {&seats, 1},
                             .amounts = {&seat_count, 1}};
}

/* ---- Needs. Each of these encodes those of the task with that index. ---- */

typedef void needs_writer(struct bytes *needs, size_t index);

/* Gives each index a number of its own below 2^20, in no order. */
static uint64_t scatter(size_t index)
{
    return index * 648391 % (1 << 20);
}

static void ask_little(struct bytes *needs, size_t index)
{
    must(ENCODE(needs, needs, .host_memory = MIB + scatter(index)));
}

static void ask_most_seats(struct bytes *needs, size_t index)
{
    uint64_t amount = SEAT_COUNT - scatter(index);
    must(ENCODE(needs, needs, .resources = {&seats, 1}, .amounts = {&amount, 1}));
}

static void ask_most_of_host(struct bytes *needs, size_t index)
{
    must(ENCODE(needs, needs, .cpus = 1 + index % 16, .host_memory = HOST_MEMORY - scatter(index)));
}

static void ask_core(struct bytes *needs, size_t index)
{
    (void)index;
    must(ENCODE(needs, needs, .device = TREADLE_CPU_WORKER));
}

static void ask_cores_now_and_then(struct bytes *needs, size_t index)
{
    must(ENCODE(needs, needs, .device = TREADLE_CPU_WORKER, .cpus = index % 100 == 0 ? 16 : 1));
}

static void ask_one_worker(struct bytes *needs, size_t index)
{
    const char *name = "w0";
    must(ENCODE(needs, needs, .workers = {&name, 1}, .host_memory = MIB + scatter(index)));
}

static void ask_by_names(struct bytes *needs, size_t index)
{
    char first[32], second[32], absent[32];
    snprintf(first, sizeof first, "w%zu", index % 10);
    snprintf(second, sizeof second, "w%zu", index / 10 % 10);
    snprintf(absent, sizeof absent, "absent%zu", index);
    const char *names[] = {first, second, absent};
    must(ENCODE(needs, needs, .workers = {names, COUNT_OF(names)}));
}

/* In turn: a worker, a resource, more of a resource, and more RAM. */
static void ask_what_is_lacking(struct bytes *needs, size_t index)
{
    char text[32];
    snprintf(text, sizeof text, "absent%zu", index);
    const char *name = text;
    uint64_t amount = SEAT_COUNT + 1 + index;
    const struct msg_needs choices[] = {
        {.workers = {&name, 1}},
        {.resources = {&name, 1}, .amounts = {&amount, 1}},
        {.resources = {&seats, 1}, .amounts = {&amount, 1}},
        {.host_memory = HOST_MEMORY + 1 + index},
    };
    must(message_encode(needs, MSG_needs, &choices[index % COUNT_OF(choices)]));
}

/* ---- Submitting ---- */

/* The result is valid until the next call. `write` is NULL for no needs. */
static struct span needs_of(needs_writer *write, size_t index)
{
    static struct bytes needs;
    needs.size = 0;
    if (write)
        write(&needs, index);
    return bytes_span(&needs);
}

static void submit_tasks(struct cluster *cluster, uint64_t client, size_t count,
                         needs_writer *write)
{
    uint64_t function = cluster_define(cluster, client, "f", "plugin");
    for (size_t i = 0; i < count; i++)
        cluster_submit(cluster,
                       (struct msg_submit){.function = function, .needs = needs_of(write, i)});
}

static void run_in_one_client(struct cluster *cluster, size_t count, needs_writer *write)
{
    uint64_t client = cluster_add_client(cluster);
    submit_tasks(cluster, client, count, write);
    cluster_run(cluster);
    cluster_remove_client(cluster, client);
}

static void run_in_many_clients(struct cluster *cluster, size_t count, needs_writer *write)
{
    uint64_t *clients = must_alloc(count * sizeof *clients);
    for (size_t i = 0; i < count; i++) {
        clients[i] = cluster_add_client(cluster);
        uint64_t function = cluster_define(cluster, clients[i], "f", "plugin");
        cluster_submit(cluster,
                       (struct msg_submit){.function = function, .needs = needs_of(write, i)});
    }
    cluster_run(cluster);
    for (size_t i = 0; i < count; i++)
        cluster_remove_client(cluster, clients[i]);
    free(clients);
}

/* The jobs have seven priorities. */
static void run_in_jobs(struct cluster *cluster, size_t count, needs_writer *write)
{
    uint64_t client = cluster_add_client(cluster);
    uint64_t function = cluster_define(cluster, client, "f", "plugin");
    for (size_t i = 0; i < count; i++) {
        struct msg_stage stage = {
            .name = "f", .function = function, .output_count = 1, .needs = needs_of(write, i)};
        cluster_send(cluster, client, MSG_job_spec,
                     &(struct msg_job_spec){.name = "job", .priority = i % 7});
        cluster_send(cluster, client, MSG_stage, &stage);
        cluster_send(cluster, client, MSG_step, &(struct msg_step){.label = ""});
        cluster_send(cluster, client, MSG_start_job,
                     &(struct msg_start_job){.request = cluster_take_id(cluster, client)});
    }
    cluster_run(cluster);
    cluster_remove_client(cluster, client);
}

/* ---- Workloads ---- */

void run_needs(struct cluster *cluster, size_t count)
{
    run_in_one_client(cluster, count, ask_little);
}

void run_needs_resource(struct cluster *cluster, size_t count)
{
    run_in_one_client(cluster, count, ask_most_seats);
}

void run_needs_host(struct cluster *cluster, size_t count)
{
    run_in_one_client(cluster, count, ask_most_of_host);
}

void run_needs_one_worker(struct cluster *cluster, size_t count)
{
    run_in_one_client(cluster, count, ask_one_worker);
}

void run_needs_names(struct cluster *cluster, size_t count)
{
    run_in_one_client(cluster, count, ask_by_names);
}

void run_needs_lacking(struct cluster *cluster, size_t count)
{
    uint64_t client = cluster_add_client(cluster);
    submit_tasks(cluster, client, count, ask_what_is_lacking);
    submit_tasks(cluster, client, count, ask_little);
    cluster_run(cluster);
    cluster_remove_client(cluster, client);
}

void run_cpu_tasks(struct cluster *cluster, size_t count)
{
    run_in_one_client(cluster, count, ask_core);
}

void run_cpu_tasks_mixed(struct cluster *cluster, size_t count)
{
    run_in_one_client(cluster, count, ask_cores_now_and_then);
}

void run_clients(struct cluster *cluster, size_t count)
{
    run_in_many_clients(cluster, count, NULL);
}

void run_clients_host(struct cluster *cluster, size_t count)
{
    run_in_many_clients(cluster, count, ask_most_of_host);
}

void run_jobs(struct cluster *cluster, size_t count)
{
    run_in_jobs(cluster, count, NULL);
}

void run_jobs_host(struct cluster *cluster, size_t count)
{
    run_in_jobs(cluster, count, ask_most_of_host);
}
