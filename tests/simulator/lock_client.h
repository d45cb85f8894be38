/* A simulated client that contends with others like it for one cluster-wide lock. */
#pragma once

struct world;

/* Starts a client, which the world owns. */
void lock_client_start(struct world *world);
