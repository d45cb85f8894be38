/* The CPU versions of the task functions that tasks.h describes. */
#include "tests/plugin/tasks.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <treadle/task.h>
#include <unistd.h>

static treadle_status output_number(treadle_call *call, size_t index, int64_t number)
{
    return treadle_output_value(call, index, &number, sizeof number);
}

static bool is_how(treadle_call *call, const char *how)
{
    return strcmp(treadle_arg_string(call, "how", ""), how) == 0;
}

TREADLE_CPU(nothing, call)
{
    (void)call;
    return TREADLE_OK;
}

TREADLE_CPU(receive, call)
{
    (void)call;
    return TREADLE_OK;
}

TREADLE_CPU(sum, call)
{
    int64_t total = treadle_arg_int(call, "plus", 0);
    for (size_t i = 0; i < treadle_input_count(call); i++) {
        size_t size;
        const int64_t *number = treadle_input(call, i, &size);
        if (number && size == sizeof *number)
            total += *number;
    }
    for (size_t i = 0; i < treadle_output_count(call); i++)
        output_number(call, i, total + (int64_t)i);
    return TREADLE_OK;
}

/* ---- Buffers ---- */

TREADLE_CPU(fill, call)
{
    int64_t size = treadle_arg_int(call, "size", 0);
    void *scratch = treadle_scratch(call, treadle_arg_int(call, "scratch", 0));
    void *data = treadle_output(call, 0, size);
    if (!scratch || !data)
        return TREADLE_FAILED;
    if ((uintptr_t)scratch % TREADLE_ALIGNMENT || (uintptr_t)data % TREADLE_ALIGNMENT)
        return treadle_fail(call, "misaligned");
    pattern_write(data, size, treadle_arg_int(call, "seed", 0));
    return treadle_shrink(call, 0, treadle_arg_int(call, "keep", size));
}

TREADLE_CPU(verify, call)
{
    size_t size;
    const void *data = treadle_input(call, 0, &size);
    uint64_t wrong = pattern_mismatch(data, size, treadle_arg_int(call, "seed", 0), 0);
    if (wrong < size)
        return treadle_fail(call, "byte %lu is wrong", wrong);
    return output_number(call, 0, (int64_t)size);
}

TREADLE_CPU(invert, call)
{
    size_t size;
    const void *input = treadle_input(call, 0, NULL);
    uint8_t *data = treadle_take_input(call, 0, 0, &size);
    for (size_t i = 0; i < size; i++)
        data[i] = ~data[i];
    if (treadle_output_count(call) == 1)
        return TREADLE_OK;
    bool is_in_place = data == input;
    return output_number(call, 1, is_in_place ? 1 : 0);
}

TREADLE_CPU(transpose, call)
{
    size_t size;
    const void *data = treadle_input(call, 0, &size);
    const treadle_layout *given = treadle_input_layout(call, 0);
    if (!given || given->ndim != 2)
        return treadle_fail(call, "not a matrix");
    void *copy = treadle_output(call, 0, size);
    if (!copy)
        return TREADLE_FAILED;
    memcpy(copy, data, size);

    treadle_layout layout = *given;
    layout.shape = (int64_t[]){given->shape[1], given->shape[0]};
    layout.strides = (int64_t[]){1, given->shape[1]};
    return treadle_output_layout(call, 0, &layout);
}

/* ---- Arguments and processes ---- */

TREADLE_CPU(format_args, call)
{
    size_t size;
    const char *bytes = treadle_arg_bytes(call, "bytes", &size);
    char text[256];
    snprintf(text, sizeof text, "%ld %g %s %zu:%.*s", treadle_arg_int(call, "int", 7),
             treadle_arg_float(call, "float", 0.5), treadle_arg_string(call, "string", "none"),
             size, size < 8 ? (int)size : 8, bytes ? bytes : "");
    return treadle_output_value(call, 0, text, strlen(text) + 1);
}

static void *create_counter(treadle_call *call)
{
    (void)call;
    return calloc(1, sizeof(int64_t));
}

static void destroy_counter(void *counter)
{
    printf("the counter ended at %ld\n", *(int64_t *)counter);
    free(counter);
}

TREADLE_CPU(whereabouts, call)
{
    int64_t *calls = treadle_state(call, TREADLE_PER_EXECUTOR, create_counter, destroy_counter);
    if (!calls)
        return TREADLE_FAILED;
    struct whereabouts here = {.executor = getpid(), .calls = ++*calls};
    const char *path = getenv("LD_LIBRARY_PATH");
    snprintf(here.worker, sizeof here.worker, "%s", treadle_worker_name(call));
    snprintf(here.library_path, sizeof here.library_path, "%s", path ? path : "");
    return treadle_output_value(call, 0, &here, sizeof here);
}

TREADLE_CPU(gate, call)
{
    int fd = open(treadle_arg_string(call, "path", ""), O_RDONLY);
    char ignored;
    if (fd < 0 || read(fd, &ignored, 1) < 0)
        return treadle_fail(call, "no gate");
    close(fd);
    return TREADLE_OK;
}

static pid_t start_daemon(void)
{
    pid_t child = fork();
    if (child == 0) {
        setsid();
        _exit(pause());
    }
    return child;
}

TREADLE_CPU(leave_child, call)
{
    return output_number(call, 0, start_daemon());
}

static void *create_daemon(treadle_call *call)
{
    (void)call;
    static pid_t daemon;
    daemon = start_daemon();
    return &daemon;
}

TREADLE_CPU(keep_child, call)
{
    const pid_t *daemon = treadle_state(call, TREADLE_PER_EXECUTOR, create_daemon, NULL);
    return output_number(call, 0, *daemon);
}

/* ---- Going wrong ---- */

TREADLE_CPU(endless, call)
{
    if (!treadle_scratch(call, treadle_arg_int(call, "scratch", 0)) ||
        close(creat(treadle_arg_string(call, "path", ""), 0600)) < 0)
        return treadle_fail(call, "cannot begin");
    for (;;)
        pause();
}

/* After a misuse of the task API, this returns TREADLE_OK, and the executor must fail the task. */
TREADLE_CPU(go_wrong, call)
{
    if (is_how(call, "segfault")) {
        signal(SIGSEGV, SIG_DFL); /* removes any handler that a sanitizer has installed */
        raise(SIGSEGV);
    }
    if (is_how(call, "exit"))
        _exit(3);
    if (is_how(call, "silently"))
        return TREADLE_FAILED;
    if (is_how(call, "absent input"))
        treadle_input(call, 5, NULL);
    else if (is_how(call, "absent output"))
        treadle_output(call, 5, 1);
    else if (is_how(call, "output twice") && treadle_output(call, 0, 1))
        treadle_output(call, 0, 1);
    else if (is_how(call, "grow") && treadle_output(call, 0, 1))
        treadle_shrink(call, 0, 2);
    else if (is_how(call, "argument type"))
        treadle_arg_int(call, "how", 0);
    else if (is_how(call, "huge"))
        treadle_output(call, 0, SIZE_MAX);
    else
        return treadle_fail(call, "%s", treadle_arg_string(call, "how", "on purpose"));
    return TREADLE_OK;
}

/*
 * The child outputs -1 and returns from the function, as the parent does, but its output must never
 * be published. The parent outputs the child's wait status plus 1.
 */
TREADLE_CPU(forks, call)
{
    int status = 0;
    pid_t child = fork();
    if (child < 0 || (child > 0 && waitpid(child, &status, 0) < 0))
        return treadle_fail(call, "it cannot fork");
    return output_number(call, 0, child == 0 ? -1 : status + 1);
}
