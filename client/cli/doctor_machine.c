#include "client/cli/doctor.h"
#include "common/base/must.h"
#include "common/device/affinity.h"
#include "common/device/cuda.h"
#include "common/device/topology.h"
#include "common/transport/ucx_features.h"

#include <sys/resource.h>
#include <unistd.h>

struct machine {
    struct nvml *nvml; /* or NULL */
    gpu_list gpus;
    nic_list nics;
    bool has_nvlink, has_rdma;
};

static json_t *text_or_null(const char *text)
{
    return text && *text ? json_text(text) : json_null();
}

/* ---- GPUs ---- */

static void find_gpus(struct checkup *checkup, struct machine *machine)
{
    struct error err;
    gpu_list seen_by_cuda = {0};
    if (!gpus_visible(&machine->gpus, &err) ||
        (machine->gpus.count > 0 && !cuda_list(&seen_by_cuda, &err)))
        checkup_add_problem(checkup,
                            "check that nvidia-smi works and shows CUDA 12.0 or later, and that "
                            "Treadle was built with the CUDA toolkit (CUDA_HOME)",
                            "workers cannot use the GPUs: %s", err.message);
    vec_free(&seen_by_cuda);

    char driver[NVML_TEXT_SIZE] = "";
    machine->nvml = nvml_open(&err);
    if (machine->nvml)
        machine->nvml->driver_version(driver, sizeof driver);
    json_object_set_new(checkup->report, "driver", text_or_null(driver));

    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    tell(checkup, "GPUs");
    tell(checkup, "  %s%s", machine->nvml ? "driver " : err.message, driver);
    if (visible)
        tell(checkup, "  CUDA_VISIBLE_DEVICES='%s' leaves %zu", visible, machine->gpus.count);
}

static json_t *examine_gpu(struct checkup *checkup, const struct machine *machine, size_t index)
{
    const struct gpu_info *gpu = &machine->gpus.items[index];
    const struct nvml *nvml = machine->nvml;
    struct affinity near = nvml ? affinity_of(nvml, gpu) : (struct affinity){.node = -1};
    struct cpus_text cpus = format_cpus(&near.cpus);
    const struct nic *nic = nvml ? nic_nearest("/sys", &machine->nics, nvml, gpu) : NULL;

    char neighbours[512] = "";
    if (*cpus.text)
        append_text(neighbours, sizeof neighbours, ", CPUs %s", cpus.text);
    if (near.node >= 0)
        append_text(neighbours, sizeof neighbours, ", NUMA node %d", near.node);
    if (nic)
        append_text(neighbours, sizeof neighbours, ", %s", nic->name);
    tell(checkup, "  %-2zu %s  %s, %s", index, gpu->id, gpu->model,
         format_size(gpu->total_bytes).text);
    if (*neighbours)
        tell(checkup, "     near%s", neighbours + 1);
    return json_pack("{s:o, s:o, s:I, s:o, s:o, s:o}", "uuid", json_text(gpu->id), "model",
                     json_text(gpu->model), "memory_bytes", (json_int_t)gpu->total_bytes, "cpus",
                     text_or_null(cpus.text), "numa_node",
                     near.node >= 0 ? json_integer(near.node) : json_null(), "nearest_nic",
                     text_or_null(nic ? nic->name : NULL));
}

/* One line for each run of later GPUs that are reached in the same way. */
static void examine_paths_from(struct checkup *checkup, struct machine *machine, size_t from,
                               json_t *links)
{
    const struct gpu_info *gpus = machine->gpus.items;
    char peers[256] = "";
    for (size_t to = from + 1; to < machine->gpus.count; to++) {
        struct gpu_path path = gpu_path_between(machine->nvml, &gpus[from], &gpus[to]), next = {0};
        machine->has_nvlink |= path.is_nvlink;
        json_array_append_new(links, json_pack("{s:i, s:i, s:s, s:b, s:b}", "from", (int)from, "to",
                                               (int)to, "path", path.name, "nvlink", path.is_nvlink,
                                               "peer_to_peer", path.is_direct));
        append_text(peers, sizeof peers, "%s%zu", *peers ? ", " : "", to);
        if (to + 1 < machine->gpus.count)
            next = gpu_path_between(machine->nvml, &gpus[from], &gpus[to + 1]);
        if (next.name != path.name || next.is_direct != path.is_direct) {
            tell(checkup, "  %zu to %s: %s%s", from, peers, path.name,
                 path.is_direct ? "" : "; no peer-to-peer, so data passes through the host");
            *peers = '\0';
        }
    }
}

