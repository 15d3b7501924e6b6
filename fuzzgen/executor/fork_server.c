/* A fork server. It is preloaded into an instrumented program, and runs in place of its main function.
 *
 * For each request it forks, and the child calls the real main function with that request's arguments, variables and
 * streams. The program's counters are mapped to files already, so the server reads and resets them in shared memory.
 * fuzzgen/sandbox/fork_server.py is the other end, and has the same structures.
 *
 * Where it can, it lets the child run in its own memory, which memory_snapshot.c then puts back.
 *
 * It keeps nothing in the heap and never calls stdio, as each child inherits their state.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "memory_snapshot.c"

#define MAX_REGIONS 256
#define MAX_REQUEST (32 << 20)
#define MAX_WORDS 65536
#define MAX_OUTPUT (1 << 20)
#define BLOCK 8 /* counters that are tested for zero together */
/* Most runs end within this time. Until then their output waits in the pipes, which saves a wake-up for each write. */
#define QUIET_MILLISECONDS 2

typedef int (*Main)(int, char **, char **);
enum fault { NONE, HANG, FLOOD, LINGERS };
enum { IN, OUT, ERR, CHILD };

/* Followed by `size` bytes: the working folder, the arguments and the variables, each ending in NUL, and then stdin. */
struct request {
    uint32_t size, arguments, variables, stdin_size, milliseconds, max_output;
    uint32_t terminals; /* a bit for each standard stream that is one */
};

/* Followed by stdout, stderr, the numbers of the counters that are not zero, and their counts. */
struct reply {
    int32_t status;
    uint32_t fault, sizes[2], counters;
};

/* A run of counters in a file. The message is followed by the file's path. */
struct region {
    uint32_t first, count, offset, path_size;
};

struct counts {
    uint32_t length, *numbers;
    int64_t *values;
};

static Main real_main;
static int channel, shares_memory;
static struct region regions[MAX_REGIONS];
static int64_t *counters[MAX_REGIONS];
static uint32_t region_count;

static void require(int condition) {
    if (!condition)
        _exit(1);
}

/* Pages that are never touched cost nothing. A fork does not copy memory that is not `inherited`. */
static void *allocate(size_t size, int inherited) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(memory != MAP_FAILED);
    madvise(memory, size, MADV_NOHUGEPAGE);
    if (!inherited)
        madvise(memory, size, MADV_DONTFORK);
    return memory;
}

static void receive(void *buffer, size_t size) {
    for (ssize_t done; size; buffer = (char *)buffer + done, size -= done)
        require((done = read(channel, buffer, size)) > 0);
}

static void send_parts(struct iovec *parts, int count) {
    while (count) {
        ssize_t done = writev(channel, parts, count);
        require(done >= 0);
        for (; count && (size_t)done >= parts->iov_len; parts++, count--)
            done -= parts->iov_len;
        if (count) {
            parts->iov_base = (char *)parts->iov_base + done;
            parts->iov_len -= done;
        }
    }
}

/* Returns the number of counters in all regions. */
static size_t map_regions(void) {
    size_t total = 0;
    receive(&region_count, sizeof region_count);
    require(region_count <= MAX_REGIONS);
    for (uint32_t at = 0; at < region_count; at++) {
        struct region *region = regions + at;
        char path[4096] = "";
        receive(region, sizeof *region);
        require(region->path_size < sizeof path);
        receive(path, region->path_size);
        size_t size = region->offset + region->count * sizeof(int64_t);
        int file = open(path, O_RDWR);
        char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        require(memory != MAP_FAILED);
        madvise(memory, size, MADV_DONTFORK);
        close(file);
        counters[at] = (int64_t *)(memory + region->offset);
        total += region->count;
    }
    return total;
}

static struct counts allocate_counts(size_t total) {
    return (struct counts){0, allocate((total + 1) * sizeof(uint32_t), 0), allocate((total + 1) * sizeof(int64_t), 0)};
}

