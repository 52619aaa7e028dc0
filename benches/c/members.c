/* members COUNT PRIORITIES SECONDS LIMIT: starts COUNT processes at once, with that many different priorities.
 * Once all have made a first launch, each launches a kernel, waits for it and sleeps, again and again for SECONDS.
 * They sleep so long that together they launch 2,000 times a second, however many they are.
 *
 * Joining may take two thirds of LIMIT. Processes that are still there after all of LIMIT are killed. */
#include "cuda.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static const double PAUSE_PER_MEMBER = 0.0005;

typedef struct {
    pid_t pid;
    int has_exited;
    long launches;
    double cpu, longest_wait;
    /* When the launch that is under way began, or zero. */
    double waiting_since;
} Member;

static struct {
    atomic_int joined, finished;
    _Atomic double start;
    Member members[];
} *shared;

static int count;
/* When the time limit is reached. */
static double end;
/* The members sleep in a read of each pipe until the parent closes it. */
static int may_start[2], may_exit[2];

static double larger(double one, double other) { return one > other ? one : other; }

static void sleep_for(double time) { usleep(larger(time, 0) * 1e6); }

static void wait_until_closed(int pipe[2]) {
    char byte;
    TRY(read(pipe[0], &byte, 1));
}

/* The kernel does the killing, since beside a thousand busy members the parent hardly gets to run. */
static void die_at_limit_or_with_parent(void) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const struct itimerspec moment = {.it_value = {end, (end - (time_t)end) * 1e9}};
    timer_t timer;
    TRY(timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, TIMER_ABSTIME, &moment, NULL));
    TRY(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

static void be_member(int index, int priorities, double duration) {
    Member *own = &shared->members[index];
    die_at_limit_or_with_parent();
    close(may_start[1]);
    close(may_exit[1]);
    char priority[12];
    snprintf(priority, sizeof priority, "%d", index % priorities);
    TRY(setenv("XSCHED_PRIORITY", priority, 1));
    open_device();
    Queue stream = new_queue();
    launch(stream);
    finish(stream);
    shared->joined++;
    wait_until_closed(may_start);

    sleep_for(shared->start + index * PAUSE_PER_MEMBER - now());
    const double before = cpu_seconds();
    while (now() < shared->start + duration) {
        own->waiting_since = now();
        launch(stream);
        finish(stream);
        own->longest_wait = larger(own->longest_wait, now() - own->waiting_since);
        own->waiting_since = 0;
        own->launches++;
        sleep_for(count * PAUSE_PER_MEMBER);
        own->cpu = cpu_seconds() - before;
    }
    shared->finished++;
    wait_until_closed(may_exit);
    exit(0);
}

static void wait_for_all(atomic_int *arrived, double deadline) {
    while (*arrived < count && now() < deadline) sleep_for(0.02);
}

/* Waits until all members have ended, and says how many were killed. */
static int reap_members(void) {
    int killed = 0;
    for (Member *member = shared->members; member < shared->members + count && member->pid; member++) {
        int status;
        TRY(waitpid(member->pid, &status, 0) < 0);
        member->has_exited = !WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL;
        TRY(member->has_exited ? status : 0);
        if (member->waiting_since) member->longest_wait = larger(member->longest_wait, end - member->waiting_since);
        killed += !member->has_exited;
    }
    return killed;
}

static void answer(int joined, double joining, int killed) {
    long launches = 0, progressing = 0;
    double cpu = 0, longest_wait = 0;
    const char *separator = "";
    printf("{\"commands\": {");
    for (Member *member = shared->members; member < shared->members + count; member++) {
        launches += member->launches;
        progressing += member->launches > 0;
        cpu += member->cpu;
        longest_wait = larger(longest_wait, member->longest_wait);
        if (!member->has_exited) continue;
        printf("%s\"%d\": %ld", separator, member->pid, 1 + member->launches);
        separator = ", ";
    }
    printf("}, \"joined\": %d, \"joining\": %g, \"killed\": %d, ", joined, joining, killed);
    printf("\"launches\": %ld, \"progressing\": %ld, ", launches, progressing);
    printf("\"cpu\": %g, \"longest_wait\": %g}\n", cpu / larger(launches, 1), longest_wait);
}

int main(int argc, char **argv) {
    TRY(argc != 5);
    count = atoi(argv[1]);
    const double began = now(), duration = atof(argv[3]), limit = atof(argv[4]);
    const double end_of_joining = began + limit * 2 / 3;
    end = began + limit;
    const size_t size = sizeof *shared + count * sizeof(Member);
    shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    TRY(shared == MAP_FAILED);
    TRY(pipe(may_start) || pipe(may_exit));
    for (int index = 0; index < count && now() < end_of_joining; index++) {
        const pid_t pid = fork();
        TRY(pid < 0);
        if (!pid) be_member(index, atoi(argv[2]), duration);
        shared->members[index].pid = pid;
    }
    wait_for_all(&shared->joined, end_of_joining);
    const int joined = shared->joined;
    const double joining = now() - began;
    /* The members first need time to wake. */
    shared->start = now() + 0.1;
    close(may_start[1]);
    wait_for_all(&shared->finished, end);
    close(may_exit[1]);
    answer(joined, joining, reap_members());
}
