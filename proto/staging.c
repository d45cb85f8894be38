#include "proto/staging.h"

#include <stdlib.h>

enum {
    IDLE_LIMIT = 32
};

static void destroy(struct stage *stage)
{
    if (stage->gpu)
        stage->gpu->ops->pinned_free(stage->gpu, stage->data);
    else
        free(stage->data);
    free(stage);
}

void staging_init(struct staging *staging)
{
    list_init(&staging->idle[false]);
    list_init(&staging->idle[true]);
    staging->idle_count = 0;
}

struct stage *staging_take(struct staging *staging, struct device *gpu, struct error *err)
{
    struct stage *stage = list_pop(&staging->idle[gpu != NULL], struct stage, node);
    if (stage) {
        staging->idle_count--;
        return stage;
    }
    stage = malloc(sizeof *stage);
    if (!stage) {
        (void)fail_memory(err);
        return NULL;
    }
    *stage = (struct stage){.gpu = gpu};
    stage->data = gpu ? gpu->ops->pinned_alloc(gpu, STAGE_SIZE, err) : malloc(STAGE_SIZE);
    if (stage->data)
        return stage;
    if (!gpu)
        (void)fail_memory(err);
    free(stage);
    return NULL;
}

void staging_give_back(struct staging *staging, struct stage *stage)
{
    if (staging->idle_count == IDLE_LIMIT) {
        destroy(stage);
        return;
    }
    list_push_front(&staging->idle[stage->gpu != NULL], &stage->node);
    staging->idle_count++;
}

bool staging_copy(struct device *gpu, void *to, const void *from, size_t size, struct error *err)
{
    if (gpu)
        return device_copy_now(gpu, to, from, size, err);
    memcpy(to, from, size);
    return true;
}

void staging_free(struct staging *staging)
{
    list_append_all(&staging->idle[false], &staging->idle[true]);
    list_each(stage, &staging->idle[false], struct stage, node)
        destroy(stage);
    staging_init(staging);
}
