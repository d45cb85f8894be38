/* A task's arguments arrive as one msgpack map, which is decoded when it is first asked for. */
#include "worker/executor/call/call_args.h"

#include "common/base/must.h"
#include "proto/codec/extent.h"

/* Sets of msgpack types, as masks. */
#define TYPE_BIT(type) (1U << (type))
#define INTEGER_TYPES \
    (TYPE_BIT(MSGPACK_OBJECT_POSITIVE_INTEGER) | TYPE_BIT(MSGPACK_OBJECT_NEGATIVE_INTEGER))
#define FLOAT_TYPES (TYPE_BIT(MSGPACK_OBJECT_FLOAT32) | TYPE_BIT(MSGPACK_OBJECT_FLOAT64))

static bool unpack_map(struct span packed, msgpack_zone *zone, msgpack_object *map)
{
    if (message_extent(packed) != packed.size)
        return false;
    if (msgpack_unpack(packed.data, packed.size, NULL, zone, map) != MSGPACK_UNPACK_SUCCESS)
        return false;
    return map->type == MSGPACK_OBJECT_MAP;
}

const msgpack_object_map *call_args_get(struct call *call)
{
    static const msgpack_object_map empty;
    if (call->api.args_size == 0)
        return &empty;
    if (call->args.type == MSGPACK_OBJECT_MAP)
        return &call->args.via.map;

    msgpack_zone *zone = &call->workspace->args_zone;
    msgpack_zone_clear(zone);
    if (unpack_map((struct span){call->api.args, call->api.args_size}, zone, &call->args))
        return &call->args.via.map;
    call->args.type = MSGPACK_OBJECT_NIL;
    call_fail(call, TREADLE_INVALID, "its arguments are not a msgpack map");
    return &empty;
}

static bool key_equals(const msgpack_object *key, const char *name)
{
    if (key->type != MSGPACK_OBJECT_STR)
        return false;
    struct span text = {key->via.str.ptr, key->via.str.size};
    return span_equal(text, (struct span){name, strlen(name)});
}

/*
 * Returns the argument `name`, or NULL if it is absent. An argument whose type is not in the set
 * `types` counts as absent, and fails the task with a message that mentions `type_name`.
 */
static const msgpack_object *find_arg(treadle_call *api, const char *name, unsigned types,
                                      const char *type_name)
{
    struct call *call = call_of(api);
    const msgpack_object_map *args = call_args_get(call);
    for (size_t i = 0; i < args->size; i++) {
        const msgpack_object_kv *pair = &args->ptr[i];
        if (!key_equals(&pair->key, name))
            continue;
        if (types & TYPE_BIT(pair->val.type))
            return &pair->val;
        call_fail(call, TREADLE_INVALID, "its argument '%s' is not %s", name, type_name);
    }
    return NULL;
}

static int64_t api_arg_int(treadle_call *api, const char *name, int64_t fallback)
{
    const msgpack_object *arg = find_arg(api, name, INTEGER_TYPES, "an integer");
    return arg ? arg->via.i64 : fallback;
}

static double api_arg_float(treadle_call *api, const char *name, double fallback)
{
    const msgpack_object *arg = find_arg(api, name, INTEGER_TYPES | FLOAT_TYPES, "a number");
    if (!arg)
        return fallback;
    if (INTEGER_TYPES & TYPE_BIT(arg->type))
        return (double)arg->via.i64;
    return arg->via.f64;
}

/* The string is copied, because msgpack's strings do not end with a NUL. */
static const char *api_arg_string(treadle_call *api, const char *name, const char *fallback)
{
    const msgpack_object *arg = find_arg(api, name, TYPE_BIT(MSGPACK_OBJECT_STR), "a string");
    if (!arg)
        return fallback;
    size_t length = arg->via.str.size;
    char *text = workspace_allocate(call_of(api)->workspace, length + 1);
    must(text != NULL);
    memcpy(text, arg->via.str.ptr, length);
    text[length] = '\0';
    return text;
}

static const void *api_arg_bytes(treadle_call *api, const char *name, size_t *size)
{
    const msgpack_object *arg = find_arg(api, name, TYPE_BIT(MSGPACK_OBJECT_BIN), "bytes");
    if (size)
        *size = arg ? arg->via.bin.size : 0;
    return arg ? arg->via.bin.ptr : NULL;
}

void call_args_install(treadle_call *api)
{
    api->arg_int = api_arg_int;
    api->arg_float = api_arg_float;
    api->arg_string = api_arg_string;
    api->arg_bytes = api_arg_bytes;
}
