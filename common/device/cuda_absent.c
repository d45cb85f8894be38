/* What a build without the CUDA headers has instead of cuda.c. */
#include "common/device/cuda.h"

#ifndef HAVE_CUDA

bool cuda_list(gpu_list *gpus, struct error *err)
{
    (void)gpus;
    return fail(err, TREADLE_NOT_FOUND, "Treadle was built without CUDA");
}

struct device *cuda_device_open(const char *id, struct error *err)
{
    error_set(err, TREADLE_NOT_FOUND, "cannot use device '%s': Treadle was built without CUDA", id);
    return NULL;
}

struct cuda_probe *cuda_probe_open(void)
{
    return NULL;
}

int cuda_probe_pointer(const struct cuda_probe *probe, const void *pointer)
{
    (void)probe, (void)pointer;
    return -1;
}

int cuda_probe_thread(const struct cuda_probe *probe)
{
    (void)probe;
    return -1;
}

void cuda_probe_close(struct cuda_probe *probe)
{
    (void)probe;
}

#endif
