/*
 * The table is also the user's documentation of the settings. To add a setting, add a field to
 * `struct settings` and a row here, and run `make docs`. The first sentence of `help` should make
 * sense alone, because it is the hint that shells show when they complete the flag.
 */
#include "common/config/settings_table.h"

#include "common/text/text.h"

#include <stdio.h>

#define FIELD(name) offsetof(struct settings, name)

const struct setting setting_table[] = {
    /* Files. settings_file.c relies on "config" being the first row. */
    {
        .name = "config",
        .programs = PROGRAM_ANY,
        .type = &setting_type_file,
        .offset = FIELD(config),
        .default_value = "",
        .help = "A YAML file of settings. This setting can be given only as a flag or a variable, "
                "not inside such a file.",
    },
    {
        .name = "cluster-file",
        .programs = PROGRAM_ANY,
        .type = &setting_type_file,
        .offset = FIELD(cluster_file),
        .default_value = "",
        .help = "The file that holds the scheduler's address and the cluster's secret. The "
                "default is ~/.treadle/cluster-job-$SLURM_JOB_ID.yaml under Slurm, and otherwise "
                "~/.treadle/cluster-HOST.yaml.",
    },

    /* The scheduler */
    {
        .name = "listen",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_address,
        .offset = FIELD(listen),
        .default_value = "",
        .help = "The address on which the scheduler listens. HOST is an IP address, a host name, "
                "or a network interface such as ib0. An IPv6 address goes in brackets, and in "
                "YAML also in quotes. With 0.0.0.0 or [::], the cluster file gets the address "
                "that other machines are most likely to reach, which 'treadle doctor' shows. "
                "Port 0 means the port of the previous start if that is "
                "free, and otherwise any free port. By default, the scheduler reuses the address "
                "in the cluster file if that is a loopback address, and otherwise takes a free "
                "loopback port.",
    },
    {
        .name = "http",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_address_or_none,
        .offset = FIELD(http),
        .default_value = "",
        .help = "The address on which to serve the dashboard, /metrics and /health, or 'none' to "
                "serve nothing. HOST is as for listen. By default, the scheduler reuses the "
                "loopback port of its previous start, or else takes a free one.",
    },
    {
        .name = "client-grace",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_time,
        .offset = FIELD(client_grace),
        .default_value = "10s",
        .help = "How long the scheduler keeps the tasks and buffers of a client that has "
                "disconnected. A client that is only suspended keeps them for as long as it is "
                "stopped, and a client that is known to have died loses them at once.",
    },
    {
        .name = "worker-grace",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_time,
        .offset = FIELD(worker_grace),
        .default_value = "2s",
        .help = "How long the scheduler keeps the tasks and buffers of a worker that has "
                "disconnected.",
    },
    {
        .name = "worker-loss-limit",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_positive_count,
        .offset = FIELD(worker_loss_limit),
        .default_value = "3",
        .help = "A task fails once this many workers have been lost while they ran it. Raise it "
                "where machines often vanish without warning.",
    },
    {
        .name = "state-dir",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_folder,
        .offset = FIELD(state_dir),
        .default_value = "",
        .help = "The folder for the journal, which lets a restarted scheduler carry on where it "
                "stopped, or 'none' to keep no journal. The default is the path of the cluster "
                "file with .state appended.",
    },
    {
        .name = "lineage-limit",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_size,
        .offset = FIELD(lineage_limit),
        .default_value = "256MiB",
        .help = "The most memory for the records of finished tasks, which the scheduler keeps so "
                "that it can compute lost results again.",
    },
    {
        .name = "history-limit",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_size,
        .offset = FIELD(history_limit),
        .default_value = "256MiB",
        .help = "The most memory for the logs of tasks. Jobs that have ended may take as much "
                "again. The oldest are dropped first.",
    },
    {
        .name = "timeline-limit",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_size,
        .offset = FIELD(timeline_limit),
        .default_value = "16MiB",
        .help = "The most memory for the timeline of tasks, transfers and spills. Each entry "
                "takes 40 bytes, and the oldest are dropped first.",
    },
    {
        .name = "encrypt",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_encryption,
        .offset = FIELD(encrypt),
        .default_value = "auto",
        .help = "Which links are encrypted, with TLS 1.3. 'auto' encrypts TCP between hosts, but "
                "not links within a host or over RDMA. 'yes' encrypts every link, which turns UCX "
                "off.",
    },

    /* Workers and clients */
    {
        .name = "name",
        .programs = PROGRAM_WORKER | PROGRAM_CLIENT,
        .type = &setting_type_name,
        .offset = FIELD(name),
        .default_value = "",
        .help = "The name under which this process appears to others. It has at most 64 bytes, "
                "and no control characters. The default is made from the host name and the "
                "process id.",
    },
    {
        .name = "connect-timeout",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_time,
        .offset = FIELD(connect_timeout),
        .default_value = "10m",
        .help = "How long to keep trying to reach the scheduler at start, including the wait for "
                "its cluster file to appear.",
    },
    {
        .name = "connect-timeout",
        .programs = PROGRAM_CLIENT,
        .type = &setting_type_time,
        .offset = FIELD(connect_timeout),
        .default_value = "5s",
        .help = "How long to keep trying to reach the scheduler at start, including the wait for "
                "its cluster file to appear.",
    },
    {
        .name = "reconnect-timeout",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_time,
        .offset = FIELD(reconnect_timeout),
        .default_value = "10m",
        .help = "How long to wait for the scheduler to come back after the connection is lost, if "
                "the scheduler keeps a journal.",
    },
    {
        .name = "reconnect-timeout",
        .programs = PROGRAM_CLIENT,
        .type = &setting_type_time,
        .offset = FIELD(reconnect_timeout),
        .default_value = "20s",
        .help = "How long to wait for the scheduler to come back after the connection is lost, if "
                "the scheduler keeps a journal.",
    },
    {
        .name = "copy-limit",
        .programs = PROGRAM_CLIENT,
        .type = &setting_type_size,
        .offset = FIELD(copy_limit),
        .default_value = "10%",
        .help = "The most memory that the client uses for copies of the arguments that it has "
                "uploaded, as a size or a share of the host's memory. It sends a copy again if "
                "the worker that held the argument is lost.",
    },

    /* Workers */
    {
        .name = "device",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_device,
        .offset = FIELD(device),
        .default_value = "auto",
        .help = "The device that runs the worker's tasks. 'auto' means GPU 0 if there is a GPU, "
                "and otherwise 'cpu'.",
    },
    {
        .name = "affinity",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_boolean,
        .offset = FIELD(affinity),
        .default_value = "yes",
        .help = "Whether to keep the worker and its tasks on the CPUs and memory that are nearest "
                "to its GPU.",
    },
    {
        .name = "interface",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_name,
        .offset = FIELD(interface),
        .default_value = "",
        .help = "The network interface on which peers reach the worker over TCP. This does not "
                "restrict which RDMA ports are used. By default, the worker uses the address from "
                "which it reached the scheduler, unless that is loopback and the scheduler is open "
                "to other machines.",
    },
    {
        .name = "interface",
        .programs = PROGRAM_CLIENT,
        .type = &setting_type_name,
        .offset = FIELD(interface),
        .default_value = "",
        .help = "The network interface for UCX's own TCP transport, if ucx-tcp turns that on. By "
                "default, any interface may be used.",
    },
    {
        .name = "memory-limit",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_positive_size,
        .offset = FIELD(memory_limit),
        .default_value = "",
        .help = "The most memory for the worker's pool of buffers, as a size (4GB, 4GiB) or a "
                "share of the device's total (50%). The default is 80% of the GPU memory that is "
                "free at start, which the pool may exceed for a task that needs more. For a "
                "'cpu' worker it is the worker's share of host memory, which is at most 25% (see "
                "workers-per-host).",
    },
    {
        .name = "host-limit",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_size_or_auto,
        .offset = FIELD(host_limit),
        .default_value = "auto",
        .help = "The most host memory for results that are kept on the host, and for buffers that "
                "are spilled from the pool, as a size or a share of host memory. 'auto' means the "
                "worker's share (see workers-per-host), or 0 for a 'cpu' worker.",
    },
    {
        .name = "disk-limit",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_size_or_auto,
        .offset = FIELD(disk_limit),
        .default_value = "auto",
        .help = "The most disk space for spilled buffers, as a size or a share of the file "
                "system. 'auto' means the worker's share of the space that is free at start (see "
                "workers-per-host), and 0 turns spilling to disk off.",
    },
    {
        .name = "spill-dir",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_folder,
        .offset = FIELD(spill_dir),
        .default_value = "",
        .help = "The folder for spilled buffers, which should be on a local disk. The spill file "
                "has no name, so it disappears when the worker exits. The default is the first of "
                "$TMPDIR, /var/tmp and /tmp that is on a disk. A folder on tmpfs counts as host "
                "memory.",
    },
    {
        .name = "workers-per-host",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_positive_count,
        .offset = FIELD(workers_per_host),
        .default_value = "",
        .help = "How many of the cluster's workers run on this host. By default GPU workers divide "
                "40% of its memory and free disk space among them, and 'cpu' workers 50%. 'treadle "
                "up' and srun supply the number, and a GPU worker expects at least one worker for "
                "each GPU. Any other worker gets a part of what earlier workers have left.",
    },
    {
        .name = "host-cpus",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_positive_count,
        .offset = FIELD(host_cpus),
        .default_value = "",
        .help = "How many cores the tasks of all the workers on this host may hold together. The "
                "default is what the affinity mask, the cgroup and Slurm allow.",
    },
    {
        .name = "host-memory",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_positive_size,
        .offset = FIELD(host_memory),
        .default_value = "",
        .help = "How much RAM the tasks of all the workers on this host may hold together, as a "
                "size or a share of what the machine, the cgroup and Slurm allow. The default is "
                "95%. Buffers that workers keep are apart from this; see host-limit.",
    },
    {
        .name = "nvrtc-library",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_file,
        .offset = FIELD(nvrtc_library),
        .default_value = "",
        .help = "The libnvrtc that compiles kernels. By default, the worker uses the one that the "
                "dynamic loader finds, or else looks in $CUDA_HOME, $CONDA_PREFIX and "
                "/usr/local/cuda.",
    },
    {
        .name = "kernel-cache",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_folder,
        .offset = FIELD(kernel_cache),
        .default_value = "",
        .help = "The folder in which compiled kernels are cached. It is used only if no other "
                "user can write to it. The default is treadle/kernels in $XDG_CACHE_HOME, or in "
                "~/.cache if that is not set.",
    },
    {
        .name = "python",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_file,
        .offset = FIELD(python),
        .default_value = "",
        .help = "The interpreter that runs Python tasks. By default, the worker runs the client's "
                "interpreter, at the same path.",
    },
    {
        .name = "memory-timeout",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_time,
        .offset = FIELD(memory_timeout),
        .default_value = "10s",
        .help = "How long work waits for memory before it fails, if spilling cannot make room. "
                "The time counts only while nothing on the worker makes progress.",
    },
    {
        .name = "idle-timeout",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_time,
        .offset = FIELD(idle_timeout),
        .default_value = "60s",
        .help = "How long the worker keeps an idle executor process, or an empty slab of its "
                "pool, before it releases them.",
    },
    {
        .name = "drain-timeout",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_time_or_auto,
        .offset = FIELD(drain_timeout),
        .default_value = "auto",
        .help = "How long the worker may take after SIGTERM to finish its tasks and hand its data "
                "to other workers. 'auto' means 25s under Slurm, and otherwise 0.",
    },
    {
        .name = "foreign-limit",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_size,
        .offset = FIELD(foreign_limit),
        .default_value = "50%",
        .help = "The worker takes no tasks while other programs hold more than this much of its "
                "GPU's memory. 100% turns the check off.",
    },
    {
        .name = "max-executors",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_positive_count,
        .offset = FIELD(max_executors),
        .default_value = "4",
        .help = "The most executor processes that the worker runs at once, or the concurrency "
                "setting if that is higher. Up to 60 idle Python executors that have worked in the "
                "last minute do not count, so that clients can take turns.",
    },
    {
        .name = "concurrency",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_concurrency,
        .offset = FIELD(concurrency),
        .default_value = "1",
        .help = "How many tasks the worker runs at once, from 1 to 16. This applies to tasks that "
                "do not state what share of a worker they need.",
    },
    {
        .name = "resources",
        .programs = PROGRAM_WORKER,
        .type = &setting_type_resources,
        .offset = FIELD(resources),
        .default_value = "",
        .help = "Named resources that the worker offers to tasks that ask for them, such as "
                "licence=2,ssd. A name without a count counts as 1. A worker may offer up to 64 "
                "names.",
    },

    /* Links between processes */
    {
        .name = "transport",
        .programs = PROGRAM_ANY,
        .type = &setting_type_transport,
        .offset = FIELD(transport),
        .default_value = "auto",
        .help = "The transport that carries messages and buffers. 'auto' uses UCX within a host "
                "and over RDMA, and TCP elsewhere.",
    },
    {
        .name = "ucx-library",
        .programs = PROGRAM_ANY,
        .type = &setting_type_file,
        .offset = FIELD(ucx_library),
        .default_value = "",
        .help = "The libucp to load. By default, Treadle loads the one in a libucx wheel if there "
                "is one, or else the one that it was built with. 'treadle doctor' shows which was "
                "chosen.",
    },
    {
        .name = "ucx-nvlink",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_feature_choice,
        .offset = FIELD(ucx_nvlink),
        .default_value = "auto",
        .help = "Whether links use NVLink. 'yes' refuses workers that cannot use NVLink. 'no' "
                "forbids direct copies from one GPU to another.",
    },
    {
        .name = "ucx-infiniband",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_feature_choice,
        .offset = FIELD(ucx_infiniband),
        .default_value = "auto",
        .help = "Whether UCX uses RDMA networks. 'yes' refuses workers that cannot use InfiniBand "
                "or RoCE. 'no' forbids UCX to use either network.",
    },
    {
        .name = "ucx-rdmacm",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_feature_choice,
        .offset = FIELD(ucx_rdmacm),
        .default_value = "auto",
        .help = "Whether UCX uses the RDMA connection manager. 'yes' refuses workers that cannot "
                "use it, and 'no' forbids it.",
    },
    {
        .name = "ucx-tcp",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_feature_choice,
        .offset = FIELD(ucx_tcp),
        .default_value = "auto",
        .help = "Whether UCX may use its own TCP transport, which is neither authenticated nor "
                "encrypted. 'yes' turns it on, and refuses workers whose UCX lacks it. 'auto' and "
                "'no' both leave it off.",
    },
    {
        .name = "ucx-net-devices",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_net_devices,
        .offset = FIELD(ucx_net_devices),
        .default_value = "",
        .help = "The only network devices that UCX may use, such as mlx5_0:1,mlx5_1:1. By "
                "default, UCX may use every device, or only loopback if the scheduler listens on "
                "loopback.",
    },
    {
        .name = "heartbeat-timeout",
        .programs = PROGRAM_SCHEDULER,
        .type = &setting_type_time,
        .offset = FIELD(heartbeat_timeout),
        .default_value = "6s",
        .help = "How long any process of the cluster may be silent before its links count as "
                "broken. The minimum is 100ms. To run a daemon under a debugger, set this to "
                "'never'.",
    },
    {
        .name = "spin",
        .programs = PROGRAM_ANY,
        .type = &setting_type_time_or_auto,
        .offset = FIELD(spin),
        .default_value = "auto",
        .help = "How long the process keeps polling after activity before it sleeps. Polling "
                "lowers latency, and pauses while other work wants the core. 'auto' means 1ms "
                "with 8 or more cores, and otherwise 50us.",
    },

    /* Logging */
    {
        .name = "log-level",
        .programs = PROGRAM_SCHEDULER | PROGRAM_WORKER,
        .type = &setting_type_log_level,
        .offset = FIELD(log_level),
        .default_value = "info",
        .help = "The lowest severity of message that is logged.",
    },
    {
        .name = "log-format",
        .programs = PROGRAM_SCHEDULER | PROGRAM_WORKER,
        .type = &setting_type_log_format,
        .offset = FIELD(log_format),
        .default_value = "text",
        .help = "The format of the log. 'json' writes one object on each line, with the keys "
                "time, level, name and message.",
    },
};

