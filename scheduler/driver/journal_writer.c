#include "scheduler/driver/journal_writer.h"

#include "common/os/loop.h"

/* What nobody waits for is gathered for this long, since each entry costs a sync. */
#define GATHERING_TIME (20 * MILLISECOND)
#define RETRY_TIME (250 * MILLISECOND)

static void take_entry(struct scribe *scribe)
{
    scheduler_fill_entry(scribe->core, &scribe->entry);
    scribe->has_entry = true;
}

static void drop_entry(struct scribe *scribe)
{
    journal_entry_free(&scribe->entry);
    scribe->has_entry = false;
}

static bool write_entry(struct scribe *scribe)
{
    scribe->failure.status = TREADLE_OK;
    return journal_write(&scribe->journal, bytes_span(&scribe->entry.records),
                         scribe->entry.is_snapshot, &scribe->failure);
}

/* ---- In the background ---- */

static void on_due(uv_timer_t *timer)
{
    CONTAINER_OF(timer, struct scribe, timer)->is_due = true;
}

static void on_work(uv_work_t *work)
{
    write_entry(CONTAINER_OF(work, struct scribe, work));
}

static void on_worked(uv_work_t *work, int status)
{
    (void)status;
    struct scribe *scribe = CONTAINER_OF(work, struct scribe, work);
    bool has_failed = scribe->failure.status != TREADLE_OK;
    if (has_failed && !scribe->was_failing)
        log_error(scribe->log, "%s; submissions are refused until it can", scribe->failure.message);
    else if (!has_failed && scribe->was_failing)
        log_warning(scribe->log, "the journal is being written again");
    scribe->was_failing = has_failed;
    scribe->is_writing = false;
    scribe->done(scribe, &scribe->entry, has_failed ? &scribe->failure : NULL);
    if (has_failed)
        timer_set(&scribe->timer, on_due, deadline_in(RETRY_TIME));
    else
        drop_entry(scribe);
}

void scribe_flush(struct scribe *scribe)
{
    enum journal_need need = scribe->has_entry ? WRITE_SOON : scheduler_journal_need(scribe->core);
    if (scribe->is_writing || need == NOTHING_TO_WRITE)
        return;
    if (need == WRITE_SOON && !scribe->is_due) {
        if (!uv_is_active((uv_handle_t *)&scribe->timer))
            timer_set(&scribe->timer, on_due, deadline_in(GATHERING_TIME));
        return;
    }
    take_entry(scribe);
    uv_timer_stop(&scribe->timer);
    scribe->is_due = false;
    scribe->is_writing = true;
    uv_queue_work(scribe->timer.loop, &scribe->work, on_work, on_worked);
}

/* ---- Starting and stopping ---- */

static bool on_read(void *core, struct span records, struct error *err)
{
    return scheduler_step(
        core, &(struct scheduler_event){.kind = JOURNAL_READ, uv_hrtime(), .messages = records},
        err);
}

bool scribe_start(struct scribe *scribe, uv_loop_t *loop, const char *folder, struct error *err)
{
    uv_timer_init(loop, &scribe->timer);
    if (!journal_open(&scribe->journal, folder, on_read, scribe->core, err) ||
        !scheduler_step(scribe->core,
                        &(struct scheduler_event){.kind = JOURNAL_OPENED, uv_hrtime()}, err))
        return false;
    take_entry(scribe);
    bool is_written = write_entry(scribe);
    if (is_written)
        scribe->done(scribe, &scribe->entry, NULL);
    else
        *err = scribe->failure;
    drop_entry(scribe);
    return is_written;
}

void scribe_stop(struct scribe *scribe)
{
    while (scribe->is_writing)
        uv_run(scribe->timer.loop, UV_RUN_ONCE);
    uv_timer_stop(&scribe->timer);
    if (scribe->has_entry || scheduler_journal_need(scribe->core) != NOTHING_TO_WRITE) {
        take_entry(scribe);
        if (!write_entry(scribe))
            log_error(scribe->log, "%s", scribe->failure.message);
        drop_entry(scribe);
    }
    journal_close(&scribe->journal);
}
