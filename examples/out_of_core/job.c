#include "job.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

enum {
    EXIT_USAGE = 2,
    WORKER_TIMEOUT_MS = 60 * 1000,
    WATCH_INTERVAL_MS = 20,
    OVERSUBSCRIPTION = 4,
    OPTION_LIMIT = 1 << 20
};

static const char help[] =
    "Usage: %s [OPTION]...\n%s\n"
    "\n"
    "  --size MIB   of the data (default: 4 times the sum of the workers' memory limits)\n"
    "  --workers N  wait for this many workers first (default 1)\n"
    "  --help       show this\n"
    "\n"
    "TREADLE_CLUSTER_FILE and the other TREADLE_* variables apply.\n";

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static uint64_t parse_number(const char *option, const char *text)
{
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || number < 1 || number > OPTION_LIMIT)
        errx(EXIT_USAGE, "%s takes a number from 1 to %d, not \"%s\"", option, OPTION_LIMIT, text);
    return number;
}

static void parse_options(int argc, char **argv, const char *summary, uint64_t *size,
                          size_t *worker_count)
{
    static const struct option known[] = {
        {"size", required_argument, NULL, 's'},
        {"workers", required_argument, NULL, 'w'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            *size = parse_number("--size", optarg) << 20;
            break;
        case 'w':
            *worker_count = parse_number("--workers", optarg);
            break;
        case 'h':
            printf(help, argv[0], summary);
            exit(EXIT_SUCCESS);
        default:
            errx(EXIT_USAGE, "--help lists the options");
        }
    }
    if (optind < argc)
        errx(EXIT_USAGE, "\"%s\" is not an option; --help lists them", argv[optind]);
}

struct job job_start(int argc, char **argv, const char *summary)
{
    struct job job = {.smallest_limit = UINT64_MAX};
    size_t worker_count = 1;
    parse_options(argc, argv, summary, &job.size, &worker_count);

    treadle_cluster *cluster;
    must(treadle_connect(NULL, &job.client));
    must(treadle_inspect(job.client, worker_count, WORKER_TIMEOUT_MS, &cluster));
    uint64_t total_limit = 0;
    for (size_t i = 0; i < cluster->worker_count; i++) {
        uint64_t limit = cluster->workers[i]->memory_limit;
        total_limit += limit;
        job.smallest_limit = limit < job.smallest_limit ? limit : job.smallest_limit;
    }
    treadle_cluster_free(cluster);

    if (job.size == 0)
        job.size = OVERSUBSCRIPTION * total_limit;
    job.start = now();
    return job;
}

treadle_function *job_load(const struct job *job, const char *name)
{
    char program[PATH_MAX], plugin[PATH_MAX + sizeof ".so"];
    if (!realpath("/proc/self/exe", program))
        err(EXIT_FAILURE, "/proc/self/exe");
    snprintf(plugin, sizeof plugin, "%s.so", program);

    treadle_function *function;
    must(treadle_load(job->client, plugin, name, &function));
    return function;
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
    printf("time: %.2f s\n", now() - job->start);

    watch_spills(job->client, &most_host, &most_disk);
    print_peaks(job->client);
    printf("most seen spilled: %.1f MiB to host memory, %.1f MiB to disk\n",
           (double)most_host / MIB, (double)most_disk / MIB);
}
