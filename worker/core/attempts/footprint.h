/*
 * Works out how much of its home (home.h) an attempt takes: its inputs, and a reservation for its
 * outputs and scratch memory. `limit` is the attempt's home_limit() throughout.
 */
#pragma once

#include "worker/core/model/attempt.h"

/* The room that is needed for those inputs which have yet to be fetched or loaded. */
uint64_t footprint_of_missing_inputs(const struct attempt *attempt);

/* The least room that the attempt can run in. Its inputs do not count if it moves them. */
uint64_t footprint_total(const struct attempt *attempt);

/*
 * Sets the attempt's `reservation_size`, and decides whether it must move its inputs. Returns false
 * if footprint_total() is beyond the limit, so that the attempt can never run on this worker. A
 * reservation that is only a guess is made if it fits within `guess_limit`, with the inputs.
 */
bool footprint_choose_reservation(struct attempt *attempt, uint64_t limit, uint64_t guess_limit);

/* Raises `needed_bytes` after a run that starved, so that the next has a larger reservation. */
void footprint_raise_need(struct attempt *attempt, uint64_t limit);
