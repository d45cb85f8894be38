/* Sockets on loopback, for tests that stand in for a peer or between two. */
#pragma once

#include "common/config/cluster_file.h"

#include <sys/socket.h>

/* The cluster's own. */
struct cluster_file read_cluster_file(void);
/* As other.yaml. */
void write_other_file(const struct cluster_file *file);

int dial(const char *text);

/* A socket on a free port, which other.yaml then names as the scheduler's. */
int bind_stand_in(struct cluster_file file);