/* Lists the counters that are not zero, and resets them. */
static void take_counts(struct counts *taken) {
    taken->length = 0;
    for (uint32_t at = 0; at < region_count; at++) {
        int64_t *values = counters[at];
        uint32_t count = regions[at].count;
        for (uint32_t start = 0; start < count; start += BLOCK) {
            int64_t any = start + BLOCK > count;
            for (int index = 0; index < BLOCK && start + BLOCK <= count; index++)
                any |= values[start + index];
            for (uint32_t index = start; any && index < start + BLOCK && index < count; index++) {
                if (!values[index])
                    continue;
                taken->numbers[taken->length] = regions[at].first + index;
                taken->values[taken->length++] = values[index];
                values[index] = 0;
            }
        }
    }
}

/* Puts back what the constructors counted, as a program that is started anew runs them each time. */
static void restore_counts(const struct counts *initial) {
    for (uint32_t index = 0, at = 0; index < initial->length; index++) {
        while (initial->numbers[index] >= regions[at].first + regions[at].count)
            at++;
        counters[at][initial->numbers[index] - regions[at].first] = initial->values[index];
    }
}

static int64_t now(void) {
    struct timespec moment;
    clock_gettime(CLOCK_MONOTONIC, &moment);
    return moment.tv_sec * 1000 + moment.tv_nsec / 1000000;
}

/* Opens our end of a standard stream and the child's. A terminal is like the harness's: it changes no output. */
static void open_stream(int number, int is_terminal, int *ours, int *theirs) {
    if (is_terminal) {
        struct termios settings;
        *ours = open("/dev/ptmx", O_RDWR | O_NOCTTY);
        require(!unlockpt(*ours) && (*theirs = ioctl(*ours, TIOCGPTPEER, O_RDWR | O_NOCTTY)) >= 0);
        ioctl(*theirs, TIOCSWINSZ, &(struct winsize){24, 80});
        tcgetattr(*theirs, &settings);
        settings.c_oflag &= ~OPOST;
        settings.c_lflag &= ~(ECHO | ISIG);
        tcsetattr(*theirs, TCSANOW, &settings);
    } else {
        int ends[2];
        require(!pipe(ends));
        *ours = ends[number == STDIN_FILENO];
        *theirs = ends[number != STDIN_FILENO];
    }
    fcntl(*ours, F_SETFL, O_NONBLOCK);
}

static void stop_watching(struct pollfd *watched) {
    close(watched->fd);
    watched->fd = -1;
}

static void feed(struct pollfd *watched, struct iovec *input) {
    ssize_t done = input->iov_len ? write(watched->fd, input->iov_base, input->iov_len) : 0;
    if (done > 0) {
        input->iov_base = (char *)input->iov_base + done;
        input->iov_len -= done;
    }
    if (!input->iov_len || (done < 0 && errno != EAGAIN))
        stop_watching(watched);
}

/* Reads all that is ready, and returns whether the stream has passed its limit. */
static int collect(struct pollfd *watched, char *output, uint32_t *size, uint32_t limit) {
    ssize_t done = -1;
    while (watched->fd >= 0 && *size <= limit && (done = read(watched->fd, output + *size, limit + 1 - *size)) > 0)
        *size += done;
    if (watched->fd >= 0 && *size <= limit && (!done || errno != EAGAIN))
        stop_watching(watched);
    return *size > limit;
}

