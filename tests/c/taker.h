// What the clients share that only take and give back memory. Each answers a line of stdin with one line:
//
//   take KIND BYTES             the number of a new slot, or "error" and the API's status
//   give SLOT                   frees what is in it
//   race KIND BYTES THREADS     the threads take until each is refused; says how many blocks they have
//
// The client defines `start`, `take` and `give`, and has its own requests in `answer`.
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IS(text, wanted) (!strcmp(text, wanted))

enum { MIB = 1 << 20, MOST_THREADS = 16 };

static struct slot {
    char kind[24];
    size_t bytes;
    void *made;
} slots[1 << 17];
static atomic_int slot_count;
static pthread_barrier_t together;

static void start(char **arguments);
// Sets `made`, and returns the API's status.
static long take(struct slot *slot);
static void give(struct slot *slot);
// False if there is no such request. It prints nothing or a line without its end.
static bool answer(const char *verb, const char *word, long number);

static void keep(struct slot slot) {
    int number = slot_count++;
    slots[number] = slot;
    printf("%d", number);
}

static void *race(void *wanted) {
    pthread_barrier_wait(&together);
    // What is given back at once is in the others' way for a moment.
    for (int round = 0;; round++) {
        struct slot slot = *(struct slot *)wanted;
        if (take(&slot))
            return NULL;
        if (round % 3)
            give(&slot);
        else
            slots[slot_count++] = slot;
    }
}

static void start_race(struct slot *wanted, int count) {
    pthread_t threads[MOST_THREADS];
    int before = slot_count;
    pthread_barrier_init(&together, NULL, count);
    for (int index = 0; index < count; index++)
        pthread_create(&threads[index], NULL, race, wanted);
    for (int index = 0; index < count; index++)
        pthread_join(threads[index], NULL);
    printf("%d", slot_count - before);
}

int main(int count, char **arguments) {
    (void)count;
    setlinebuf(stdout);
    start(arguments + 1);
    for (char line[128], verb[24]; fgets(line, sizeof line, stdin); puts("")) {
        struct slot slot = {0};
        long status, number = 0;
        sscanf(line, "%23s %23s %zu %ld", verb, slot.kind, &slot.bytes, &number);
        if (IS(verb, "take") && (status = take(&slot)))
            printf("error %ld", status);
        else if (IS(verb, "take"))
            keep(slot);
        else if (IS(verb, "give"))
            give(&slots[atoi(slot.kind)]);
        else if (IS(verb, "race"))
            start_race(&slot, number);
        else if (!answer(verb, slot.kind, slot.bytes))
            return fprintf(stderr, "there is no request %s\n", verb) > 0;
    }
}
