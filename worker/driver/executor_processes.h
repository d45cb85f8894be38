/* The child processes behind the core's executors, and the channels to them. */
#pragma once

#include "common/base/map.h"
#include "common/config/settings.h"
#include "common/device/device.h"
#include "common/os/loop.h"
#include "worker/driver/containment.h"
#include "worker/driver/core_port.h"
#include "worker/driver/limits.h"

/* This record must last until its loop has been closed. */
struct executor_processes {
    /* The owner fills in these. */
    struct core_port *port;
    const struct logger *log;
    struct loop *loop;
    const struct settings *settings;
    const struct worker_limits *limits;
    struct device *device;

    struct list running; /* the processes whose exit has not been reported */
    struct map by_id;    /* the same processes */
    struct list polled;  /* those of them whose channels have been in use of late */
    struct poller poller;
    struct containment containment;
    uv_signal_t sigchld;
    uv_timer_t orphan_timer;
    uv_timer_t stop_timer; /* for shell executors that are slow to exit when the worker stops */
};

void executor_processes_init(struct executor_processes *processes);

/*
 * Performs START_EXECUTOR. Before this returns, the core gets EXECUTOR_STARTED, or EXECUTOR_EXITED
 * if the process could not be started.
 */
void executor_processes_start(struct executor_processes *processes,
                              const struct worker_action *start);

/* Performs LIMIT_EXECUTOR. */
void executor_processes_limit(struct executor_processes *processes, uint64_t id, uint64_t bytes);

/* Performs KILL_EXECUTOR. The core gets EXECUTOR_EXITED once all its processes have ended. */
void executor_processes_kill(struct executor_processes *processes, uint64_t id);

/* Writes to each process as much of its outboxes as its channel has room for. */
void executor_processes_flush(struct executor_processes *processes);

/* Ends all processes, and runs the loop until they have been reaped. */
void executor_processes_stop(struct executor_processes *processes);
