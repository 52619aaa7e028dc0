/* What the programs of the `scale-*` and allocation cases share. Each takes numbers as arguments, and answers in
 * lines of JSON. */
#pragma once
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Ends the program unless `status` is zero. */
#define TRY(status) try_at(status, #status, __FILE__, __LINE__)

static inline void try_at(long status, const char *text, const char *file, int line) {
    if (status) {
        fprintf(stderr, "%s:%d: %s gave %ld\n", file, line, text, status);
        exit(1);
    }
}

static inline double seconds(clockid_t clock) {
    struct timespec time;
    TRY(clock_gettime(clock, &time));
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static inline double now(void) { return seconds(CLOCK_MONOTONIC); }

/* That of all threads, the library's and the driver's among them. */
static inline double cpu_seconds(void) { return seconds(CLOCK_PROCESS_CPUTIME_ID); }

/* The last answer: the CPU time of each measured command, and how many commands this process gave in all. */
static inline void answer_cost(double cpu, long measured, long given) {
    printf("{\"cpu\": %.6g, \"commands\": {\"%d\": %ld}}\n", cpu / measured, getpid(), given);
}
