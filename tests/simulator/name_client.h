/* A simulated client that publishes values under names, and saves and restores them. */
#pragma once

struct world;

/* Starts a client, which the world owns. It must be the only client that uses names. */
void name_client_start(struct world *world);
