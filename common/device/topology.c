#include "common/device/topology.h"

#include <glob.h>
#include <limits.h>
#include <net/if_arp.h>
#include <stdio.h>

/* ---- Between GPUs ---- */

static bool has_ability(const struct nvml *nvml, nvml_device one, nvml_device other,
                        unsigned ability)
{
    unsigned status;
    return nvml->p2p(one, other, ability, &status) == NVML_SUCCESS && status == NVML_P2P_OK;
}

static const char *pcie_path_name(const struct nvml *nvml, nvml_device one, nvml_device other)
{
    enum nvml_ancestor ancestor;
    if (nvml->ancestor(one, other, &ancestor) != NVML_SUCCESS)
        return "PCIe";
    return ancestor <= NVML_ONE_SWITCH  ? "PCIe, one switch"
           : ancestor <= NVML_SWITCHES  ? "PCIe, several switches"
           : ancestor <= NVML_SAME_NODE ? "PCIe, through a CPU"
                                        : "PCIe, between NUMA nodes";
}

struct gpu_path gpu_path_between(const struct nvml *nvml, const struct gpu_info *one,
                                 const struct gpu_info *other)
{
    nvml_device first, second;
    if (gpu_is_mig(one) || gpu_is_mig(other))
        return (struct gpu_path){.name = "MIG"};
    if (nvml->by_uuid(one->id, &first) != NVML_SUCCESS ||
        nvml->by_uuid(other->id, &second) != NVML_SUCCESS)
        return (struct gpu_path){.name = "unknown"};
    if (has_ability(nvml, first, second, NVML_P2P_NVLINK))
        return (struct gpu_path){.is_nvlink = true, .is_direct = true, .name = "NVLink"};
    return (struct gpu_path){.is_direct = has_ability(nvml, first, second, NVML_P2P_READ),
                             .name = pcie_path_name(nvml, first, second)};
}

bool gpus_have_nvlink(void)
{
    struct error ignored;
    struct nvml *nvml = nvml_open(&ignored);
    gpu_list gpus = {0};
    bool found = false;
    if (nvml && gpus_visible(&gpus, &ignored))
        vec_each(one, &gpus)
            for (const struct gpu_info *other = gpus.items; other < one; other++)
                found = found || gpu_path_between(nvml, one, other).is_nvlink;
    vec_free(&gpus);
    nvml_close(nvml);
    return found;
}

/* ---- Network cards ---- */

struct attribute {
    char text[64];
};

/* Its first line, or "". */
static struct attribute attribute_of(const char *folder, const char *name)
{
    struct attribute attribute = {""};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (fscanf(file, "%63[^\n]", attribute.text) != 1)
            attribute.text[0] = '\0';
        fclose(file);
    }
    return attribute;
}

/* `folder` is class/infiniband/CARD/ports/NUMBER. */
static struct nic rdma_port_at(const char *folder, const char *name)
{
    struct nic nic = {.is_rdma = true,
                      .is_up = strstr(attribute_of(folder, "state").text, "ACTIVE") != NULL,
                      .gigabits = (double)strtol(attribute_of(folder, "rate").text, NULL, 10)};
    snprintf(nic.name, sizeof nic.name, "%.*s:%s", (int)strcspn(name, "/"), name,
             strrchr(name, '/') + 1);
    bool is_roce = strcmp(attribute_of(folder, "link_layer").text, "Ethernet") == 0;
    snprintf(nic.kind, sizeof nic.kind, "%s", is_roce ? "RoCE" : "InfiniBand");
    return nic;
}

/* `folder` is class/net/NAME/device, which only hardware has. */
static struct nic interface_at(const char *folder, const char *name)
{
    char own[PATH_MAX];
    snprintf(own, sizeof own, "%.*s", (int)(strrchr(folder, '/') - folder), folder);
    long megabits = strtol(attribute_of(own, "speed").text, NULL, 10);
    struct nic nic = {.is_up = strcmp(attribute_of(own, "carrier").text, "1") == 0,
                      .gigabits = megabits > 0 ? (double)megabits / 1000 : 0};
    snprintf(nic.name, sizeof nic.name, "%.*s", (int)strcspn(name, "/"), name);
    bool is_ipoib = strtol(attribute_of(own, "type").text, NULL, 10) == ARPHRD_INFINIBAND;
    snprintf(nic.kind, sizeof nic.kind, "%s", is_ipoib ? "IPoIB" : "Ethernet");
    return nic;
}

static bool add_class(nic_list *nics, const char *sysfs, const char *class, const char *pattern,
                      struct nic (*nic_at)(const char *folder, const char *name))
{
    char path[PATH_MAX];
    int start = snprintf(path, sizeof path, "%s/class/%s/", sysfs, class);
    snprintf(path + start, sizeof path - start, "%s", pattern);
    glob_t found = {0};
    bool ok = glob(path, 0, NULL, &found) != GLOB_NOSPACE;
    for (size_t i = 0; ok && i < found.gl_pathc; i++) {
        struct nic nic = nic_at(found.gl_pathv[i], found.gl_pathv[i] + start);
        snprintf(nic.place, sizeof nic.place, "%s", realpath(found.gl_pathv[i], path) ? path : "");
        ok = vec_push(nics, nic);
    }
    globfree(&found);
    return ok;
}

bool nics_list(const char *sysfs, nic_list *nics)
{
    *nics = (nic_list){0};
    return add_class(nics, sysfs, "infiniband", "*/ports/*", rdma_port_at) &&
           add_class(nics, sysfs, "net", "*/device", interface_at);
}

/* ---- Between a GPU and a card ---- */

/* Of the PCI device at `place`, or of the nearest one above it. */
static struct attribute numa_node_of(const char *place)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", place);
    struct attribute node = attribute_of(path, "numa_node");
    for (char *slash; !*node.text && (slash = strrchr(path, '/'));) {
        *slash = '\0';
        node = attribute_of(path, "numa_node");
    }
    return node;
}

/* Each bridge that they share counts for more than a NUMA node does. */
static size_t nearness(const char *one, const char *other)
{
    size_t shared = 0;
    for (size_t i = 0; one[i] && one[i] == other[i]; i++)
        shared += one[i] == '/';
    return 2 * shared + (strcmp(numa_node_of(one).text, numa_node_of(other).text) == 0);
}

const struct nic *nic_nearest(const char *sysfs, const nic_list *nics, const struct nvml *nvml,
                              const struct gpu_info *gpu)
{
    nvml_device board;
    struct nvml_pci pci;
    if (nvml->by_uuid(gpu->board, &board) != NVML_SUCCESS || nvml->pci(board, &pci) != NVML_SUCCESS)
        return NULL;
    char path[PATH_MAX], place[PATH_MAX];
    snprintf(path, sizeof path, "%s/bus/pci/devices/%04x:%02x:%02x.0", sysfs, pci.domain, pci.bus,
             pci.device);
    if (!realpath(path, place))
        return NULL;

    const struct nic *nearest = NULL;
    vec_each(nic, nics)
        if (nic->is_up &&
            (!nearest || (nic->is_rdma == nearest->is_rdma &&
                          nearness(place, nic->place) > nearness(place, nearest->place))))
            nearest = nic;
    return nearest;
}
