/*
 * Prints what happens in a simulation, if its scenario is traced. Each line starts with the virtual
 * time. Tracing draws no random numbers, so a traced run is the same as an untraced one.
 */
#pragma once

#include "common/base/base.h"

struct sim_peer;
struct world;

/* Prints "peer ID VERB MESSAGE" for each of the encoded messages. */
void trace_messages(const struct sim_peer *peer, const char *verb, struct span messages);

/* Prints a line for each of the encoded records that reach the journal. */
void trace_journal(const struct world *world, struct span records);

/* Prints "peer ID TEXT". */
void trace_line(const struct sim_peer *peer, const char *format, ...) PRINTF_LIKE(2);
