/*
 * This is the one place where the scheduler's phase decides whether a message is handled now, later
 * or not at all.
 */
#include "scheduler/core/turn/router.h"

#include "common/config/settings.h"
#include "scheduler/core/handlers/rejoin.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/turn/client_messages.h"
#include "scheduler/core/turn/worker_messages.h"

struct router {
    struct decoder decoder; /* holds the message that is being handled */
};

struct delivery {
    struct scheduler *scheduler;
    struct peer *peer;
};

struct router *router_create(void)
{
    return NEW(struct router);
}

void router_destroy(struct router *router)
{
    decoder_free(&router->decoder);
    free(router);
}

static bool route_message(void *context, const struct message *message, struct error *err)
{
    const struct delivery *delivery = context;
    struct scheduler *scheduler = delivery->scheduler;
    struct peer *peer = delivery->peer;
    if (scheduler->phase == PHASE_REPLAYING && !client_messages_are_replayed(message->type))
        return true;
    if (peer->rejoin && rejoin_intercept(scheduler, peer, message))
        return true;
    if (peer->role == PROGRAM_CLIENT)
        return client_messages_handle(scheduler, client_of_peer(peer), message, err);
    return worker_messages_handle(scheduler, worker_of_peer(peer), message, err);
}

bool router_deliver(struct scheduler *scheduler, struct peer *peer, struct span messages,
                    struct error *err)
{
    struct delivery delivery = {scheduler, peer};
    return message_each(&scheduler->router->decoder, messages, route_message, &delivery, err);
}
