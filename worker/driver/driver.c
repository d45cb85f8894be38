/*
 * The other files of this folder each turn one kind of I/O into the core's events, and perform the
 * actions of that kind. This file owns them, and has the session with the scheduler. Before the
 * loop sleeps, flush() ends the core's turn, hands out its actions, and sends its messages.
 */
#include "worker/driver/driver.h"

#include "common/base/must.h"
#include "common/config/resource_list.h"
#include "common/daemon/daemon_logger.h"
#include "common/daemon/heap_trimmer.h"
#include "common/daemon/stop_watcher.h"
#include "common/device/topology.h"
#include "common/text/units.h"
#include "common/transport/listen_address.h"
#include "common/transport/socket.h"
#include "proto/messages/ids.h"
#include "proto/session/uplink.h"
#include "worker/driver/core_port.h"
#include "worker/driver/executor_processes.h"
#include "worker/driver/gpu_monitor.h"
#include "worker/driver/pin_transfers.h"
#include "worker/driver/slab_store.h"
#include "worker/driver/spill_threads.h"

/* Slurm follows SIGTERM with SIGKILL after 30 s, unless its KillWait has been changed. */
#define SLURM_DRAIN_TIMEOUT (25 * SECOND)

/*
 * A SIGTERM to a whole job arrives twice if the worker's parent passes its own on. So a second one
 * within this time is not taken as a demand to stop at once.
 */
#define DUPLICATE_SIGNAL_WINDOW SECOND

struct driver {
    const struct settings *settings;
    struct device *device;
    struct spill_store *spill_store;
    const struct worker_limits *limits;

    struct logger log;
    struct loop loop;
    struct node node;
    struct heap_trimmer trimmer;

    struct core_port port;
    uv_timer_t deadline_timer;
    uint64_t deadline;       /* for which that timer is set, or NEVER */
    bool has_logged_problem; /* the core's present problem with spilling */

    struct executor_processes executors;
    struct slab_store slabs;
    struct spill_threads spill_threads;
    struct pin_transfers transfers;
    struct gpu_monitor gpu_monitor;

    struct uplink uplink;
    bool has_joined;
    bool has_reported_registration; /* the failure of one */
    struct address_text address;    /* where peers reach the worker, once it has joined */

    struct stop_watcher stop_watcher;
    uv_timer_t drain_timer;
    uint64_t draining_since; /* 0 unless it is draining */
    struct error end_cause;
};

static struct bytes *scheduler_outbox(struct driver *driver)
{
    return worker_outbox(driver->port.core);
}

/* ---- Turns ---- */

static void measure_device(struct driver *driver)
{
    uint64_t free_bytes = driver->device->ops->free_memory(driver->device);
    const struct msg_gpu_usage *usage = &driver->gpu_monitor.usage;
    core_port_notify(&driver->port, (struct worker_event){.kind = DEVICE_MEASURED,
                                                          .size = free_bytes,
                                                          .foreign_bytes = usage->other_bytes});
}

static void perform_action(struct driver *driver, const struct worker_action *action)
{
    switch (action->kind) {
    case START_EXECUTOR:
        executor_processes_start(&driver->executors, action);
        break;
    case KILL_EXECUTOR:
        executor_processes_kill(&driver->executors, action->id);
        break;
    case LIMIT_EXECUTOR:
        executor_processes_limit(&driver->executors, action->id, action->size);
        break;
    case CREATE_SLAB:
        slab_store_create(&driver->slabs, action->id, action->size);
        break;
    case DESTROY_SLAB:
        slab_store_destroy(&driver->slabs, action->id);
        break;
    case FETCH:
        pin_transfers_fetch(&driver->transfers, action);
        break;
    case MOVE:
        spill_threads_move(&driver->spill_threads, action->move);
        break;
    case RELEASE_HOST_MEMORY:
        spill_store_release_host(driver->spill_store);
        break;
    case MEASURE_DEVICE:
        measure_device(driver);
        break;
    case FIND_PORT:
        core_port_notify(&driver->port, (struct worker_event){.kind = PORT_FOUND,
                                                              .id = action->id,
                                                              .size = socket_find_free_port()});
        break;
    case LOG_RERUN:
        log_warning(&driver->log, "%s #%lu ran out of GPU memory, and runs again with more room",
                    action->function->name, local_part_of_id(action->id));
        break;
    }
}

