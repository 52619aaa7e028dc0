// Makes first calls, for which the library asks the loader, and checks what they leave in this thread.
#include <errno.h>
#include <pthread.h>

#include "launch.h"

launcher cuLaunchKernel, cuLaunchKernel_ptsz;

// With a cancellation pending, which none of these calls acts on by itself.
#define UNNOTICED(call)                                                                                      \
    do {                                                                                                     \
        errno = EDOM;                                                                                        \
        int is_found = (call) != NULL, after = errno;                                                        \
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);                                                \
        printf("line %d: found %d, errno %d, dlerror %d\n", __LINE__, is_found, after, dlerror() != NULL);   \
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);                                                 \
    } while (0)

static void *look_up(void *finished) {
    pthread_cancel(pthread_self());
    UNNOTICED(dlsym(driver, "cuLaunchKernel"));
    UNNOTICED(dlsym(RTLD_DEFAULT, "cuLaunchKernel"));
    UNNOTICED(dlsym(RTLD_NEXT, "cuLaunchKernel"));
    UNNOTICED(dlsym(RTLD_DEFAULT, "clFinish"));
    UNNOTICED(dlsym(driver, "aclnnUnlisted"));
    UNNOTICED(dlsym(driver, "XQueueCreate"));
    UNNOTICED(dlvsym(driver, "hipLaunchKernel", "hip_4.2"));
    UNNOTICED((dlsym(driver, "missing"), dlsym(driver, "cuStreamSynchronize")));
    UNNOTICED(dlopen("libOpenCL.so.1", RTLD_NOW));
    return finished;
}

int main(void) {
    printf("at the start: errno %d, dlerror %d\n", errno, dlerror() != NULL);
    open_device();

    REQUIRE(!dlopen("libmissing.so", RTLD_NOW));
    launch(cuLaunchKernel);
    const char *message = dlerror();
    REQUIRE(message && strstr(message, "libmissing.so"));
    launch(cuLaunchKernel_ptsz);
    REQUIRE(strstr(message, "libmissing.so") && !dlerror());

    pthread_t thread;
    void *result;
    REQUIRE(!pthread_create(&thread, NULL, look_up, &thread) && !pthread_join(thread, &result));
    REQUIRE(result == &thread);
    return 0;
}