/* Feeds the child and reads its output, until it has ended or has passed a limit. Then kills its process group. */
static struct reply attend(pid_t child, struct pollfd *watched, struct iovec input, char **outputs,
                           uint32_t max_output, int64_t deadline) {
    struct reply reply = {0};
    int status = 0, has_ended = 0;
    if (watched[IN].fd < 0)
        poll(watched + CHILD, 1, QUIET_MILLISECONDS);
    for (;;) {
        struct signalfd_siginfo signal;
        if (read(watched[CHILD].fd, &signal, sizeof signal) > 0)
            has_ended = waitpid(child, &status, WNOHANG) == child;
        if (watched[IN].fd >= 0)
            feed(watched + IN, &input);
        for (int stream = OUT; stream <= ERR; stream++)
            if (collect(watched + stream, outputs[stream], reply.sizes + stream - OUT, max_output))
                reply.fault = FLOOD;
        int64_t left = deadline - now();
        if ((!has_ended || status == SIGKILL) && !reply.fault && left <= 0)
            reply.fault = HANG;
        if (has_ended || reply.fault)
            break;
        poll(watched, CHILD + 1, left);
    }
    int has_group = !kill(-child, SIGKILL);
    if (!has_ended) {
        kill(child, SIGKILL);
        waitpid(child, &status, 0);
    }
    while (has_group && waitpid(-child, NULL, 0) > 0)
        continue;
    if ((has_group && !reply.fault) || waitpid(-1, NULL, WNOHANG) >= 0)
        reply.fault = LINGERS;
    reply.status = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
    return reply;
}

/* Points `words` at the strings that follow the working folder, with NULL after the arguments and the variables. */
static void split(char *text, const struct request *request, char **words) {
    for (uint32_t at = 0; at < request->arguments + request->variables + 2; at++) {
        int is_end = at == request->arguments || at == request->arguments + request->variables + 1;
        words[at] = is_end ? NULL : (text += strlen(text) + 1);
    }
}

/* What the server makes ready for one child. */
struct launch {
    struct request request;
    char *folder, **words;
    int theirs[3];            /* the child's standard streams */
    struct pollfd watched[4]; /* our ends of those, and the descriptor that reports a child's end */
    int keyboard;             /* a copy of our end of stdin if that is a terminal, which would hang up without it */
    sigset_t usual_signals;
};

/* Returns the status of the program's main function. */
static int run_child(const struct launch *launch) {
    setsid();
    for (int stream = IN; stream <= ERR; stream++) {
        dup2(launch->theirs[stream], stream);
        close(launch->theirs[stream]);
        close(launch->watched[stream].fd);
    }
    if (launch->request.terminals)
        ioctl(__builtin_ctz(launch->request.terminals), TIOCSCTTY, 0);
    close(launch->keyboard);
    close(launch->watched[CHILD].fd);
    close(channel);
    sigprocmask(SIG_SETMASK, &launch->usual_signals, NULL);
    require(!chdir(launch->folder));
    environ = launch->words + launch->request.arguments + 1;
    errno = 0;
    return real_main(launch->request.arguments, launch->words, environ);
}

/* Whether the child can run to its end while the server is suspended: all its input and output must fit in the pipes. */
static int needs_no_attention(const struct launch *launch) {
    return !launch->request.terminals && launch->watched[IN].fd < 0 &&
           fcntl(launch->watched[OUT].fd, F_SETPIPE_SZ, 2 * launch->request.max_output) > 0 &&
           fcntl(launch->watched[ERR].fd, F_SETPIPE_SZ, 2 * launch->request.max_output) > 0;
}

/* Returns once the child has ended or has started another program. A timer of its own kills a child that hangs. */
__attribute__((noinline)) static pid_t run_in_own_memory(const struct launch *launch) {
    pid_t child = vfork();
    if (child)
        return child;
    int timer;
    uint32_t milliseconds = launch->request.milliseconds;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec limit = {.it_value = {milliseconds / 1000, milliseconds % 1000 * 1000000 + 1}};
    require(!syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer));
    require(!syscall(SYS_timer_settime, timer, 0, &limit, NULL));
    exit(run_child(launch));
}

static void send_reply(struct reply reply, char **outputs, const struct counts *taken) {
    reply.counters = taken->length;
    struct iovec parts[] = {
        {&reply, sizeof reply},
        {outputs[OUT], reply.sizes[0]},
        {outputs[ERR], reply.sizes[1]},
        {taken->numbers, taken->length * sizeof *taken->numbers},
        {taken->values, taken->length * sizeof *taken->values},
    };
    send_parts(parts, sizeof parts / sizeof *parts);
}