/* Some actions have their results at once, and those events need another turn. */
static void run_turns(struct driver *driver)
{
    struct core_port *port = &driver->port;
    while (port->needs_turn) {
        core_port_notify(port, (struct worker_event){.kind = WORKER_TURN_ENDED});
        port->needs_turn = false;
        struct worker_action action;
        while (worker_next_action(port->core, &action))
            perform_action(driver, &action);
    }
}

static void on_deadline(uv_timer_t *timer)
{
    struct driver *driver = CONTAINER_OF(timer, struct driver, deadline_timer);
    driver->deadline = NEVER;
    driver->port.needs_turn = true;
}

/* The timer is never set later. If it fires too early, that costs only an empty turn. */
static void update_deadline(struct driver *driver)
{
    uint64_t deadline = worker_deadline(driver->port.core);
    if (deadline < driver->deadline) {
        loop_set_timer(&driver->deadline_timer, on_deadline, deadline);
        driver->deadline = deadline;
    }
}

static void log_new_problem(struct driver *driver)
{
    const char *problem = worker_problem(driver->port.core);
    bool has_problem = problem[0] != '\0';
    if (has_problem && !driver->has_logged_problem)
        log_warning(&driver->log, "%s", problem);
    driver->has_logged_problem = has_problem;
}

/* The link's report carries the failure, so it is sent again. A later link is reported anyway. */
static void report_registration_failure(struct driver *driver)
{
    const struct ucx *ucx = driver->node.ucx;
    if (driver->has_reported_registration || !ucx || !ucx_registration_failure(ucx))
        return;
    driver->has_reported_registration = true;
    const struct link *link = driver->uplink.link;
    if (link && link->state == LINK_UP)
        must(link_encode_report(link, 0, scheduler_outbox(driver)));
}

static void flush(struct loop *loop)
{
    struct driver *driver = CONTAINER_OF(loop, struct driver, loop);
    if (driver->port.is_stopping)
        return;
    if (driver->port.needs_turn) {
        heap_trimmer_note_activity(&driver->trimmer);
        gpu_monitor_note_activity(&driver->gpu_monitor);
        run_turns(driver);
    }
    update_deadline(driver);
    log_new_problem(driver);
    report_registration_failure(driver);

    executor_processes_flush(&driver->executors);
    exchange_flush(&driver->transfers.exchange);
    uplink_flush(&driver->uplink, scheduler_outbox(driver));

    /* Only the scheduler can move the worker's buffers away, so a drain ends with the link. */
    bool is_drain_cut_off = driver->draining_since && !driver->uplink.link;
    if (worker_is_dismissed(driver->port.core) || is_drain_cut_off)
        uv_stop(&loop->uv);
}

/* ---- The GPU monitor's events. Until the worker has joined, its introduction covers them. ---- */

static void encode_pause(const struct gpu_monitor *monitor, struct bytes *out)
{
    must(ENCODE(out, pause, .reason = monitor->pause_reason));
}

static void encode_gpu_usage(const struct gpu_monitor *monitor, struct bytes *out)
{
    must(message_encode(out, MSG_gpu_usage, &monitor->usage));
}

static void on_pause_reason_changed(struct gpu_monitor *monitor)
{
    struct driver *driver = CONTAINER_OF(monitor, struct driver, gpu_monitor);
    if (driver->has_joined)
        encode_pause(monitor, scheduler_outbox(driver));
}

static void on_gpu_usage_changed(struct gpu_monitor *monitor)
{
    struct driver *driver = CONTAINER_OF(monitor, struct driver, gpu_monitor);
    if (driver->has_joined)
        encode_gpu_usage(monitor, scheduler_outbox(driver));
}

/* ---- Draining ---- */

static void on_drain_timeout(uv_timer_t *timer)
{
    struct driver *driver = CONTAINER_OF(timer, struct driver, drain_timer);
    log_warning(&driver->log, "the time for draining is up");
    uv_stop(&driver->loop.uv);
}

