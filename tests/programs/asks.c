/* Asks the kernel one thing, named by its first argument. With a second argument, it does not use the answer. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifndef STATIC
#include <pwd.h>
#endif

#define ASKED(word) if (strcmp(question, word) == 0)

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static struct timespec soon(clockid_t clock) {
    long deadline = now(clock) + 2;
    return (struct timespec){deadline / 1000, deadline % 1000 * 1000000};
}

static long ask(const char *question) {
    struct stat file;
    struct sysinfo machine;
    struct rlimit limit;
    ASKED("week") return time(NULL) / (7 * 86400);
    ASKED("new-file") return close(creat("new", 0644)), stat("new", &file), file.st_mtime / 86400;
    ASKED("open-file") return fstat(creat("new", 0644), &file), file.st_mtime / 86400;
    ASKED("changed") return stat(".", &file), file.st_ctime / 86400;
    ASKED("fixture") return stat(".", &file), file.st_mtime;
    ASKED("age") return fstat(creat("new", 0644), &file), labs(time(NULL) - file.st_mtime) < 60;
    ASKED("uptime") return sysinfo(&machine), machine.uptime / 86400;
    ASKED("boot-clock") return now(CLOCK_BOOTTIME) / 86400000;
    ASKED("busy") return sysinfo(&machine), machine.loads[2] >> 16 > 90;
    ASKED("memory") return sysconf(_SC_PHYS_PAGES);
    ASKED("enough-memory") return sysconf(_SC_PHYS_PAGES) > 200000;
    ASKED("data-limit") return getrlimit(RLIMIT_DATA, &limit), limit.rlim_cur;
    ASKED("open-limit") return sysconf(_SC_OPEN_MAX);
    ASKED("raise-limit") return getrlimit(RLIMIT_DATA, &limit), setrlimit(RLIMIT_DATA, &limit);
    ASKED("wide-pid") return getpid() > 99999;
    ASKED("signal-self") return signal(SIGUSR1, SIG_IGN), raise(SIGUSR1) + kill(getpid(), SIGUSR1);
    ASKED("orphan") return getppid() == 1;
    ASKED("cpu-time") return clock() / CLOCKS_PER_SEC;
    ASKED("progress") return clock() > CLOCKS_PER_SEC / 2 && puts("still working") < 0;
    ASKED("close-tmp") return chmod("/tmp", 0);
    ASKED("root-writes") return geteuid() == 0 && creat("/tmp/asks.log", 0644) == -2;
    ASKED("kill-parent") return kill(getppid(), SIGKILL);
    ASKED("locale") return strlen(getenv("LC_ALL"));
#ifndef STATIC
    ASKED("shell") return strlen(getpwuid(getuid())->pw_shell);
    ASKED("account") return getpwnam("daemon") != NULL;
#endif
    ASKED("elapsed") {
        long start = now(CLOCK_MONOTONIC);
        return (now(CLOCK_MONOTONIC) - start) / 1000;
    }
    ASKED("deadline") {
        pthread_cond_t never = PTHREAD_COND_INITIALIZER;
        pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        struct timespec deadline = soon(CLOCK_MONOTONIC);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
        deadline = soon(CLOCK_REALTIME);
        return pthread_mutex_lock(&lock), pthread_cond_timedwait(&never, &lock, &deadline);
    }
    ASKED("kernel") {
        struct utsname names;
        return uname(&names), atoi(names.release);
    }
    ASKED("disk") {
        struct statvfs disk;
        return statvfs(".", &disk), disk.f_blocks;
    }
    ASKED("listing") {
        close(creat("a", 0644));
        close(creat("b", 0644));
        DIR *folder = opendir(".");
        for (struct dirent *entry; (entry = readdir(folder));)
            if (entry->d_name[0] != '.') return entry->d_name[0];
    }
    ASKED("boot-time") {
        char line[4096];
        long time = 0;
        for (FILE *figures = fopen("/proc/stat", "r"); figures && fgets(line, sizeof line, figures);)
            sscanf(line, "btime %ld", &time);
        return time / 86400;
    }
    ASKED("pin") {
        cpu_set_t last;
        sched_getaffinity(0, sizeof last, &last);
        int shown = CPU_COUNT(&last), online = sysconf(_SC_NPROCESSORS_ONLN);
        CPU_ZERO(&last);
        CPU_SET((shown > online ? shown : online) - 1, &last);
        return sched_setaffinity(0, sizeof last, &last);
    }
    ASKED("fork") {
        if (fork() == 0) exit(0);
        wait(NULL);
        dprintf(1, "the parent went on\n");
        _exit(0);
    }
    ASKED("unset") {
        volatile char *fresh = malloc(4096);
        while (fresh[2000]) pause();
        return 0;
    }
    exit(2);
}

int main(int argc, char **argv) {
    long answer = argc > 1 ? ask(argv[1]) : 0;
    printf("answer: %ld.\n", argc > 2 ? 0 : answer);
    return 0;
}
