/* Shows each task as a named range in profilers such as Nsight Systems. */
#pragma once

/* Opens a range on this thread. It does nothing unless a profiler is attached. */
void profiler_range_push(const char *name);

/* Closes the range that was opened last. */
void profiler_range_pop(void);
