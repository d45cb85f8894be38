#include "proto/transfer/staging.h"

#include <stdlib.h>

enum {
    IDLE_LIMIT = 32
};

static bool allocate(struct stage *stage, struct error *err)
{
    struct device *gpu = stage->gpu;
    struct slab_memory *memory = &stage->memory;
    if (stage->kind == STAGE_ON_GPU)
        return gpu->ops->slab_create(gpu, memory, err);
    if (stage->kind == STAGE_PINNED)
        return (memory->base = gpu->ops->pinned_alloc(gpu, memory->size, err)) != NULL;
    return (memory->base = malloc(memory->size)) || fail_memory(err);
}

static void destroy(struct stage *stage)
{
    if (stage->kind == STAGE_ON_GPU)
        stage->gpu->ops->slab_destroy(stage->gpu, &stage->memory);
    else if (stage->kind == STAGE_PINNED)
        stage->gpu->ops->pinned_free(stage->gpu, stage->memory.base);
    else
        free(stage->memory.base);
    free(stage);
}

void staging_init(struct staging *staging)
{
    *staging = (struct staging){0};
    for (size_t kind = 0; kind < STAGE_KIND_COUNT; kind++)
        list_init(&staging->idle[kind]);
}

struct stage *staging_take(struct staging *staging, enum stage_kind kind, struct device *gpu,
                           struct error *err)
{
    list_each(idle, &staging->idle[kind], struct stage, node) {
        if (kind != STAGE_ON_GPU || idle->gpu == gpu) {
            list_remove(&idle->node);
            staging->idle_count--;
            return idle;
        }
    }
    struct stage *stage = malloc(sizeof *stage);
    if (!stage) {
        (void)fail_memory(err);
        return NULL;
    }
    *stage = (struct stage){.kind = kind, .gpu = gpu, .memory.size = stage_size(kind)};
    if (allocate(stage, err))
        return stage;
    staging->gpu_is_full |= kind == STAGE_ON_GPU;
    free(stage);
    return NULL;
}

/* One on a GPU is always kept, since peers may have mapped it. */
void staging_give_back(struct staging *staging, struct stage *stage)
{
    if (staging->idle_count >= IDLE_LIMIT && stage->kind != STAGE_ON_GPU) {
        destroy(stage);
        return;
    }
    list_push_front(&staging->idle[stage->kind], &stage->node);
    staging->idle_count++;
}

void staging_free(struct staging *staging)
{
    for (size_t kind = 0; kind < STAGE_KIND_COUNT; kind++)
        list_each(stage, &staging->idle[kind], struct stage, node)
            destroy(stage);
    staging_init(staging);
}
