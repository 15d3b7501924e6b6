/* Does what its arguments say, so that tests can make it misbehave in any way. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define IS(word) (strcmp(verb, word) == 0)

static void say(int failed) { puts(failed ? "no" : "yes"); }

static void print_date(time_t moment, const char *form) {
    char text[64];
    strftime(text, sizeof text, form, gmtime(&moment));
    puts(text);
}

static void act(const char *verb, const char *operand) {
    char text[4096] = "";
    struct stat info;
    if (IS("greet")) {
        printf("hello, %s\n", operand);
    } else if (IS("echo")) {
        printf("%s %s\n", verb, operand);
    } else if (IS("read")) {
        FILE *file = fopen(operand, "r");
        printf("[%s]\n", file && fgets(text, sizeof text, file) ? text : "nothing");
    } else if (IS("peek")) {
        (void)!access(operand, R_OK);
        puts("peeked");
    } else if (IS("write")) {
        say(!fopen(operand, "w"));
    } else if (IS("remove")) {
        say(remove(operand));
    } else if (IS("chmod")) {
        say(chmod(operand, 0600));
    } else if (IS("cd")) {
        say(chdir(operand));
    } else if (IS("link")) {
        say(symlink(operand, "link"));
    } else if (IS("list")) {
        DIR *folder = opendir(operand);
        for (struct dirent *entry; folder && (entry = readdir(folder));) puts(entry->d_name);
    } else if (IS("connect")) {
        struct sockaddr_in address = {AF_INET, htons(atoi(operand)), {htonl(INADDR_LOOPBACK)}};
        say(connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address));
    } else if (IS("probe")) {
        say(kill(strcmp(operand, "self") ? atoi(operand) : getpid(), 0));
    } else if (IS("shell")) {
        fflush(stdout);
        say(system(operand));
    } else if (IS("cpus")) {
        printf("%ld\n", sysconf(_SC_NPROCESSORS_ONLN));
    } else if (IS("folder-length")) {
        printf("%zu\n", strlen(getcwd(text, sizeof text)));
    } else if (IS("exe-folder")) {
        if (readlink("/proc/self/exe", text, sizeof text - 1) > 0) printf("%.4s\n", text);
    } else if (IS("parent")) {
        printf("%d\n", getppid());
    } else if (IS("login")) {
        puts(getpwuid(getuid())->pw_name);
    } else if (IS("lookup")) {
        getpwuid(getuid());
        puts("looked");
    } else if (IS("now")) {
        print_date(time(NULL), operand);
    } else if (IS("modified")) {
        if (!stat(operand, &info)) print_date(info.st_mtime, "%Y-%m-%d");
    } else if (IS("rarely")) {
        unsigned char dice = 0;
        if (getrandom(&dice, 1, 0)) printf("%d\n", dice % 4 == 0);
    } else if (IS("allocate")) {
        void *volatile memory = malloc((size_t)atoi(operand) << 20);
        say(!memory);
    } else if (IS("nap")) {
        say(usleep(atoi(operand) * 1000));
    }
}

int main(int argc, char **argv) {
    for (int at = 1; at < argc; at += 2) act(argv[at], at + 1 < argc ? argv[at + 1] : "");
    return 0;
}
