/*
 * Requests come and go only by clients' messages and departures, so replaying the journal gives the
 * same queues. A request is granted only once the journal has it, and has the departure of every
 * client that was in its queue. A restart may then still put requests back ahead of it, but only
 * ones that their clients have released, and those clients will say so again.
 */
#include "scheduler/core/handlers/locks.h"

#include "proto/messages/ids.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/reply.h"

#include <assert.h>
#include <search.h>

/* A lock lasts for as long as it has requests. */
struct lock {
    const char *name;       /* lies right after the record */
    struct list requests;   /* oldest first */
    struct list due_entry;  /* in locks->due, until the first request has had its reply */
    uint64_t journal_entry; /* that records the last departure of a client that had a request */
};

struct lock_request {
    uint64_t id;
    struct lock *lock;
    struct list entry;
    uint64_t journal_entry; /* that records the request */
};

struct locks {
    void *by_name; /* a search tree */
    struct list due;
};

struct locks *locks_create(void)
{
    struct locks *locks = NEW(struct locks);
    list_init(&locks->due);
    return locks;
}

void locks_destroy(struct locks *locks)
{
    assert(!locks->by_name);
    free(locks);
}

static int compare_names(const void *left, const void *right)
{
    const struct lock *a = left, *b = right;
    return strcmp(a->name, b->name);
}

static struct lock_request *first_request(const struct lock *lock)
{
    return list_first(&lock->requests, struct lock_request, entry);
}

static struct reply_to reply_to_request(const struct lock_request *request)
{
    return (struct reply_to){owner_of_id(request->id), request->id};
}

/* ---- Requesting ---- */

static struct lock *find_or_create(struct locks *locks, const char *name)
{
    struct lock key = {.name = name};
    struct lock **found = tfind(&key, &locks->by_name, compare_names);
    if (found)
        return *found;

    size_t size = strlen(name) + 1;
    struct lock *lock = must_alloc(sizeof *lock + size);
    lock->name = memcpy(lock + 1, name, size);
    list_init(&lock->requests);
    list_push_back(&locks->due, &lock->due_entry);
    must(tsearch(lock, &locks->by_name, compare_names) != NULL);
    return lock;
}

void locks_add_request(struct scheduler *scheduler, struct client *client,
                       const struct msg_lock *message)
{
    assert(!map_get(&client->lock_requests, message->request));
    struct lock_request *request = NEW(struct lock_request);
    request->id = message->request;
    request->lock = find_or_create(scheduler->locks, message->name);
    list_push_back(&request->lock->requests, &request->entry);
    must(map_put(&client->lock_requests, request->id, request));

    if (message->is_try && request != first_request(request->lock))
        reply_error(scheduler, reply_to_request(request), TREADLE_TIMEOUT, "the lock '%s' is taken",
                    message->name);
    else
        request->journal_entry = journal_log_hurry(scheduler);
}

bool locks_on_lock(struct scheduler *scheduler, struct client *client,
                   const struct msg_lock *message, struct error *err)
{
    if (strlen(message->name) > LABEL_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a lock's name is too long");
    if (!client_use_ids(client, message->request, 1, err))
        return false;
    locks_add_request(scheduler, client, message);
    return true;
}

/* ---- Releasing ---- */

static void withdraw_request(struct locks *locks, struct lock_request *request)
{
    struct lock *lock = request->lock;
    if (request == first_request(lock))
        list_move_back(&locks->due, &lock->due_entry);
    list_remove(&request->entry);
    free(request);
    if (list_is_empty(&lock->requests)) {
        tdelete(lock, &locks->by_name, compare_names);
        list_remove(&lock->due_entry);
        free(lock);
    }
}

void locks_release(struct scheduler *scheduler, struct client *client, uint64_t id)
{
    struct lock_request *request = map_remove(&client->lock_requests, id);
    if (request)
        withdraw_request(scheduler->locks, request);
}

void locks_on_client_left(struct scheduler *scheduler, struct client *client)
{
    map_each(request, &client->lock_requests, struct lock_request) {
        request->lock->journal_entry = journal_log_hurry(scheduler);
        withdraw_request(scheduler->locks, request);
    }
    map_free(&client->lock_requests);
}

/* ---- Granting ---- */

/* A replay leaves every lock due, so a grant that a crash has cut off is sent again. */
void locks_run(struct scheduler *scheduler)
{
    const char *problem = scheduler->journal_log->problem;
    list_each(lock, &scheduler->locks->due, struct lock, due_entry) {
        const struct lock_request *request = first_request(lock);
        if (journal_log_has_written(scheduler,
                                    max_u64(lock->journal_entry, request->journal_entry))) {
            reply_done(scheduler, reply_to_request(request));
            list_remove(&lock->due_entry);
        } else if (problem) {
            reply_error(scheduler, reply_to_request(request), TREADLE_SYSTEM,
                        "the lock '%s' is refused: %s", lock->name, problem);
            list_remove(&lock->due_entry);
        }
    }
}

/* ---- Snapshots ---- */

static void write_lock(const void *node, VISIT when, void *out)
{
    if (when != postorder && when != leaf) /* twalk_r() comes to an inner node three times */
        return;
    const struct lock *lock = *(struct lock *const *)node;
    list_each(request, &lock->requests, struct lock_request, entry)
        must(ENCODE(out, lock, .request = request->id, .name = lock->name));
}

void locks_write_snapshot(const struct scheduler *scheduler, struct bytes *out)
{
    twalk_r(scheduler->locks->by_name, write_lock, out);
}
