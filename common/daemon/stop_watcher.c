/*
 * The signals stay blocked in every thread, and the loop polls a signalfd for them. A signal that
 * stops the loop is not read from the descriptor. It stays pending, and so stops any later loop
 * too.
 */
#include "common/daemon/stop_watcher.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

void stop_watcher_block_signals(void)
{
    sigset_t signals = stop_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

/* Lets the owner defer the stop. Returns true if it did, and the SIGTERM has been consumed. */
static bool try_to_defer(struct stop_watcher *watcher)
{
    sigset_t pending;
    sigpending(&pending);
    if (!watcher->defer_stop || sigismember(&pending, SIGINT))
        return false;
    if (!watcher->defer_stop(watcher))
        return false;

    /* A SIGINT may have arrived since the check above, and would be read first. */
    struct signalfd_siginfo consumed;
    if (read(watcher->fd, &consumed, sizeof consumed) <= 0)
        return false;
    return consumed.ssi_signo == SIGTERM;
}

static void on_signal(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct stop_watcher *watcher = CONTAINER_OF(poll, struct stop_watcher, poll);
    watcher->has_fired = true;
    if (try_to_defer(watcher))
        return;
    uv_poll_stop(poll);
    uv_stop(poll->loop);
}

bool stop_watcher_start(struct stop_watcher *watcher, uv_loop_t *loop, struct error *err)
{
    sigset_t signals = stop_signals();
    *watcher = (struct stop_watcher){.fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
    if (watcher->fd < 0 || uv_poll_init(loop, &watcher->poll, watcher->fd) < 0)
        return fail_errno(err, "cannot watch for signals");
    uv_poll_start(&watcher->poll, UV_READABLE, on_signal);
    return true;
}

void stop_watcher_free(struct stop_watcher *watcher)
{
    if (watcher->fd >= 0)
        close(watcher->fd);
}