const size_t setting_count = COUNT_OF(setting_table);
_Static_assert(COUNT_OF(setting_table) <= MAX_SETTINGS, "raise MAX_SETTINGS");

const struct setting *setting_find(const char *name, unsigned programs)
{
    for (size_t i = 0; i < setting_count; i++)
        if ((setting_table[i].programs & programs) && word_equal(name, setting_table[i].name))
            return &setting_table[i];
    return NULL;
}

size_t setting_names(unsigned programs, const char *names[static MAX_SETTINGS])
{
    size_t count = 0;
    for (size_t i = 0; i < setting_count; i++)
        if (setting_table[i].programs & programs)
            names[count++] = setting_table[i].name;
    return count;
}

bool setting_assign(struct settings *settings, const struct setting *setting, const char *text,
                    struct setting_origin origin, struct error *err)
{
    if (!*text)
        return true;
    settings->origins[setting - setting_table] = origin;
    return setting->type->parse(text, setting_field(settings, setting), err);
}

bool setting_check(const struct setting *setting, const char *text, struct error *err)
{
    if (!*text)
        return true;
    union setting_value value = {.text = NULL};
    bool ok = setting->type->parse(text, &value, err);
    if (setting->type->is_text)
        free(value.text);
    return ok;
}

const char *setting_show(const struct settings *settings, const struct setting *setting,
                         struct short_text *buffer)
{
    const void *field = (const char *)settings + setting->offset;
    if (setting->type->is_text)
        return *(char *const *)field;

    bool was_given = settings->origins[setting - setting_table].kind != ORIGIN_DEFAULT;
    if (!was_given && !*setting->default_value)
        return "";
    *buffer = setting->type->show(field);
    return buffer->text;
}

struct setting_variable setting_variable(const struct setting *setting)
{
    struct setting_variable variable;
    snprintf(variable.text, sizeof variable.text, "TREADLE_%s", setting->name);
    text_to_variable_name(variable.text);
    return variable;
}

const char *program_name(enum program program)
{
    switch (program) {
    case PROGRAM_SCHEDULER:
        return "scheduler";
    case PROGRAM_WORKER:
        return "worker";
    default:
        return "client";
    }
}
