/* Simulated clients that keep the cluster busy, by running the same plans again and again. */
#pragma once

struct graph;
struct world;

/* Starts the first clients of a graph that is a load. They join the world, which frees them. */
void load_client_start(struct world *world, const struct graph *graph);
