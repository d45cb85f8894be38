/*
 * In a PID namespace NVML cannot say whose memory is whose, so the figure for others is only an
 * upper bound. It is believed if no task can have added to it, and no other worker has this GPU.
 */
#include "worker/driver/gpu_monitor.h"

#include "common/text/units.h"
#include "proto/codec/code.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define LOOK_INTERVAL_MS 1000
#define CONTEXT_SIZE (600 * MIB)

/* ---- Other workers. Each has a shared lock on its GPU's byte of a file that all can open. ---- */

static struct flock byte_of(const struct device *gpu, short type)
{
    struct code_hash hash = code_hash_of((struct span){gpu->id, strlen(gpu->id)});
    uint32_t offset;
    memcpy(&offset, hash.bytes, sizeof offset);
    return (struct flock){.l_type = type, .l_start = offset, .l_len = 1};
}

static void announce_presence(struct lookout *lookout)
{
    struct flock lock = byte_of(lookout->gpu, F_RDLCK);
    lookout->presence = open("/dev/null", O_RDONLY | O_CLOEXEC);
    fcntl(lookout->presence, F_OFD_SETLK, &lock);
}

static bool has_company(const struct lookout *lookout)
{
    struct flock lock = byte_of(lookout->gpu, F_WRLCK);
    return fcntl(lookout->presence, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* ---- Looking ---- */

static void prepare(struct lookout *lookout)
{
    lookout->held_bytes = lookout->events->held_bytes(lookout);
    lookout->is_disturbed = lookout->held_bytes == NEVER;
}

/* A GPU that cannot be seen counts as free. */
static void look(uv_work_t *work)
{
    struct lookout *lookout = CONTAINER_OF(work, struct lookout, work);
    uint64_t own = CONTEXT_SIZE + (lookout->held_bytes == NEVER ? 0 : lookout->held_bytes);
    struct gpu_usage *reading = &lookout->reading;
    struct error err;
    if (!gpu_usage_read(lookout->nvml, lookout->gpu->id, own, reading, &err))
        *reading = (struct gpu_usage){0};
    else if (!reading->is_attributed && has_company(lookout))
        reading->foreign_bytes = 0;
}

static void publish(struct lookout *lookout)
{
    struct gpu_usage before = lookout->usage, now = lookout->usage = lookout->reading;
    if (now.load != before.load || now.used_bytes != before.used_bytes ||
        now.total_bytes != before.total_bytes)
        lookout->events->measured(lookout);
}

static void judge(struct lookout *lookout)
{
    char reason[sizeof lookout->reason] = "";
    publish(lookout);
    bool is_crowded = lookout->usage.foreign_bytes > lookout->limit;
    if (is_crowded && !lookout->usage.is_attributed && lookout->is_disturbed)
        return;
    if (is_crowded)
        snprintf(reason, sizeof reason,
                 "other programs hold %s of its GPU's %s, more than its foreign-limit",
                 format_size(lookout->usage.foreign_bytes).text,
                 format_size(lookout->gpu->total_bytes).text);
    if (strcmp(reason, lookout->reason) == 0)
        return;

    if (!is_crowded)
        log_info(lookout->log, "taking tasks again");
    else if (!*lookout->reason)
        log_warning(lookout->log, "taking no tasks, since %s", reason);
    memcpy(lookout->reason, reason, sizeof reason);
    lookout->events->changed(lookout);
}

static void on_looked(uv_work_t *work, int status)
{
    (void)status;
    struct lookout *lookout = CONTAINER_OF(work, struct lookout, work);
    lookout->is_looking = false;
    judge(lookout);
}

static void on_due(uv_timer_t *timer)
{
    struct lookout *lookout = CONTAINER_OF(timer, struct lookout, timer);
    if (lookout->is_looking)
        return;
    lookout->is_looking = true;
    prepare(lookout);
    uv_queue_work(timer->loop, &lookout->work, look, on_looked);
}

void lookout_start(struct lookout *lookout, uv_loop_t *loop)
{
    if (!lookout->gpu->is_gpu)
        return;
    announce_presence(lookout);
    struct error err;
    lookout->nvml = nvml_open(&err);
    if (!lookout->nvml) {
        log_info(lookout->log, "not watching the load of the GPU, nor its other users: %s",
                 err.message);
        return;
    }
    prepare(lookout);
    look(&lookout->work);
    judge(lookout);
    uv_timer_init(loop, &lookout->timer);
    uv_timer_start(&lookout->timer, on_due, LOOK_INTERVAL_MS, LOOK_INTERVAL_MS);
}

void lookout_stop(struct lookout *lookout)
{
    if (lookout->nvml) {
        uv_timer_stop(&lookout->timer);
        while (lookout->is_looking)
            uv_run(lookout->timer.loop, UV_RUN_ONCE);
        nvml_close(lookout->nvml);
    }
    if (lookout->gpu->is_gpu)
        close(lookout->presence);
}
