// Probes for drivers by weak symbols, in a constructor and later, and launches a kernel if it finds CUDA.
#include "launch.h"

__attribute__((weak)) launcher cuLaunchKernel;
// The stand-in CUDA driver lacks the first two, and the library hooks all but the second.
__attribute__((weak)) int cuMemcpy2D_v2(void), cuGLInit(void), clFinish(void), hipLaunchKernel(void),
    zeEventHostSignal(void), aclrtSynchronizeStream(void), aclnnAdd(void);

launcher *launcher_in_data = cuLaunchKernel;

static void show(const char *when) {
    printf("%s: %d%d, others: %d%d%d%d%d%d%d\n", when, !!cuLaunchKernel, !!launcher_in_data, !!cuMemcpy2D_v2,
           !!cuGLInit, !!clFinish, !!hipLaunchKernel, !!zeEventHostSignal, !!aclrtSynchronizeStream, !!aclnnAdd);
}

#ifndef NO_CONSTRUCTOR
__attribute__((constructor)) static void at_load(void) {
    show("constructor");
}
#endif

int ENTRY(void) {
    show("entry");
    if (cuLaunchKernel) {
        open_device();
        launch(cuLaunchKernel);
        launch(launcher_in_data);
    }
    return 0;
}
