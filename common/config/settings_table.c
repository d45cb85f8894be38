#include "common/config/settings_table.h"

#include <inttypes.h>
#include <stdio.h>
#include <uv.h>

enum {
    MAX_NAME_LENGTH = 64
};

/* ---- Parsing values ---- */

static bool parse_text(const char *text, void *field, struct error *err)
{
    char *copy = strdup(text);
    if (!copy)
        return fail_memory(err);
    free(*(char **)field);
    *(char **)field = copy;
    return true;
}

/* No shell expands the tilde in a file, or in --flag=~/x. */
static bool parse_path(const char *text, void *field, struct error *err)
{
    if (strncmp(text, "~/", 2) != 0)
        return parse_text(text, field, err);

    char path[PATH_MAX];
    size_t length = sizeof path;
    int code = uv_os_homedir(path, &length);
    if (code < 0)
        return fail(err, TREADLE_SYSTEM, "cannot find the home folder: %s", uv_strerror(code));
    if ((size_t)snprintf(path + length, sizeof path - length, "%s", text + 1) >=
        sizeof path - length)
        return fail(err, TREADLE_INVALID, "the path is too long");
    return parse_text(path, field, err);
}

static bool parse_name(const char *text, void *field, struct error *err)
{
    if (strlen(text) > MAX_NAME_LENGTH)
        return fail(err, TREADLE_INVALID, "a name has at most %d bytes", MAX_NAME_LENGTH);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c == 0x7f)
            return fail(err, TREADLE_INVALID, "a name cannot contain control characters");
    return parse_text(text, field, err);
}

static bool is_address(const char *text)
{
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text || strlen(text) >= ADDRESS_SIZE)
        return false;
    const char *port = colon + 1;
    bool is_bracketed = text[0] == '[' && colon[-1] == ']';
    return (is_bracketed || strchr(text, ':') == colon) && *port &&
           !port[strspn(port, "0123456789")] && strtoul(port, NULL, 10) <= UINT16_MAX;
}

static bool parse_address(const char *text, void *field, struct error *err)
{
    if (!is_address(text))
        return fail(err, TREADLE_INVALID,
                    "'%.64s' is not an address; expected HOST:PORT, such as 0.0.0.0:7000 or "
                    "[::1]:7000, where port 0 means any",
                    text);
    return parse_text(text, field, err);
}

static bool parse_optional_address(const char *text, void *field, struct error *err)
{
    return (word_equal(text, "none") ? parse_text : parse_address)(text, field, err);
}

static bool parse_time(const char *text, void *field, struct error *err)
{
    return parse_duration(text, field, err);
}

static bool parse_auto_time(const char *text, void *field, struct error *err)
{
    if (!word_equal(text, "auto"))
        return parse_duration(text, field, err);
    *(uint64_t *)field = TIME_AUTO;
    return true;
}

static bool parse_size(const char *text, void *field, struct error *err)
{
    return parse_amount(text, field, err);
}

static bool parse_switch(const char *text, void *field, struct error *err)
{
    return parse_boolean(text, field, err);
}

static bool parse_limit(const char *text, void *field, struct error *err)
{
    struct amount *limit = field;
    if (!parse_amount(text, limit, err))
        return false;
    return limit->bytes > 0 || limit->fraction > 0 ||
           fail(err, TREADLE_INVALID, "must be more than 0; leave it out for the default");
}

static bool parse_spill_limit(const char *text, void *field, struct error *err)
{
    if (!word_equal(text, "auto"))
        return parse_amount(text, field, err);
    *(struct amount *)field = (struct amount){.bytes = LIMIT_AUTO};
    return true;
}

