/*
 * The program treadle-executor, which runs C functions and kernels. A worker starts it with the
 * worker's process id as its one argument, and with a channel's descriptors from number 3 on.
 */
#include "worker/executor/executor.h"

int main(int argc, char **argv)
{
    static struct executor executor;
    const char *worker_pid = argc == 2 ? argv[1] : "";
    return executor_serve(&executor, worker_pid, NULL);
}
