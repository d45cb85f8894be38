/*
 * The executor's lanes, and the launches that are in flight on them. A lane's launches are enqueued
 * one after another on its stream, with no waiting in between. So a launch can read the output of
 * an earlier one before the worker knows where that output is. The launches are reported in the
 * same order, each when an event behind its work has fired.
 */
#pragma once

#include "worker/executor/runtime/checked_device.h"
#include "worker/executor/runtime/function_table.h"
#include "worker/executor/runtime/launch_record.h"
#include "worker/executor/runtime/reporter.h"
#include "worker/executor/runtime/stream_tracker.h"
#include "worker/ipc/launch.h"

/* A launch is open while its function runs, and then in flight until it has been reported. */
struct lane {
    struct stream_tracker tracker; /* includes the lane's stream */
    uint64_t last_enqueued;        /* the id of the last launch that has been put in flight */
    uint64_t last_reported;        /* the id of the last launch that has been reported */
    struct launch_record launches[LAUNCH_WINDOW]; /* by id, modulo the window */
};

static inline bool lane_has_launches_in_flight(const struct lane *lane)
{
    return lane->last_reported < lane->last_enqueued;
}

/* Returns the record of a launch that is among the lane's last LAUNCH_WINDOW. */
static inline struct launch_record *lane_record(struct lane *lane, uint64_t launch_id)
{
    return &lane->launches[launch_id % LAUNCH_WINDOW];
}

/* Returns a fresh record for the lane's next launch. Only one launch at a time may be open. */
static inline struct launch_record *lane_open_launch(struct lane *lane, uint64_t function_id)
{
    uint64_t id = lane->last_enqueued + 1;
    struct launch_record *launch = lane_record(lane, id);
    launch_record_reset(launch, id, function_id);
    return launch;
}

/* Puts the open launch in flight, whatever its outcome, so that it will be reported in its turn. */
static inline void lane_close_launch(struct lane *lane, struct launch_record *launch)
{
    if (!launch_record_is_ok(launch))
        launch_record_clear_outputs(launch);

    /* Even a failed launch may have enqueued work, which must end before its blocks are freed. */
    stream_tracker_end(&lane->tracker, &launch->timing);
    lane->last_enqueued++;
}

struct lane_table {
    struct checked_device *device;
    struct reporter *reporter;
    struct function_table *functions;
    struct lane *lanes[LANE_COUNT]; /* NULL until first used; the worker uses them in order */
};

void lane_table_init(struct lane_table *table, struct checked_device *device,
                     struct reporter *reporter, struct function_table *functions);

/* Returns a lane, which lasts as long as the executor. Creates it and its stream if need be. */
struct lane *lane_table_get_or_create(struct lane_table *table, uint64_t index);

/* Returns the record of a recent launch, whichever lane it is on. */
static inline const struct launch_record *lane_table_find_launch(const struct lane_table *table,
                                                                 uint64_t launch_id)
{
    return lane_record(table->lanes[lane_of_launch(launch_id)], launch_id);
}

/*
 * Adds reports to the outbox for the launches whose work has ended, and updates their functions'
 * `is_brief`. Returns true if there were any, and then sets `*reported_at` to the present time.
 */
bool lane_table_report_ended(struct lane_table *table, uint64_t *reported_at);

/* Returns how long to wait before looking for ended launches again: NEVER if none is in flight. */
uint64_t lane_table_poll_delay(const struct lane_table *table, uint64_t now);
