/*
 * Turns the records of model/journal_log.h into entries for the driver. core.h has the contracts,
 * under scheduler_journal_need() and scheduler_fill_entry().
 */
#pragma once

#include "scheduler/core/model/journal_entry.h"

struct scheduler;

enum journal_need entries_need(const struct scheduler *scheduler);
void entries_fill(struct scheduler *scheduler, struct journal_entry *entry);
