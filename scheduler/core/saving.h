/* What `treadle down` and `treadle up` ask about named values. saving.def has the messages. */
#pragma once

#include "scheduler/core/internal.h"

void names_stamp(struct scheduler *, struct client *client, const struct msg_stamp_names *request);
void names_list(struct scheduler *, struct client *client, const struct msg_list_names *request);
bool name_restore(struct scheduler *, struct client *client, const struct msg_restore_name *request,
                  struct error *err);

/* Whether the client that has sent `freeze_names` is still there. */
bool names_are_frozen(const struct scheduler *);

/* After a restart: ends the wait for that client, since the stop that it prepared has come. */
void names_thaw(struct scheduler *);
