/* A simulated client that submits a graph of tasks and puts. */
#pragma once

struct graph;
struct world;

/* Starts a client for one of the scenario's graphs. The world owns the client. */
void graph_client_start(struct world *world, const struct graph *graph);
