/* The workers' limits come from the same calls that `treadle up` and the workers make. */
#include "client/cli/doctor/limits_check.h"

#include "client/cli/cluster/worker_plan.h"
#include "client/cli/ui/print.h"
#include "common/daemon/host_limits.h"
#include "common/daemon/host_share.h"
#include "common/os/allocation.h"
#include "common/os/delegation.h"
#include "common/text/safe_text.h"
#include "common/text/units.h"

#include <inttypes.h>

/* Prints the memory and the CPUs, and returns the same as JSON. */
static json_t *report_allocation(const struct diagnosis *diagnosis,
                                 const struct allocation_limit *memory)
{
    struct allocation_limit cpus = allocation_cpus();
    uint64_t free_bytes = allocation_free_memory();
    diagnosis_print_empty_line(diagnosis);
    diagnosis_print(diagnosis, "Limits");
    diagnosis_print(diagnosis, "  host memory: %s, set by %s; %s is free",
                    format_size(memory->value).text, memory->source, format_size(free_bytes).text);
    diagnosis_print(diagnosis, "  CPUs: %" PRIu64 ", set by %s", cpus.value, cpus.source);

    json_t *object = json_object();
    json_object_set_new(object, "memory_bytes", json_count(memory->value));
    json_object_set_new(object, "memory_source", json_text(memory->source));
    json_object_set_new(object, "free_memory_bytes", json_count(free_bytes));
    json_object_set_new(object, "cpus", json_count(cpus.value));
    json_object_set_new(object, "cpus_source", json_text(cpus.source));
    return object;
}

/* Prints what tasks may ask for, and adds the same to `report`. Settings may overstate it. */
static void report_offer(const struct diagnosis *diagnosis, uint64_t real_memory, json_t *report)
{
    const struct settings *settings = &diagnosis->worker_settings;
    uint64_t cpus = host_limits_task_cpus(settings);
    uint64_t memory = host_limits_task_memory(settings);
    diagnosis_print(diagnosis, "  tasks may hold %" PRIu64 " core%s and %s of RAM together", cpus,
                    plural(cpus), format_size(memory).text);
    if (cpus > allocation_cpus().value)
        diagnosis_print(diagnosis, "  host-cpus is more than there are, so tasks will share cores");
    if (memory > real_memory)
        diagnosis_print(diagnosis, "  host-memory is more than there is, so tasks may be killed");
    json_object_set_new(report, "task_cpus", json_count(cpus));
    json_object_set_new(report, "task_memory_bytes", json_count(memory));
}

static void report_enforcement(const struct diagnosis *diagnosis, json_t *report)
{
    struct delegation delegation;
    struct error err;
    bool is_found = delegation_find(&delegation, &err);
    if (is_found)
        diagnosis_print(diagnosis, "  workers that start in this cgroup enforce %s",
                        delegation_describe(&delegation));
    else
        diagnosis_print(diagnosis, "  cpus and host_memory are not enforced: %s", err.message);
    json_object_set_new(report, "enforces_cpus", json_boolean(is_found && delegation.has_cpu));
    json_object_set_new(report, "enforces_host_memory",
                        json_boolean(is_found && delegation.has_memory));
}

/* Prints a worker's share and its limits, and returns the same as JSON. */
static json_t *report_worker(const struct diagnosis *diagnosis, const char *name, double share,
                             const struct host_limits *limits)
{
    diagnosis_print(diagnosis, "  %s: a share of %.3g%%; %s of host memory, and %s in %s%s", name,
                    100 * share, format_size(limits->cpu_pool_limit + limits->host_limit).text,
                    format_size(limits->disk_limit).text, limits->spill_dir,
                    limits->is_spill_dir_in_memory ? ", which is in memory" : "");

    json_t *object = json_object();
    json_object_set_new(object, "name", json_text(name));
    json_object_set_new(object, "share", json_real(share));
    json_object_set_new(object, "host_memory_bytes", json_count(host_limits_memory(limits)));
    json_object_set_new(object, "disk_bytes", json_count(limits->disk_limit));
    json_object_set_new(object, "spill_dir", json_text(limits->spill_dir));
    json_object_set_new(object, "spill_dir_in_memory",
                        json_boolean(limits->is_spill_dir_in_memory));
    return object;
}

/* Adds each of the plan's workers to `list`, and checks that their limits fit in `memory`. */
static void check_workers(struct diagnosis *diagnosis, const struct worker_plan *plan,
                          uint64_t memory, json_t *list)
{
    uint64_t total = 0;
    bool has_disk = false;
    vec_each(worker, &plan->workers) {
        bool is_gpu = worker->gpu != NO_GPU;
        double share = host_share_planned(is_gpu, plan->workers_per_host);
        struct host_limits limits;
        struct error err;
        if (!host_limits_choose(&limits, &diagnosis->worker_settings, is_gpu, share, &err)) {
            diagnosis_add_problem(diagnosis, "change that setting, or leave it to its default",
                                  "workers cannot start: %s", err.message);
            return;
        }
        json_array_append_new(list, report_worker(diagnosis, worker->name, share, &limits));
        total += host_limits_memory(&limits);
        has_disk = limits.disk_limit > 0 && !limits.is_spill_dir_in_memory;
    }
    if (!has_disk && diagnosis->worker_settings.disk_limit.bytes == LIMIT_AUTO)
        diagnosis_print(diagnosis,
                        "  nothing is spilled to a disk; if there is one, set spill-dir");
    if (total > memory)
        diagnosis_add_problem(diagnosis,
                              "lower memory-limit, host-limit or disk-limit, which apply to each "
                              "worker, or leave them to their defaults",
                              "the workers may fill %s of host memory, but there is only %s",
                              format_size(total).text, format_size(memory).text);
}

void limits_check_run(struct diagnosis *diagnosis)
{
    struct allocation_limit memory = allocation_memory();
    json_t *report = report_allocation(diagnosis, &memory);
    report_offer(diagnosis, memory.value, report);
    report_enforcement(diagnosis, report);
    json_t *workers = json_array();
    json_object_set_new(report, "workers", workers);
    diagnosis_set(diagnosis, "limits", report);

    struct error err;
    struct worker_plan plan = {0};
    if (worker_plan_make(&plan, &(struct startup_spec){0}, &diagnosis->worker_settings, &err))
        check_workers(diagnosis, &plan, memory.value, workers);
    else
        diagnosis_print(diagnosis, "  no worker can start: %s", err.message);
    worker_plan_free(&plan);

    if (!host_share_check(&err))
        diagnosis_add_problem(diagnosis, "set workers-per-host for workers that you start by hand",
                              "workers cannot see one another's shares of the host: %s",
                              err.message);
}
