/* A simulated client that runs a job of commands, and follows their output. */
#pragma once

struct world;

/* Starts a client with the scenario's `followed_commands`. The world owns the client. */
void follower_start(struct world *world);
