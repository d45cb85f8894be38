/* The `cpu` device, which implements device.h with ordinary host memory. */
#pragma once

#include "common/device/device.h"

/* The caller must close the device with device_close(). */
struct device *cpu_device_open(struct error *err);

/*
 * Maps the `size` bytes at `data`, which lie in `slab`, a second time as a copy-on-write view. What
 * is written to the view does not reach the slab. The bytes in the slab must not change while the
 * view exists. Returns the address of the view, or NULL if the system refuses to map it.
 */
void *cpu_view_create(const struct slab_memory *slab, const char *data, size_t size);

/* `size` is the size that the view was created with. */
void cpu_view_destroy(void *view, size_t size);
