// handlers view: prints all that a program can see of its handlers.
// handlers exit SIGNAL MICROS: calls `exit` from a timer's handler, and uses the device on the way out.
// handlers storm: takes thousands of signals while it works, and checks each.
#include "device.h"
#include <sys/wait.h>
#include <time.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
sighandler_t bsd_signal(int, sighandler_t);

static volatile sig_atomic_t calls, code, is_blocked, is_from_self;

static void plain(int number) {
    sigset_t now;
    pthread_sigmask(SIG_BLOCK, NULL, &now);
    is_blocked = sigismember(&now, number) + 2 * sigismember(&now, SIGWINCH);
    calls++;
}

static void detailed(int number, siginfo_t *details, void *unused) {
    (void)unused;
    code = details->si_code;
    is_from_self = details->si_pid == getpid();
    plain(number);
}

static const char *name_of(void *handler) {
    void *known[] = {SIG_DFL, SIG_IGN, SIG_HOLD, SIG_ERR, plain, detailed};
    const char *names[] = {"default", "ignore", "hold", "error", "plain", "detailed"};
    for (size_t i = 0; i < COUNT(known); i++)
        if (handler == known[i])
            return names[i];
    return "foreign";
}

static void show(const char *what, int number) {
    struct sigaction now;
    REQUIRE(!sigaction(number, NULL, &now));
    printf("%s %d: %s, flags %x, mask %d; %d calls, blocked %d, code %d from self %d\n", what, number,
           name_of(now.sa_handler), now.sa_flags, sigismember(&now.sa_mask, SIGWINCH), calls, is_blocked, code,
           is_from_self);
}

static void view(void) {
    const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD, SIGWINCH, SIGRTMIN};
    const int flags[] = {0, SA_RESTART, SA_NODEFER, SA_RESETHAND, SA_SIGINFO, SA_SIGINFO | SA_RESETHAND};
    sighandler_t (*const setters[])(int, sighandler_t) = {signal, bsd_signal, ssignal, sysv_signal, sigset};
    for (size_t i = 0; i < COUNT(numbers); i++) {
        int number = numbers[i];
        for (size_t j = 0; j < COUNT(flags); j++) {
            struct sigaction action = {.sa_handler = plain, .sa_flags = flags[j]};
            if (flags[j] & SA_SIGINFO)
                action.sa_sigaction = detailed;
            sigaddset(&action.sa_mask, SIGWINCH);
            int (*volatile exchange)(int, const struct sigaction *, struct sigaction *) = sigaction;
            REQUIRE(!exchange(number, &action, &action));
            printf("was %s, flags %x\n", name_of(action.sa_handler), action.sa_flags);
            show("set", number);
            errno = 77;
            raise(number);
            REQUIRE(errno == 77);
            show("raised", number);
        }
        for (size_t j = 0; j < COUNT(setters); j++) {
            printf("was %s\n", name_of(setters[j](number, plain)));
            show("set simply", number);
            raise(number);
            show("raised", number);
        }
        printf("was %s\n", name_of(sigset(number, SIG_HOLD)));
        printf("was %s\n", name_of(sigset(number, plain)));
        siginterrupt(number, 1);
        REQUIRE(system("true") == 0);
        calls = 0;
        show("kept", number);
        printf("was %s\n", name_of(signal(number, SIG_DFL)));
        show("reset", number);
    }
    errno = 0;
    printf("refused: %s, %d\n", name_of(signal(SIGKILL, plain)), sigaction(1000, NULL, NULL));

    // A wait is interrupted, or goes on, as the flag says.
    for (int restarts = 0; restarts < 2; restarts++) {
        int ends[2];
        char byte;
        calls = 0;
        REQUIRE(!pipe(ends) && !sigaction(SIGINT, &(struct sigaction){.sa_handler = plain, .sa_flags = restarts * SA_RESTART}, NULL));
        pid_t parent = getpid(), child = fork();
        for (int round = 0; !child; round++) {
            usleep(2000);
            kill(parent, SIGINT);
            if (restarts && round == 20)
                _exit(write(ends[1], "x", 1));
        }
        ssize_t length = read(ends[0], &byte, 1);
        printf("read %zd, interrupted %d\n", length, length < 0 && errno == EINTR);
        kill(child, SIGKILL);
        while (waitpid(child, NULL, 0) < 0)
            ;
    }
}

static void start_timer(int number, long micros, int repeats) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number, .sigev_value.sival_int = 1234};
    struct timespec after = {0, micros * 1000};
    timer_t timer;
    REQUIRE(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    REQUIRE(!timer_settime(timer, 0, &(struct itimerspec){repeats ? after : (struct timespec){0}, after}, NULL));
}

static void leave(int number) {
    (void)number;
    exit(42);
}

static void last_work(void) {
    step();
    REQUIRE(!cuStreamDestroy_v2(stream) && !cuDevicePrimaryCtxRelease_v2(0));
}

static void checked(int number, siginfo_t *details, void *unused) {
    (void)unused;
    REQUIRE(details->si_signo == number && details->si_code == SI_TIMER && details->si_value.sival_int == 1234);
    calls++;
}

int main(int argc, char **argv) {
    int is_exit = argc == 4;
    // One exit handler runs after the library's, and another before. Only a signal that can be postponed allows that.
    if (is_exit)
        atexit(last_work);
    open_device();
    step();
    if (is_exit) {
        if (atoi(argv[2]) < SIGRTMIN)
            atexit(step);
        signal(atoi(argv[2]), leave);
        start_timer(atoi(argv[2]), atoi(argv[3]), 0);
        for (;;)
            step();
    } else if (!strcmp(argv[1], "view")) {
        view();
    } else {
        struct sigaction action = {.sa_sigaction = checked, .sa_flags = SA_SIGINFO};
        sigaction(SIGALRM, &action, NULL);
        start_timer(SIGALRM, 300, 1);
        while (calls < 2000)
            step();
        // Each of these is the only one, and its handler is for one call.
        signal(SIGALRM, SIG_IGN);
        action.sa_flags |= SA_RESETHAND | SA_NODEFER;
        for (int round = 0; round < 200; round++) {
            calls = 0;
            sigaction(SIGUSR1, &action, NULL);
            start_timer(SIGUSR1, 50 + round, 0);
            while (!calls)
                step();
        }
    }
}
