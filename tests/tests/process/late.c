// late LIBXSCHED WHEN: opens the library, and works on a device of its own until SIGTERM. It sets its handler `before` or
// `after` that, or as a plugin that is loaded later would, by the C library's own function. If it is `hinted`, its
// queue has the priority that never runs.
#include "device.h"
#include <dlfcn.h>
#include <stdint.h>

#define API(name, ...) REQUIRE(!((int (*)())dlsym(library, #name))(__VA_ARGS__))

static volatile sig_atomic_t is_told;

static void on_signal(int number) {
    is_told = number;
}

static int work(uint64_t queue, void *unused) {
    (void)queue, (void)unused;
    return 0;
}

int main(int argc, char **argv) {
    struct sigaction seen;
    uint64_t device, queue, command;
    REQUIRE(argc == 3);
    if (!strcmp(argv[2], "before") || !strcmp(argv[2], "hinted"))
        signal(SIGTERM, on_signal);
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!strcmp(argv[2], "after"))
        signal(SIGTERM, on_signal);
    if (!strcmp(argv[2], "by-plugin"))
        ((__typeof__(&signal))dlsym(RTLD_DEFAULT, "signal"))(SIGTERM, on_signal);
    API(HwQueueCreateCustom, &device, "own", NULL, NULL);
    API(XQueueCreate, &queue, device, 1L, 0L);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int round = 0, saved = 0; saved < 20; round++, saved += is_told != 0) {
        API(HwCommandCreateCallback, &command, work, NULL);
        API(XQueueSubmit, queue, command);
        API(XQueueWaitAll, queue);
        // Until the library has found the plugin's handler.
        if (round == 0 && !strcmp(argv[2], "by-plugin") &&
            !((__typeof__(&sigaction))dlsym(RTLD_DEFAULT, "sigaction"))(SIGTERM, NULL, &seen) && seen.sa_handler == on_signal)
            round--;
        else if (round == 0)
            puts("ready");
        if (round == 0 && !strcmp(argv[2], "hinted"))
            API(XHintPriority, queue, -256);
    }
    REQUIRE(!sigaction(SIGTERM, NULL, &seen) && seen.sa_handler == on_signal && !(seen.sa_flags & SA_SIGINFO));
    puts("saved");
}
