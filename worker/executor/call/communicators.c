/*
 * A kept communicator is of use only if every rank still has its part, and any of their executors
 * may have been replaced. So the ranks first compare the ids of those that they have.
 */
#include "worker/executor/call/communicators.h"

#include "common/base/must.h"
#include "common/os/entry_points.h"
#include "worker/executor/runtime/runtime.h"

/* Each holds hundreds of megabytes of the GPU. */
enum {
    KEPT_LIMIT = 2
};

#define ENTRY_POINT(name)                         \
    {                                             \
        "nccl" #name, offsetof(struct nccl, name) \
    }

static const struct entry_point entry_points[] = {ENTRY_POINT(GetUniqueId),
                                                  ENTRY_POINT(CommInitRank), ENTRY_POINT(CommAbort),
                                                  ENTRY_POINT(GetErrorString)};

/* This finds the very library that the task's plugin has loaded, if it has. */
static bool load_nccl(struct nccl *nccl, struct error *err)
{
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(err, TREADLE_UNSUPPORTED, "%s; name its folder in the function's library_path",
                    dlerror());
    struct nccl found;
    const char *missing = entry_points_find(library, entry_points, COUNT_OF(entry_points), &found);
    if (missing)
        return fail(err, TREADLE_UNSUPPORTED, "libnccl.so.2 has no %s", missing);
    *nccl = found;
    return true;
}

static bool check(const struct nccl *nccl, int result, const char *call, struct error *err)
{
    return result == 0 ||
           fail(err, TREADLE_DEVICE, "%s has failed: %s", call, nccl->GetErrorString(result));
}

static struct communicator *find_kept(const struct communicators *communicators, uint64_t key)
{
    vec_each(kept, &communicators->kept)
        if (kept->key == key)
            return kept;
    return NULL;
}

/* Destroying it instead would wait for peers that may have gone. */
static void discard(struct communicators *communicators, struct communicator *kept)
{
    communicators->nccl.CommAbort(kept->handle);
    const struct communicator *end = communicators->kept.items + communicators->kept.count--;
    memmove(kept, kept + 1, (end - (kept + 1)) * sizeof *kept);
}

static void *create(struct communicators *communicators, struct runtime *runtime, uint64_t launch,
                    struct group_place place, struct error *err)
{
    const struct nccl *nccl = &communicators->nccl;
    struct communicator made = {.key = place.key};
    if (place.rank == 0 && !check(nccl, nccl->GetUniqueId(&made.id), "ncclGetUniqueId", err))
        return NULL;
    struct span id = runtime_meet(runtime, launch, (struct span){&made.id, sizeof made.id})->value;
    memcpy(&made.id, id.data, min_u64(id.size, sizeof made.id));
    int result = nccl->CommInitRank(&made.handle, (int)place.size, made.id, (int)place.rank);
    if (!check(nccl, result, "ncclCommInitRank", err))
        return NULL;
    must(vec_push(&communicators->kept, made));
    return made.handle;
}

void *communicators_get(struct communicators *communicators, struct runtime *runtime,
                        uint64_t launch, struct group_place place, struct error *err)
{
    if (!communicators->nccl.GetUniqueId && !load_nccl(&communicators->nccl, err))
        return NULL;
    struct communicator *kept = find_kept(communicators, place.key);
    struct span id = kept ? (struct span){&kept->id, sizeof kept->id} : (struct span){0};
    if (runtime_meet(runtime, launch, id)->is_unanimous && kept)
        return kept->handle;

    if (kept)
        discard(communicators, kept);
    else if (communicators->kept.count == KEPT_LIMIT)
        discard(communicators, communicators->kept.items);
    return create(communicators, runtime, launch, place, err);
}
