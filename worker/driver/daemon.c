#include "worker/driver/daemon.h"

/* Slurm follows SIGTERM with SIGKILL after 30 s, unless its KillWait has been changed. */
#define SLURM_DRAIN_TIME (25 * SECOND)

/* A SIGTERM to a whole job comes twice, if the worker's parent passes its own on. */
#define ECHO_TIME SECOND

bool tell_core(struct daemon *daemon, struct worker_event event, struct error *err)
{
    event.now = uv_hrtime();
    daemon->has_news = true;
    return worker_step(daemon->core, &event, err);
}

/* ---- Turns ---- */

static void perform(struct daemon *daemon, const struct worker_action *action)
{
    switch (action->kind) {
    case START_EXECUTOR:
        child_start(daemon, action->id, action->function);
        break;
    case KILL_EXECUTOR:
        child_kill(daemon, action->id);
        break;
    case CREATE_SLAB:
        slab_create(daemon, action->id, action->size);
        break;
    case DESTROY_SLAB:
        slab_destroy(daemon, action->id);
        break;
    case FETCH:
        fetch_start(daemon, action);
        break;
    case MOVE:
        move_start(daemon, action->move);
        break;
    case RELEASE_HOST:
        spill_store_release_host(daemon->store);
        break;
    }
}

static void on_deadline(uv_timer_t *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, timer);
    daemon->deadline = NEVER;
    daemon->has_news = true;
}

static void log_problem(struct daemon *daemon)
{
    const char *problem = worker_problem(daemon->core);
    if (*problem && !daemon->has_problem)
        log_warning(&daemon->log, "%s", problem);
    daemon->has_problem = *problem;
}

static void flush(struct loop *loop)
{
    struct daemon *daemon = CONTAINER_OF(loop, struct daemon, loop);
    if (daemon->is_stopping)
        return;
    if (daemon->has_news)
        heap_trimmer_touch(&daemon->trimmer);
    daemon->lookout.is_disturbed |= daemon->has_news;
    while (daemon->has_news) { /* actions have results, which are news again */
        tell_core(daemon, (struct worker_event){.kind = WORKER_TURN_ENDED}, NULL);
        daemon->has_news = false;
        for (struct worker_action action; worker_next_action(daemon->core, &action);)
            perform(daemon, &action);
    }

    /* A deadline that has moved later is left alone: it only costs a turn with nothing to do. */
    uint64_t deadline = worker_deadline(daemon->core);
    if (deadline < daemon->deadline) {
        timer_set(&daemon->timer, on_deadline, deadline);
        daemon->deadline = deadline;
    }
    log_problem(daemon);
    children_flush(daemon);
    exchange_flush(&daemon->exchange);
    uplink_flush(&daemon->uplink, worker_outbox(daemon->core));
    if (worker_is_dismissed(daemon->core) || (daemon->draining_since && !daemon->uplink.link))
        uv_stop(&loop->uv);
}

/* ---- Pausing and draining ---- */

static uint64_t held_bytes(struct lookout *lookout)
{
    return worker_held_bytes(CONTAINER_OF(lookout, struct daemon, lookout)->core);
}

static void send_pause(struct lookout *lookout)
{
    struct daemon *daemon = CONTAINER_OF(lookout, struct daemon, lookout);
    if (daemon->has_joined)
        must(ENCODE(worker_outbox(daemon->core), pause, .reason = lookout->reason));
}

static void encode_gpu_usage(const struct gpu_usage *usage, struct bytes *out)
{
    must(ENCODE(out, gpu_usage, .total_bytes = usage->total_bytes, .used_bytes = usage->used_bytes,
                .has_load = usage->has_load, .load = usage->load));
}

static void send_gpu_usage(struct lookout *lookout)
{
    struct daemon *daemon = CONTAINER_OF(lookout, struct daemon, lookout);
    if (daemon->has_joined)
        encode_gpu_usage(&lookout->usage, worker_outbox(daemon->core));
}

static void start_lookout(struct daemon *daemon)
{
    static const struct lookout_events events = {held_bytes, send_pause, send_gpu_usage};
    uint64_t limit = amount_of(daemon->settings->foreign_limit, daemon->device->total_bytes);
    daemon->lookout = (struct lookout){&events, daemon->device, &daemon->log, limit};
    lookout_start(&daemon->lookout, &daemon->loop.uv);
}

