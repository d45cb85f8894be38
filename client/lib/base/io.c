/*
 * The I/O thread's loop, wakeup and address book.
 *
 * A libuv handle must not be signalled while it is being closed, yet Python may hang up while its
 * other threads still use the client. So a thread counts itself in before it looks at
 * `is_disabled`, and the thread that sets that flag waits for the count to reach zero.
 */
#include "client/lib/base/io.h"

#include <errno.h>
#include <sched.h>

static void on_wakeup(uv_async_t *handle)
{
    struct io *io = CONTAINER_OF(handle, struct io, wakeup.handle);
    loop_note_activity(&io->loop);
}

bool io_open(struct io *io, uint64_t spin, void (*on_turn_end)(struct loop *), struct error *err)
{
    if (!loop_init(&io->loop, spin, on_turn_end, err))
        return false;
    int code = uv_async_init(&io->loop.uv, &io->wakeup.handle, on_wakeup);
    if (code != 0) {
        loop_close(&io->loop);
        errno = -code;
        return fail_errno(err, "cannot start the client's thread");
    }
    return true;
}

void io_close(struct io *io)
{
    loop_close(&io->loop);
    map_each(address, &io->addresses, char)
        free(address);
    map_free(&io->addresses);
    bytes_free(&io->outbox);
    decoder_free(&io->decoder);
}

/* ---- Waking the thread ---- */

void io_wake(struct io *io)
{
    io->wakeup.user_count++;
    if (!io->wakeup.is_disabled)
        uv_async_send(&io->wakeup.handle);
    io->wakeup.user_count--;
}

bool io_disable_wakeups(struct io *io)
{
    bool was_disabled = atomic_exchange(&io->wakeup.is_disabled, true);
    if (was_disabled)
        return false;
    while (io->wakeup.user_count > 0)
        sched_yield();
    return true;
}

void io_wake_to_stop(struct io *io)
{
    uv_async_send(&io->wakeup.handle);
}

/* ---- Workers' addresses ---- */

bool io_set_address(struct io *io, uint64_t worker, const char *address, struct error *err)
{
    if (!worker)
        return true;
    char *known = map_get(&io->addresses, worker);
    if (known && strcmp(known, address) == 0)
        return true;
    char *copy = strdup(address);
    if (!copy || !map_put(&io->addresses, worker, copy)) {
        free(copy);
        return fail_memory(err);
    }
    free(known);
    return true;
}

struct peer_contact io_find_holder(const struct io *io, uint64_t worker)
{
    const char *address = map_get(&io->addresses, worker);
    return (struct peer_contact){.id = worker, .address = address ? address : ""};
}
