/* Reads the control ring, and passes each message to the module that it concerns. */
#include "worker/executor/runtime/control.h"

#include "common/base/must.h"

void control_init(struct control *control, struct channel *channel, struct reporter *reporter,
                  struct checked_device *device, struct mapped_pool *pool,
                  struct function_table *functions)
{
    *control = (struct control){
        .channel = channel,
        .reporter = reporter,
        .device = device,
        .pool = pool,
        .functions = functions,
    };
}

static void on_start_executor(struct control *control, const struct msg_start_executor *message)
{
    checked_device_open(control->device, message->device);
    control->settings = (struct executor_settings){
        .worker_name = must_copy_text(message->worker),
        .nvrtc_library = must_copy_text(message->nvrtc_library),
        .kernel_cache = must_copy_text(message->kernel_cache),
        .spin = message->spin,
    };
}

static bool on_message(struct control *control, const struct message *message, struct error *err)
{
    switch (message->type) {
    case MSG_start_executor:
        on_start_executor(control, &message->start_executor);
        return true;
    case MSG_map_slab:
        return mapped_pool_map_slab(control->pool, &message->map_slab, err);
    case MSG_unmap_slab:
        mapped_pool_unmap_slab(control->pool, message->unmap_slab.slab);
        return true;
    case MSG_lease:
        mapped_pool_set_lease(control->pool, &message->lease);
        return true;
    case MSG_end_lease:
        mapped_pool_end_lease(control->pool);
        return true;
    case MSG_host_block:
        mapped_pool_set_host_block(control->pool, &message->host_block);
        return true;
    case MSG_trim:
        control->unanswered_trims++;
        return true;
    case MSG_code:
        return function_table_add_code(control->functions, &message->code, err);
    case MSG_function:
        return function_table_add(control->functions, &message->function, err);
    case MSG_forget_function:
        function_table_remove(control->functions, message->forget_function.id);
        return true;
    case MSG_met:
        span_free(control->meeting.value);
        control->meeting = (struct meeting){.is_unanimous = message->met.is_unanimous,
                                            .value = must_copy(message->met.value)};
        return true;
    case MSG_retire:
        control->is_retiring = true;
        return true;
    default:
        return true;
    }
}

bool control_poll(struct control *control)
{
    channel_read(control->channel, CONTROL_RING, &control->inbox);
    struct span whole = channel_whole_messages(&control->inbox);
    if (whole.size == 0)
        return false;

    bool awaited_lease = control->pool->awaits_lease;
    struct span rest = whole;
    while (rest.size > 0) {
        struct message message;
        struct error err;
        if (!message_decode(&control->decoder, &rest, &message, &err) ||
            !on_message(control, &message, &err))
            reporter_fatal(control->reporter, &err);

        /* The waiting task must get to use its lease before a later `end_lease` takes it away. */
        if (awaited_lease && !control->pool->awaits_lease)
            break;
    }
    bytes_consume(&control->inbox, whole.size - rest.size);
    reporter_flush(control->reporter);
    return true;
}
