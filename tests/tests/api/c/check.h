// How scenarios are declared, and how they check things.
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xsched/xsched.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define FAIL(...)                                                                                            \
    (fprintf(stderr, "%s:%d: ", __FILE__, __LINE__), fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _exit(1))
#define REQUIRE(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define COMPARE(left, relation, right)                                                                       \
    do {                                                                                                     \
        long long left_ = (left), right_ = (right);                                                          \
        if (!(left_ relation right_))                                                                        \
            FAIL("%s %s %s is false, with %lld and %lld", #left, #relation, #right, left_, right_);          \
    } while (0)
// Also checks that there is a message if, and only if, the call failed.
#define GIVES(wanted, call)                                                                                  \
    do {                                                                                                     \
        XResult got_ = (call);                                                                               \
        if (got_ != (wanted) || (got_ == kXSchedSuccess) != !*XGetLastError())                               \
            FAIL("%s gave %d \"%s\", not %s", #call, got_, XGetLastError(), #wanted);                        \
    } while (0)
#define OK(call) GIVES(kXSchedSuccess, call)
#define INVALID(call) GIVES(kXSchedErrorInvalidValue, call)
#define NOT_FOUND(call) GIVES(kXSchedErrorNotFound, call)
#define UNTIL(condition)                                                                                     \
    for (int tries_ = 0; !(condition); usleep(1000))                                                         \
        if (++tries_ > 12000)                                                                                \
    FAIL("timed out waiting until %s", #condition)

static struct {
    const char *name;
    void (*run)(void);
} scenarios[128];
static size_t scenario_count;

#define SCENARIO(function)                                                                                   \
    static void function(void);                                                                              \
    __attribute__((constructor)) static void list_##function(void) {                                         \
        REQUIRE(scenario_count < COUNT(scenarios));                                                          \
        scenarios[scenario_count].name = #function;                                                          \
        scenarios[scenario_count++].run = function;                                                          \
    }                                                                                                        \
    static void function(void)

// The numbers after the scenario's name on the command line; 0 where there are none.
static int given[4];

// Gives work that should stand still the time to show that it does not.
static inline void let_work_escape(void) {
    usleep(40000);
}

// Lets the test look at this process: says `name`, and waits for a line or the end of the input.
static inline void checkpoint(const char *name) {
    puts(name);
    for (int c = 0; c != '\n' && c != EOF;)
        c = getchar();
}

static inline pthread_t start_thread(void *(*body)(void *), void *data) {
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, body, data));
    return thread;
}

static inline void on_four_threads(void *(*body)(void *), void *data) {
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(body, data);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}
