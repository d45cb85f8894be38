/*
 * Loads kernels onto the GPU, and makes their kernel launches. These are the only calls to the CUDA
 * driver in this folder, so the other files can be built and tested without CUDA.
 */
#include "worker/executor/kernels/kernel_table.h"

#ifdef HAVE_CUDA
#include "common/base/must.h"
#include "common/device/cuda_driver.h"
#include "proto/codec/code.h"
#include "proto/codec/definition.h"
#include "worker/executor/call/call.h"
#include "worker/executor/call/call_args.h"
#include "worker/executor/kernels/kernel_compile.h"
#include "worker/executor/kernels/kernel_plan.h"

/* A kernel is identified by its code and its name. Like the code, it is never freed. */
struct kernel {
    const struct cuda_driver *cu;
    char *name;
    struct kernel *sibling; /* the next kernel in the same code, or NULL */
    struct compiled_kernel compiled;
    struct error *compile_error; /* kept so that each task of a sweep need not compile it again */

    CUfunction function; /* NULL until the kernel has been loaded onto the GPU */
    int thread_limit;    /* the most threads that one block may have */
    int shared_limit;    /* the most bytes of dynamic shared memory that one block may have */
};

struct kernel_table {
    struct cuda_driver cu;
    struct kernel_compiler compiler;
    int shared_limit;   /* the most bytes of shared memory that this GPU can give one block */
    struct map kernels; /* the latest kernel in each code, by the address of that code */
};

/* ---- Running a kernel ---- */

static bool check_limits(const struct kernel *kernel, const struct kernel_plan *plan,
                         struct error *err)
{
    if (kernel_plan_block_threads(plan) > (unsigned)kernel->thread_limit)
        return fail(err, TREADLE_FAILED, "on this GPU, a block of it may have %d threads",
                    kernel->thread_limit);
    if (plan->shared_bytes > (unsigned)kernel->shared_limit)
        return fail(err, TREADLE_FAILED, "on this GPU, it may ask for %d bytes of shared memory",
                    kernel->shared_limit);
    return true;
}

static bool enqueue_plan(const struct kernel *kernel, struct kernel_plan *plan, CUstream stream,
                         struct error *err)
{
    const struct cuda_driver *cu = kernel->cu;
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; !result && i < plan->to_zero_count; i++)
        result = cu->fill((CUdeviceptr)plan->to_zero[i].data, 0, plan->to_zero[i].size, stream);

    const unsigned *grid = plan->grid, *block = plan->block;
    bool has_blocks = grid[DIMENSION_X] > 0 && grid[DIMENSION_Y] > 0 && grid[DIMENSION_Z] > 0;
    if (!result && has_blocks)
        result =
            cu->launch(kernel->function, grid[DIMENSION_X], grid[DIMENSION_Y], grid[DIMENSION_Z],
                       block[DIMENSION_X], block[DIMENSION_Y], block[DIMENSION_Z],
                       plan->shared_bytes, stream, plan->value_addresses, NULL);
    return cuda_check(cu, result, "cannot launch it", err);
}

static bool plan_and_enqueue(const struct kernel *kernel, treadle_call *api,
                             const msgpack_object_map *args, struct error *err)
{
    struct kernel_plan plan;
    if (!kernel_plan_make(&plan, &kernel->compiled, kernel->thread_limit, api, args, err))
        return false;
    if (!check_limits(kernel, &plan, err))
        return false;
    return enqueue_plan(kernel, &plan, api->stream, err);
}

/* This is the task function of every kernel. The call's entry says which kernel to run. */
static treadle_status run_kernel(treadle_call *api)
{
    struct call *call = call_of(api);
    const msgpack_object_map *args = call_args_get(call);
    if (!call_is_ok(call))
        return TREADLE_FAILED;
    struct error err;
    if (!plan_and_enqueue(call->entry.data, api, args, &err))
        return call_fail(call, err.status, "%s", err.message);
    return TREADLE_OK;
}

/* ---- Creating the table ---- */

