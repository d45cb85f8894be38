/* Pseudo-random numbers that are the same on every machine, so that a seed can be replayed. */
#pragma once

#include <stdint.h>

/*
 * Returns a number below `limit`, and advances `*state`, which may start with any value. This is a
 * linear congruential generator with Knuth's constants. The result comes from the state's top bits.
 *
 * C does not fix the order in which operands, arguments or initialisers are evaluated. So never
 * draw twice in one expression, or a seed could mean something else to another compiler.
 */
static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (uint64_t)((unsigned __int128)*state * limit >> 64);
}
