/* The metrics for Prometheus. Anyone may fetch them, so they name no job, task or client. */
#pragma once

#include "scheduler/views/viewer.h"

#include <stdio.h>

/* Writes all the metrics in Prometheus's text format. */
void metrics_write(const struct viewer *viewer, FILE *out);
