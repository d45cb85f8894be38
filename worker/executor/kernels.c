/* Loads kernels into the executor's context, which is current on its thread, and launches them. */
#include "worker/executor/kernel.h"

#ifdef HAVE_CUDA
#include "common/device/cuda_driver.h"

/* It lasts as long as the executor, as its code does. */
struct kernel {
    const struct cuda_driver *cu;
    const struct code *code;
    char *entry;
    struct compiled_kernel compiled;
    struct error *compile_error; /* kept, so that a sweep does not compile it for each task */
    CUfunction function;         /* NULL until it has been loaded */
    int shared_limit;
};

struct kernels {
    struct cuda_driver cu;
    struct kernel_compiler compiler;
    int shared_limit; /* bytes, for a block of this GPU */
    VEC(struct kernel *) all;
};

/* ---- Launching ---- */

static bool check_limits(const struct kernel *kernel, const struct kernel_launch *launch,
                         struct error *err)
{
    if (launch->block[0] * launch->block[1] * launch->block[2] >
        (unsigned)kernel->compiled.thread_limit)
        return fail(err, TREADLE_FAILED, "on this GPU, a block of it may have %d threads",
                    kernel->compiled.thread_limit);
    return launch->shared_bytes <= (unsigned)kernel->shared_limit ||
           fail(err, TREADLE_FAILED, "on this GPU, it may ask for %d bytes of shared memory",
                kernel->shared_limit);
}

static bool enqueue(const struct kernel *kernel, struct kernel_launch *launch, CUstream stream,
                    struct error *err)
{
    const struct cuda_driver *cu = kernel->cu;
    const unsigned *grid = launch->grid, *block = launch->block;
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; !result && i < launch->blank_count; i++)
        result = cu->fill((CUdeviceptr)launch->blanks[i].data, 0, launch->blanks[i].size, stream);
    if (!result && grid[0] > 0 && grid[1] > 0 && grid[2] > 0)
        result = cu->launch(kernel->function, grid[0], grid[1], grid[2], block[0], block[1],
                            block[2], launch->shared_bytes, stream, launch->values, NULL);
    return cuda_check(cu, result, "cannot launch it", err);
}

static treadle_status run_kernel(treadle_call *api)
{
    struct call *call = call_of(api);
    const struct kernel *kernel = call->closure;
    const msgpack_object_map *args = args_of(call);
    struct kernel_launch launch;
    struct error err;
    if (call->launch->outcome != OUTCOME_DONE)
        return TREADLE_FAILED;
    if (kernel_launch_prepare(&launch, &kernel->compiled, api, args, &err) &&
        check_limits(kernel, &launch, &err) && enqueue(kernel, &launch, api->stream, &err))
        return TREADLE_OK;
    launch_fail(call->launch, &err);
    return err.status;
}

/* ---- Loading ---- */

static bool describe_gpu(struct kernels *kernels, int *driver_version, struct error *err)
{
    const struct cuda_driver *cu = &kernels->cu;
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
        result = cu->device_attribute(&kernels->shared_limit,
                                      CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu);
    kernels->compiler.architecture = 10 * major + minor;
    return cuda_check(cu, result, "cannot ask what the GPU is", err);
}

static bool start_kernels(struct executor *executor, struct error *err)
{
    struct kernels *kernels = NEW(struct kernels);
    int driver_version;
    kernels->compiler.cache = executor->kernel_cache;
    if (cuda_driver_load(&kernels->cu, err) && describe_gpu(kernels, &driver_version, err) &&
        nvrtc_load(&kernels->compiler.nvrtc, executor->nvrtc_library, driver_version / 1000, err))
        executor->kernels = kernels;
    else
        free(kernels);
    return executor->kernels != NULL;
}

static struct kernel *kernel_of(struct kernels *kernels, const struct code *code, const char *entry)
{
    vec_each(known, &kernels->all)
        if ((*known)->code == code && strcmp((*known)->entry, entry) == 0)
            return *known;

    struct kernel *kernel = NEW(struct kernel);
    *kernel = (struct kernel){&kernels->cu, code, must_copy_text(entry)};
    must(vec_push(&kernels->all, kernel));
    struct error err;
    if (!kernel_compile(&kernels->compiler, bytes_span(&code->contents), entry, &kernel->compiled,
                        &err)) {
        kernel->compile_error = NEW(struct error);
        *kernel->compile_error = err;
    }
    return kernel;
}

/* Unless it is told otherwise, the driver allows a block only 48 KiB of shared memory. */
static bool load(const struct kernels *kernels, struct kernel *kernel, struct error *err)
{
    const struct cuda_driver *cu = &kernels->cu;
    CUmodule module = NULL;
    CUfunction function = NULL;
    int static_bytes = 0;
    CUresult result = cu->module_load(&module, kernel->compiled.cubin.data);
    if (!result)
        result = cu->module_function(&function, module, kernel->compiled.symbol);
    if (!result)
        result = cu->function_attribute(&kernel->compiled.thread_limit,
                                        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
    if (!result)
        result =
            cu->function_attribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
    kernel->shared_limit = kernels->shared_limit - static_bytes;
    if (!result)
        result = cu->function_set_attribute(
            function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel->shared_limit);
    kernel->function = result ? NULL : function;
    return cuda_check(cu, result, "cannot load it", err);
}

bool kernel_resolve(struct executor *executor, struct loaded_function *function, struct error *err)
{
    if (!executor->device->is_gpu)
        return fail(err, TREADLE_UNSUPPORTED, "a kernel needs a GPU");
    executor->device->ops->bind(executor->device); /* a plugin may have changed the context */
    if (!executor->kernels && !start_kernels(executor, err))
        return false;

    const struct definition *definition = &function->definition;
    struct kernel *kernel =
        kernel_of(executor->kernels, definition->code, definition->message.name);
    if (kernel->compile_error) {
        *err = *kernel->compile_error;
        return false;
    }
    if (!kernel->function && !load(executor->kernels, kernel, err))
        return false;
    function->entry = run_kernel;
    function->is_cuda = true;
    function->closure = kernel;
    return true;
}

#else

bool kernel_resolve(struct executor *executor, struct loaded_function *function, struct error *err)
{
    (void)executor, (void)function;
    return fail(err, TREADLE_UNSUPPORTED, "this worker was built without CUDA");
}

#endif
