// Uses the device around signals, forks, exits and closed descriptors.
#include "client.h"
#include "late.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

static cl_command_queue queue;

static void start(void) {
    open_device();
    queue = new_queue(0);
    round_trip(queue);
}

static volatile sig_atomic_t caught[NSIG];

static void catch(int number) {
    caught[number]++;
}

static void handlers(void) {
    start();
    // The driver's compiler has handlers of its own, so this prints who has which.
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        sigset_t blocked;
        pthread_sigmask(SIG_BLOCK, NULL, &blocked);
        if (!sigaction(number, NULL, &action))
            printf("%d: default %d, blocked %d\n", number, action.sa_handler == SIG_DFL,
                   sigismember(&blocked, number));
    }
    const int numbers[] = {SIGUSR1, SIGUSR2, SIGALRM, SIGRTMIN};
    for (size_t i = 0; i < COUNT(numbers); i++) {
        signal(numbers[i], catch);
        round_trip(queue);
        raise(numbers[i]);
        REQUIRE(caught[numbers[i]] == 1);
    }
}

// The driver's threads start with the signals blocked. The first command comes while they are not,
// so a thread that it starts must block them by itself, or it takes one and the process dies.
static void waited_signals(void) {
    const int numbers[] = {SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGHUP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaddset(&set, numbers[i]);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    open_device();
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    queue = new_queue(0);
    round_trip(queue);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        int number;
        kill(getpid(), numbers[i]);
        round_trip(queue);
        REQUIRE(!sigwait(&set, &number) && number == numbers[i]);
    }
}

static void fork_workers(void) {
    for (int i = 0; i < 3; i++)
        if (!fork()) {
            start();
            printf("%d\n", getpid());
            while (next_request()) {}
            exit(0);
        }
    for (int status; wait(&status) > 0;)
        REQUIRE(status == 0);
}

static void first_work(void) {
    queue = new_queue(0);
    round_trip(queue);
}

static void late_work(void *when) {
    round_trip(queue);
    round_trip(new_queue(0));
    puts(when);
}

static void destructors(void) {
    open_device();
    work_in_destructors();
}

static void leave_work(void) {
    open_device();
    queue = new_queue(0);
    cl_mem buffer = new_buffer(1);
    for (int i = 0; i < 100; i++)
        CALL(clEnqueueFillBuffer, queue, buffer, "x", 1, 0, 1, 0, NULL, NULL);
    CALL(clFlush, queue);
    puts("queued");
    while (next_request()) {}
    exit(42);
}

static void leave_abruptly(void) {
    start();
    _exit(42);
}

static void leave_now(int number) {
    (void)number;
    _exit(42);
}

// The signal comes at any point of any call, and so the library may be holding any of its locks.
static void leave_on_signal(void) {
    start();
    signal(SIGTERM, leave_now);
    puts("ok");
    for (;;) {
        queue = new_queue(0);
        round_trip(queue);
        CALL(clReleaseCommandQueue, queue);
    }
}

// The children share this process's memory, or run its exit handlers, without being it.
static void spawn_children(void) {
    start();
    do {
        if (!vfork())
            _exit(0);
        REQUIRE(wait(NULL) > 0 && system("exit 3") == W_EXITCODE(3, 0));
        round_trip(queue);
        puts("ok");
    } while (next_request());
}

// As a daemon does. The numbers then go to files of the program, which nobody else may touch.
static void close_descriptors(void) {
    int files[16];
    start();
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    for (size_t i = 0; i < COUNT(files); i++)
        files[i] = fileno(tmpfile());
    do {
        round_trip(queue);
        puts("ok");
    } while (next_request());
    for (size_t i = 0; i < COUNT(files); i++) {
        struct stat file;
        REQUIRE(!fstat(files[i], &file) && file.st_size == 0 && file.st_nlink == 0);
    }
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        {"handlers", handlers},
        {"waited-signals", waited_signals},
        {"fork-workers", fork_workers},
        {"destructors", destructors},
        {"leave-work", leave_work},
        {"leave-abruptly", leave_abruptly},
        {"leave-on-signal", leave_on_signal},
        {"spawn-children", spawn_children},
        {"close-descriptors", close_descriptors},
    };
    return run_scenario(scenarios, COUNT(scenarios), argv[argc - 1]);
}
