/*
 * A node is this process as a member of a cluster: a scheduler, a worker or a client. It holds what
 * all of the process's links share, such as its identity, the secret and UCX. A node and its links
 * belong to the loop's thread.
 */
#pragma once

#include "common/config/cluster_file.h"
#include "common/config/settings.h"
#include "common/os/loop.h"
#include "common/transport/tls.h"
#include "common/transport/ucx.h"
#include "proto/codec/message.h"
#include "proto/link/heartbeat.h"
#include "proto/link/link_failures.h"
#include "proto/link/location.h"
#include "proto/messages/limits.h"

struct node {
    struct loop *loop;
    const struct logger *log; /* may be NULL */
    const struct settings *settings;

    /* The scheduler's settings, which other nodes learn from its `welcome` */
    uint64_t heartbeat_timeout;
    uint64_t fetch_retry_timeout; /* for the `timeout` of a struct retry_state */
    bool loopback_only;
    bool allows_ipc; /* GPU memory may move by CUDA IPC */

    /* Identity */
    char name[NAME_LIMIT + 1];
    bool has_gpu; /* a worker sets this before it links; a client calls node_use_gpu() */
    enum program role;
    uint64_t id;    /* 0 for the scheduler, and for any other node until its first `welcome` */
    uint64_t epoch; /* of the scheduler that gave the id */
    struct location location;

    /* Security */
    uint8_t secret[SECRET_SIZE];
    struct tls_key *tls_key;
    enum encryption file_encryption; /* what the cluster file asks for */
    enum encryption encryption;      /* the stricter of that and what the scheduler asks for */

    struct ucx *ucx; /* or NULL, and then `why_no_ucx` says why */
    char why_no_ucx[256];

    /*
     * A task's client sets this before it links. Every executor may have one, and few ever move a
     * buffer. So UCX, which is slow to start, waits for the first link to a worker.
     */
    bool defers_ucx;

    /* Private to proto/link */
    struct ucx *host_ucx;          /* the UCX that node_use_gpu() has replaced, or NULL */
    struct bytes deferred_welcome; /* encoded, until UCX has been started with it */
    struct list links;             /* every link that is not yet gone */
    struct list unauthenticated;   /* accepted links that are in their handshake, oldest first */
    size_t unauthenticated_count;
    struct link_failures failures;
    struct heartbeat_clock heartbeat_clock;
    struct decoder decoder; /* for the links' control messages */
    uv_timer_t close_timer; /* bounds the waits of node_close_links() */
};

/* `loop`, `settings` and `log` must outlive the node, which must last until the loop is closed. */
void node_init(struct node *node, struct loop *loop, enum program role,
               const struct settings *settings, const struct logger *log);

/*
 * Takes the secret and the choice of encryption from a cluster file. Call it before making a link.
 * Once the node has an id, a file that differs in either belongs to another cluster, and the call
 * fails with TREADLE_LOST.
 */
bool node_adopt(struct node *node, const struct cluster_file *file, struct error *err);

/*
 * Starts UCX with the cluster's settings, which `cluster` holds. If UCX cannot be used, the node
 * goes on without it. The call fails only if the user has demanded UCX, or a feature that it lacks.
 * It does not start CUDA in a process that has not done so.
 */
bool node_start_ucx(struct node *node, const struct msg_welcome *cluster, struct error *err);

/* Starts UCX now, if node_start_ucx() has put that off. */
void node_start_deferred_ucx(struct node *node);

/*
 * Tells a client's node that it is about to move GPU memory. If it may have to do so between hosts,
 * the first call starts a UCX that supports CUDA, and closes the links to workers, which are then
 * dialled again. Call it from the loop, but not from an event of a link.
 */
void node_use_gpu(struct node *node);

/*
 * Closes every link with `reason`, and runs the loop until all are gone, for at most two seconds.
 * The links' events come during the call. Call it once, from outside the loop.
 */
void node_close_links(struct node *node, const struct error *reason);

/* Stops UCX and frees the rest. Call it after node_close_links() and every ucx_unregister(). */
void node_free(struct node *node);
