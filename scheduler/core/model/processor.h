/* Time on GPUs and time on CPUs are shared out separately, each among the clients that want it. */
#pragma once

enum processor {
    PROCESSOR_GPU, /* a GPU worker's own work */
    PROCESSOR_CPU, /* all the work of a cpu worker, and the CPU tasks of a GPU worker */
    PROCESSOR_COUNT
};
