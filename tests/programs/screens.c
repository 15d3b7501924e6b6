/* Shows screens that vary in different ways, and asks questions. The first argument chooses which. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#ifndef COLOUR
#define COLOUR 32
#endif

static void scatter(int colour) {
    unsigned char random[40];
    getrandom(random, sizeof random, 0);
    printf("\033[H\033[2J\033[%dm", colour);
    for (int i = 0; i < 40; i += 2)
        printf("\033[%d;%dH%c", 2 + random[i] % 20, 1 + random[i + 1] % 70, 'a' + random[i] % 26);
    fflush(stdout);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    char line[100];
    time_t now = time(NULL);
    if (!strcmp(mode, "rain"))
        for (;; usleep(20000))
            scatter(COLOUR);
    if (!strcmp(mode, "noise"))
        scatter(0);
    if (!strcmp(mode, "clock"))
        printf("\033[%dmThe departures of the day, as of %s\033[mand a second line\n", COLOUR, ctime(&now));
    if (!strcmp(mode, "folder"))
        printf("in [%s]\n", getcwd(line, sizeof line));
    if (!strcmp(mode, "codes"))
        return !printf("\033[?1049hfull\033[?1049l");
    if (!strcmp(mode, "shell"))
        return system("echo going up; cd ../..; read answer; echo *");
    while (!strcmp(mode, "ask") && printf("name? ") && !fflush(stdout) && fgets(line, sizeof line, stdin))
        printf("hello, %s", line);
    fflush(stdout);
    return strcmp(mode, "ask") && getchar() == 'x';
}
