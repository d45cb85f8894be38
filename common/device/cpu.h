#pragma once

#include "common/device/device.h"

/* What this process may use of the machine's memory, in all. */
uint64_t host_memory_total(void);

/* The `cpu` device, whose slabs are anonymous shared memory. */
struct device *cpu_device_open(struct error *err);

/*
 * Maps some bytes of a host's slab again, copy-on-write: what is written to the view stays in this
 * process. The bytes themselves must not change while the view lasts. NULL if the system refuses.
 */
void *cpu_view_create(const struct slab_memory *slab, const char *data, size_t size);
void cpu_view_destroy(void *view, size_t size);
