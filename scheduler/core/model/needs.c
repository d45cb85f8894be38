/* Reads needs from their message, and compares them with what workers offer. */
#include "scheduler/core/model/needs.h"

/* ---- Reading ---- */

static bool is_valid(const struct msg_needs *message, bool needs_gpu)
{
    if (needs_gpu && message->device == TREADLE_CPU_WORKER)
        return false;
    if (message->ranks > 0 && message->gpus > 1 && !message->is_one_per_host)
        return false;
    if (message->cpus > CPU_LIMIT || message->ranks > RANK_LIMIT)
        return false;
    return message->device <= TREADLE_CPU_WORKER && message->share <= WHOLE_SHARE &&
           message->workers.count <= WORKER_LIST_LIMIT && message->gpus <= GANG_LIMIT;
}

static bool fail_as_invalid(struct error *err)
{
    return fail(err, TREADLE_PROTOCOL, "a task's needs make no sense");
}

static bool copy_needs(struct needs *needs, const struct msg_needs *message, bool lacks_cpu_version,
                       struct error *err)
{
    bool needs_gpu = lacks_cpu_version || message->gpus > 0;
    if (!is_valid(message, needs_gpu))
        return fail_as_invalid(err);

    needs->device = needs_gpu ? TREADLE_GPU_WORKER : (treadle_device)message->device;
    if (message->gpus > 1) {
        needs->gpus = message->gpus;
        needs->share = WHOLE_SHARE;
    } else if (message->share > 0) {
        needs->share = max_u64(message->share, WHOLE_SHARE / CONCURRENCY_LIMIT);
    }
    needs->ranks = message->ranks;
    needs->is_one_per_host = message->is_one_per_host;
    needs->host = (struct host_amounts){.cpus = message->cpus, .memory = message->host_memory};
    for (size_t i = 0; i < message->workers.count; i++)
        must(vec_push(&needs->workers, must_copy_text(message->workers.items[i])));
    return resources_read(&needs->resources, message->resources, message->amounts, err);
}

bool needs_read(struct needs *needs, struct span encoded, bool lacks_cpu_version, struct error *err)
{
    if (encoded.size == 0)
        return copy_needs(needs, &(struct msg_needs){}, lacks_cpu_version, err);

    struct decoder decoder = {0};
    struct message message;
    bool ok = message_decode(&decoder, &encoded, &message, err);
    if (ok && message.type != MSG_needs)
        ok = fail_as_invalid(err);
    if (ok)
        ok = copy_needs(needs, &message.needs, lacks_cpu_version, err);
    decoder_free(&decoder);
    return ok;
}

void needs_free(struct needs *needs)
{
    vec_each(name, &needs->workers)
        free(*name);
    vec_free(&needs->workers);
    resources_free(&needs->resources);
}

/* ---- Comparing ---- */

static bool allows_name(const struct needs *needs, const struct worker *worker)
{
    if (needs->workers.count == 0 || needs->bound_worker == worker->peer.id)
        return true;
    vec_each(name, &needs->workers)
        if (strcmp(*name, worker->peer.name) == 0)
            return true;
    return false;
}

static bool allows_device(const struct needs *needs, const struct worker *worker)
{
    if (needs->device == TREADLE_CPU_WORKER)
        return !worker->is_gpu || worker->runs_cpu_tasks;
    return needs->device != TREADLE_GPU_WORKER || worker->is_gpu;
}

static enum obstacle host_obstacle(const struct needs *needs, const struct worker *worker)
{
    struct host_amounts wanted = needs_held_on(needs, worker);
    if (host_amounts_are_zero(wanted))
        return OBSTACLE_NONE;
    if (wanted.cpus > worker->member.offer.cpus)
        return OBSTACLE_CORES_LACKING;
    if (wanted.memory > worker->member.offer.memory)
        return OBSTACLE_RAM_LACKING;

    struct host_amounts unheld = host_free_for(worker->host, &worker->member);
    if (wanted.memory > unheld.memory)
        return OBSTACLE_RAM_IN_USE;
    return wanted.cpus > unheld.cpus ? OBSTACLE_CORES_IN_USE : OBSTACLE_NONE;
}

static enum obstacle resource_obstacle(const struct resource *need, const struct worker *worker)
{
    const struct resource *offer = resources_find(&worker->resources, need->name);
    if (!offer || offer->amount < need->amount)
        return OBSTACLE_RESOURCE_LACKING;
    if (saturating_add(offer->taken, need->amount) > offer->amount || worker->classless_count > 0)
        return OBSTACLE_RESOURCE_IN_USE;
    return OBSTACLE_NONE;
}

/* A task that asks for no share makes do with whatever is left. */
static bool is_share_kept(const struct needs *needs, const struct worker *worker)
{
    if (worker->kept_share == 0 || needs_make_cpu_task(needs, worker))
        return false;
    uint64_t least = max_u64(needs->share, WHOLE_SHARE / CONCURRENCY_LIMIT);
    return worker->kept_share + least > WHOLE_SHARE;
}

enum obstacle needs_obstacle(const struct needs *needs, const struct worker *worker,
                             const struct resource **resource)
{
    if (!allows_name(needs, worker))
        return OBSTACLE_NAME;
    if (!allows_device(needs, worker))
        return OBSTACLE_DEVICE;

    enum obstacle worst = host_obstacle(needs, worker);
    if (worst > OBSTACLE_SHARE_KEPT && is_share_kept(needs, worker))
        worst = OBSTACLE_SHARE_KEPT;
    vec_each(need, &needs->resources.list) {
        enum obstacle obstacle = resource_obstacle(need, worker);
        if (obstacle >= worst)
            continue;
        worst = obstacle;
        if (resource)
            *resource = need;
    }
    return worst;
}

bool needs_are_in_reach(const struct needs *needs, const struct worker *worker)
{
    const struct host *host = worker->host;
    if (worker->aside_count == 0 && worker->kept_share == 0 && host_amounts_are_zero(host->kept))
        return true;

    struct host_amounts wanted = needs_held_on(needs, worker);
    if (!host_amounts_fit(wanted, host_amounts_beside(host->capacity, host->kept)) ||
        !host_amounts_fit(wanted, host_amounts_beside(worker->member.offer, worker->member.kept)))
        return false;
    vec_each(need, &needs->resources.list) {
        const struct resource *offer = resources_find(&worker->resources, need->name);
        if (!offer || saturating_add(offer->kept, need->amount) > offer->amount)
            return false;
    }
    return !is_share_kept(needs, worker);
}
