/* A UUID may be shortened to any unique prefix, as CUDA_VISIBLE_DEVICES allows. */
#include "common/device/gpu_list.h"

#include <strings.h>

const struct gpu_info *gpu_list_match_uuid(const gpu_list *gpus, const char *prefix)
{
    size_t length = strlen(prefix);
    if (length <= strlen("GPU-"))
        return NULL;

    const struct gpu_info *found = NULL;
    vec_each(gpu, gpus) {
        if (strncasecmp(gpu->id, prefix, length) != 0)
            continue;
        if (found)
            return NULL;
        found = gpu;
    }
    return found;
}

const struct gpu_info *gpu_list_match(const gpu_list *gpus, const char *id)
{
    bool is_number = *id && !id[strspn(id, "0123456789")];
    if (!is_number)
        return gpu_list_match_uuid(gpus, id);
    size_t index = strtoul(id, NULL, 10);
    return index < gpus->count ? &gpus->items[index] : NULL;
}

/* Returns the last MIG instance in the list that is part of the GPU `board`, or NULL. */
static const struct gpu_info *find_instance_of(const gpu_list *gpus, const char *board)
{
    const struct gpu_info *instance = NULL;
    vec_each(gpu, gpus)
        if (gpu_is_mig(gpu) && strcasecmp(gpu->board, board) == 0)
            instance = gpu;
    return instance;
}

static void explain_not_found(const gpu_list *gpus, const char *id, struct error *err)
{
    const struct gpu_info *instance = find_instance_of(gpus, id);
    if (instance)
        error_set(err, TREADLE_NOT_FOUND,
                  "that GPU is in MIG mode: name one of its instances, such as %s", instance->id);
    else if (gpus->count == 0)
        error_set(err, TREADLE_NOT_FOUND, "no GPU is visible");
    else
        error_set(err, TREADLE_NOT_FOUND,
                  "it is not the index or UUID of one of the %zu visible GPUs, which 'treadle "
                  "doctor' lists",
                  gpus->count);

    const char *visible = getenv(GPU_VISIBILITY_VARIABLE);
    if (visible)
        error_add_context(err, "with " GPU_VISIBILITY_VARIABLE "='%s'", visible);
}

const struct gpu_info *gpu_list_find(const gpu_list *gpus, const char *id, struct error *err)
{
    const struct gpu_info *found = gpu_list_match(gpus, id);
    if (!found)
        explain_not_found(gpus, id, err);
    return found;
}
