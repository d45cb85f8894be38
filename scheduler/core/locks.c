/*
 * A lock is a queue of claims, of which the first holds it. Claims come and go only by clients'
 * messages and departures, so the journal gives the same queues. A claim is granted once the
 * journal has it, and has every departure from its queue. A restart may then put back claims ahead
 * of it, but only ones whose clients have released them, and will say so again.
 */
#include "scheduler/core/internal.h"

#include <search.h>

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct lock *)left)->name, ((const struct lock *)right)->name);
}

static struct lock *find_or_create(struct scheduler *scheduler, const char *name)
{
    struct lock **found = tfind(&(struct lock){.name = name}, &scheduler->locks, compare_names);
    if (found)
        return *found;
    struct lock *lock = must_alloc(sizeof *lock + strlen(name) + 1);
    lock->name = memcpy(lock + 1, name, strlen(name));
    list_init(&lock->claims);
    list_push_back(&scheduler->due_locks, &lock->due_entry);
    must(tsearch(lock, &scheduler->locks, compare_names) != NULL);
    return lock;
}

static struct claim *first_claim(const struct lock *lock)
{
    return list_first(&lock->claims, struct claim, entry);
}

static struct asker asker_of(const struct claim *claim)
{
    return (struct asker){owner_of_id(claim->id), claim->id};
}

/* ---- Coming and going ---- */

void claim_add(struct scheduler *scheduler, struct client *client, const struct msg_lock *request)
{
    struct claim *claim = NEW(struct claim);
    claim->id = request->request;
    claim->lock = find_or_create(scheduler, request->name);
    list_push_back(&claim->lock->claims, &claim->entry);
    must(map_put(&client->claims, claim->id, claim));
    if (request->is_try && claim != first_claim(claim->lock))
        refuse(scheduler, asker_of(claim), TREADLE_TIMEOUT, "the lock '%s' is taken",
               request->name);
    else
        claim->journal_entry = record_now(scheduler);
}

bool lock_request(struct scheduler *scheduler, struct client *client,
                  const struct msg_lock *request, struct error *err)
{
    if (strlen(request->name) > LABEL_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a lock's name is too long");
    if (!client_claim_ids(client, request->request, 1, err))
        return false;
    claim_add(scheduler, client, request);
    return true;
}

static void withdraw(struct scheduler *scheduler, struct claim *claim)
{
    struct lock *lock = claim->lock;
    if (claim == first_claim(lock))
        list_move_back(&scheduler->due_locks, &lock->due_entry);
    list_remove(&claim->entry);
    free(claim);
    if (list_is_empty(&lock->claims)) {
        tdelete(lock, &scheduler->locks, compare_names);
        list_remove(&lock->due_entry);
        free(lock);
    }
}

void claim_release(struct scheduler *scheduler, struct client *client, uint64_t id)
{
    struct claim *claim = map_remove(&client->claims, id);
    if (claim)
        withdraw(scheduler, claim);
}

void claims_abandon(struct scheduler *scheduler, struct client *client)
{
    map_each(claim, &client->claims, struct claim) {
        claim->lock->journal_entry = record_now(scheduler);
        withdraw(scheduler, claim);
    }
    map_free(&client->claims);
}

/* ---- Granting ---- */

/* A replay leaves every lock due, so a grant that a crash has cut off is sent again. */
void locks_grant(struct scheduler *scheduler)
{
    const struct recorder *recorder = &scheduler->recorder;
    list_each(lock, &scheduler->due_locks, struct lock, due_entry) {
        const struct claim *claim = first_claim(lock);
        if (max_u64(lock->journal_entry, claim->journal_entry) <= recorder->written)
            answer(scheduler, asker_of(claim), (struct span){0});
        else if (recorder->problem)
            refuse(scheduler, asker_of(claim), TREADLE_SYSTEM, "the lock '%s' is refused: %s",
                   lock->name, recorder->problem);
        else
            continue;
        list_remove(&lock->due_entry);
    }
}

/* ---- Snapshots ---- */

static void write_lock(const void *node, VISIT visit, void *out)
{
    const struct lock *lock = *(struct lock *const *)node;
    if (visit == postorder || visit == leaf)
        list_each(claim, &lock->claims, struct claim, entry)
            must(ENCODE(out, lock, .request = claim->id, .name = lock->name));
}

void locks_write(const struct scheduler *scheduler, struct bytes *out)
{
    twalk_r(scheduler->locks, write_lock, out);
}
