// What scenarios need of a device. cuda.c, opencl.c and custom.c each provide it.
#pragma once
#include "check.h"

// Memory that both the host and the device see.
struct words {
    atomic_uint hash, finished, flag, seen;
};

struct queue {
    void *native;
    HwQueueHandle hwq;
    XQueueHandle xq;
    struct words *words;
    // Of submitted commands: how many were launched and finalized, and the most that were in flight.
    atomic_uint launched, finalized, most_in_flight;
    // What `words->hash` is once all steps so far have run in order, if none of them took time.
    unsigned hash, steps;
    atomic_bool keeps_busy;
};

static void open_device(void);
// Sets `native` and `words`.
static void open_queue(struct queue *queue);
static void close_queue(struct queue *queue);
static XResult make_hw_queue(struct queue *queue, HwQueueHandle *hwq);
// Launches work that takes `micros`, mixes `salt` into `hash`, and counts up `finished`.
static void launch_step(struct queue *queue, unsigned salt, unsigned micros);
// Launches work that runs until `flag` is set, and then sets `seen`.
static void launch_blocker(struct queue *queue);
// The driver's own wait.
static void wait_natively(struct queue *queue);

static inline unsigned mixed(unsigned hash, unsigned salt) {
    return hash * 1664525 + salt;
}

// The same work, for devices that are threads of the host.
struct job {
    struct words *words;
    unsigned salt, micros;
    bool blocks;
};

static inline void run_job(void *data) {
    struct job *job = data;
    if (job->blocks) {
        UNTIL(job->words->flag);
        job->words->seen = 1;
        return;
    }
    if (job->micros)
        usleep(job->micros);
    job->words->hash = mixed(job->words->hash, job->salt);
    job->words->finished++;
}
