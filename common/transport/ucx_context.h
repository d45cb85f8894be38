/*
 * A UCX context: the loaded library, configured with Treadle's settings. A context opens no port
 * and no shared memory, so creating one is safe. Only the UCX workers of ucx.c open those.
 */
#pragma once

#include "common/transport/ucx_config.h"
#include "common/transport/ucx_inventory.h"
#include "common/transport/ucx_library.h"

struct ucx_context {
    struct ucx_library library;
    ucp_context_h handle;
    struct ucx_inventory inventory;
    bool carries_gpu; /* UCX supports CUDA memory */
};

/*
 * Loads UCX, starts a context and takes its inventory. `log` may be NULL. The caller must call
 * ucx_context_free() even if this fails.
 */
bool ucx_context_init(struct ucx_context *context, const struct ucx_options *options,
                      const struct logger *log, struct error *err);

/*
 * Makes sure that the context has only the transports that the options allow, by starting it again
 * if it has others. A UCX_TLS that was set for other programs must not open what the cluster keeps
 * closed. Call this before creating a UCX worker.
 */
bool ucx_context_restrict(struct ucx_context *context, const struct ucx_options *options,
                          const struct logger *log, struct error *err);

/* Stops the context, whose UCX workers must have been destroyed. The inventory stays readable. */
void ucx_context_free(struct ucx_context *context);
