#pragma once

#include "common/device/device.h"

/* The `cpu` device, whose slabs are anonymous shared memory. */
struct device *host_device_open(struct error *err);