static void on_drain_overdue(uv_timer_t *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, drain_timer);
    log_warning(&daemon->log, "the time for draining is up");
    uv_stop(&daemon->loop.uv);
}

static bool start_draining(struct stop_watcher *stop)
{
    struct daemon *daemon = CONTAINER_OF(stop, struct daemon, stop);
    if (daemon->draining_since)
        return uv_hrtime() < daemon->draining_since + ECHO_TIME;
    uint64_t time = daemon->settings->drain_timeout;
    if (time == TIME_AUTO)
        time = getenv("SLURM_JOB_ID") ? SLURM_DRAIN_TIME : 0;
    if (time == 0 || !daemon->has_joined || daemon->is_stopping)
        return false;
    log_info(&daemon->log, "draining; SIGINT stops it at once");
    daemon->draining_since = uv_hrtime();
    must(ENCODE(worker_outbox(daemon->core), drain, ));
    timer_set(&daemon->drain_timer, on_drain_overdue, deadline_in(time));
    return true;
}

/* ---- The scheduler ---- */

static void end_with(struct daemon *daemon, const struct error *cause)
{
    daemon->ending = *cause;
    uv_stop(&daemon->loop.uv);
}

/* A `pause` goes in the same batch as `join`, so that no task slips in. */
static void introduce(struct daemon *daemon, struct bytes *out)
{
    struct resource_setting resources[RESOURCE_LIMIT];
    const char *names[RESOURCE_LIMIT];
    uint64_t amounts[RESOURCE_LIMIT];
    size_t count = 0;
    struct error checked_on_loading;
    for (const char *list = daemon->settings->resources;
         *list && resources_next(&list, &resources[count], &checked_on_loading); count++) {
        names[count] = resources[count].name;
        amounts[count] = resources[count].amount;
    }
    char host[UV_MAXHOSTNAMESIZE] = "";
    uv_os_gethostname(host, &(size_t){sizeof host});
    must(ENCODE(out, join, .device = daemon->device->model, .is_gpu = daemon->device->is_gpu,
                .memory_limit = daemon->memory_limit, .address = daemon->address.text,
                .default_share = WHOLE_SHARE / daemon->settings->concurrency,
                .resources = {names, count}, .amounts = {amounts, count}, .host = host,
                .device_id = daemon->device->id));
    if (*daemon->lookout.reason)
        must(ENCODE(out, pause, .reason = daemon->lookout.reason));
    if (daemon->device->is_gpu)
        encode_gpu_usage(&daemon->lookout.usage, out);
}

/* Peers find the worker where the scheduler saw it, unless an interface has been named. */
static bool join(struct daemon *daemon, const struct link *link, struct error *err)
{
    union address address = link_local_address(link);
    address_set_port(&address, 0);
    const char *interface = daemon->settings->interface;
    if ((*interface && !address_of_interface(interface, address.any.sa_family, &address, err)) ||
        !exchange_listen(&daemon->exchange, &address, err))
        return false;

    daemon->address = address_format(&address);
    introduce(daemon, worker_outbox(daemon->core));
    log_info(&daemon->log, "serving %s, with a memory limit of %s, on %s", daemon->device->model,
             format_size(daemon->memory_limit).text, daemon->address.text);
    log_info(&daemon->log, "spilling to %s of host memory, and %s in %s",
             format_size(daemon->store->host_limit).text,
             format_size(daemon->store->disk_limit).text, daemon->store->folder);
    return true;
}

static void on_up(struct uplink *uplink, const struct link *link)
{
    struct daemon *daemon = CONTAINER_OF(uplink, struct daemon, uplink);
    struct error err;
    if (!daemon->has_joined && !join(daemon, link, &err))
        end_with(daemon, &err);
    daemon->has_joined = true;
    must(link_encode_report(link, 0, worker_outbox(daemon->core)));
}

