/*
 * The public calls for generators. A generator has a window of calls of its `next` under way, and
 * each item that is taken makes room for one more. So a slow reader holds the generator back.
 */
#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/calls/actors.h"

enum {
    DEFAULT_WINDOW = 8,
    WINDOW_LIMIT = 65536
};

struct treadle_generator {
    treadle_client *client;
    const treadle_function *next;
    treadle_future *handle; /* NULL once it has ended. The lock guards the pointer. */
    size_t window;
    size_t taken, asked;     /* how many items so far */
    treadle_future *calls[]; /* a ring, by the item's number */
};

static treadle_status fill_window(treadle_generator *generator)
{
    treadle_task call = TREADLE_TASK(.fn = generator->next, .actor = generator->handle);
    for (; generator->asked < generator->taken + generator->window; generator->asked++) {
        treadle_future **slot = &generator->calls[generator->asked % generator->window];
        treadle_status status = treadle_submit(generator->client, &call, slot);
        if (status != TREADLE_OK)
            return status;
    }
    return TREADLE_OK;
}

/* A generator that has run out needs no stopping, and then leaves its executor to other tasks. */
static void release_all(treadle_generator *generator)
{
    client_lock(generator->client);
    treadle_future *handle = generator->handle;
    generator->handle = NULL;
    client_unlock(generator->client);

    treadle_release(generator->client, handle);
    for (; generator->taken < generator->asked; generator->taken++)
        treadle_release(generator->client, generator->calls[generator->taken % generator->window]);
}

treadle_status treadle_generate(treadle_client *client, const treadle_task *constructor,
                                const treadle_function *next, size_t window,
                                treadle_generator **generator)
{
    struct error err;
    if (!api_require(generator, "the place for the generator", &err))
        return api_finish(false, &err);
    *generator = NULL;
    if (window > WINDOW_LIMIT)
        return api_finish(fail(&err, TREADLE_INVALID, "a window is up to %d items", WINDOW_LIMIT),
                          &err);

    window = window ? window : DEFAULT_WINDOW;
    treadle_generator *made = malloc(sizeof *made + window * sizeof(treadle_future *));
    if (!made)
        return api_finish(fail_memory(&err), &err);
    *made = (treadle_generator){.client = client, .next = next, .window = window};
    if (!actors_start(client, constructor, NULL, /* is_generator */ true, &made->handle, &err)) {
        free(made);
        return api_finish(false, &err);
    }
    treadle_status status = fill_window(made);
    if (status == TREADLE_OK)
        *generator = made;
    else
        treadle_generator_free(made);
    return status;
}

treadle_status treadle_next_item(treadle_generator *generator, int64_t timeout_ms,
                                 treadle_future **item)
{
    struct error err;
    if (!api_require(generator, "the generator", &err) ||
        !api_require(item, "the place for the item", &err) ||
        !client_check(generator->client, &err))
        return api_finish(false, &err);
    *item = NULL;
    if (!generator->handle)
        return api_finish(fail(&err, TREADLE_END, "the generator has no more items"), &err);
    treadle_status status = fill_window(generator);
    if (status != TREADLE_OK)
        return status;

    treadle_future *call = generator->calls[generator->taken % generator->window];
    status = treadle_wait_all(generator->client, &call, 1, timeout_ms);
    if (status == TREADLE_TIMEOUT)
        return status;
    if (status != TREADLE_END) {
        *item = call;
        generator->taken++;
    }
    if (status == TREADLE_OK) {
        (void)fill_window(generator); /* if that fails, the next call says so */
        return status;
    }
    if (status != TREADLE_END)
        treadle_generator_stop(generator);
    release_all(generator);
    return status;
}

void treadle_generator_stop(treadle_generator *generator)
{
    if (!generator || client_is_inherited(generator->client))
        return;
    treadle_client *client = generator->client;
    client_lock(client);
    /* If memory has run out, the generator still ends once it has filled its window. */
    bool is_sent =
        generator->handle && ENCODE(&client->outbox, cancel, .buffer = generator->handle->id);
    if (is_sent)
        client_unlock_and_send(client);
    else
        client_unlock(client);
}

void treadle_generator_free(treadle_generator *generator)
{
    if (!generator || client_is_inherited(generator->client))
        return;
    treadle_generator_stop(generator);
    release_all(generator);
    free(generator);
}
