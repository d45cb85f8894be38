/*
 * Every setting of every program comes from one table: a flag outranks a TREADLE_* variable, which
 * outranks the YAML file, which outranks the default.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/vec.h"
#include "common/config/cluster_file.h"
#include "common/text/units.h"

enum program {
    PROGRAM_SCHEDULER = 1,
    PROGRAM_WORKER = 2,
    PROGRAM_CLIENT = 4,
    PROGRAM_ANY = PROGRAM_SCHEDULER | PROGRAM_WORKER | PROGRAM_CLIENT, /* only as a mask */
};

enum transport_choice {
    TRANSPORT_AUTO, /* UCX where both ends have it, else TCP */
    TRANSPORT_UCX,  /* UCX or an error */
    TRANSPORT_TCP,
};

/* `spin: auto` and `drain-timeout: auto`. */
#define TIME_AUTO (NEVER - 1)

/* The bytes of `host-limit: auto` and `disk-limit: auto`. */
#define LIMIT_AUTO UINT64_MAX

/* Of one of UCX's features. */
enum demand {
    DEMAND_AUTO,
    DEMAND_FORBID,
    DEMAND_FORCE,
};

enum {
    MAX_SETTINGS = 128 /* the table has no more rows than this */
};

struct setting_origin {
    enum {
        ORIGIN_DEFAULT,
        ORIGIN_FILE,
        ORIGIN_VARIABLE,
        ORIGIN_FLAG,
    } kind;
    unsigned line; /* in the file */
};

struct setting_pair {
    char *name, *value;
    unsigned line; /* in the file; 0 if it stands for one of the table's settings */
};

/* Owns its strings, none of which is NULL. Those that are "" were not set. */
struct settings {
    char *config;
    char *cluster_file; /* never "": the default is worked out on loading */
    enum transport_choice transport;
    char *ucx_library;
    uint64_t spin, heartbeat_timeout;
    enum log_level log_level;
    enum log_format log_format;

    /* The scheduler's */
    char *listen, *http;
    enum encryption encrypt;
    uint64_t client_grace, worker_grace;
    char *state_dir;
    struct amount lineage_limit, history_limit, timeline_limit;
    enum demand ucx_nvlink, ucx_infiniband, ucx_rdmacm, ucx_tcp;
    char *ucx_net_devices;
    VEC(struct setting_pair) ucx; /* those and UCX's own, as struct ucx_options takes them */

    /* Workers' and clients' */
    char *name;
    uint64_t connect_timeout, reconnect_timeout;

    /* Clients' */
    struct amount copy_limit;

    /* Workers' */
    char *device;
    char *interface;
    bool affinity;
    struct amount memory_limit; /* all zero if not set */
    uint64_t memory_timeout, idle_timeout, drain_timeout;
    uint64_t max_executors, concurrency;
    struct amount host_limit, disk_limit;
    struct amount foreign_limit;
    char *spill_dir;
    char *nvrtc_library, *kernel_cache;
    char *python;
    char *resources; /* to be read with resources_next() */

    struct setting_origin origins[MAX_SETTINGS]; /* by row of the table */
};

/* A value given by a flag or a struct field, under the flag's name: {"cluster-file", "x.yaml"}. */
struct setting_override {
    const char *name, *value; /* a NULL value is skipped */
};

/* Never prints or aborts. On success the caller ends with settings_free(). */
bool settings_load(struct settings *settings, enum program program,
                   const struct setting_override *overrides, size_t override_count,
                   struct error *err);

struct resource_setting {
    char name[65];
    uint64_t amount;
};

/* Reads the next "name=amount" of a list, and moves `*list` past it and its comma. */
bool resources_next(const char **list, struct resource_setting *resource, struct error *err);

void settings_free(struct settings *settings);
