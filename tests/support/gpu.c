/*
 * has_gpu() tries the GPU in a child process. CUDA does not survive a fork, and Check forks for
 * each test, so the test program itself must not start CUDA.
 */
#include "tests/support/gpu.h"

#include "common/device/device.h"
#include "tests/support/cluster.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

const char *gpu_id(void)
{
    return strcmp(device_under_test(), "cpu") == 0 ? "0" : device_under_test();
}

bool has_gpu(void)
{
    int status;
    struct error err;
    pid_t child = fork();
    if (child == 0)
        _exit(device_open(gpu_id(), &err) ? EXIT_SUCCESS : EXIT_FAILURE);
    return waitpid(child, &status, 0) == child && status == 0;
}