static int serve(int argc, char **argv, char **variables) {
    struct launch launch;
    struct request *request = &launch.request;
    struct pollfd *watched = launch.watched;
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    watched[CHILD] = (struct pollfd){signalfd(-1, &blocked, SFD_NONBLOCK), POLLIN};
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, &launch.usual_signals);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    struct stat threads; /* a fork would lose any that a constructor has started */
    require(!stat("/proc/self/task", &threads) && threads.st_nlink == 3);
    require(write(channel, "", 1) == 1);
    struct snapshot snapshot;
    if (shares_memory)
        plan_snapshot(&snapshot);
    size_t total = map_regions();
    struct counts initial = allocate_counts(total), taken = allocate_counts(total);
    take_counts(&initial);
    char *text = launch.folder = allocate(MAX_REQUEST, 1);
    launch.words = allocate((MAX_WORDS + 2) * sizeof *launch.words, 1);
    char *outputs[] = {NULL, allocate(MAX_OUTPUT + 1, 0), allocate(MAX_OUTPUT + 1, 0)};
    shares_memory = shares_memory && take_snapshot(&snapshot, allocate(MAX_SNAPSHOT, 0));

    for (;;) {
        receive(request, sizeof *request);
        require(request->size <= MAX_REQUEST && request->arguments + request->variables <= MAX_WORDS);
        require(request->max_output <= MAX_OUTPUT);
        receive(text, request->size);
        split(text, request, launch.words);
        restore_counts(&initial);

        for (int stream = IN; stream <= ERR; stream++) {
            watched[stream].events = stream == IN ? POLLOUT : POLLIN;
            open_stream(stream, request->terminals >> stream & 1, &watched[stream].fd, launch.theirs + stream);
        }
        launch.keyboard = request->terminals & 1 ? dup(watched[IN].fd) : -1;
        struct iovec input = {text + request->size - request->stdin_size, request->stdin_size};
        feed(watched + IN, &input);

        int64_t deadline = now() + request->milliseconds;
        int is_shared = shares_memory && needs_no_attention(&launch);
        pid_t child = is_shared ? run_in_own_memory(&launch) : fork();
        require(child >= 0);
        if (!child)
            return run_child(&launch);
        for (int stream = IN; stream <= ERR; stream++)
            close(launch.theirs[stream]);
        struct reply reply = attend(child, watched, input, outputs, request->max_output, deadline);
        for (int stream = IN; stream <= ERR; stream++)
            if (watched[stream].fd >= 0)
                stop_watching(watched + stream);
        if (launch.keyboard >= 0)
            close(launch.keyboard);
        if (is_shared)
            restore_snapshot(&snapshot);

        take_counts(&taken);
        send_reply(reply, outputs, &taken);
        if (request->size > 1 << 16) /* or every later fork would copy the page table of this request */
            madvise(text, request->size, MADV_DONTNEED);
    }
}

/* glibc's start-up code calls this.
 * FUZZGEN_FORK_SERVER has the descriptors of the channel and of this library, and then whether to share memory. */
int __libc_start_main(Main main, int argc, char **argv, void *init, void *fini, void *loader_fini, void *stack_end) {
    int (*start)(Main, int, char **, void *, void *, void *, void *) = dlsym(RTLD_NEXT, "__libc_start_main");
    for (char **entry = environ; *entry; entry++) {
        const char *prefix = "FUZZGEN_FORK_SERVER=";
        if (strncmp(*entry, prefix, strlen(prefix)))
            continue;
        char *rest;
        channel = strtol(*entry + strlen(prefix), &rest, 10);
        close(strtol(rest, &rest, 10));
        shares_memory = strtol(rest, NULL, 10);
        fcntl(channel, F_SETFD, FD_CLOEXEC);
        real_main = main;
        main = serve;
    }
    return start(main, argc, argv, init, fini, loader_fini, stack_end);
}
