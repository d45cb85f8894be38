#include "common/device/device.h"
#include "tests/support/cluster.h"

#include <sys/wait.h>
#include <unistd.h>

const char *gpu_id(void)
{
    return strcmp(device_under_test(), "cpu") == 0 ? "0" : device_under_test();
}

/* A child asks, since CUDA does not survive the fork that starts each test. */
bool has_gpu(void)
{
    int status;
    struct error err;
    pid_t child = fork();
    if (child == 0)
        _exit(device_open(gpu_id(), &err) == NULL);
    return waitpid(child, &status, 0) == child && status == 0;
}
