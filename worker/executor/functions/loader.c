/* Chooses the module that can load a function, by the form of the function's code. */
#include "worker/executor/functions/loader.h"

#include "proto/codec/definition.h"
#include "worker/executor/functions/built_ins.h"
#include "worker/executor/kernels/kernel_table.h"

void loader_init(struct loader *loader, struct runtime *runtime, task_function *run_python)
{
    *loader = (struct loader){.runtime = runtime, .run_python = run_python};
}

static bool load_kernel(struct loader *loader, struct defined_function *function, struct error *err)
{
    const struct checked_device *device = &loader->runtime->device;
    if (!device->is_gpu)
        return fail(err, TREADLE_UNSUPPORTED, "a kernel needs a GPU");
    device->raw->ops->bind(device->raw); /* A plugin may have changed the current context. */

    if (!loader->kernels) {
        const struct executor_settings *settings = &loader->runtime->control.settings;
        loader->kernels = kernel_table_create(settings->nvrtc_library, settings->kernel_cache, err);
        if (!loader->kernels)
            return false;
    }
    return kernel_table_find_entry(loader->kernels, &function->definition, &function->entry, err);
}

/* A plugin stays loaded, and so does any process that its constructors start. */
static bool load_from_plugin(struct loader *loader, struct defined_function *function,
                             struct error *err)
{
    struct runtime *runtime = loader->runtime;
    pid_list children = leftovers_list_children();
    bool ok = plugin_table_find_entry(&loader->plugins, &function->definition,
                                      runtime->device.is_gpu, &function->entry, err);
    leftovers_keep_new(&runtime->leftovers, &children);
    vec_free(&children);
    return ok;
}

bool loader_load(struct loader *loader, struct defined_function *function, struct error *err)
{
    if (function->entry.run)
        return true;
    const struct definition *definition = &function->definition;
    if (loader->run_python) {
        function->entry = (struct function_entry){
            .run = loader->run_python, .data = definition, .is_python = true};
        return true;
    }

    switch (definition->message.form) {
    case FORM_BUILT_IN:
        return built_ins_find_entry(definition, &function->entry, err);
    case FORM_KERNEL:
        return load_kernel(loader, function, err);
    default:
        return load_from_plugin(loader, function, err);
    }
}
