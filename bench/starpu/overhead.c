/*
 * overhead TASKS
 *
 * Times empty tasks on StarPU, inside this one process. STARPU_* variables choose its workers and
 * its scheduler.
 */
#include "examples/common/timing.h"

#include <err.h>
#include <starpu.h>

enum {
    REPEATS = 5
};

static void nothing(void *buffers[], void *argument)
{
    (void)buffers, (void)argument;
}

/* If `link` is not NULL, every task writes to it, and so each waits for the task before it. */
static void measure(const char *name, size_t count, starpu_data_handle_t link)
{
    struct starpu_codelet codelet = {.cpu_funcs = {nothing},
                                     .nbuffers = link ? 1 : 0,
                                     .modes = {link ? STARPU_RW : STARPU_NONE}};
    double seconds[1 + REPEATS];
    for (size_t round = 0; round <= REPEATS; round++) {
        double start = seconds_now();
        for (size_t i = 0; i < count; i++) {
            struct starpu_task *task = starpu_task_create();
            task->cl = &codelet;
            task->handles[0] = link;
            if (starpu_task_submit(task) != 0)
                errx(EXIT_FAILURE, "StarPU has no worker");
        }
        starpu_task_wait_for_all();
        seconds[round] = seconds_now() - start;
    }
    print_rate(name, seconds, REPEATS, (double)count, "tasks");
}

int main(int argc, char **argv)
{
    size_t count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (count == 0)
        errx(2, "usage: overhead TASKS");
    if (starpu_init(NULL) != 0)
        errx(EXIT_FAILURE, "cannot start StarPU");
    starpu_data_handle_t link;
    starpu_void_data_register(&link);
    measure("independent", count, NULL);
    measure("chain", count, link);
    starpu_data_unregister(link);
    starpu_shutdown();
    return EXIT_SUCCESS;
}
