#include "common/device/affinity.h"

#include "common/text/units.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NVML and the kernel both take a set, of CPUs or of nodes, as an array of longs. */
union mask {
    cpu_set_t set;
    unsigned long words[sizeof(cpu_set_t) / sizeof(long)];
};

struct affinity affinity_of(const struct nvml *nvml, const struct gpu_info *gpu)
{
    struct affinity affinity = {.node = -1};
    union mask cpus = {0}, nodes = {0};
    nvml_device board;
    if (nvml->by_uuid(gpu->board, &board) != NVML_SUCCESS)
        return affinity;
    if (nvml->cpus(board, COUNT_OF(cpus.words), cpus.words) == NVML_SUCCESS)
        affinity.cpus = cpus.set;
    if (nvml->nodes(board, COUNT_OF(nodes.words), nodes.words, NVML_SCOPE_NODE) == NVML_SUCCESS &&
        CPU_COUNT(&nodes.set) == 1)
        for (affinity.node = 0; !CPU_ISSET(affinity.node, &nodes.set);)
            affinity.node++;
    return affinity;
}

/* Only a preference, so that a full node is no reason to run out of memory. */
static bool prefer_node(int node)
{
    union mask nodes = {0};
    CPU_SET(node, &nodes.set);
    return syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes.words, sizeof nodes * CHAR_BIT) == 0;
}

struct affinity affinity_apply(struct affinity wanted)
{
    struct affinity given = {.node = -1};
    if (sched_getaffinity(0, sizeof given.cpus, &given.cpus) == 0)
        CPU_AND(&given.cpus, &given.cpus, &wanted.cpus);
    if (sched_setaffinity(0, sizeof given.cpus, &given.cpus) != 0) /* as for an empty set */
        CPU_ZERO(&given.cpus);
    if (wanted.node >= 0 && prefer_node(wanted.node))
        given.node = wanted.node;
    return given;
}

struct cpus_text format_cpus(const cpu_set_t *cpus)
{
    struct cpus_text result = {""};
    for (int first = 0; first < CPU_SETSIZE; first++) {
        if (!CPU_ISSET(first, cpus))
            continue;
        int last = first;
        while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, cpus))
            last++;
        append_text(result.text, sizeof result.text, "%s%d", *result.text ? "," : "", first);
        if (last > first)
            append_text(result.text, sizeof result.text, "-%d", last);
        first = last;
    }
    return result;
}
