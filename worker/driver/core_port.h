/* The way by which each part of the driver passes its events to the core. */
#pragma once

#include "worker/core/core.h"

#include <uv.h>

struct core_port {
    struct worker_core *core;
    bool needs_turn;  /* something has happened since the core's last turn ended */
    bool is_stopping; /* the worker is shutting down: events still pass, but no turn follows */
};

/* Passes on an event that carries a peer's messages. Fails if they break the protocol. */
static inline bool core_port_deliver(struct core_port *port, struct worker_event event,
                                     struct error *err)
{
    event.now = uv_hrtime();
    port->needs_turn = true;
    return worker_step(port->core, &event, err);
}

/* Passes on any other event. None of these can fail. */
static inline void core_port_notify(struct core_port *port, struct worker_event event)
{
    core_port_deliver(port, event, NULL);
}
