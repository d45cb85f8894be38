/* treadle-executor WORKER-PID, with a channel on its descriptors from 3 on. */
#include "worker/executor/executor.h"

int main(int argc, char **argv)
{
    /* It lasts as long as the process, since plugins' destructors may still use the device. */
    static struct executor executor;
    return serve(&executor, argc == 2 ? argv[1] : "");
}
