// Schedules a device that xsched knows nothing about: a printer. An urgent job overtakes a long one, and the
// rest of that one is then cancelled.
//
//     cc custom_device.c -o custom_device $(pkg-config --cflags --libs xsched)
//     ./custom_device
//
// Other processes that name the device "printer" are scheduled with this one, and `xsched ps` lists them.
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xsched/xsched.h>

#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        if ((call) != kXSchedSuccess) {                                                                      \
            fprintf(stderr, "%s: %s\n", #call, XGetLastError());                                             \
            exit(1);                                                                                         \
        }                                                                                                    \
    } while (0)

struct job {
    HwQueueHandle hwq;
    XQueueHandle xq;
};

// The device's whole driver. It returns when the page is out, so the queue needs no SynchronizeCallback.
static XResult print_page(HwQueueHandle hwq, void *text) {
    (void)hwq;
    usleep(20000);
    return puts(text) < 0 ? kXSchedErrorHardware : kXSchedSuccess;
}

static struct job open_job(Priority priority) {
    struct job job;
    CHECK(HwQueueCreateCustom(&job.hwq, "printer", NULL, NULL));
    // Level 1 would ignore kQueueResumeFlagDropCommands.
    CHECK(XQueueCreate(&job.xq, job.hwq, kPreemptLevelDeactivate, kQueueCreateFlagNone));
    CHECK(XHintPriority(job.xq, priority));
    return job;
}

// The finalizer frees the text, whether the page is printed or dropped.
static HwCommandHandle submit_page(struct job job, const char *title, int number) {
    enum { SIZE = 64 };
    char *text = malloc(SIZE);
    if (!text)
        abort();
    snprintf(text, SIZE, "%s, page %d", title, number);
    HwCommandHandle command;
    CHECK(HwCommandCreateCallbackEx(&command, print_page, free, text));
    CHECK(XQueueSubmit(job.xq, command));
    return command;
}

static void close_job(struct job job) {
    CHECK(XQueueDestroy(job.xq));
    CHECK(HwQueueDestroy(job.hwq));
}

int main(void) {
    struct job book = open_job(0), letter = open_job(10);
    HwCommandHandle first_page = submit_page(book, "book", 1);
    for (int page = 2; page <= 1000; page++)
        submit_page(book, "book", page);
    CHECK(XQueueWait(book.xq, first_page));

    for (int page = 1; page <= 10; page++)
        submit_page(letter, "letter", page);
    CHECK(XQueueWaitAll(letter.xq));

    CHECK(XQueueSuspend(book.xq, kQueueSuspendFlagSyncHwQueue));
    CHECK(XQueueResume(book.xq, kQueueResumeFlagDropCommands));
    close_job(letter);
    close_job(book);
    puts("the rest of the book is cancelled");
}
