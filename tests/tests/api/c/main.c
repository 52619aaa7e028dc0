// Runs the scenario that its first argument names, on the device that -DCUDA or -DOPENCL chooses.
#if defined CUDA
#include "cuda.c"
#include "cuda_only.c"
#include "plain.c"
#elif defined OPENCL
#include "opencl.c"
#include "opencl_only.c"
#include "plain.c"
#else
#include "custom.c"
#include "custom_only.c"
#endif

#include "commands.c"
#include "handles.c"
#include "hints.c"
#include "job.c"
#include "queues.c"
#include "suspension.c"

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 2; i < argc; i++)
        given[i - 2] = atoi(argv[i]);
    for (size_t i = 0; i < scenario_count; i++)
        if (!strcmp(scenarios[i].name, argv[1])) {
            open_device();
            scenarios[i].run();
            return 0;
        }
    FAIL("no scenario %s", argv[1]);
}
