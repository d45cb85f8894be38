/* treadle-worker: pins one device, and works for the scheduler of the cluster file. */
#include "common/command_line.h"
#include "worker/daemon.h"

/* The default leaves headroom: executors' contexts and UCX's staging lie outside the pool. */
static bool choose_memory_limit(const struct settings *settings, const struct device *device,
                                uint64_t *limit, struct error *err)
{
    *limit = amount_of(settings->memory_limit, device->total_bytes);
    if (*limit == 0)
        *limit = device->is_gpu ? device->free_bytes / 5 * 4 : device->total_bytes / 4;
    return *limit <= device->total_bytes ||
           fail(err, TREADLE_INVALID, "the memory limit, %s, is more than the %s that %s has",
                format_size(*limit).text, format_size(device->total_bytes).text, device->model);
}

/* What a lost scheduler asked for is of no use to the next, so the worker starts afresh. */
static bool work(const struct settings *settings, struct device *device, const struct logger *log,
                 struct error *err)
{
    uint64_t memory_limit;
    if (!choose_memory_limit(settings, device, &memory_limit, err))
        return false;
    device->ops->bind(device);
    for (;;) {
        struct spill_store store;
        struct daemon daemon = {settings, device, &store, .memory_limit = memory_limit};
        bool has_started = spill_store_open(&store, settings, device, log, err);
        bool was_stopped = has_started && daemon_run(&daemon, err);
        spill_store_close(&store);
        if (was_stopped || !has_started || err->status != TREADLE_LOST)
            return was_stopped;
        log_warning(log, "%s; starting afresh", err->message);
    }
}

int main(int argc, char **argv)
{
    struct settings settings;
    int exit_code;
    daemon_prepare();
    if (!command_line_load(&settings, PROGRAM_WORKER, argc, argv, &exit_code))
        return exit_code;
    struct logger log =
        daemon_logger(*settings.name ? settings.name : "worker", settings.log_level);

    struct error err;
    struct device *device = device_open(settings.device, &err);
    bool ok = device && work(&settings, device, &log, &err);
    if (ok)
        log_info(&log, "stopped");
    else
        log_error(&log, "%s", err.message);
    device_close(device);
    settings_free(&settings);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
