/*
 * Adopts the attempts that the previous scheduler had made, from the reports that handlers/rejoin.h
 * has kept. An adopted attempt gets a record, and is then like any other.
 */
#pragma once

#include "common/base/base.h"

struct scheduler;

/* Sorts the reports by attempt, and those of one attempt by their order of arrival. */
void adoption_sort_reports(struct scheduler *scheduler);

/* Applies the outcomes of the attempts that ended without the journal hearing of it. */
void adoption_adopt_ended(struct scheduler *scheduler);

/*
 * Adopts the attempts that are still running, and stops those that cannot go on. The workers'
 * replicas must be known by then.
 */
void adoption_adopt_running(struct scheduler *scheduler);
