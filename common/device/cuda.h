/* GPUs, through a CUDA driver that is loaded at run time. */
#pragma once

#include "common/device/device.h"
#include "common/device/gpus.h"

/* Adds the GPUs that CUDA sees. It starts CUDA, which fixes them for good, but makes no context. */
bool cuda_list(gpu_list *gpus, struct error *err);

/* `id` is an index among those, or a UUID. TREADLE_NOT_FOUND if there is no such GPU. */
struct device *cuda_device_open(const char *id, struct error *err);

/* Tells GPU pointers from host pointers, without starting CUDA in a process that has not. */
struct cuda_probe;

/* NULL where there is no driver, and so no GPU pointer. */
struct cuda_probe *cuda_probe_open(void);

/* The index of the GPU that `pointer` is on, or -1. All of these accept a NULL probe. */
int cuda_probe_pointer(const struct cuda_probe *probe, const void *pointer);

/* The index of the GPU that this thread is working with, or -1. */
int cuda_probe_thread(const struct cuda_probe *probe);

void cuda_probe_close(struct cuda_probe *probe);