bool resources_next(const char **list, struct resource_setting *resource, struct error *err)
{
    char amount[32] = "1";
    const char *rest = *list;
    int length = 0;
    bool has_name = sscanf(rest, " %64[^=, \t] %n", resource->name, &length) == 1;
    rest += length;
    if (*rest == '=' && sscanf(rest, "= %31[^, \t] %n", amount, &length) == 1)
        rest += length;
    if (!has_name || (*rest && *rest != ','))
        return fail(err, TREADLE_INVALID,
                    "'%.80s' is not a list like 'licence=2, ssd', with names of up to 64 bytes",
                    *list);
    *list = rest + strspn(rest, ", \t");
    return parse_count(amount, &resource->amount, err) || fail_within(err, "%s", resource->name);
}

static bool parse_resources(const char *text, void *field, struct error *err)
{
    struct resource_setting resource;
    size_t count = 0;
    for (const char *rest = text; *rest; count++)
        if (!resources_next(&rest, &resource, err))
            return false;
    if (count > 64)
        return fail(err, TREADLE_INVALID, "a worker may offer 64 resources, not %zu", count);
    return parse_text(text, field, err);
}

static bool parse_positive(const char *text, void *field, struct error *err)
{
    if (!parse_count(text, field, err))
        return false;
    return *(uint64_t *)field > 0 || fail(err, TREADLE_INVALID, "must be at least 1");
}

static bool parse_concurrency(const char *text, void *field, struct error *err)
{
    return parse_positive(text, field, err) &&
           (*(uint64_t *)field <= 16 || fail(err, TREADLE_INVALID, "must be at most 16"));
}

/* `choices` is "a|b|c", in the order of the field's enum. */
static bool parse_choice(const char *text, const char *choices, unsigned *field, struct error *err)
{
    const char *rest = choices;
    for (unsigned index = 0; *rest; index++) {
        char choice[32];
        size_t length = strcspn(rest, "|");
        snprintf(choice, sizeof choice, "%.*s", (int)length, rest);
        if (word_equal(text, choice)) {
            *field = index;
            return true;
        }
        rest += length + (rest[length] == '|');
    }
    return fail(err, TREADLE_INVALID, "'%.64s' is not one of %s", text, choices);
}

static const char transports[] = "auto|ucx|tcp";
static const char levels[] = "debug|info|warning|error";
static const char log_formats[] = "text|json";

static bool parse_transport(const char *text, void *field, struct error *err)
{
    return parse_choice(text, transports, field, err);
}

static bool parse_level(const char *text, void *field, struct error *err)
{
    return parse_choice(text, levels, field, err);
}

static bool parse_log_format(const char *text, void *field, struct error *err)
{
    return parse_choice(text, log_formats, field, err);
}

static bool parse_demand(const char *text, void *field, struct error *err)
{
    bool is_auto = word_equal(text, "auto"), is_forced = false;
    if (!is_auto && !parse_boolean(text, &is_forced, err))
        return fail(err, TREADLE_INVALID, "'%.64s' is not one of auto|yes|no", text);
    *(enum demand *)field = is_auto ? DEMAND_AUTO : is_forced ? DEMAND_FORCE : DEMAND_FORBID;
    return true;
}

static bool parse_encryption(const char *text, void *field, struct error *err)
{
    static const enum encryption meanings[] = {[DEMAND_AUTO] = ENCRYPT_BETWEEN_HOSTS,
                                               [DEMAND_FORBID] = ENCRYPT_NOTHING,
                                               [DEMAND_FORCE] = ENCRYPT_EVERYTHING};
    enum demand demand;
    if (!parse_demand(text, &demand, err))
        return false;
    *(enum encryption *)field = meanings[demand];
    return true;
}

/* UCX would take a space for part of a name. */
static bool parse_net_devices(const char *text, void *field, struct error *err)
{
    if (!parse_text(text, field, err))
        return false;
    char *end = *(char **)field;
    for (text += strspn(text, ", \t"); *text;) {
        size_t length = strcspn(text, ", \t");
        end = mempcpy(end, text, length);
        text += length + strspn(text + length, ", \t");
        if (*text)
            *end++ = ',';
    }
    *end = '\0';
    return true;
}

/* ---- Showing values. They are exact, so a round figure is used only if it is the value. ---- */