static uint64_t drain_timeout(const struct settings *settings)
{
    if (settings->drain_timeout != TIME_AUTO)
        return settings->drain_timeout;
    return getenv("SLURM_JOB_ID") ? SLURM_DRAIN_TIMEOUT : 0;
}

/* Starts to drain if it can. Returns true if the worker should go on running meanwhile. */
static bool on_sigterm(struct stop_watcher *watcher)
{
    struct driver *driver = CONTAINER_OF(watcher, struct driver, stop_watcher);
    if (driver->draining_since)
        return uv_hrtime() < driver->draining_since + DUPLICATE_SIGNAL_WINDOW;
    uint64_t timeout = drain_timeout(driver->settings);
    if (timeout == 0 || !driver->has_joined || driver->port.is_stopping)
        return false;

    log_info(&driver->log, "draining; SIGINT stops it at once");
    driver->draining_since = uv_hrtime();
    must(ENCODE(scheduler_outbox(driver), drain, ));
    loop_set_timer(&driver->drain_timer, on_drain_timeout, deadline_in(timeout));
    return true;
}

/* ---- The session with the scheduler ---- */

static void stop_because(struct driver *driver, const struct error *cause)
{
    driver->end_cause = *cause;
    uv_stop(&driver->loop.uv);
}

static struct numbers list_cpu_ids(const struct worker_limits *limits, uint64_t ids[CPU_SETSIZE])
{
    size_t count = 0;
    for (int id = 0; limits->has_named_cpus && id < CPU_SETSIZE; id++)
        if (CPU_ISSET(id, &limits->allowed_cpus))
            ids[count++] = id;
    return (struct numbers){ids, count};
}

static void encode_join(const struct driver *driver, struct bytes *out)
{
    struct resource_setting resources[RESOURCE_LIMIT];
    const char *names[RESOURCE_LIMIT];
    uint64_t amounts[RESOURCE_LIMIT];
    size_t count = 0;
    for (const char *list = driver->settings->resources; *list; count++) {
        struct error ignored; /* the list was checked when the settings were loaded */
        if (!resource_list_next(&list, &resources[count], &ignored))
            break;
        names[count] = resources[count].name;
        amounts[count] = resources[count].amount;
    }

    char host_name[UV_MAXHOSTNAMESIZE] = "";
    size_t host_name_size = sizeof host_name;
    uv_os_gethostname(host_name, &host_name_size);

    const struct device *device = driver->device;
    const struct worker_limits *limits = driver->limits;
    struct gpu_neighbours neighbours;
    topology_find_neighbours(driver->gpu_monitor.nvml, device->id, &neighbours);
    const char *neighbour_ids[NEIGHBOUR_LIMIT];
    for (size_t i = 0; i < neighbours.count; i++)
        neighbour_ids[i] = neighbours.ids[i];

    uint64_t cpu_ids[CPU_SETSIZE];
    must(ENCODE(out, join, .device = device->model, .device_id = device->id,
                .is_gpu = device->is_gpu, .memory_limit = limits->memory_limit,
                .task_limit = limits->task_limit, .host_limit = limits->host_limit,
                .warning = limits->warning, .address = driver->address.text, .host = host_name,
                .default_share = WHOLE_SHARE / driver->settings->concurrency,
                .resources = {names, count}, .amounts = {amounts, count},
                .allocation = limits->allocation.text, .cpus = limits->cpus,
                .near_cpus = limits->near_cpus, .cpu_ids = list_cpu_ids(limits, cpu_ids),
                .host_memory = limits->host_memory, .disk_limit = limits->disk_limit,
                .neighbours = {neighbour_ids, neighbours.count},
                .distances = {neighbours.distances, neighbours.count}));
}

/* A `pause` must go in the same batch as `join`, so that no task is assigned in between. */
static void encode_introduction(const struct driver *driver, struct bytes *out)
{
    encode_join(driver, out);
    if (driver->gpu_monitor.pause_reason[0] != '\0')
        encode_pause(&driver->gpu_monitor, out);
    if (driver->device->is_gpu)
        encode_gpu_usage(&driver->gpu_monitor, out);
}

