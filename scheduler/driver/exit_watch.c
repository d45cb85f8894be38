/* The loop polls a pidfd, which becomes readable when its process has ended. */
#include "scheduler/driver/exit_watch.h"

#include "common/base/must.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

struct exit_watch {
    uv_poll_t poll;
    int pidfd;
    void (*on_exit)(void *context);
    void *context;
};

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct exit_watch *watch = CONTAINER_OF(poll, struct exit_watch, poll);
    uv_poll_stop(poll);
    if (status == 0)
        watch->on_exit(watch->context);
}

struct exit_watch *exit_watch_start(uv_loop_t *loop, int pid, void (*on_exit)(void *context),
                                    void *context)
{
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
        if (errno == ESRCH)
            on_exit(context);
        return NULL;
    }
    struct exit_watch *watch = NEW(struct exit_watch);
    *watch = (struct exit_watch){.pidfd = pidfd, .on_exit = on_exit, .context = context};
    if (uv_poll_init(loop, &watch->poll, pidfd) < 0) {
        close(pidfd);
        free(watch);
        return NULL;
    }
    uv_poll_start(&watch->poll, UV_READABLE, on_readable);
    return watch;
}

static void on_closed(uv_handle_t *handle)
{
    struct exit_watch *watch = CONTAINER_OF(handle, struct exit_watch, poll);
    close(watch->pidfd);
    free(watch);
}

void exit_watch_stop(struct exit_watch *watch)
{
    if (watch)
        uv_close((uv_handle_t *)&watch->poll, on_closed);
}
