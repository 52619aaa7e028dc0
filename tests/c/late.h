// Works in the last moments of a thread and of the process. The includer defines the two functions below.
#include <pthread.h>
#include <stdlib.h>

static void first_work(void);
static void late_work(void *when);

static int works_at_unload;

static void at_exit(void) {
    late_work("atexit");
}

__attribute__((destructor)) static void at_unload(void) {
    if (works_at_unload)
        late_work("static destructor");
}

static void *short_thread(void *unused) {
    pthread_key_t key;
    late_work("thread");
    pthread_key_create(&key, late_work);
    pthread_setspecific(key, "thread-local destructor");
    return unused;
}

// One handler is older than the first command and one younger, so they run on both sides of the library's.
static void work_in_destructors(void) {
    pthread_t thread;
    atexit(at_exit);
    first_work();
    pthread_create(&thread, NULL, short_thread, NULL);
    pthread_join(thread, NULL);
    atexit(at_exit);
    works_at_unload = 1;
}
