#include "job.h"

#include "../common/timing.h"

enum {
    WATCH_INTERVAL_MS = 20,
    OVERSUBSCRIPTION = 4,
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
        job.smallest_limit = limit < job.smallest_limit ? limit : job.smallest_limit;
    }
    treadle_cluster_free(cluster);

    job.size = mib ? mib << 20 : OVERSUBSCRIPTION * total_limit;
    job.start = seconds_now();
    return job;
}

/* Raises `most_host` and `most_disk` to what all the workers have spilled now. */
static void watch_spills(treadle_client *client, uint64_t *most_host, uint64_t *most_disk)
{
    treadle_cluster *cluster;
    must(treadle_inspect(client, 0, TREADLE_FOREVER, &cluster));
    uint64_t host = 0, disk = 0;
    for (size_t i = 0; i < cluster->worker_count; i++) {
        host += cluster->workers[i]->host_bytes;
        disk += cluster->workers[i]->disk_bytes;
    }
    *most_host = host > *most_host ? host : *most_host;
    *most_disk = disk > *most_disk ? disk : *most_disk;
    treadle_cluster_free(cluster);
}

static void print_peaks(treadle_client *client)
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
    uint64_t most_host = 0, most_disk = 0;
    treadle_status status;
    do {
        watch_spills(job->client, &most_host, &most_disk);
        status = treadle_wait_all(job->client, results, count, WATCH_INTERVAL_MS);
    } while (status == TREADLE_TIMEOUT);
    must(status);
    printf("time: %.2f s\n", seconds_now() - job->start);

    watch_spills(job->client, &most_host, &most_disk);
    print_peaks(job->client);
    printf("most seen spilled: %.1f MiB to host memory, %.1f MiB to disk\n",
           (double)most_host / MIB, (double)most_disk / MIB);
}