static void examine_gpus(struct checkup *checkup, struct machine *machine)
{
    find_gpus(checkup, machine);
    json_t *gpus = checkup_add_list(checkup, "gpus");
    for (size_t i = 0; i < machine->gpus.count; i++)
        json_array_append_new(gpus, examine_gpu(checkup, machine, i));
    json_t *links = checkup_add_list(checkup, "gpu_links");
    for (size_t i = 0; machine->nvml && i < machine->gpus.count; i++)
        examine_paths_from(checkup, machine, i, links);
    if (checkup->scheduler.ucx_nvlink == DEMAND_FORCE && !machine->has_nvlink)
        checkup_add_problem(checkup, "leave all GPUs visible, or set ucx-nvlink to auto",
                            "ucx-nvlink is set to yes, but NVLink joins no two visible GPUs");
}

/* ---- Network cards ---- */

static void examine_rdma(struct checkup *checkup, const struct machine *machine)
{
    struct rlimit lockable;
    if (getrlimit(RLIMIT_MEMLOCK, &lockable) == 0 && lockable.rlim_cur < GIB && geteuid() != 0)
        checkup_add_problem(checkup, "ulimit -l unlimited; under systemd, LimitMEMLOCK=infinity",
                            "RDMA needs locked memory, of which a process may have only %s",
                            format_size(lockable.rlim_cur).text);
    if (machine->gpus.count > 0)
        tell(checkup, "  GPUDirect RDMA: %s",
             access("/sys/module/nvidia_peermem", F_OK) == 0
                 ? "nvidia_peermem is loaded"
                 : "nvidia_peermem is not loaded, so it needs dmabuf (NVIDIA's open driver)");
}

static void examine_nics(struct checkup *checkup, struct machine *machine)
{
    json_t *list = checkup_add_list(checkup, "nics");
    tell(checkup, "%s", "");
    tell(checkup, "Network cards%s", machine->nics.count ? "" : ": none");
    vec_each(nic, &machine->nics) {
        char speed[32] = "";
        if (nic->is_up && nic->gigabits > 0)
            snprintf(speed, sizeof speed, ", %g Gb/s", nic->gigabits);
        tell(checkup, "  %-12s %s, %s%s", nic->name, nic->kind, nic->is_up ? "up" : "down", speed);
        json_array_append_new(list,
                              json_pack("{s:o, s:s, s:b, s:o}", "name", json_text(nic->name),
                                        "kind", nic->kind, "up", nic->is_up, "gigabits_per_second",
                                        *speed ? json_real(nic->gigabits) : json_null()));
        machine->has_rdma |= nic->is_rdma && nic->is_up;
    }
    if (machine->has_rdma)
        examine_rdma(checkup, machine);
}

/* ---- UCX ---- */

/* Treadle makes its own connections, so it needs RDMACM only if it is told to. */
static bool is_needed(const struct checkup *checkup, const struct machine *machine,
                      const struct ucx_inventory *ucx, enum ucx_feature feature)
{
    const struct settings *settings = &checkup->scheduler;
    const struct {
        enum demand demand;
        bool has_use;
    } needs[] = {
        [UCX_CUDA] = {DEMAND_AUTO, machine->gpus.count > 0},
        [UCX_NVLINK] = {settings->ucx_nvlink, machine->gpus.count > 1 && ucx_has(ucx, UCX_CUDA)},
        [UCX_INFINIBAND] = {settings->ucx_infiniband, machine->has_rdma},
        [UCX_RDMACM] = {settings->ucx_rdmacm, false},
        [UCX_TCP] = {settings->ucx_tcp, false},
    };
    return needs[feature].demand == DEMAND_FORCE ||
           (needs[feature].demand == DEMAND_AUTO && needs[feature].has_use &&
            !checkup_expects_tcp(checkup));
}

