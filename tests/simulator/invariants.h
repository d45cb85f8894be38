/*
 * For writing the checks of a core's records. A check returns the first violation that it finds, as
 * text, or NULL if it finds none.
 */
#pragma once

#define REQUIRE(condition)                         \
    do {                                           \
        if (!(condition))                          \
            return "it is false that " #condition; \
    } while (0)

/* Returns the violation that another check has found, if it has found one. */
#define RETURN_IF_VIOLATED(check)    \
    do {                             \
        const char *found = (check); \
        if (found)                   \
            return found;            \
    } while (0)
