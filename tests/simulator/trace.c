/*
 * Messages are printed as raw MessagePack, in which types and fields are numbers. The files in
 * proto/messages say what the numbers mean.
 */
#include "tests/simulator/trace.h"

#include "tests/simulator/sim_peer.h"
#include "tests/simulator/world.h"

#include <msgpack.h>
#include <stdio.h>

static void print_time(const struct world *world)
{
    printf("%.6f ", (double)world->now / SECOND);
}

static void print_messages(const struct world *world, const char *prefix, struct span messages)
{
    msgpack_unpacked message;
    msgpack_unpacked_init(&message);
    size_t offset = 0;
    while (msgpack_unpack_next(&message, messages.data, messages.size, &offset) > 0) {
        print_time(world);
        printf("%s ", prefix);
        msgpack_object_print(stdout, message.data);
        putchar('\n');
    }
    msgpack_unpacked_destroy(&message);
}

void trace_messages(const struct sim_peer *peer, const char *verb, struct span messages)
{
    if (!peer->world->scenario->is_traced)
        return;
    char prefix[64];
    snprintf(prefix, sizeof prefix, "peer %lu %s", peer->id, verb);
    print_messages(peer->world, prefix, messages);
}

void trace_journal(const struct world *world, struct span records)
{
    if (world->scenario->is_traced)
        print_messages(world, "the journal gets", records);
}

void trace_line(const struct sim_peer *peer, const char *format, ...)
{
    if (!peer->world->scenario->is_traced)
        return;
    va_list arguments;
    va_start(arguments, format);
    print_time(peer->world);
    printf("peer %lu ", peer->id);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}
