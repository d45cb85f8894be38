/* Builds a task's `needs` message. Its workers and resources are sorted, so their order is lost. */
#include "client/jobs/parse/task_needs.h"

#include "client/jobs/parse/scalar.h"
#include "common/base/must.h"
#include "common/text/units.h"
#include "proto/codec/message.h"

#include <treadle/treadle.h>

/* ---- gpus and share ---- */

/* A share in parts of WHOLE_SHARE. A tiny share must not round to 0, which means the default. */
static uint64_t share_in_parts(double share)
{
    return max_u64((uint64_t)(share * WHOLE_SHARE), 1);
}

static bool is_valid_gpu_count(double gpus)
{
    if (gpus < 0 || gpus > GANG_LIMIT)
        return false;
    return gpus <= 1 || gpus == (int)gpus;
}

static bool read_gpus(const struct reader *reader, const struct job_task *task, bool has_only_cuda,
                      struct msg_needs *needs)
{
    const struct yaml_node *node = task->values[KEY_GPUS];
    if (!node)
        return true;
    double gpus;
    if (!scalar_parse_fraction(node->text, &gpus) || !is_valid_gpu_count(gpus))
        return reader_fail(reader, node,
                           "'gpus' is a part of one, such as 0.5, or a whole number from 0 to %d",
                           GANG_LIMIT);
    if (gpus > 1 && task->kind != KEY_RUN)
        return reader_fail(reader, node, "only a 'run' task can have several GPUs");
    if (gpus == 0 && has_only_cuda)
        return reader_fail(reader, node, "'%s' has only CUDA code, so it needs a GPU", task->name);

    if (gpus == 0) {
        needs->device = TREADLE_CPU_WORKER;
    } else if (gpus <= 1) {
        needs->device = TREADLE_GPU_WORKER;
        needs->share = share_in_parts(gpus);
    } else {
        needs->device = TREADLE_GPU_WORKER;
        needs->share = WHOLE_SHARE;
        needs->gpus = (uint64_t)gpus;
    }
    return true;
}

static bool read_share(const struct reader *reader, const struct yaml_node *node,
                       struct msg_needs *needs)
{
    if (!node)
        return true;
    if (needs->share > 0)
        return reader_fail(reader, node,
                           "'gpus' gives the share of a GPU worker; leave 'share' out");
    double share;
    if (!scalar_parse_fraction(node->text, &share) || share <= 0 || share > 1)
        return reader_fail(reader, node,
                           "'share' is above 0 and at most 1, such as 0.25, 25%% or 1/4");
    needs->share = share_in_parts(share);
    return true;
}

/* ---- cpus and host_memory ---- */

static bool read_cpus(const struct reader *reader, const struct yaml_node *node,
                      struct msg_needs *needs)
{
    if (!node)
        return true;
    if (!parse_count(node->text, &needs->cpus, reader->err) || needs->cpus == 0 ||
        needs->cpus > CPU_LIMIT)
        return reader_fail(reader, node, "'cpus' is a whole number of cores, from 1 to %d",
                           CPU_LIMIT);
    return true;
}

static bool read_host_memory(const struct reader *reader, const struct yaml_node *node,
                             struct msg_needs *needs)
{
    if (!reader_size(reader, node, &needs->host_memory))
        return false;
    if (node && needs->host_memory < HOST_MEMORY_MINIMUM)
        return reader_fail(reader, node,
                           "'host_memory' is %s, but no task can run in less than 1 MiB; give a "
                           "size such as 16GB",
                           format_size(needs->host_memory).text);
    return true;
}

/* ---- workers and resources ---- */

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Sorts names and removes repeats. Returns how many are left. */
static size_t sort_unique(const char **names, size_t count)
{
    qsort(names, count, sizeof *names, compare_names);
    size_t unique_count = 0;
    for (size_t i = 0; i < count; i++)
        if (unique_count == 0 || strcmp(names[i], names[unique_count - 1]) != 0)
            names[unique_count++] = names[i];
    return unique_count;
}

/* `needs` then points into `names`. */
static bool read_workers(const struct reader *reader, const struct job_task *task,
                         const char *names[WORKER_LIST_LIMIT], struct msg_needs *needs)
{
    const struct yaml_node *node = task->values[KEY_WORKERS];
    struct node_list workers = reader_items(&node);
    if (workers.count > WORKER_LIST_LIMIT)
        return reader_fail(reader, node, "a task may name %d workers", WORKER_LIST_LIMIT);
    for (size_t i = 0; i < workers.count; i++) {
        const struct yaml_node *worker = workers.items[i];
        if (!reader_expect(reader, worker, YAML_SCALAR) ||
            !reader_check_name(reader, worker, NAME_LIMIT))
            return false;
        names[i] = worker->text;
    }

    size_t count = sort_unique(names, workers.count);
    if (count > 0 && count < max_u64(needs->gpus, 1) * max_u64(needs->ranks, 1))
        return reader_fail(reader, node, "these are fewer workers than its %s",
                           needs->ranks ? "'nodes' take" : "'gpus'");
    needs->workers = (struct texts){names, count};
    return true;
}

/* `needs` then points into `names` and `amounts`. */
static bool read_resources(const struct reader *reader, const struct yaml_node *map,
                           const char *names[RESOURCE_LIMIT], uint64_t amounts[RESOURCE_LIMIT],
                           struct msg_needs *needs)
{
    if (!map)
        return true;
    if (!reader_expect(reader, map, YAML_MAP))
        return false;
    size_t count = map->map.count;
    if (count > RESOURCE_LIMIT)
        return reader_fail(reader, map, "a task may name %d resources", RESOURCE_LIMIT);
    for (size_t i = 0; i < count; i++) {
        const struct yaml_node *key = map->map.items[i].key;
        if (!reader_check_name(reader, key, NAME_LIMIT))
            return false;
        names[i] = key->text;
    }

    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        if (!reader_count(reader, yaml_get(map, names[i]), 0, INT64_MAX, &amounts[i]))
            return false;
    needs->resources = (struct texts){names, count};
    needs->amounts = (struct numbers){amounts, count};
    return true;
}

bool task_needs_encode(const struct reader *reader, const struct job_task *task, bool has_only_cuda,
                       struct bytes *encoded)
{
    const char *workers[WORKER_LIST_LIMIT];
    const char *resources[RESOURCE_LIMIT];
    uint64_t amounts[RESOURCE_LIMIT];
    struct msg_needs needs = {};
    if (!read_gpus(reader, task, has_only_cuda, &needs))
        return false;
    if (!read_share(reader, task->values[KEY_SHARE], &needs))
        return false;
    if (!reader_count(reader, task->values[KEY_NODES], 1, RANK_LIMIT, &needs.ranks))
        return false;
    needs.is_one_per_host = needs.ranks > 0;
    if (!read_cpus(reader, task->values[KEY_CPUS], &needs))
        return false;
    if (!read_host_memory(reader, task->values[KEY_HOST_MEMORY], &needs))
        return false;
    if (!read_workers(reader, task, workers, &needs))
        return false;
    if (!read_resources(reader, task->values[KEY_RESOURCES], resources, amounts, &needs))
        return false;

    if (!message_is_empty(MSG_needs, &needs))
        must(message_encode(encoded, MSG_needs, &needs));
    return true;
}
