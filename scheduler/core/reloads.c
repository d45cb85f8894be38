#include "scheduler/core/reloads.h"

#include "proto/codec/packer.h"

/* How msgpack starts a map of one pair, which a `load` has until this adds the second. */
enum {
    MAP_OF_ONE = 0x81
};

static bool is_load(const struct task *task)
{
    const struct msg_function *function =
        task->function ? &task->function->definition.message : NULL;
    return function && function->form == FORM_BUILT_IN && strcmp(function->name, "load") == 0;
}

/* Its second output is the file's checksum. That is inline, and so cannot be lost. */
void reload_insist_on_same(struct task *task)
{
    struct span pairs = task->args;
    if (!is_load(task) || task->output_count < 2 || task->outputs[1].value.size == 0 ||
        pairs.size == 0 || *(const uint8_t *)pairs.data != MAP_OF_ONE)
        return;
    span_skip(&pairs, 1);

    struct bytes args = {0};
    struct packer packer;
    struct span checksum = task->outputs[1].value;
    msgpack_packer *pack = packer_begin(&packer, &args);
    msgpack_pack_map(pack, 2);
    packer_write(&packer, pairs.data, pairs.size);
    pack_text(pack, "checksum");
    msgpack_pack_bin_with_body(pack, checksum.data, checksum.size);
    must(packer_end(&packer));
    span_free(task->args);
    task->args = bytes_span(&args);
}
