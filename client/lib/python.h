/*
 * What libtreadle has for the Python package alone, whose side of it is python/treadle/_library.py.
 * The two change together, and none of this is a public interface.
 */
#pragma once

#include <stdbool.h>
#include <treadle/treadle.h>

#pragma GCC visibility push(default)

/* While `thread` waits, it calls the function now and then, and gives up once that returns true. */
treadle_status treadle_python_connect(const treadle_options *options, unsigned long thread,
                                      bool (*is_interrupted)(void), treadle_client **client);

/*
 * Ends the session, and so every wait, and frees all but the records of the client's futures and
 * functions. Other threads may be using the client, and may go on.
 */
void treadle_python_hang_up(treadle_client *client);

/* The fields are those of the `function` message. Its code is `program`. */
struct treadle_python_definition {
    const char *name, *interpreter, *import_path;
    const void *program, *closure;
    size_t program_size, closure_size;
    uint64_t generation, hash_seed;
};

treadle_status treadle_python_define(treadle_client *client,
                                     const struct treadle_python_definition *definition,
                                     treadle_function **function);

/*
 * Submits `count` tasks that are like `model`. For each in turn, `calls` has the number of its
 * inputs, the size of its arguments, the inputs, and the arguments, padded to the size of a word.
 */
treadle_status treadle_python_submit(treadle_client *client, const treadle_task *model,
                                     const treadle_function *function, const size_t *calls,
                                     size_t count, treadle_future **outputs);

/*
 * Waits for a future. If its value has come inline and has that tag, copies it to `out` and gives
 * its size. Otherwise gives 0, or a status with its sign changed.
 */
int treadle_python_peek(treadle_future *future, uint64_t tag, int64_t timeout_ms, char out[1024]);

/*
 * Does the same for some futures in turn, and stops before the first that gives no value. Each
 * value goes to its own 1,024 bytes of `out`. Gives how many have.
 */
size_t treadle_python_peek_many(treadle_future *const *futures, size_t count, uint64_t tag,
                                int64_t timeout_ms, char (*out)[1024]);

/* Of its failure. It lasts as long as the future. */
const void *treadle_python_detail(treadle_future *future, size_t *size);

/* Has treadle_python_take_ended() give the future, which must be neither watched nor released until
 * then. */
void treadle_python_watch(treadle_future *future);

/* Waits for watched futures to end, and takes up to `capacity` of them, the latest first. */
size_t treadle_python_take_ended(treadle_client *client, treadle_future **futures, size_t capacity,
                                 int64_t timeout_ms);

/* Copies host or GPU memory to the host, after the work on `stream`. */
treadle_status treadle_python_copy(treadle_client *client, void *to, const void *from, size_t size,
                                   void *stream);

#pragma GCC visibility pop
