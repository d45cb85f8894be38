/*
 * Sizes a job from the workers' memory limits, and watches it run. A snapshot of the cluster shows
 * only what is spilled at that moment, so job_wait() takes snapshots as it waits.
 */
#include "job.h"

#include "../common/timing.h"

enum {
    WATCH_INTERVAL_MS = 20,
    OVERSUBSCRIPTION = 4, /* by default, the data is this many times the workers' memory */
    MAX_MIB = 1 << 20
};

struct job job_start(int argc, char **argv, const char *summary)
{
    uint64_t mib = 0, worker_count = 1;
    struct number_option options[] = {
        {"size", &mib, MAX_MIB, "of the data, in MiB (default: 4 times the workers' memory)"},
        WORKERS_OPTION(&worker_count),
        {0},
    };
    parse_options(argc, argv, summary, options);

    treadle_cluster *cluster;
    struct job job = {.client = connect_to_cluster(worker_count, &cluster),
                      .smallest_limit = UINT64_MAX};
    uint64_t total_limit = 0;
    for (size_t i = 0; i < cluster->worker_count; i++) {
        uint64_t limit = cluster->workers[i]->memory_limit;
        total_limit += limit;
        if (limit < job.smallest_limit)
            job.smallest_limit = limit;
    }
    treadle_cluster_free(cluster);

    job.size = mib ? mib << 20 : OVERSUBSCRIPTION * total_limit;
    job.start = seconds_now();
    return job;
}

/* The bytes that all the workers together have spilled. */
struct spilled {
    uint64_t host_bytes;
    uint64_t disk_bytes;
};

/* Raises each figure in `most` to its present value, if that is higher. */
static void record_spills(treadle_client *client, struct spilled *most)
{
    treadle_cluster *cluster;
    must(treadle_inspect(client, 0, TREADLE_FOREVER, &cluster));
    struct spilled now = {0};
    for (size_t i = 0; i < cluster->worker_count; i++) {
        now.host_bytes += cluster->workers[i]->host_bytes;
        now.disk_bytes += cluster->workers[i]->disk_bytes;
    }
    if (now.host_bytes > most->host_bytes)
        most->host_bytes = now.host_bytes;
    if (now.disk_bytes > most->disk_bytes)
        most->disk_bytes = now.disk_bytes;
    treadle_cluster_free(cluster);
}

static void print_and_check_peaks(treadle_client *client)
{
    treadle_cluster *cluster;
    must(treadle_inspect(client, 0, TREADLE_FOREVER, &cluster));
    for (size_t i = 0; i < cluster->worker_count; i++) {
        const treadle_worker_info *worker = cluster->workers[i];
        printf("%s (%s): a peak of %.1f MiB, with a limit of %.1f MiB\n", worker->name,
               worker->device, (double)worker->peak_bytes / MIB,
               (double)worker->memory_limit / MIB);
        if (worker->peak_bytes > worker->memory_limit || worker->pool_bytes > worker->memory_limit)
            errx(EXIT_FAILURE, "%s exceeded its limit", worker->name);
    }
    treadle_cluster_free(cluster);
}

void job_wait(const struct job *job, treadle_future *const *results, size_t count)
{
    struct spilled most = {0};
    treadle_status status;
    do {
        record_spills(job->client, &most);
        status = treadle_wait_all(job->client, results, count, WATCH_INTERVAL_MS);
    } while (status == TREADLE_TIMEOUT);
    must(status);
    printf("time: %.2f s\n", seconds_now() - job->start);

    record_spills(job->client, &most);
    print_and_check_peaks(job->client);
    printf("most seen spilled: %.1f MiB to host memory, %.1f MiB to disk\n",
           (double)most.host_bytes / MIB, (double)most.disk_bytes / MIB);
}
