#include "worker/executor/executor.h"

static bool unpack(struct call *call)
{
    struct span packed = {call->api.args, call->api.args_size};
    msgpack_zone *zone = &call->executor->args_zone;
    msgpack_zone_clear(zone);
    if (message_extent(packed) == packed.size &&
        msgpack_unpack(packed.data, packed.size, NULL, zone, &call->args) ==
            MSGPACK_UNPACK_SUCCESS &&
        call->args.type == MSGPACK_OBJECT_MAP)
        return true;
    call->args.type = MSGPACK_OBJECT_NIL;
    call_fail(call, TREADLE_INVALID, "its arguments are not a msgpack map");
    return false;
}

const msgpack_object_map *args_of(struct call *call)
{
    static const msgpack_object_map none;
    if (call->api.args_size == 0 || (call->args.type == MSGPACK_OBJECT_NIL && !unpack(call)))
        return &none;
    return &call->args.via.map;
}

/* NULL if it is absent, or if it is not of a type in the mask `types`, which fails the task. */
static const msgpack_object *find(treadle_call *api, const char *name, unsigned types,
                                  const char *wanted)
{
    struct call *call = call_of(api);
    const msgpack_object_map *args = args_of(call);
    for (size_t i = 0; i < args->size; i++) {
        const msgpack_object_kv *pair = &args->ptr[i];
        if (pair->key.type != MSGPACK_OBJECT_STR ||
            !span_equal((struct span){pair->key.via.str.ptr, pair->key.via.str.size},
                        (struct span){name, strlen(name)}))
            continue;
        if (types >> pair->val.type & 1)
            return &pair->val;
        call_fail(call, TREADLE_INVALID, "its argument '%s' is not %s", name, wanted);
    }
    return NULL;
}

#define INTEGERS (1U << MSGPACK_OBJECT_POSITIVE_INTEGER | 1U << MSGPACK_OBJECT_NEGATIVE_INTEGER)
#define FLOATS (1U << MSGPACK_OBJECT_FLOAT32 | 1U << MSGPACK_OBJECT_FLOAT64)

static int64_t arg_int(treadle_call *api, const char *name, int64_t fallback)
{
    const msgpack_object *arg = find(api, name, INTEGERS, "an integer");
    return arg ? arg->via.i64 : fallback;
}

static double arg_float(treadle_call *api, const char *name, double fallback)
{
    const msgpack_object *arg = find(api, name, INTEGERS | FLOATS, "a number");
    if (!arg)
        return fallback;
    return FLOATS >> arg->type & 1 ? arg->via.f64 : (double)arg->via.i64;
}

static const char *arg_string(treadle_call *api, const char *name, const char *fallback)
{
    const msgpack_object *arg = find(api, name, 1U << MSGPACK_OBJECT_STR, "a string");
    if (!arg)
        return fallback;
    char *text = temporary(call_of(api)->executor, arg->via.str.size + 1);
    must(text != NULL);
    *(char *)mempcpy(text, arg->via.str.ptr, arg->via.str.size) = '\0';
    return text;
}

static const void *arg_bytes(treadle_call *api, const char *name, size_t *size)
{
    const msgpack_object *arg = find(api, name, 1U << MSGPACK_OBJECT_BIN, "bytes");
    if (size)
        *size = arg ? arg->via.bin.size : 0;
    return arg ? arg->via.bin.ptr : NULL;
}

void args_connect(treadle_call *api)
{
    api->arg_int = arg_int;
    api->arg_float = arg_float;
    api->arg_string = arg_string;
    api->arg_bytes = arg_bytes;
}
