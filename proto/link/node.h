/* This process as its links see it: who it is, the secret, and its UCX. */
#pragma once

#include "common/config/cluster_file.h"
#include "common/config/settings.h"
#include "common/os/loop.h"
#include "common/transport/tls.h"
#include "common/transport/ucx.h"
#include "proto/codec/message.h"
#include "proto/link/link_failures.h"

/* Where a process runs, which decides what UCX can do between two of them. */
struct place {
    char host[40];          /* the kernel's boot id */
    uint64_t network;       /* its network namespace */
    uint64_t process_space; /* its PID namespace */
    uint64_t user;
};

#define SHORTEST_HEARTBEAT_TIMEOUT (100 * MILLISECOND)

struct node {
    struct loop *loop;
    const struct logger *log; /* may be NULL */
    const struct settings *settings;
    enum program role;
    char name[NAME_LIMIT + 1];
    bool has_gpu, loopback_only;
    struct place place;

    uint8_t secret[SECRET_SIZE];
    struct tls_key *tls;
    enum encryption filed_encryption; /* as the cluster file has it */
    enum encryption encryption;       /* that, or the scheduler's if it is stricter */
    uint64_t id, epoch;               /* the scheduler's id is 0 */
    /* The scheduler's, which the others learn from its `welcome`: */
    uint64_t heartbeat_timeout;
    uint64_t fetch_retry_timeout; /* for struct retry_state */

    struct ucx *ucx;
    char why_no_ucx[256];

    struct list links, mishaps;
    struct list strangers; /* the links that have yet to prove themselves, oldest first */
    size_t stranger_count;
    uv_timer_t pulse;
    uint64_t last_beat;
    uv_timer_t patience;    /* with peers that do not answer a goodbye */
    struct decoder decoder; /* for the links' own messages */
};

/* `loop`, `settings` and `log` must outlive the node. */
void node_init(struct node *node, struct loop *loop, enum program role,
               const struct settings *settings, const struct logger *log);

/*
 * Takes the secret, and what to encrypt. Once the node has an id, a file that differs in those
 * is another cluster's, and gives TREADLE_LOST.
 */
bool node_adopt(struct node *node, const struct cluster_file *file, struct error *err);

/*
 * Starts UCX with the cluster's settings, which the scheduler's `welcome` holds. Going without it
 * is an error only where the user asked for UCX.
 */
bool node_start_ucx(struct node *node, const struct msg_welcome *cluster, struct error *err);

/* Says goodbye on every link, and runs the loop, for two seconds at most, until they are gone. */
void node_close_links(struct node *node, const struct error *reason);

/* Stops UCX. Call it after node_close_links(), once all memory has been unregistered. */
void node_free(struct node *node);
