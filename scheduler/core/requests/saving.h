/*
 * The scheduler's part when `treadle down` saves named values and `treadle up` restores them. These
 * handle the messages of the same names, which proto/messages/saving.def describes.
 */
#pragma once

#include "proto/codec/message.h"

struct client;
struct scheduler;

void saving_on_stamp_names(struct scheduler *scheduler, const struct client *client,
                           const struct msg_stamp_names *request);
void saving_on_list_names(struct scheduler *scheduler, const struct client *client,
                          const struct msg_list_names *request);
bool saving_on_restore_name(struct scheduler *scheduler, const struct client *client,
                            const struct msg_restore_name *request, struct error *err);
