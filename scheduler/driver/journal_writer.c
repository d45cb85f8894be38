/*
 * Each entry costs a sync of the disk, so records are gathered for a while unless the core asks for
 * a write at once. An entry that could not be written is kept. Before each retry, the core adds its
 * newer records to that entry.
 */
#include "scheduler/driver/journal_writer.h"

#include "common/os/loop.h"

#define GATHERING_TIME (20 * MILLISECOND)
#define RETRY_DELAY (250 * MILLISECOND)

/* ---- The entry ---- */

static void fill_entry(struct journal_writer *writer)
{
    scheduler_fill_entry(writer->core, &writer->entry);
    writer->has_entry = true;
}

static void free_entry(struct journal_writer *writer)
{
    journal_entry_free(&writer->entry);
    writer->has_entry = false;
}

/* Blocks, and leaves the outcome in `writer->failure`. */
static bool write_entry(struct journal_writer *writer)
{
    writer->failure.status = TREADLE_OK;
    return journal_write(&writer->journal, bytes_span(&writer->entry.records),
                         writer->entry.is_snapshot, &writer->failure);
}

/* A retry is never urgent, whatever waits for it: the disk is given time to recover. */
static enum journal_need need_to_write(const struct journal_writer *writer)
{
    return writer->has_entry ? WRITE_SOON : scheduler_journal_need(writer->core);
}

/* ---- Writing in the background ---- */

static void on_timer(uv_timer_t *timer)
{
    struct journal_writer *writer = CONTAINER_OF(timer, struct journal_writer, timer);
    writer->is_due = true;
}

/* Runs on a thread of libuv's pool. */
static void write_in_background(uv_work_t *work)
{
    write_entry(CONTAINER_OF(work, struct journal_writer, work));
}

static void on_write_ended(uv_work_t *work, int status)
{
    (void)status;
    struct journal_writer *writer = CONTAINER_OF(work, struct journal_writer, work);
    bool has_failed = writer->failure.status != TREADLE_OK;
    if (has_failed && !writer->was_failing)
        log_error(writer->log, "%s; submissions are refused until it can", writer->failure.message);
    else if (!has_failed && writer->was_failing)
        log_warning(writer->log, "the journal is being written again");
    writer->was_failing = has_failed;
    writer->is_writing = false;

    if (has_failed) {
        writer->on_outcome(writer, &writer->entry, &writer->failure);
        loop_set_timer(&writer->timer, on_timer, deadline_in(RETRY_DELAY));
    } else {
        writer->on_outcome(writer, &writer->entry, NULL);
        free_entry(writer);
    }
}

void journal_writer_flush(struct journal_writer *writer)
{
    enum journal_need need = need_to_write(writer);
    if (writer->is_writing || need == NOTHING_TO_WRITE)
        return;
    if (need == WRITE_SOON && !writer->is_due) {
        if (!uv_is_active((uv_handle_t *)&writer->timer))
            loop_set_timer(&writer->timer, on_timer, deadline_in(GATHERING_TIME));
        return;
    }
    fill_entry(writer);
    uv_timer_stop(&writer->timer);
    writer->is_due = false;
    writer->is_writing = true;
    uv_queue_work(writer->timer.loop, &writer->work, write_in_background, on_write_ended);
}

/* ---- Starting and stopping ---- */

static bool on_records_read(void *core, struct span records, struct error *err)
{
    struct scheduler_event event = {.kind = JOURNAL_READ, .now = uv_hrtime(), .messages = records};
    return scheduler_step(core, &event, err);
}

bool journal_writer_start(struct journal_writer *writer, uv_loop_t *loop, const char *folder,
                          struct error *err)
{
    uv_timer_init(loop, &writer->timer);
    if (!journal_open(&writer->journal, folder, on_records_read, writer->core, err))
        return false;
    struct scheduler_event opened = {.kind = JOURNAL_OPENED, .now = uv_hrtime()};
    if (!scheduler_step(writer->core, &opened, err))
        return false;

    fill_entry(writer);
    bool is_written = write_entry(writer);
    if (is_written)
        writer->on_outcome(writer, &writer->entry, NULL);
    else
        *err = writer->failure;
    free_entry(writer);
    return is_written;
}

void journal_writer_stop(struct journal_writer *writer)
{
    while (writer->is_writing)
        uv_run(writer->timer.loop, UV_RUN_ONCE);
    uv_timer_stop(&writer->timer);
    if (need_to_write(writer) != NOTHING_TO_WRITE) {
        fill_entry(writer);
        if (!write_entry(writer))
            log_error(writer->log, "%s", writer->failure.message);
        free_entry(writer);
    }
    journal_close(&writer->journal);
}
