// A stand-in for libnvidia-ml.so.1, with the functions that list processes. The file named by STANDIN_NVML says what
// it answers, and is read again whenever the cards are counted. Its lines:
//
//     card UUID            the next card
//     instance UUID        a MIG instance of that card
//     compute PID BYTES    a process on the last of those; -1 bytes are "not available"
//     graphics PID BYTES
//     hang, crash, refuse  what happens instead of any answer
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NO_PERMISSION = 4, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9 };
enum { MOST_LINES = 64 };

// The layout of nvmlProcessInfo_t.
struct process {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
};

// A device's handle is the number of its line, from 1.
static struct line {
    char kind[16], first[64], second[32];
} lines[MOST_LINES + 2];

static int is(uintptr_t line, const char *kind) { return strcmp(lines[line].kind, kind) == 0; }

static int load(void) {
    FILE *file = fopen(getenv("STANDIN_NVML"), "r");
    char text[128];
    int status = SUCCESS;
    memset(lines, 0, sizeof lines);
    for (int at = 1; at <= MOST_LINES && fgets(text, sizeof text, file); at++) {
        sscanf(text, "%15s %63s %31s", lines[at].kind, lines[at].first, lines[at].second);
        while (is(at, "hang")) pause();
        if (is(at, "crash")) _exit(1);
        if (is(at, "refuse")) status = DRIVER_NOT_LOADED;
    }
    fclose(file);
    return status;
}

int nvmlInit_v2(void) {
    puts("A library may print lines of its own.");
    fflush(stdout);
    return load();
}

int nvmlShutdown(void) { return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    int status = load();
    *count = 0;
    for (int at = 1; at <= MOST_LINES; at++) *count += is(at, "card");
    return status;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *card) {
    for (*card = 1; *card <= MOST_LINES; ++*card)
        if (is(*card, "card") && index-- == 0) return SUCCESS;
    return NOT_FOUND;
}

int nvmlDeviceGetUUID(uintptr_t device, char *uuid, unsigned length) {
    snprintf(uuid, length, "%s", lines[device].first);
    return SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(uintptr_t card, unsigned *count) {
    *count = is(card + 1, "instance") ? 7 : 0;
    return SUCCESS;
}

// Only the odd indices have an instance.
int nvmlDeviceGetMigDeviceHandleByIndex(uintptr_t card, unsigned index, uintptr_t *instance) {
    unsigned next = 1;
    for (*instance = card + 1; *instance <= MOST_LINES && !is(*instance, "card"); ++*instance) {
        if (!is(*instance, "instance")) continue;
        if (next == index) return SUCCESS;
        next += 2;
    }
    return NOT_FOUND;
}

static int list(uintptr_t device, const char *kind, unsigned *count, struct process *processes) {
    unsigned room = *count;
    if (is(device, "card") && is(device + 1, "instance")) return NO_PERMISSION;
    *count = 0;
    for (uintptr_t at = device + 1; is(at, "compute") || is(at, "graphics"); at++) {
        if (!is(at, kind)) continue;
        if (*count < room)
            processes[*count] = (struct process){atoi(lines[at].first), atoll(lines[at].second), ~0u, ~0u};
        ++*count;
    }
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(uintptr_t device, unsigned *count, struct process *processes) {
    return list(device, "compute", count, processes);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(uintptr_t device, unsigned *count, struct process *processes) {
    return list(device, "graphics", count, processes);
}
