/* Its results hold dates, times, durations, a process id, a temporary name, and lines in a random order. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static const char *now(const char *form) {
    static char text[64];
    time_t seconds = time(NULL);
    strftime(text, sizeof text, form, gmtime(&seconds));
    return text;
}

static long milliseconds(void) {
    struct timespec moment;
    clock_gettime(CLOCK_MONOTONIC, &moment);
    return moment.tv_sec * 1000 + moment.tv_nsec / 1000000;
}

int main(int argc, char **argv) {
    const char *verb = argc > 1 ? argv[1] : "";
    unsigned random;
    getrandom(&random, sizeof random, 0);
    if (!strcmp(verb, "note") && argc > 2) {
        FILE *file = fopen(now("diary-%Y-%m-%d.txt"), "a");
        fprintf(file, "%s %s\n", now("%H:%M:%S"), argv[2]);
        printf("%s: noted %s, in the diary that began on 2019-05-06\n", now("%a %b %e %H:%M:%S %Y"), argv[2]);
    } else if (!strcmp(verb, "count")) {
        long start = milliseconds();
        printf("process %d has counted %d words", getpid(), argc - 2);
        printf(" in %ld ms\n", milliseconds() - start);
    } else if (!strcmp(verb, "draft")) {
        char name[] = "draft.XXXXXX";
        dprintf(mkstemp(name), "an empty draft\n");
        printf("the new draft is %s\n", name);
    } else if (!strcmp(verb, "shuffle")) {
        for (int at = 0; at < argc - 2; at++) printf("word: %s\n", argv[2 + (at + random % 97) % (argc - 2)]);
    } else if (!strcmp(verb, "today")) {
        puts(now("%Y-%m-%d"));
    } else {
        printf("the lucky number of today is %u\n", random % 1000000);
    }
    return 0;
}
