/*
 * The settings of the scheduler, a worker or a client, loaded into one struct.
 *
 * A value can come from four sources. A flag overrides a TREADLE_* environment variable, which
 * overrides the YAML file, which overrides the default. Each field of `struct settings` has a row
 * in settings_table.c, which gives its name, its default and its meaning.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/vec.h"
#include "common/config/cluster_file.h"
#include "common/text/units.h"

/* These values are bits, so that a set of programs is a mask. */
enum program {
    PROGRAM_SCHEDULER = 1,
    PROGRAM_WORKER = 2,
    PROGRAM_CLIENT = 4,
    PROGRAM_ANY = PROGRAM_SCHEDULER | PROGRAM_WORKER | PROGRAM_CLIENT, /* valid only as a mask */
};

enum transport_choice {
    TRANSPORT_AUTO, /* UCX if both ends of a link can use it, and otherwise TCP */
    TRANSPORT_UCX,  /* a link that cannot use UCX is refused */
    TRANSPORT_TCP,
};

/* The value of a setting such as `ucx-nvlink`, which controls one feature of UCX. */
enum feature_choice {
    FEATURE_AUTO,
    FEATURE_FORBIDDEN, /* "no" */
    FEATURE_REQUIRED,  /* "yes" */
};

/* The value of `bytes` in the amounts of `host-limit: auto` and `disk-limit: auto`. */
#define LIMIT_AUTO UINT64_MAX

enum {
    MAX_SETTINGS = 128 /* an upper bound on the number of rows in the table */
};

/* Where a setting's value came from. */
struct setting_origin {
    enum {
        ORIGIN_DEFAULT,
        ORIGIN_FILE,
        ORIGIN_VARIABLE,
        ORIGIN_FLAG,
    } kind;        /* in order of precedence, lowest first */
    unsigned line; /* in the YAML file, for ORIGIN_FILE */
};

/* A name and a value as text. The array that holds the pair owns both strings. */
struct setting_pair {
    char *name, *value;

    /*
     * Used only in settings.ucx: the line of the YAML file on which the user gave this pair, or 0
     * if the pair is derived from one of the ucx-* settings.
     */
    unsigned line;
};

/*
 * The struct owns its strings. None of them is NULL, and "" means that the setting was not given.
 * The fields of settings that the program does not have are zero or "".
 */
struct settings {
    char *config;
    char *cluster_file; /* never "", because settings_load() works out the default path */
    enum transport_choice transport;
    char *ucx_library;
    uint64_t spin; /* may be TIME_AUTO */

    /* The scheduler and workers */
    enum log_level log_level;
    enum log_format log_format;

    /* The scheduler */
    char *listen, *http;
    enum encryption encrypt;
    uint64_t heartbeat_timeout;
    uint64_t client_grace, worker_grace;
    uint64_t worker_loss_limit;
    char *state_dir;
    struct amount lineage_limit, history_limit, timeline_limit;
    enum feature_choice ucx_nvlink, ucx_infiniband, ucx_rdmacm, ucx_tcp;
    char *ucx_net_devices;

    /*
     * The pairs that the scheduler sends to every process, to configure its UCX. They are UCX's own
     * settings from the YAML file, named without "UCX_", and the five fields above where those are
     * not at their defaults.
     */
    VEC(struct setting_pair) ucx;

    /* Workers and clients */
    char *name;
    char *interface;
    uint64_t connect_timeout, reconnect_timeout;

    /* Clients */
    struct amount copy_limit;

    /* Workers */
    char *device;
    bool affinity;
    struct amount memory_limit; /* all zero if it was not given */
    uint64_t memory_timeout, idle_timeout;
    uint64_t drain_timeout; /* may be TIME_AUTO */
    uint64_t max_executors, concurrency;
    struct amount host_limit, disk_limit; /* their `bytes` may be LIMIT_AUTO */
    uint64_t workers_per_host;            /* 0 if it was not given */
    uint64_t host_cpus;                   /* 0 if it was not given */
    struct amount host_memory;            /* all zero if it was not given */
    struct amount foreign_limit;
    char *spill_dir;
    char *nvrtc_library, *kernel_cache;
    char *python;
    char *resources; /* already checked; resource_list.h reads its entries */

    struct setting_origin origins[MAX_SETTINGS]; /* indexed like setting_table */
};

/* A value from a flag, or from a field of treadle_options: {"cluster-file", "x.yaml"}. */
struct setting_override {
    const char *name;  /* as in the table, without "--" */
    const char *value; /* if this is NULL, the override is ignored */
};

/*
 * Fills `settings` for one program, from the defaults, the YAML file, the environment and
 * `overrides`. It copies what it needs from `overrides`, and it never prints or aborts. On success
 * the caller must call settings_free(); on failure there is nothing to free.
 */
bool settings_load(struct settings *settings, enum program program,
                   const struct setting_override *overrides, size_t override_count,
                   struct error *err);

/* Also accepts settings that are zeroed, or that have been freed already. */
void settings_free(struct settings *settings);
