#include "worker/executor/executor.h"

/* Its inputs are brought to its worker all the same, which is how links are measured. */
static treadle_status nothing(treadle_call *call)
{
    (void)call;
    return TREADLE_OK;
}

static const struct {
    const char *name;
    task_function *entry;
} built_ins[] = {
    {"nothing", nothing},
};

bool built_in_resolve(struct loaded_function *function, struct error *err)
{
    const char *name = function->definition.message.name;
    for (size_t i = 0; i < COUNT_OF(built_ins); i++)
        if (strcmp(built_ins[i].name, name) == 0)
            function->entry = built_ins[i].entry;
    return function->entry ||
           fail(err, TREADLE_UNSUPPORTED, "this worker has no built-in function '%s'", name);
}
