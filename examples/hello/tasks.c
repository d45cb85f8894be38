/* The plugin. Its one task function doubles an array of floats, in place. */
#include <treadle/task.h>

TREADLE_CPU(twice, call)
{
    size_t size;
    float *x = treadle_take_input(call, 0, 0, &size);
    for (size_t i = 0; i < size / sizeof *x; i++)
        x[i] *= 2;
    return TREADLE_OK;
}
