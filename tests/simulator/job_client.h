/* A simulated client that runs a graph as a job. */
#pragma once

struct graph;
struct world;

/* Starts a client for one of the scenario's graphs that has `is_job`. The world owns the client. */
void job_client_start(struct world *world, const struct graph *graph);
