/* As in replay.c, a record about a task that has ended since is passed over. */
#include "scheduler/core/journal/replay_actors.h"

#include "proto/codec/handle.h"
#include "scheduler/core/handlers/membership.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/tasks/actors.h"
#include "scheduler/core/tasks/instances.h"

static bool fail_as_senseless(struct error *err)
{
    return fail(err, TREADLE_INVALID, "a record about an actor or a task's client makes no sense");
}

static bool on_start_actor(struct scheduler *scheduler, const struct msg_start_actor *record,
                           struct error *err)
{
    if (!handle_is_well_formed(record->handle) || buffer_by_id(scheduler, record->actor))
        return fail_as_senseless(err);
    actors_add(scheduler, client_by_id(scheduler, owner_of_id(record->actor)), record);
    return true;
}

static bool restore_death(struct actor *actor, struct span encoded, struct error *err)
{
    struct decoder decoder = {0};
    struct message message;
    bool ok = message_decode(&decoder, &encoded, &message, err) &&
              (message.type == MSG_failed || fail_as_senseless(err));
    if (ok)
        actor->failure = failure_from_message(&message.failed);
    decoder_free(&decoder);
    return ok;
}

static bool on_kept_actor(struct scheduler *scheduler, const struct msg_kept_actor *record,
                          struct error *err)
{
    const struct buffer *handle = buffer_by_id(scheduler, record->actor);
    struct actor *actor = handle ? handle->task->actor : NULL;
    if (!actor || actor->failure)
        return fail_as_senseless(err);
    for (size_t i = 0; i < record->keepers.count; i++) {
        struct client *keeper = client_by_id(scheduler, record->keepers.items[i]);
        if (!keeper)
            return fail_as_senseless(err);
        must(vec_push(&actor->keepers, keeper->peer.id));
        keeper->family.keeps_actors = true;
    }
    return record->failure.size == 0 || restore_death(actor, record->failure, err);
}

static void on_constructed(struct scheduler *scheduler, const struct msg_constructed *record)
{
    struct instance *instance = instance_by_id(scheduler, record->life);
    if (instance)
        instances_note_constructed(scheduler, instance->life);
}

static bool on_kept_member(struct scheduler *scheduler, const struct msg_kept_member *record,
                           struct error *err)
{
    struct client *client = client_by_id(scheduler, record->peer);
    struct client *root = client_by_id(scheduler, record->root);
    if (!client || !root || !client_is_root(client) || !client_is_root(root))
        return fail_as_senseless(err);
    if (client != root)
        family_join(client, root);
    family_set_parent(scheduler, client, record->attempt);
    client->family.last_id_before = record->last_id;
    return true;
}

static bool on_lingered(struct scheduler *scheduler, const struct msg_lingered *record,
                        struct error *err)
{
    struct client *client = client_by_id(scheduler, record->peer);
    if (!client)
        return fail_as_senseless(err);
    membership_linger(scheduler, client);
    return true;
}

static bool on_missed_recovery(const struct scheduler *scheduler,
                               const struct msg_missed_recovery *record, struct error *err)
{
    struct client *client = client_by_id(scheduler, record->peer);
    if (!client)
        return fail_as_senseless(err);
    client->has_missed_recovery = true;
    return true;
}

static void on_committed(const struct scheduler *scheduler, const struct msg_committed *record)
{
    struct group *group = map_get(&scheduler->groups->by_id, record->group);
    if (group)
        group->is_committed = true;
}

bool replay_actors_apply(struct scheduler *scheduler, const struct message *record,
                         struct error *err)
{
    switch (record->type) {
    case MSG_start_actor:
        return on_start_actor(scheduler, &record->start_actor, err);
    case MSG_kept_actor:
        return on_kept_actor(scheduler, &record->kept_actor, err);
    case MSG_constructed:
        on_constructed(scheduler, &record->constructed);
        return true;
    case MSG_kept_member:
        return on_kept_member(scheduler, &record->kept_member, err);
    case MSG_lingered:
        return on_lingered(scheduler, &record->lingered, err);
    case MSG_missed_recovery:
        return on_missed_recovery(scheduler, &record->missed_recovery, err);
    case MSG_committed:
        on_committed(scheduler, &record->committed);
        return true;
    default:
        return fail(err, TREADLE_UNSUPPORTED,
                    "a record is of a kind that this release does not know");
    }
}
