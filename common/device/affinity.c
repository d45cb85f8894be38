/* NVML knows what is near a GPU. The kernel is called directly, so libnuma is not needed. */
#include "common/device/affinity.h"

#include "common/text/text.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A set of CPUs or of NUMA nodes. NVML and set_mempolicy() take either as an array of longs. */
union mask {
    cpu_set_t set;
    unsigned long words[sizeof(cpu_set_t) / sizeof(long)];
};

/* Returns the only member of the set, or -1 if it has none or several. */
static int sole_member(const cpu_set_t *set)
{
    if (CPU_COUNT(set) != 1)
        return -1;
    int member = 0;
    while (!CPU_ISSET(member, set))
        member++;
    return member;
}

struct affinity affinity_of(const struct nvml *nvml, const struct gpu_info *gpu)
{
    struct affinity affinity = {.node = -1};
    union mask cpus = {0}, nodes = {0};
    nvml_device board;
    if (nvml->by_uuid(gpu->board, &board) != NVML_SUCCESS)
        return affinity;
    if (nvml->cpus(board, COUNT_OF(cpus.words), cpus.words) == NVML_SUCCESS)
        affinity.cpus = cpus.set;
    if (nvml->nodes(board, COUNT_OF(nodes.words), nodes.words, NVML_SCOPE_NODE) == NVML_SUCCESS)
        affinity.node = sole_member(&nodes.set);
    return affinity;
}

/* The node is only preferred, so that the process does not run out of memory when it is full. */
static bool prefer_node(int node)
{
    union mask nodes = {0};
    CPU_SET(node, &nodes.set);
    return syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes.words, sizeof nodes * CHAR_BIT) == 0;
}

struct affinity affinity_apply(struct affinity wanted)
{
    struct affinity applied = {.node = -1};
    if (sched_getaffinity(0, sizeof applied.cpus, &applied.cpus) == 0)
        CPU_AND(&applied.cpus, &applied.cpus, &wanted.cpus);
    /* If no wanted CPU is allowed, the set is empty, and this call fails and changes nothing. */
    if (sched_setaffinity(0, sizeof applied.cpus, &applied.cpus) != 0)
        CPU_ZERO(&applied.cpus);
    if (wanted.node >= 0 && prefer_node(wanted.node))
        applied.node = wanted.node;
    return applied;
}

struct cpus_text affinity_format_cpus(const cpu_set_t *cpus)
{
    struct cpus_text result = {""};
    for (int first = 0; first < CPU_SETSIZE; first++) {
        if (!CPU_ISSET(first, cpus))
            continue;
        int last = first;
        while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, cpus))
            last++;
        text_append(result.text, sizeof result.text, "%s%d", *result.text ? "," : "", first);
        if (last > first)
            text_append(result.text, sizeof result.text, "-%d", last);
        first = last;
    }
    return result;
}
