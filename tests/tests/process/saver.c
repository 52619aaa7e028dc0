// saver WAY SIGNAL: a job that takes SIGNAL in one of many ways. It says `ready`, and works in steps. After each signal
// it takes some more steps, as to save its work, and says `saved`. It ends after the first SIGTERM.
//
// saver own WAY: once there is a line on stdin, it sends itself SIGUSR2 as a runtime would, and says `taken`.
#include "device.h"
#include <sys/signalfd.h>
#include <sys/uio.h>
#include <time.h>

static volatile sig_atomic_t taken;
static sigset_t set;
static const char *way;
static int descriptor;

static int is(const char *name) {
    return !strcmp(way, name);
}

static void on_signal(int number) {
    taken = number;
}

static void on_signal_with_details(int number, siginfo_t *details, void *unused) {
    REQUIRE(details->si_signo == number && unused);
    taken = number;
}

static int wait_for_signal(void) {
    struct signalfd_siginfo records[2];
    struct iovec buffer = {records, sizeof records};
    volatile size_t room = sizeof records;
    int number = 0;
    if (is("sigwait"))
        REQUIRE(!sigwait(&set, &number));
    else if (is("sigwaitinfo"))
        number = sigwaitinfo(&set, NULL);
    else if (is("sigtimedwait") || is("asks-between-steps"))
        number = sigtimedwait(&set, &(siginfo_t){0}, &(struct timespec){is("sigtimedwait") ? 1000 : 0, 0});
    else if (is("fread"))
        number = fread(records, sizeof *records, 1, fdopen(descriptor, "r")) ? records->ssi_signo : 0;
    else if (is("readv") ? readv(descriptor, &buffer, 1) > 0
             : is("checked-read") ? read(descriptor, records, room) > 0
                                  : read(descriptor, records, sizeof *records) > 0)
        number = records->ssi_signo;
    return number > 0 ? number : 0;
}

static void *waiter(void *unused) {
    for (;;)
        taken = wait_for_signal();
    return unused;
}

static pthread_t take(int number) {
    pthread_t thread = pthread_self();
    sigemptyset(&set);
    sigaddset(&set, number);
    if (is("signal")) {
        signal(number, on_signal);
        signal(SIGTERM, on_signal);
    } else if (is("sysv_signal")) {
        sysv_signal(number, on_signal);
    } else if (is("sigaction")) {
        sigaction(number, &(struct sigaction){.sa_sigaction = on_signal_with_details, .sa_flags = SA_SIGINFO}, NULL);
    } else {
        pthread_sigmask(SIG_BLOCK, &set, NULL);
        if (strstr(way, "read"))
            descriptor = dup(signalfd(-1, &set, is("reads-between-steps") ? SFD_NONBLOCK : 0));
        if (!strstr(way, "between-steps"))
            pthread_create(&thread, NULL, waiter, NULL);
    }
    return thread;
}

static void use_own_signal(void) {
    pthread_t thread = take(SIGUSR2);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2};
    timer_t timer;
    open_device();
    step();
    puts("ready");
    getchar();
    for (int round = 0; round < 3; round++) {
        taken = 0;
        if (round == 0)
            pthread_kill(thread, SIGUSR2);
        else if (round == 1)
            kill(getpid(), SIGUSR2);
        else
            REQUIRE(!timer_create(CLOCK_MONOTONIC, &event, &timer) &&
                    !timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL));
        while (!taken)
            usleep(1000);
    }
    puts("taken");
    while (getchar() != EOF || !feof(stdin))
        ;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    if (!strcmp(argv[1], "own")) {
        way = argv[2];
        use_own_signal();
        return 0;
    }
    way = argv[1];
    take(atoi(argv[2]));
    open_device();
    puts("ready");
    for (int last = 0; last != SIGTERM;) {
        step();
        usleep(1000);
        if (strstr(way, "between-steps"))
            taken = wait_for_signal();
        if ((last = taken)) {
            taken = 0;
            for (int i = 0; i < 20; i++)
                step();
            puts("saved");
        }
    }
}
