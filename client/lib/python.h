/*
 * The calls that libtreadle exports for the Python package alone. client/python/treadle/_library.py
 * declares them again for ctypes, so the two files must change together. They are not a public
 * interface, and they trust their arguments.
 *
 * Any program thread may call them. Each takes the client's lock itself where it needs it.
 */
#pragma once

#include <stdbool.h>
#include <treadle/treadle.h>

#pragma GCC visibility push(default)

/* The room for one value that is peeked at. Any inline value fits. */
enum {
    PEEK_CAPACITY = 1024
};

/*
 * Connects as treadle_connect() does. Whenever `thread`, a pthread_t, waits in a call on this
 * client, it calls `is_interrupted` every 50 ms, and stops waiting once that returns true.
 */
treadle_status treadle_python_connect(const treadle_options *options, unsigned long thread,
                                      bool (*is_interrupted)(void), treadle_client **client);

/*
 * Ends the session, which ends every wait, and frees what it can. The client, its futures and its
 * functions stay valid until treadle_disconnect(), so other threads may go on using them. Two
 * threads must not make this call at once.
 */
void treadle_python_hang_up(treadle_client *client);

/* Whether the client is a task's, and is connected to that task's cluster. */
bool treadle_python_is_nested(const treadle_client *client);

/* A Python function. `program` is its code, and the other fields go into its `function` message. */
struct treadle_python_definition {
    const char *name, *interpreter, *import_path;
    const void *program, *closure;
    size_t program_size, closure_size;
    uint64_t generation, hash_seed;
    uint64_t owner; /* for `program` in the message */
    bool has_gpu_inputs;
};

/* Sends a copy of a function to the scheduler. The client owns `*function`. */
treadle_status treadle_python_define(treadle_client *client,
                                     const struct treadle_python_definition *definition,
                                     treadle_function **function);

/*
 * Submits `count` calls of `function` as treadle_submit_many() does. Each task has the options of
 * `model`. For each call in turn, `calls` has these words:
 *
 *     the number of its inputs
 *     the size of its pickled arguments, in bytes
 *     a treadle_future pointer for each input
 *     the pickled arguments, padded to a whole word
 */
treadle_status treadle_python_submit(treadle_client *client, const treadle_task *model,
                                     const treadle_function *function, const size_t *calls,
                                     size_t count, treadle_future **outputs);

/* These two are the public calls of the same names, for a constructor that is given as above. */
treadle_status treadle_python_start_actor(treadle_client *client, const treadle_task *model,
                                          const treadle_function *function, const size_t *call,
                                          const treadle_actor_options *options,
                                          treadle_future **handles);
treadle_status treadle_python_generate(treadle_client *client, const treadle_task *model,
                                       const treadle_function *function, const size_t *call,
                                       const treadle_function *next, size_t window,
                                       treadle_generator **generator);

/*
 * Waits for a future. If its value came inline and its layout has that tag, copies the value to
 * `out` and returns its size. Returns 0 for any other value, and the negated status after a
 * failure.
 */
int treadle_python_peek(treadle_future *future, uint64_t tag, int64_t timeout_ms,
                        char out[PEEK_CAPACITY]);

/*
 * Peeks at each future in turn, within one timeout, and copies the value of `futures[i]` to
 * `out[i]`. Stops at the first future that gives no value, and returns how many values it has
 * copied.
 */
size_t treadle_python_peek_many(treadle_future *const *futures, size_t count, uint64_t tag,
                                int64_t timeout_ms, char (*out)[PEEK_CAPACITY]);

/*
 * Returns the detail of a future's failure, such as a pickled exception, which lasts as long as the
 * future. `*size` is 0 if there is none.
 */
const void *treadle_python_detail(treadle_future *future, size_t *size);

/*
 * Makes treadle_python_take_ended() give the future once it has ended. Until then the future must
 * not be released, or watched again.
 */
void treadle_python_watch(treadle_future *future);

/*
 * Waits until a watched future has ended. Stores up to `capacity` such futures, the latest to end
 * first, and returns how many. Returns 0 at the timeout.
 */
size_t treadle_python_take_ended(treadle_client *client, treadle_future **futures, size_t capacity,
                                 int64_t timeout_ms);

/* Copies host or GPU memory to host memory. For GPU memory, it first waits for `stream`. */
treadle_status treadle_python_copy(treadle_client *client, void *to, const void *from, size_t size,
                                   void *stream);

/* Reads a size such as "16GB", as a job file would give it. */
treadle_status treadle_python_parse_size(const char *text, uint64_t *size);

#pragma GCC visibility pop