static struct short_text show_number(uint64_t number, const char *unit)
{
    struct short_text shown;
    snprintf(shown.text, sizeof shown.text, "%" PRIu64 "%s", number, unit);
    return shown;
}

static struct short_text show_count(const void *field)
{
    return show_number(*(const uint64_t *)field, "");
}

static struct short_text show_time(const void *field)
{
    uint64_t time = *(const uint64_t *)field, parsed;
    if (time == TIME_AUTO)
        return (struct short_text){"auto"};
    struct error ignored;
    struct short_text round = format_duration(time);
    if (parse_duration(round.text, &parsed, &ignored) && parsed == time)
        return round;
    return time % MILLISECOND ? show_number(time, " ns") : show_number(time / MILLISECOND, " ms");
}

static struct short_text show_size(const void *field)
{
    struct amount size = *(const struct amount *)field, parsed;
    if (size.bytes == LIMIT_AUTO)
        return (struct short_text){"auto"};
    struct error ignored;
    struct short_text round = format_size(size.bytes);
    if (size.fraction > 0)
        snprintf(round.text, sizeof round.text, "%.9g%%", 100 * size.fraction);
    else if (!parse_amount(round.text, &parsed, &ignored) || parsed.bytes != size.bytes)
        return size.bytes % 1000000 ? show_number(size.bytes, " B")
                                    : show_number(size.bytes / 1000000, " MB");
    return round;
}

static struct short_text show_choice(const char *choices, unsigned index)
{
    for (; index > 0; index--)
        choices = strchr(choices, '|') + 1;
    struct short_text shown;
    snprintf(shown.text, sizeof shown.text, "%.*s", (int)strcspn(choices, "|"), choices);
    return shown;
}

static struct short_text show_switch(const void *field)
{
    return show_choice("no|yes", *(const bool *)field);
}

static struct short_text show_demand(const void *field)
{
    return show_choice("auto|no|yes", *(const enum demand *)field);
}

static struct short_text show_encryption(const void *field)
{
    return show_choice("no|auto|yes", *(const enum encryption *)field);
}

static struct short_text show_transport(const void *field)
{
    return show_choice(transports, *(const enum transport_choice *)field);
}

static struct short_text show_level(const void *field)
{
    return show_choice(levels, *(const enum log_level *)field);
}

static struct short_text show_log_format(const void *field)
{
    return show_choice(log_formats, *(const enum log_format *)field);
}

/* ---- Types ---- */

static const struct setting_type demand_type = {"auto|yes|no", parse_demand, .show = show_demand};
static const struct setting_type encryption_type = {"auto|yes|no", parse_encryption,
                                                    .show = show_encryption};
static const struct setting_type net_devices_type = {"NAME,...", parse_net_devices, true,
                                                     .is_list = true};
static const struct setting_type path_type = {"FILE", parse_path, true};
static const struct setting_type name_type = {"NAME", parse_name, true};
static const struct setting_type address_type = {"HOST:PORT", parse_address, true};
static const struct setting_type optional_address_type = {"HOST:PORT|none", parse_optional_address,
                                                          true};
static const struct setting_type device_type = {"auto|INDEX|GPU-uuid|MIG-uuid|cpu", parse_text,
                                                true};
static const struct setting_type time_type = {"TIME", parse_time, .show = show_time};
static const struct setting_type auto_time_type = {"auto|TIME", parse_auto_time, .show = show_time};
static const struct setting_type size_type = {"SIZE", parse_size, .show = show_size};
static const struct setting_type switch_type = {"yes|no", parse_switch, .show = show_switch};
static const struct setting_type limit_type = {"SIZE", parse_limit, .show = show_size};
static const struct setting_type folder_type = {"DIR", parse_path, true};
static const struct setting_type spill_limit_type = {"auto|SIZE", parse_spill_limit,
                                                     .show = show_size};
static const struct setting_type resources_type = {"NAME=COUNT,...", parse_resources, true,
                                                   .is_list = true};
