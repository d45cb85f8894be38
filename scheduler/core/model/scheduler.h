/*
 * The context that every function of the core is passed.
 *
 * Each module keeps its state in a struct of its own, which core.c creates. Here those are only
 * pointers, so a file can reach a module's state only by including that module's header, and most
 * modules keep even the struct to themselves.
 */
#pragma once

#include "scheduler/core/model/options.h"

enum phase {
    PHASE_RUNNING,
    PHASE_REPLAYING,  /* the journal is being read: nothing is sent, recorded or placed */
    PHASE_RECOVERING, /* peers are rejoining: nothing is placed, and replicas are not yet known */
};

struct scheduler {
    struct scheduler_options options;
    struct scheduler_identity identity;
    enum phase phase;
    uint64_t now; /* the time of the event that is being handled */

    /* model/ */
    struct peer_table *peers;
    struct worker_table *workers;
    struct function_table *functions;
    struct task_table *tasks;
    struct attempt_table *attempts;
    struct job_table *jobs;
    struct actor_table *actors;
    struct group_table *groups;
    struct families *families;
    struct queues *queues;
    struct reservation_table *reservations;
    struct lane_table *lanes;
    struct estimates *estimates;
    struct fair_share *fair_share;
    struct journal_log *journal_log;

    /* monitor/ */
    struct monitor *monitor;

    /* data/ */
    struct spreads *spreads;
    struct replication *replication;
    struct client_copies *client_copies;

    /* graph/ */
    struct failing *failing;
    struct lineage *lineage;
    struct names *names;

    /* tasks/ */
    struct demands *demands;
    struct placement *placement;
    struct assign *assign;
    struct consumers *consumers;
    struct uploads *uploads;

    /* policy/ */
    struct dispatch *dispatch;
    struct crowding *crowding;
    struct availability *availability;

    /* handlers/ */
    struct locks *locks;
    struct rejoins *rejoins; /* NULL except in PHASE_RECOVERING */
    struct membership *membership;

    /* requests/ */
    struct pending_replies *pending_replies;

    /* turn/ */
    struct router *router;
};

/* The present time, in nanoseconds since 1970. */
static inline uint64_t scheduler_date(const struct scheduler *scheduler)
{
    return scheduler->now + scheduler->options.date_offset;
}
