/* Prints the number of lines of a file, at the start and whenever it has been written. "-" is stdin. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

static int changes;

static void stop(int number) {
    dprintf(1, "%d changes\n", changes);
    _exit(number == SIGINT ? 0 : 3);
}

static void count(const char *name) {
    FILE *file = fopen(name, "r");
    int lines = 0;
    for (int byte; file && (byte = getc(file)) != EOF;) lines += byte == '\n';
    dprintf(1, file ? "%s has %d lines\n" : "%s has gone\n", name, lines);
    if (file) fclose(file);
}

int main(int argc, char **argv) {
    char buffer[4096] __attribute__((aligned(8)));
    struct stat info;
    signal(SIGINT, stop);
    signal(SIGTERM, stop);
    if (argc == 2 && !strcmp(argv[1], "-")) {
        while (fgets(buffer, sizeof buffer, stdin)) dprintf(1, "line %d: %s", ++changes, buffer);
        return 0;
    }
    if (argc != 2 || stat(argv[1], &info)) return puts("usage: watch FILE"), 2;
    dprintf(1, "changed at %ld, with %d names\n", (long)info.st_mtime, (int)info.st_nlink);
    int events = inotify_init();
    inotify_add_watch(events, ".", IN_CLOSE_WRITE | IN_MOVED_TO | IN_DELETE);
    count(argv[1]);
    if (S_ISFIFO(info.st_mode)) return 0;
    for (long size; (size = read(events, buffer, sizeof buffer)) > 0;) {
        for (char *at = buffer; at < buffer + size; at += sizeof(struct inotify_event) + ((struct inotify_event *)at)->len) {
            if (strcmp(((struct inotify_event *)at)->name, argv[1])) continue;
            changes++;
            count(argv[1]);
        }
    }
}
