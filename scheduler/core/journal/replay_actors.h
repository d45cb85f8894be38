/* Applies the journal's records about actors, families and groups. */
#pragma once

#include "common/base/error.h"
#include "proto/codec/message.h"

struct scheduler;

/* Fails if the record is not one of those, or makes no sense. */
bool replay_actors_apply(struct scheduler *scheduler, const struct message *record,
                         struct error *err);
