/* No handler is needed: the kernel keeps a blocked signal pending, and sigpending() shows it. */
#include "client/cli/base/stop_signals.h"

sigset_t stop_signals_block(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

bool stop_signals_check(struct error *err)
{
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM))
        return fail(err, TREADLE_CANCELLED, "interrupted");
    return true;
}
