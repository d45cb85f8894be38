/* Writes the executor's reports to the channel's report ring. */
#include "worker/executor/runtime/reporter.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

void reporter_init(struct reporter *reporter, struct channel *channel)
{
    *reporter = (struct reporter){.channel = channel, .ring_mutex = PTHREAD_MUTEX_INITIALIZER};
}

void reporter_note_fork(struct reporter *reporter)
{
    reporter->is_forked = true;
}

void reporter_flush(struct reporter *reporter)
{
    if (reporter->is_forked)
        _exit(EXIT_FAILURE);
    if (reporter->outbox.size == 0)
        return;
    pthread_mutex_lock(&reporter->ring_mutex);
    while (!channel_write(reporter->channel, REPORT_RING, &reporter->outbox))
        channel_sleep(reporter->channel, NO_RINGS, NEVER);
    pthread_mutex_unlock(&reporter->ring_mutex);
}

/* Only one thread can sleep on the channel, so this one polls in the rare case of a full ring. */
void reporter_send_now(struct reporter *reporter, enum message_type type, const void *body)
{
    if (reporter->is_forked)
        return;
    struct bytes message = {0};
    must(message_encode(&message, type, body));
    pthread_mutex_lock(&reporter->ring_mutex);
    while (!channel_write(reporter->channel, REPORT_RING, &message))
        sched_yield();
    pthread_mutex_unlock(&reporter->ring_mutex);
    bytes_free(&message);
}

static _Noreturn void report_and_exit(struct reporter *reporter, const struct error *cause,
                                      bool lacks_gpu_memory)
{
    REPORT(reporter, executor_failed, .status = cause->status, .message = cause->message,
           .lacks_gpu_memory = lacks_gpu_memory);
    reporter_flush(reporter);
    _exit(EXIT_FAILURE); /* Exit handlers would call into a CUDA context that may be broken. */
}

void reporter_fatal(struct reporter *reporter, const struct error *cause)
{
    report_and_exit(reporter, cause, false);
}

void reporter_fatal_on_gpu(struct reporter *reporter, const struct error *cause)
{
    report_and_exit(reporter, cause, cause->status == TREADLE_NO_MEMORY);
}
