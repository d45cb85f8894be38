/*
 * The program treadle-shell, which runs commands. A worker starts it with the worker's process id
 * as its one argument, and with a channel's descriptors from number 3 on.
 */
#include "worker/shell/shell_executor.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    const char *worker_pid = argc == 2 ? argv[1] : "";
    struct error err;
    if (shell_executor_serve(worker_pid, &err))
        return EXIT_SUCCESS;
    fprintf(stderr, "treadle-shell: %s\n", err.message);
    return EXIT_FAILURE;
}
