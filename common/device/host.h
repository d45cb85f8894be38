#pragma once

#include "common/device/device.h"

/* What this process may use of the machine's memory, in all. */
uint64_t host_memory_total(void);

/* The `cpu` device, whose slabs are anonymous shared memory. */
struct device *host_device_open(struct error *err);
