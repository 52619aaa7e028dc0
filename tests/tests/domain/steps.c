// A CUDA program that takes one step for each line of input, and answers it with its pid.
// With a filter.h, which allows system calls, it is killed for any other from before the first constructor on.
#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void *handle;
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(handle *, int);
int cuCtxSetCurrent(handle);
int cuModuleLoadData(handle *, const char *);
int cuModuleGetFunction(handle *, handle, const char *);
int cuStreamCreate(handle *, unsigned);
int cuStreamSynchronize(handle);
int cuLaunchKernel(handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle, void **,
                   void **);
int cuMemAlloc_v2(unsigned long long *, size_t);
int cuMemFree_v2(unsigned long long);
int cuMemsetD8_v2(unsigned long long, unsigned char, size_t);
int cuMemcpyDtoH_v2(void *, unsigned long long, size_t);
int pivot_root(const char *, const char *);
__attribute__((weak)) int XHintSetScheduler(int, int);
__attribute__((weak)) int HwQueueCreateCustom(handle *, const char *, void *, void *);
__attribute__((weak)) int XQueueCreate(handle *, handle, long, long);

#define REQUIRE(condition) ((condition) ? (void)0 : (printf("line %d: errno %d\n", __LINE__, errno), _exit(1)))
#define DESCRIPTORS 256
enum { SCHEDULER_LOCAL = 2, SCHEDULER_GLOBAL = 3 };

#if __has_include("filter.h")
#include "filter.h"
#define ALLOW(number) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
#define ALLOW_ONLY(...)                                                                                      \
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), ALLOW(SYS_wait4) ALLOW(SYS_read)    \
                                  __VA_ARGS__ BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};          \
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};                                        \
    REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))

// The stand-in driver sizes the file of its GPUs, and the steps below make calls of their own.
static void filter_from_start(void) {
    ALLOW_ONLY(LISTED ALLOW(SYS_ftruncate) ALLOW(SYS_chroot) ALLOW(SYS_chdir));
}
__attribute__((used, section(".preinit_array"))) static void (*const start)(void) = filter_from_start;

static void filter_from_here(void) { ALLOW_ONLY(LISTED); }
#else
static void filter_from_here(void) {}
#endif

static void launch(void) {
    static handle context, module, kernel, stream;
    if (!stream) {
        REQUIRE(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
        filter_from_here();
        REQUIRE(!cuModuleLoadData(&module, ".entry empty") && !cuModuleGetFunction(&kernel, module, "empty"));
        REQUIRE(!cuStreamCreate(&stream, 1));
    }
    REQUIRE(!cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL) && !cuStreamSynchronize(stream));
}

// Enough for several threads to get the host's pages ready.
enum { BLOCK = 64 << 20, FILLING = 7 };
static unsigned long long block;

static void check_and_free(void) {
    char last;
    REQUIRE(!cuMemcpyDtoH_v2(&last, block + BLOCK - 1, 1) && last == FILLING && !cuMemFree_v2(block));
}

// CUDA's driver refuses the child of a process that has used it.
static void open_custom_device(void) {
    handle device, queue;
    REQUIRE(!HwQueueCreateCustom(&device, "custom", NULL, NULL) && !XQueueCreate(&queue, device, 1, 0));
}

static void own_mounts(void) {
    REQUIRE(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
}

// All but the stand-in driver's.
static void close_all(void) {
    struct stat gpus, found;
    REQUIRE(!stat("gpus", &gpus));
    for (int descriptor = 3; descriptor < DESCRIPTORS; descriptor++)
        if (!fstat(descriptor, &found) && (found.st_ino != gpus.st_ino || found.st_dev != gpus.st_dev))
            close(descriptor);
}

static void require_no_way_out(void) {
    struct stat found;
    for (int descriptor = 3; descriptor < DESCRIPTORS; descriptor++)
        REQUIRE(fstat(descriptor, &found) || !S_ISDIR(found.st_mode));
}

// The child takes the further steps.
static void hand_over(void) {
    int status;
    if (fork()) {
        REQUIRE(wait(&status) > 0 && status == 0);
        exit(0);
    }
}

// The jail is the working directory, where the stand-in driver has its GPUs.
int main(void) {
    char step[512], jail[256], place[256];
    setvbuf(stdout, NULL, _IOLBF, 0);
    REQUIRE(getcwd(jail, sizeof jail));
    while (fgets(step, sizeof step, stdin)) {
#define ON(name) else if (!strcmp(step, name "\n"))
        if (sscanf(step, "cover %255s", place) == 1)
            own_mounts(), REQUIRE(!mount("test", place, "tmpfs", 0, NULL));
        ON("launch") launch();
        ON("allocate") REQUIRE(!cuMemAlloc_v2(&block, BLOCK) && !cuMemsetD8_v2(block, FILLING, BLOCK));
        ON("free") check_and_free();
        ON("custom") open_custom_device();
        ON("chroot") REQUIRE(!chroot(jail) && !chdir("/"));
        ON("raw-chroot") REQUIRE(!syscall(SYS_chroot, jail) && !chdir("/"));
        ON("pivot") {
            own_mounts();
            REQUIRE(!mount(jail, jail, NULL, MS_BIND, NULL) && !chdir(jail));
            REQUIRE(!pivot_root(".", ".") && !umount2(".", MNT_DETACH) && !chdir("/"));
        }
        ON("unshare") own_mounts();
        ON("setuid") REQUIRE(!setgroups(0, NULL) && !setgid(65534) && !setuid(65534));
        ON("seteuid") REQUIRE(!seteuid(65534));
        ON("setresuid") REQUIRE(!setresuid(65534, 65534, 65534));
        ON("setreuid") REQUIRE(!setreuid(65534, 65534));
        ON("close") close_all();
        ON("no-way-out") require_no_way_out();
        ON("fork") hand_over();
        ON("child") if (fork()) REQUIRE(wait(NULL) > 0); else exit(0);
        ON("local") REQUIRE(!XHintSetScheduler(SCHEDULER_LOCAL, 1));
        ON("global") REQUIRE(!XHintSetScheduler(SCHEDULER_GLOBAL, 1));
        ON("_exit") _exit(0);
        else REQUIRE(!"a known step");
        printf("%d\n", getpid());
    }
    return 0;
}