static bool query_gpu(struct kernel_table *table, int *driver_version, struct error *err)
{
    const struct cuda_driver *cu = &table->cu;
    CUdevice gpu = 0;
    int major = 0, minor = 0;
    CUresult result = cu->driver_version(driver_version);
    if (!result)
        result = cu->context_device(&gpu);
    if (!result)
        result = cu->device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu);
    if (!result)
        result = cu->device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu);
    if (!result)
        result = cu->device_attribute(&table->shared_limit,
                                      CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu);
    table->compiler.architecture = 10 * major + minor;
    return cuda_check(cu, result, "cannot ask what the GPU is", err);
}

static bool load_libraries(struct kernel_table *table, const char *nvrtc_library, struct error *err)
{
    int driver_version; /* 12040 means 12.4 */
    if (!cuda_driver_load(&table->cu, err) || !query_gpu(table, &driver_version, err))
        return false;
    int driver_major = driver_version / 1000;
    return nvrtc_load(&table->compiler.nvrtc, nvrtc_library, driver_major, err);
}

struct kernel_table *kernel_table_create(const char *nvrtc_library, const char *kernel_cache,
                                         struct error *err)
{
    struct kernel_table *table = NEW(struct kernel_table);
    table->compiler.cache = kernel_cache;
    if (load_libraries(table, nvrtc_library, err))
        return table;
    free(table);
    return NULL;
}

/* ---- Compiling and loading a kernel ---- */

static struct kernel *get_or_compile_kernel(struct kernel_table *table, const struct code *code,
                                            const char *name)
{
    struct kernel *latest = map_get(&table->kernels, (uintptr_t)code);
    for (struct kernel *known = latest; known; known = known->sibling)
        if (strcmp(known->name, name) == 0)
            return known;

    struct kernel *kernel = NEW(struct kernel);
    *kernel = (struct kernel){.cu = &table->cu, .name = must_copy_text(name), .sibling = latest};
    must(map_put(&table->kernels, (uintptr_t)code, kernel));
    struct error err;
    if (!kernel_compile(&table->compiler, bytes_span(&code->contents), name, &kernel->compiled,
                        &err)) {
        kernel->compile_error = NEW(struct error);
        *kernel->compile_error = err;
    }
    return kernel;
}

static bool load_onto_gpu(const struct kernel_table *table, struct kernel *kernel,
                          struct error *err)
{
    const struct cuda_driver *cu = &table->cu;
    CUmodule module = NULL;
    CUfunction function = NULL;
    int static_shared_bytes = 0;
    CUresult result = cu->module_load(&module, kernel->compiled.cubin.data);
    if (!result)
        result = cu->module_function(&function, module, kernel->compiled.symbol);
    if (!result)
        result = cu->function_attribute(&kernel->thread_limit,
                                        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
    if (!result)
        result = cu->function_attribute(&static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                        function);

    /* Unless this limit is raised, the driver allows a block only 48 KiB of shared memory. */
    kernel->shared_limit = table->shared_limit - static_shared_bytes;
    if (!result)
        result = cu->function_set_attribute(
            function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel->shared_limit);
    if (!result)
        kernel->function = function;
    return cuda_check(cu, result, "cannot load it", err);
}

bool kernel_table_find_entry(struct kernel_table *table, const struct definition *function,
                             struct function_entry *entry, struct error *err)
{
    struct kernel *kernel = get_or_compile_kernel(table, function->code, function->message.name);
    if (kernel->compile_error) {
        *err = *kernel->compile_error;
        return false;
    }
    if (!kernel->function && !load_onto_gpu(table, kernel, err))
        return false;
    *entry = (struct function_entry){.run = run_kernel, .data = kernel, .is_cuda = true};
    return true;
}

#else

struct kernel_table *kernel_table_create(const char *nvrtc_library, const char *kernel_cache,
                                         struct error *err)
{
    (void)nvrtc_library, (void)kernel_cache;
    error_set(err, TREADLE_UNSUPPORTED, "this worker was built without CUDA");
    return NULL;
}

bool kernel_table_find_entry(struct kernel_table *table, const struct definition *function,
                             struct function_entry *entry, struct error *err)
{
    (void)table, (void)function, (void)entry;
    return fail(err, TREADLE_UNSUPPORTED, "this worker was built without CUDA");
}

#endif