static void on_restarted(struct uplink *uplink)
{
    struct daemon *daemon = CONTAINER_OF(uplink, struct daemon, uplink);
    if (!daemon->has_joined) { /* so it has nothing to keep */
        struct error cause;
        error_set(&cause, TREADLE_LOST, "the scheduler has restarted");
        uplink_end(uplink, &cause);
        return;
    }
    struct bytes introduction = {0};
    introduce(daemon, &introduction);
    tell_core(daemon,
              (struct worker_event){.kind = SCHEDULER_RESTARTED,
                                    .id = uplink->incarnation,
                                    .messages = bytes_span(&introduction)},
              NULL);
    bytes_free(&introduction);
}

static bool on_messages(struct uplink *uplink, struct span messages, struct error *err)
{
    return tell_core(CONTAINER_OF(uplink, struct daemon, uplink),
                     (struct worker_event){.kind = SCHEDULER_SENT, .messages = messages}, err);
}

static void on_ended(struct uplink *uplink, const struct error *cause)
{
    end_with(CONTAINER_OF(uplink, struct daemon, uplink), cause);
}

/* ---- A life ---- */

static void begin(struct daemon *daemon)
{
    static const struct uplink_events events = {on_up, on_messages, on_ended, on_restarted};
    const struct settings *settings = daemon->settings;
    node_init(&daemon->node, &daemon->loop, PROGRAM_WORKER, settings, &daemon->log);
    daemon->node.has_gpu = daemon->device->is_gpu;
    daemon->log = daemon_logger(daemon->node.name, settings);
    daemon->core = worker_core_create(&(struct worker_options){
        .name = daemon->node.name,
        .device = daemon->device->id,
        .memory_limit = daemon->memory_limit,
        .memory_timeout = settings->memory_timeout,
        .idle_timeout = settings->idle_timeout,
        .spin = daemon->loop.spin,
        .max_executors = max_u64(settings->max_executors, settings->concurrency),
        .is_gpu = daemon->device->is_gpu,
        .host_limit = daemon->store->host_limit,
        .disk_limit = daemon->store->disk_limit,
        .spill_dir = daemon->store->folder,
        .nvrtc_library = settings->nvrtc_library,
        .kernel_cache = settings->kernel_cache,
    });
    daemon->deadline = NEVER;
    list_init(&daemon->children);
    list_init(&daemon->chores);
    heap_trimmer_init(&daemon->trimmer, &daemon->loop.uv);
    uv_timer_init(&daemon->loop.uv, &daemon->timer);
    uv_timer_init(&daemon->loop.uv, &daemon->drain_timer);
    start_lookout(daemon);
    exchange_init(&daemon->exchange, &daemon->node, &transfer_events, NULL);
    uplink_start(&daemon->uplink, &daemon->node, &events);
}

/* Slabs are freed only once executors and peers have let go of them, and UCX stops after that. */
static void end(struct daemon *daemon)
{
    struct error reason;
    error_set(&reason, TREADLE_CANCELLED, "the worker has stopped");
    daemon->is_stopping = true;
    uv_timer_stop(&daemon->drain_timer);
    heap_trimmer_stop(&daemon->trimmer);
    uplink_stop(&daemon->uplink);
    exchange_stop_listening(&daemon->exchange);
    node_close_links(&daemon->node, &reason);
    children_stop(daemon);
    movers_stop(daemon);
    lookout_stop(&daemon->lookout);

    exchange_free(&daemon->exchange);
    slabs_destroy_all(daemon);
    node_free(&daemon->node);
    uplink_free(&daemon->uplink);
    worker_core_destroy(daemon->core);
}

bool daemon_run(struct daemon *daemon, struct error *err)
{
    if (!loop_init(&daemon->loop, daemon->settings->spin, flush, err))
        return false;
    begin(daemon);
    if (stop_watcher_start(&daemon->stop, &daemon->loop.uv, &daemon->ending)) {
        daemon->stop.put_off = start_draining;
        uv_run(&daemon->loop.uv, UV_RUN_DEFAULT);
    }
    bool is_dismissed = worker_is_dismissed(daemon->core);
    end(daemon);
    loop_close(&daemon->loop);
    stop_watcher_free(&daemon->stop);
    *err = daemon->ending;
    return daemon->stop.has_fired || is_dismissed;
}
