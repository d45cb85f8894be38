#include "common/device/gpus.h"

#include "common/device/cuda.h"
#include "common/device/nvml.h"
#include "common/text/units.h"

#include <stdio.h>
#include <strings.h>

#define VISIBLE "CUDA_VISIBLE_DEVICES"

/* ---- What the machine has ---- */

static bool identify(const struct nvml *nvml, nvml_device device, char id[static GPU_ID_SIZE],
                     struct error *err)
{
    char text[NVML_TEXT_SIZE];
    if (!nvml_check(nvml, nvml->uuid(device, text, sizeof text), "cannot identify a GPU", err))
        return false;
    snprintf(id, GPU_ID_SIZE, "%s", text);
    return true;
}

static bool add(gpu_list *gpus, const struct nvml *nvml, nvml_device device, nvml_device board,
                struct error *err)
{
    struct gpu_info gpu = {0};
    if (!identify(nvml, device, gpu.id, err) || !identify(nvml, board, gpu.board, err))
        return false;
    nvml->name(device, gpu.model, sizeof gpu.model);
    struct nvml_memory memory = {.version = NVML_MEMORY_VERSION};
    if (nvml->memory(device, &memory) == NVML_SUCCESS)
        gpu.total_bytes = memory.total;
    return vec_push(gpus, gpu) || fail_memory(err);
}

/* Adds a GPU to `boards`, and to `usable` either it or its instances. */
static bool add_board(gpu_list *boards, gpu_list *usable, const struct nvml *nvml,
                      nvml_device board, struct error *err)
{
    if (!add(boards, nvml, board, board, err))
        return false;
    unsigned is_divided, pending, capacity = 0;
    if (nvml->mig_mode(board, &is_divided, &pending) != NVML_SUCCESS || !is_divided)
        return add(usable, nvml, board, board, err);

    nvml->mig_capacity(board, &capacity);
    for (unsigned i = 0; i < capacity; i++) {
        nvml_device instance;
        if (nvml->mig_by_index(board, i, &instance) == NVML_SUCCESS &&
            !add(usable, nvml, instance, board, err))
            return false;
    }
    return true;
}

/* A GPU that a cgroup hides, or that has fallen off the bus, has no index in CUDA either. */
static bool survey(gpu_list *boards, gpu_list *usable, struct error *err)
{
    struct nvml *nvml = nvml_open(err);
    unsigned count = 0;
    bool ok = nvml && nvml_check(nvml, nvml->count(&count), "cannot count GPUs", err);
    for (unsigned i = 0; ok && i < count; i++) {
        nvml_device board;
        if (nvml->by_index(i, &board) == NVML_SUCCESS)
            ok = add_board(boards, usable, nvml, board, err);
    }
    nvml_close(nvml);
    return ok;
}

/* ---- What is visible ---- */

/* NULL unless exactly one fits. */
static const struct gpu_info *with_prefix(const gpu_list *gpus, const char *prefix)
{
    const struct gpu_info *found = NULL;
    size_t length = strlen(prefix);
    vec_each(gpu, gpus) {
        if (length <= strlen("GPU-") || strncasecmp(gpu->id, prefix, length) != 0)
            continue;
        if (found)
            return NULL;
        found = gpu;
    }
    return found;
}

static const struct gpu_info *with_index_or_prefix(const gpu_list *gpus, const char *id)
{
    if (!*id || id[strspn(id, "0123456789")])
        return with_prefix(gpus, id);
    size_t index = strtoul(id, NULL, 10);
    return index < gpus->count ? &gpus->items[index] : NULL;
}

/* As in CUDA, the list ends at the first entry that names nothing, such as "-1". */
static bool filter(gpu_list *visible, const gpu_list *boards, const gpu_list *usable,
                   const char *entries, struct error *err)
{
    char entry[2 * GPU_ID_SIZE];
    for (int length; sscanf(entries, " %95[^, ] %n", entry, &length) == 1;) {
        entries += length + (entries[length] == ',');
        const struct gpu_info *named = with_index_or_prefix(boards, entry);
        if (!named && !(named = with_prefix(usable, entry)))
            break;
        vec_each(gpu, usable) {
            bool is_meant = strcmp(named->id, gpu->id) == 0 || strcmp(named->id, gpu->board) == 0;
            if (is_meant && !with_prefix(visible, gpu->id) && !vec_push(visible, *gpu))
                return fail_memory(err);
        }
    }
    return true;
}

/*
 * NVML numbers GPUs by their place on the bus, and CUDA puts the fastest first, so where models
 * differ only CUDA knows what an index means. With MIG it cannot be asked: it sees one instance.
 */
static bool only_cuda_knows_order(const gpu_list *usable)
{
    bool models_differ = false;
    vec_each(gpu, usable) {
        if (gpu_is_mig(gpu))
            return false;
        models_differ |= strcmp(gpu->model, usable->items[0].model) != 0;
    }
    return models_differ;
}

bool gpus_visible(gpu_list *gpus, struct error *err)
{
    *gpus = (gpu_list){0};
    gpu_list boards = {0}, usable = {0};
    const char *entries = getenv(VISIBLE);
    bool ok = true;
    if (!survey(&boards, &usable, err) || only_cuda_knows_order(&usable)) {
        ok = cuda_list(gpus, err) || err->status == TREADLE_NOT_FOUND;
    } else if (entries) {
        ok = filter(gpus, &boards, &usable, entries, err);
    } else {
        *gpus = usable;
        usable = (gpu_list){0};
    }
    vec_free(&boards);
    vec_free(&usable);
    if (!ok)
        vec_free(gpus);
    return ok;
}

const struct gpu_info *gpus_find(const gpu_list *gpus, const char *id, struct error *err)
{
    const struct gpu_info *found = with_index_or_prefix(gpus, id);
    if (found)
        return found;

    if (gpus->count == 0)
        error_set(err, TREADLE_NOT_FOUND, "no GPU is visible");
    else
        error_set(err, TREADLE_NOT_FOUND,
                  "it is not the index or UUID of one of the %zu visible GPUs, which 'treadle "
                  "doctor' lists",
                  gpus->count);
    vec_each(gpu, gpus)
        if (gpu_is_mig(gpu) && strcasecmp(gpu->board, id) == 0)
            error_set(err, TREADLE_NOT_FOUND,
                      "that GPU is in MIG mode: name one of its instances, such as %s", gpu->id);
    const char *entries = getenv(VISIBLE);
    if (entries)
        error_add_context(err, "with " VISIBLE "='%s'", entries);
    return NULL;
}

bool gpus_expose(const gpu_list *gpus, const struct gpu_info *chosen, struct error *err)
{
    char entries[64 * GPU_ID_SIZE] = "";
    bool has_mig = false;
    vec_each(gpu, gpus) {
        has_mig |= gpu_is_mig(gpu);
        if (gpu == chosen || !(gpu_is_mig(gpu) || gpu_is_mig(chosen)))
            append_text(entries, sizeof entries, "%s%s", *entries ? "," : "", gpu->id);
    }
    return !has_mig || setenv(VISIBLE, entries, true) == 0 || fail_memory(err);
}