static json_t *examine_feature(struct checkup *checkup, const struct ucx_inventory *ucx,
                               enum ucx_feature feature, bool is_needed)
{
    const char *title = ucx_feature_title(feature);
    if (ucx_has(ucx, feature)) {
        tell(checkup, "  %-11s yes%s", title,
             feature == UCX_TCP && !is_needed ? ", but it is off unless ucx-tcp is yes" : "");
        return json_pack("{s:b, s:b, s:n, s:n}", "available", true, "needed", is_needed, "cause",
                         "cure");
    }
    struct ucx_lack lack = ucx_explain(ucx, feature);
    bool goes_with_cuda = feature == UCX_NVLINK && !ucx_has(ucx, UCX_CUDA);
    tell(checkup, "  %-11s %s: %s", title, is_needed ? "NO" : "no",
         goes_with_cuda ? "NVLink and PCIe copies need CUDA support" : lack.cause);
    if (is_needed)
        checkup_add_problem(checkup, lack.cure, "no %s in UCX: %s", title, lack.cause);
    else if (!goes_with_cuda)
        tell(checkup, "  %-11s Not needed here. To have it, %s", "", lack.cure);
    return json_pack("{s:b, s:b, s:o, s:s}", "available", false, "needed", is_needed, "cause",
                     json_text(lack.cause), "cure", lack.cure);
}

static json_t *list_lanes(struct checkup *checkup, const char *words)
{
    json_t *lanes = json_array();
    tell(checkup, "  lanes      %.*s", (int)strlen(words) - 1, words);
    while (*++words) {
        struct span lane = {words, strcspn(words, " ")};
        json_array_append_new(lanes, json_span(lane));
        words += lane.size - (words[lane.size] == '\0');
    }
    return lanes;
}

static json_t *list_variables(struct checkup *checkup)
{
    json_t *variables = json_array();
    for (char **entry = environ; *entry; entry++) {
        if (starts_with(*entry, "UCX_")) {
            tell(checkup, "  variable    %s", *entry);
            json_array_append_new(variables, json_text(*entry));
        }
    }
    return variables;
}

static json_t *examine_ucx(struct checkup *checkup, const struct machine *machine)
{
    struct ucx_inventory ucx;
    struct error err;
    tell(checkup, "%s", "");
    if (!ucx_survey(checkup->worker.ucx_library, &ucx, &err)) {
        tell(checkup, "UCX: %s", err.message);
        if (!checkup_expects_tcp(checkup))
            checkup_add_problem(checkup,
                                "check ucx-library and any UCX_* variable, or build with "
                                "conda-forge's UCX (make DEPS=conda)",
                                "every link will use TCP: %s", err.message);
        return json_null();
    }

    char path[PATH_MAX];
    const char *library = realpath(ucx.library, path) ? path : ucx.library;
    const char *reason = ucx.reason.text;
    tell(checkup, "UCX %s", ucx.version);
    tell(checkup, "  library     %s, since %s", library, reason);
    json_t *result = json_pack("{s:s, s:o, s:s}", "version", ucx.version, "library",
                               json_text(library), "reason", reason);
    json_object_set_new(result, "variables", list_variables(checkup));
    json_object_set_new(result, "lanes", list_lanes(checkup, ucx.lanes));
    for (enum ucx_feature i = 0; i < UCX_FEATURE_COUNT; i++)
        json_object_set_new(
            result, ucx_feature_name(i),
            examine_feature(checkup, &ucx, i, is_needed(checkup, machine, &ucx, i)));
    return result;
}

void examine_machine(struct checkup *checkup)
{
    struct machine machine = {0};
    must(nics_list("/sys", &machine.nics));
    examine_gpus(checkup, &machine);
    examine_nics(checkup, &machine);
    json_object_set_new(checkup->report, "ucx", examine_ucx(checkup, &machine));
    vec_free(&machine.gpus);
    vec_free(&machine.nics);
    nvml_close(machine.nvml);
}
