#include "proto/staging.h"

#include <stdlib.h>

enum {
    IDLE_LIMIT = 32
};

static void destroy(struct stage *stage)
{
    stage->gpu->ops->pinned_free(stage->gpu, stage->data);
    free(stage);
}

void staging_init(struct staging *staging)
{
    list_init(&staging->idle);
    staging->idle_count = 0;
}

struct stage *staging_take(struct staging *staging, struct device *gpu, struct error *err)
{
    struct stage *stage = list_pop(&staging->idle, struct stage, node);
    if (stage) {
        staging->idle_count--;
        return stage;
    }
    stage = malloc(sizeof *stage);
    if (!stage) {
        (void)fail_memory(err);
        return NULL;
    }
    *stage = (struct stage){.gpu = gpu, .data = gpu->ops->pinned_alloc(gpu, STAGE_SIZE, err)};
    if (stage->data)
        return stage;
    free(stage);
    return NULL;
}

void staging_give_back(struct staging *staging, struct stage *stage)
{
    if (staging->idle_count == IDLE_LIMIT) {
        destroy(stage);
        return;
    }
    list_push_front(&staging->idle, &stage->node);
    staging->idle_count++;
}

void staging_free(struct staging *staging)
{
    list_each(stage, &staging->idle, struct stage, node)
        destroy(stage);
    staging_init(staging);
}
