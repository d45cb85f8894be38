#include "client/lib/client.h"

/* No struct of ours will ever be this large, so such a size is one that was never set. */
enum {
    STRUCT_SIZE_LIMIT = 4096
};

static _Thread_local struct error last_error;

const char *treadle_version(void)
{
    return TREADLE_VERSION;
}

const char *treadle_error(void)
{
    return last_error.message;
}

treadle_status status_of(bool succeeded, const struct error *err)
{
    if (succeeded)
        return TREADLE_OK;
    last_error = *err;
    return err->status;
}

/* ---- Forks. The child has no I/O thread, and may have inherited the lock as taken. ---- */

/* How many have led to this process. It changes only while there is one thread. */
static unsigned forks;

static void on_fork(void)
{
    forks++;
}

static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, on_fork);
}

unsigned fork_depth(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    return forks;
}

bool is_inherited(const treadle_client *client)
{
    return client->fork_depth != forks;
}

/* ---- Arguments ---- */

bool check_client(const treadle_client *client, struct error *err)
{
    return require(client, "the client", err) &&
           (!is_inherited(client) ||
            fail(err, TREADLE_INVALID, "a forked process cannot use its parent's client"));
}

bool struct_check(const void *theirs, const char *name, struct error *err)
{
    size_t size = *(const size_t *)theirs;
    return (size >= sizeof size && size <= STRUCT_SIZE_LIMIT) ||
           fail(err, TREADLE_INVALID, "the struct_size of a %s is not set", name);
}

bool struct_read(void *ours, size_t our_size, const void *theirs, const char *name,
                 struct error *err)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return true;
    if (!struct_check(theirs, name, err))
        return false;
    size_t their_size = *(const size_t *)theirs;
    for (size_t i = our_size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return fail(err, TREADLE_UNSUPPORTED,
                        "a %s sets a field that libtreadle " TREADLE_VERSION " does not have",
                        name);
    memcpy(ours, theirs, min_u64(our_size, their_size));
    return true;
}

bool check_worker_name(const char *name, struct error *err)
{
    return !name || strnlen(name, NAME_LIMIT + 1) <= NAME_LIMIT ||
           fail(err, TREADLE_INVALID, "a worker's name has at most %d bytes", NAME_LIMIT);
}

bool check_label(const char *name, const char *what, struct error *err)
{
    return require(name, "the name", err) &&
           ((*name && strnlen(name, LABEL_LIMIT + 1) <= LABEL_LIMIT) ||
            fail(err, TREADLE_INVALID, "%s's name has 1 to %d bytes", what, LABEL_LIMIT));
}

uint64_t deadline_of(int64_t timeout_ms)
{
    if (timeout_ms < 0 || (uint64_t)timeout_ms > NEVER / MILLISECOND)
        return NEVER;
    return deadline_in((uint64_t)timeout_ms * MILLISECOND);
}