static bool listen_for_peers(struct driver *driver, const struct link *link, struct error *err)
{
    struct listen_address address;
    if (!listen_address_of_worker(driver->settings->interface, link_local_address(link),
                                  !driver->node.loopback_only, &address, err) ||
        !exchange_listen(&driver->transfers.exchange, &address.bound, err))
        return false;
    driver->address = address_format(&address.bound);
    if (listen_address_needs_warning(&address))
        log_warning(&driver->log, "this worker's address is %s: %s", driver->address.text,
                    address.reason);
    return true;
}

static void join_cluster(struct driver *driver, const struct link *link)
{
    struct error err;
    if (!listen_for_peers(driver, link, &err)) {
        stop_because(driver, &err);
        return;
    }
    encode_introduction(driver, scheduler_outbox(driver));

    const struct worker_limits *limits = driver->limits;
    log_info(&driver->log, "serving %s, with a memory limit of %s, on %s", driver->device->model,
             format_size(limits->memory_limit).text, driver->address.text);
    log_info(&driver->log, "spilling to %s of host memory, and %s in %s",
             format_size(limits->host_limit).text, format_size(limits->disk_limit).text,
             limits->spill_dir);
}

static void on_link_up(struct uplink *uplink, const struct link *link)
{
    struct driver *driver = CONTAINER_OF(uplink, struct driver, uplink);
    if (!driver->has_joined)
        join_cluster(driver, link);
    driver->has_joined = true;
    must(link_encode_report(link, 0, scheduler_outbox(driver))); /* peer 0 is the scheduler */
}

static void on_scheduler_restarted(struct uplink *uplink)
{
    struct driver *driver = CONTAINER_OF(uplink, struct driver, uplink);
    if (!driver->has_joined) { /* it has nothing to keep, so it may as well start afresh */
        struct error cause;
        error_set(&cause, TREADLE_LOST, "the scheduler has restarted");
        uplink_end(uplink, &cause);
        return;
    }
    struct bytes introduction = {0};
    encode_introduction(driver, &introduction);
    core_port_notify(&driver->port, (struct worker_event){.kind = SCHEDULER_RESTARTED,
                                                          .id = uplink->incarnation,
                                                          .messages = bytes_span(&introduction)});
    bytes_free(&introduction);
}

static bool on_scheduler_messages(struct uplink *uplink, struct span messages, struct error *err)
{
    struct driver *driver = CONTAINER_OF(uplink, struct driver, uplink);
    struct worker_event event = {.kind = SCHEDULER_SENT, .messages = messages};
    return core_port_deliver(&driver->port, event, err);
}

static void on_session_ended(struct uplink *uplink, const struct error *cause)
{
    stop_because(CONTAINER_OF(uplink, struct driver, uplink), cause);
}

/* ---- Starting and stopping ---- */

static void create_core(struct driver *driver)
{
    const struct settings *settings = driver->settings;
    driver->port.core = worker_core_create(&(struct worker_options){
        .name = driver->node.name,
        .device = driver->device->id,
        .is_gpu = driver->device->is_gpu,
        .device_bytes = driver->device->total_bytes,
        .memory_limit = driver->limits->memory_limit,
        .task_limit = driver->limits->task_limit,
        .host_limit = driver->limits->host_limit,
        .host_handle = {driver->spill_store->host_memory.handle, SLAB_HANDLE_SIZE},
        .disk_limit = driver->limits->disk_limit,
        .spill_dir = driver->limits->spill_dir,
        .memory_timeout = settings->memory_timeout,
        .idle_timeout = settings->idle_timeout,
        .max_executors = max_u64(settings->max_executors, settings->concurrency),
        .cpus = driver->limits->cpus,
        .spin = driver->loop.spin,
        .nvrtc_library = settings->nvrtc_library,
        .kernel_cache = settings->kernel_cache,
    });
    driver->deadline = NEVER;
    uv_timer_init(&driver->loop.uv, &driver->deadline_timer);
}

