/* Creates and frees attempts. An attempt and its four arrays take a single allocation. */
#include "worker/core/model/attempt.h"

#include "common/base/must.h"
#include "proto/codec/definition.h"

#include <assert.h>

void attempt_table_init(struct attempt_table *table)
{
    *table = (struct attempt_table){0};
    list_init(&table->woken);
}

void attempt_table_free(struct attempt_table *table)
{
    assert(table->by_id.count == 0 && list_is_empty(&table->woken));
    id_map_free(&table->by_id);
}

static struct attempt *allocate(size_t input_count, size_t output_count)
{
    size_t replicas_size = (input_count + output_count) * sizeof(struct replica *);
    size_t flags_size = 2 * input_count * sizeof(bool);
    struct attempt *attempt = must_alloc(sizeof *attempt + replicas_size + flags_size);
    attempt->input_count = input_count;
    attempt->output_count = output_count;
    attempt->inputs = (struct replica **)(attempt + 1);
    attempt->outputs = attempt->inputs + input_count;
    attempt->is_last_use = (bool *)(attempt->outputs + output_count);
    attempt->is_wanted_on_host = attempt->is_last_use + input_count;
    return attempt;
}

struct attempt *attempt_table_add(struct attempt_table *table, const struct msg_assign *assign,
                                  struct task_function *function)
{
    assert(!attempt_table_get(table, assign->attempt));
    struct attempt *attempt = allocate(assign->inputs.count, assign->output_count);
    attempt->id = assign->attempt;
    attempt->task = assign->task;
    attempt->function = function;
    attempt->args = must_copy(assign->args);
    attempt->is_cpu_task = assign->is_cpu_task;
    if (attempt->is_cpu_task)
        table->cpu_task_count++;
    else if (!assign->life || assign->life == assign->task) /* a call takes no share */
        attempt->share = assign->share ? assign->share : WHOLE_SHARE;
    attempt->cpus = assign->cpus;
    attempt->host_memory = assign->host_memory;
    attempt->time_limit = assign->time_limit;
    attempt->is_command = is_command(&function->definition.message);
    attempt->is_suspect = assign->is_suspect;
    attempt->depth = assign->depth;
    attempt->priority = assign->priority;
    attempt->life = assign->life;
    attempt->terms = (struct life_terms){.concurrency = assign->concurrency,
                                         .kept_share = min_u64(assign->kept_share, WHOLE_SHARE),
                                         .is_generator = assign->is_generator};
    attempt->is_rank = assign->is_rank;
    attempt->needed_bytes = attempt->is_command ? 0 : assign->memory; /* commands use no pool */
    attempt->kill_at = NEVER;
    for (size_t i = 0; i < assign->last_uses.count; i++)
        attempt->is_last_use[assign->last_uses.items[i]] = true;

    must(id_map_put(&table->by_id, attempt->id, attempt));
    list_push_back(&table->woken, &attempt->entry);
    return attempt;
}

void attempt_table_remove(struct attempt_table *table, struct attempt *attempt)
{
    assert(attempt_table_get(table, attempt->id) == attempt);
    assert(attempt->state == ATTEMPT_WAITING && list_is_empty(&attempt->entry));
    assert(!attempt->lane && !attempt->reservation && attempt->blocks.count == 0);
    id_map_remove(&table->by_id, attempt->id);
    if (attempt->is_cpu_task)
        table->cpu_task_count--;
    if (attempt->shortage)
        span_free(attempt->shortage->detail);
    free(attempt->shortage);
    span_free(attempt->args);
    bytes_free(&attempt->rank.met);
    free(attempt);
}
