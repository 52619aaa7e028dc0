// launcher PROGRAM...: starts the program anew for each line on stdin, with the variable that the line gives if any, and
// says its pid. It uses no device. It answers SIGTERM with `told`, and passes nothing on. Its workers end when it does.
//
// A line that is a number sets the job's cap through the C API instead, and is answered with the result.
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void on_signal(int number) {
    if (number != SIGTERM || write(1, "told\n", 5) != 5)
        abort();
}

int main(int argc, char **argv) {
    int alive[2];
    if (argc < 2 || pipe(alive))
        return 1;
    signal(SIGTERM, on_signal);
    signal(SIGCHLD, SIG_IGN);
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = 0;
        if (atoi(line)) {
            printf("%d\n", ((int (*)(int))dlsym(dlopen(NULL, RTLD_NOW), "XSetJobCap"))(atoi(line)));
            fflush(stdout);
            continue;
        }
        pid_t worker = fork();
        if (worker == 0) {
            dup2(alive[0], 0);
            close(alive[1]);
            dup2(open("/dev/null", O_WRONLY), 1);
            if (*line)
                putenv(line);
            execv(argv[1], argv + 1);
            abort();
        }
        printf("%d\n", worker);
        fflush(stdout);
    }
    return 0;
}