/* Sets up the parts that perform the core's actions. */
static void init_io(struct driver *driver)
{
    driver->executors = (struct executor_processes){
        .port = &driver->port,
        .log = &driver->log,
        .loop = &driver->loop,
        .settings = driver->settings,
        .limits = driver->limits,
        .device = driver->device,
    };
    executor_processes_init(&driver->executors);

    driver->slabs = (struct slab_store){
        .port = &driver->port,
        .log = &driver->log,
        .device = driver->device,
        .node = &driver->node,
        .exchange = &driver->transfers.exchange,
    };

    driver->spill_threads = (struct spill_threads){
        .port = &driver->port,
        .log = &driver->log,
        .loop = &driver->loop.uv,
        .store = driver->spill_store,
        .slabs = &driver->slabs,
    };
    spill_threads_init(&driver->spill_threads);

    driver->transfers = (struct pin_transfers){
        .port = &driver->port,
        .log = &driver->log,
        .slabs = &driver->slabs,
        .spill_store = driver->spill_store,
        .spill_threads = &driver->spill_threads,
    };
    pin_transfers_init(&driver->transfers, &driver->node);
}

static void start_gpu_monitor(struct driver *driver)
{
    static const struct gpu_monitor_events events = {
        .pause_reason_changed = on_pause_reason_changed,
        .usage_changed = on_gpu_usage_changed,
    };
    driver->gpu_monitor = (struct gpu_monitor){
        .events = &events,
        .log = &driver->log,
        .gpu = driver->device,
        .core = driver->port.core,
        .foreign_limit = amount_of(driver->settings->foreign_limit, driver->device->total_bytes),
    };
    gpu_monitor_start(&driver->gpu_monitor, &driver->loop.uv);
}

static void start_up(struct driver *driver)
{
    static const struct uplink_events events = {
        .up = on_link_up,
        .messages = on_scheduler_messages,
        .ended = on_session_ended,
        .restarted = on_scheduler_restarted,
    };
    node_init(&driver->node, &driver->loop, PROGRAM_WORKER, driver->settings, &driver->log);
    driver->node.has_gpu = driver->device->is_gpu;
    driver->log = daemon_logger(driver->node.name, driver->settings);
    heap_trimmer_init(&driver->trimmer, &driver->loop.uv);
    uv_timer_init(&driver->loop.uv, &driver->drain_timer);

    create_core(driver);
    init_io(driver);
    start_gpu_monitor(driver);
    uplink_start(&driver->uplink, &driver->node, &events);
}

/* Slabs are freed only once executors and peers have let go of them, and UCX stops after that. */
static void shut_down(struct driver *driver)
{
    device_exit_if_broken(driver->device);
    struct error reason;
    error_set(&reason, TREADLE_CANCELLED, "the worker has stopped");
    driver->port.is_stopping = true;
    uv_timer_stop(&driver->deadline_timer);
    uv_timer_stop(&driver->drain_timer);
    heap_trimmer_stop(&driver->trimmer);
    uplink_stop(&driver->uplink);
    exchange_stop_listening(&driver->transfers.exchange);
    node_close_links(&driver->node, &reason);
    executor_processes_stop(&driver->executors);
    spill_threads_stop(&driver->spill_threads);
    gpu_monitor_stop(&driver->gpu_monitor);

    exchange_free(&driver->transfers.exchange);
    slab_store_free(&driver->slabs);
    node_free(&driver->node);
    uplink_free(&driver->uplink);
    worker_core_destroy(driver->port.core);
}

bool worker_driver_run(const struct settings *settings, struct device *device,
                       struct spill_store *spill_store, const struct worker_limits *limits,
                       struct error *err)
{
    struct driver driver = {
        .settings = settings,
        .device = device,
        .spill_store = spill_store,
        .limits = limits,
    };
    if (!loop_init(&driver.loop, settings->spin, flush, err))
        return false;
    start_up(&driver);
    if (stop_watcher_start(&driver.stop_watcher, &driver.loop.uv, &driver.end_cause)) {
        driver.stop_watcher.defer_stop = on_sigterm;
        uv_run(&driver.loop.uv, UV_RUN_DEFAULT);
    }

    bool is_dismissed = worker_is_dismissed(driver.port.core);
    shut_down(&driver);
    loop_close(&driver.loop);
    stop_watcher_free(&driver.stop_watcher);
    *err = driver.end_cause;
    return driver.stop_watcher.has_fired || is_dismissed;
}
