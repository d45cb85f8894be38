/* The library's modules that the `treadle` command uses, under the names that it calls them by. */
#pragma once

#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/base/request.h"
#include "client/lib/code/function.h"
#include "common/base/id_map.h"
#include "proto/codec/code.h"

#define client_ask request_send_and_wait
#define future_request request_send
#define deadline_of api_deadline
#define lock(client) client_lock(client)
#define unlock(client) client_unlock(client)
#define stored_as state.stored_as