static const struct setting_type concurrency_type = {"COUNT", parse_concurrency,
                                                     .show = show_count};
static const struct setting_type positive_type = {"COUNT", parse_positive, .show = show_count};
static const struct setting_type transport_type = {transports, parse_transport,
                                                   .show = show_transport};
static const struct setting_type level_type = {levels, parse_level, .show = show_level};
static const struct setting_type log_format_type = {log_formats, parse_log_format,
                                                    .show = show_log_format};

/* ---- The table ---- */

#define FIELD(name) offsetof(struct settings, name)

const struct setting setting_table[] = {
    {"config", PROGRAM_ANY, &path_type, FIELD(config), "",
     "A YAML file of settings. It is not itself a key in one."},
    {"cluster-file", PROGRAM_ANY, &path_type, FIELD(cluster_file), "",
     "The file that holds the scheduler's address and secret. By default, "
     "~/.treadle/cluster-job-$SLURM_JOB_ID.yaml under Slurm, else ~/.treadle/cluster-HOST.yaml."},

    {"listen", PROGRAM_SCHEDULER, &address_type, FIELD(listen), "",
     "Where to listen. HOST is an address, a host name or a network interface such as ib0. An "
     "IPv6 address goes in brackets, and in YAML also in quotes. Port 0 is the previous port if "
     "that is free, else any. By default, the previous loopback address in the cluster file, else "
     "a "
     "free loopback port."},
    {"http", PROGRAM_SCHEDULER, &optional_address_type, FIELD(http), "",
     "Where to serve the dashboard, /metrics and /health; or none. By default, the previous "
     "loopback port, else a free one."},
    {"client-grace", PROGRAM_SCHEDULER, &time_type, FIELD(client_grace), "10s",
     "How long a disconnected client's tasks and buffers are kept. One that is only suspended "
     "keeps them, and one that is known to have died does not."},
    {"worker-grace", PROGRAM_SCHEDULER, &time_type, FIELD(worker_grace), "2s",
     "How long a disconnected worker's tasks and buffers are kept."},
    {"state-dir", PROGRAM_SCHEDULER, &folder_type, FIELD(state_dir), "",
     "The folder of the journal, by which a restarted scheduler carries on; or none, for no "
     "journal. By default, the cluster file's path with .state added."},
    {"lineage-limit", PROGRAM_SCHEDULER, &size_type, FIELD(lineage_limit), "256MiB",
     "The most memory for finished tasks that are kept, so that lost results can be computed "
     "again."},
    {"history-limit", PROGRAM_SCHEDULER, &size_type, FIELD(history_limit), "256MiB",
     "The most memory for tasks' logs, and the same for jobs that have ended. The oldest go "
     "first."},
    {"timeline-limit", PROGRAM_SCHEDULER, &size_type, FIELD(timeline_limit), "16MiB",
     "The most memory for the timeline of tasks, transfers and spills, at 40 bytes each. The "
     "oldest go first."},
    {"encrypt", PROGRAM_SCHEDULER, &encryption_type, FIELD(encrypt), "auto",
     "auto encrypts TCP between hosts with TLS 1.3, but not links within a host or over RDMA. yes "
     "encrypts every link, and so turns UCX off."},

    {"name", PROGRAM_WORKER | PROGRAM_CLIENT, &name_type, FIELD(name), "",
     "How this process appears to others, in at most 64 bytes with no control characters. By "
     "default, it is made from the host's name and the process id."},
    {"connect-timeout", PROGRAM_WORKER, &time_type, FIELD(connect_timeout), "10m",
     "How long to keep trying the scheduler, or waiting for its cluster file."},
    {"connect-timeout", PROGRAM_CLIENT, &time_type, FIELD(connect_timeout), "5s",
     "How long to keep trying the scheduler, or waiting for its cluster file."},
    {"reconnect-timeout", PROGRAM_WORKER, &time_type, FIELD(reconnect_timeout), "10m",
     "How long to wait for a scheduler that keeps a journal to come back."},
    {"reconnect-timeout", PROGRAM_CLIENT, &time_type, FIELD(reconnect_timeout), "20s",
     "How long to wait for a scheduler that keeps a journal to come back."},
    {"copy-limit", PROGRAM_CLIENT, &size_type, FIELD(copy_limit), "10%",
     "The most memory for copies of arguments, which are sent again if a worker is lost."},

    {"device", PROGRAM_WORKER, &device_type, FIELD(device), "auto",
     "The device that runs tasks. auto is GPU 0 if there is one, else cpu."},
    {"affinity", PROGRAM_WORKER, &switch_type, FIELD(affinity), "yes",
     "Keeps the worker and its tasks on the CPUs and memory that are nearest to its GPU."},
    {"interface", PROGRAM_WORKER, &name_type, FIELD(interface), "",
     "The network interface on which peers reach it over TCP. RDMA ports stay in "
     "use. By default, the address by which the worker reached the scheduler."},
    {"interface", PROGRAM_CLIENT, &name_type, FIELD(interface), "",
     "The network interface for UCX's own TCP, if ucx-tcp turns that on. By default, any."},
    {"memory-limit", PROGRAM_WORKER, &limit_type, FIELD(memory_limit), "",
     "The most that the pool takes, as a size (4GB, 4GiB) or a share of the device's total (50%). "
     "By default, 80% of the GPU's free memory at start, or 25% of the host's memory for cpu."},
    {"host-limit", PROGRAM_WORKER, &spill_limit_type, FIELD(host_limit), "auto",
     "The most pinned host memory that buffers are spilled to, as a size or a share of the host's. "
     "auto is 10%, or 0 for cpu."},
    {"disk-limit", PROGRAM_WORKER, &spill_limit_type, FIELD(disk_limit), "auto",
     "The most that is spilled to disk, as a size or a share of the file system. auto is half of "
     "what is free at start, and 0 turns it off."},
    {"spill-dir", PROGRAM_WORKER, &folder_type, FIELD(spill_dir), "",
     "A folder on a local disk, for what is spilled. The file in it has no name, so it goes when "
     "the worker does. By default, $TMPDIR, else /var/tmp."},
    {"nvrtc-library", PROGRAM_WORKER, &path_type, FIELD(nvrtc_library), "",
     "The libnvrtc that compiles kernels. By default, the loader's, else that of $CUDA_HOME, "
     "$CONDA_PREFIX or /usr/local/cuda."},
    {"kernel-cache", PROGRAM_WORKER, &folder_type, FIELD(kernel_cache), "",
     "The folder for compiled kernels, which is used only if no one else can write to it. By "
     "default, treadle/kernels in $XDG_CACHE_HOME, else in ~/.cache."},
    {"python", PROGRAM_WORKER, &path_type, FIELD(python), "",
     "The interpreter that runs Python tasks. By default, the client's, by the same path."},
    {"memory-timeout", PROGRAM_WORKER, &time_type, FIELD(memory_timeout), "10s",
     "How long work waits for room that spilling cannot make, with nothing moving, before it "
     "fails."},
    {"idle-timeout", PROGRAM_WORKER, &time_type, FIELD(idle_timeout), "60s",
     "How long before an idle executor is retired and empty slabs are given back."},
    {"drain-timeout", PROGRAM_WORKER, &auto_time_type, FIELD(drain_timeout), "auto",
     "How long, after SIGTERM, it may take to finish its tasks and hand its data to other workers. "
     "auto is 25s under Slurm, else 0."},
    {"foreign-limit", PROGRAM_WORKER, &size_type, FIELD(foreign_limit), "50%",
     "The worker takes no tasks while other programs hold more than this of its GPU's memory. "
     "100% turns that off."},
    {"max-executors", PROGRAM_WORKER, &positive_type, FIELD(max_executors), "4",
     "The most executor processes at one time, unless concurrency is higher."},
    {"concurrency", PROGRAM_WORKER, &concurrency_type, FIELD(concurrency), "1",
     "How many tasks run at once, of those that do not say what share of a worker they need. "
     "From 1 to 16."},
    {"resources", PROGRAM_WORKER, &resources_type, FIELD(resources), "",
     "What the worker offers to tasks that ask for it, such as licence=2,ssd. A lone name counts "
     "1, and there may be 64."},

    {"transport", PROGRAM_ANY, &transport_type, FIELD(transport), "auto",
     "What carries messages and buffers. auto is UCX within a host and over RDMA, else TCP."},
    {"ucx-library", PROGRAM_ANY, &path_type, FIELD(ucx_library), "",
     "The libucp to load. By default, that of a libucx wheel, else the one that Treadle was built "
     "with; 'treadle doctor' says which."},
    {"ucx-nvlink", PROGRAM_SCHEDULER, &demand_type, FIELD(ucx_nvlink), "auto",
     "yes turns away workers that cannot use NVLink. no forbids UCX to copy from GPU to GPU."},
    {"ucx-infiniband", PROGRAM_SCHEDULER, &demand_type, FIELD(ucx_infiniband), "auto",
     "yes turns away workers that cannot use InfiniBand or RoCE. no forbids them."},
    {"ucx-rdmacm", PROGRAM_SCHEDULER, &demand_type, FIELD(ucx_rdmacm), "auto",
     "yes turns away workers that cannot use the RDMA connection manager. no forbids it."},
    {"ucx-tcp", PROGRAM_SCHEDULER, &demand_type, FIELD(ucx_tcp), "auto",
     "yes lets UCX use its own TCP, which is neither authenticated nor encrypted, and turns away "
     "workers whose UCX cannot. Otherwise it is off."},
    {"ucx-net-devices", PROGRAM_SCHEDULER, &net_devices_type, FIELD(ucx_net_devices), "",
     "The only network devices that UCX may use, such as mlx5_0:1,mlx5_1:1. By default, all of "
     "them, "
     "or loopback if the scheduler listens there."},
    {"heartbeat-timeout", PROGRAM_SCHEDULER, &time_type, FIELD(heartbeat_timeout), "6s",
     "How long any process of the cluster may be silent before its links count as broken. At "
     "least 100ms. To run a daemon under a debugger, set it to never."},
    {"spin", PROGRAM_ANY, &auto_time_type, FIELD(spin), "auto",
     "How long a loop polls after activity before it sleeps. auto is 1ms with 8 or more cores, "
     "else 50us. It pauses while other work wants the core."},
    {"log-level", PROGRAM_SCHEDULER | PROGRAM_WORKER, &level_type, FIELD(log_level), "info",
     "The least severe messages that are logged."},
    {"log-format", PROGRAM_SCHEDULER | PROGRAM_WORKER, &log_format_type, FIELD(log_format), "text",
     "json logs an object on each line, with time, level, name and message."},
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

const char *setting_show(struct settings *settings, const struct setting *setting,
                         struct short_text *room)
{
    const void *field = setting_field(settings, setting);
    if (setting->type->is_text)
        return *(char *const *)field;
    if (!*setting->fallback && settings->origins[setting - setting_table].kind == ORIGIN_DEFAULT)
        return "";
    *room = setting->type->show(field);
    return room->text;
}

struct setting_variable setting_variable(const struct setting *setting)
{
    struct setting_variable variable;
    snprintf(variable.text, sizeof variable.text, "TREADLE_%s", setting->name);
    spell_as_variable(variable.text);
    return variable;
}

const char *program_name(enum program program)
{
    return program == PROGRAM_SCHEDULER ? "scheduler"
           : program == PROGRAM_WORKER  ? "worker"
                                        : "client";
}

void spell_as_variable(char *name)
{
    for (char *c = name; *c; c++)
        if (*c == '-')
            *c = '_';
        else if (*c >= 'a' && *c <= 'z')
            *c = (char)(*c - 'a' + 'A');
}
