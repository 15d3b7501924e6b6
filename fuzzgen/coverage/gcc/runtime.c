/* Maps a file over the gcov counters of one executable or shared library, so that they survive however it ends.
 *
 * runtime.py gathers the counters in one section, and adds this file to libgcov. The file of counters is named for
 * the module, and every process adds to it. The program must not notice: no descriptor stays open, nothing is
 * printed, and errno is kept. DEFAULT_FOLDER, for a process whose environment was cleared, and PAGE_BYTES are given
 * on the command line.
 *
 * FUZZGEN_COUNTERS=layout also records where each counter lies. FUZZGEN_COUNTERS=dump leaves everything to libgcov.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define TEXT(value) #value
#define EXPANDED_TEXT(macro) TEXT(macro)

/* The first fields of libgcov's gcov_info, which describes one object. */
struct object {
    uint32_t version;
    struct object *next;
    uint32_t stamp;
};

/* libgcov's gcov_root. All fields but the first may be zero. */
struct root {
    struct object *list;
    void *rest[8];
};

extern char **environ;
HIDDEN void __fuzzgen_libgcov_init(struct object *); /* libgcov's own __gcov_init */
HIDDEN void __gcov_dump_one(struct root *);          /* writes the .gcda files of a list of objects */

/* This file is linked last, so its part of the section makes both ends of the section page boundaries. */
__asm__(".pushsection fuzzgen_counters, \"aw\", %nobits\n"
        ".balign " EXPANDED_TEXT(PAGE_BYTES) "\n"
        "__fuzzgen_counters_end: .zero 8\n"
        ".popsection");
extern HIDDEN int64_t __start_fuzzgen_counters[], __fuzzgen_counters_end[];
static int64_t *const counters = __start_fuzzgen_counters;

static struct object *objects;
static uint64_t module_hash;

/* Used in place of getenv, which a shell may define for itself. */
static const char *variable(const char *prefix, const char *otherwise) {
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, prefix, strlen(prefix)))
            return *entry + strlen(prefix);
    return otherwise;
}

static int mode_is(const char *mode) { return !strcmp(variable("FUZZGEN_COUNTERS=", ""), mode); }

/* Called by a constructor of each object. libgcov neither writes nor resets an object that it is not told of. */
HIDDEN void __gcov_init(struct object *object) {
    if (mode_is("dump")) {
        __fuzzgen_libgcov_init(object);
        return;
    }
    uint64_t place = (uintptr_t)counters - (uintptr_t)object;
    module_hash = (module_hash ^ object->stamp ^ (place << 32)) * 0x100000001b3;
    object->next = objects;
    objects = object;
}

/* Has libgcov write .gcda files in which each count is the counter's position in the section, from 1.
 * Each gets a folder of its own, since one object may be linked twice. */
static void write_layout(const char *path, size_t count) {
    char setting[PATH_MAX + 64];
    char *layout_environment[] = {setting, NULL};
    char **environment = environ;
    mode_t mask = umask(022);
    for (size_t i = 0; i < count; i++)
        counters[i] = i + 1;
    environ = layout_environment;
    for (int number = 0; objects; number++) {
        struct root root = {objects};
        objects = objects->next;
        root.list->next = NULL;
        snprintf(setting, sizeof setting, "GCOV_PREFIX=%s.layout/%d", path, number);
        __gcov_dump_one(&root);
    }
    environ = environment;
    umask(mask);
}

/* Adds to the file what ran before this file's constructor, such as a function that a library's constructor called. */
static void add_early_counts(int file, size_t count) {
    size_t size = count * sizeof *counters;
    int64_t *shared = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!counters[i])
            continue;
        if (!shared)
            shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (shared == MAP_FAILED)
            return;
        __atomic_fetch_add(shared + i, counters[i], __ATOMIC_RELAXED);
    }
    if (shared)
        munmap(shared, size);
}

static void share_counters(void) {
    size_t count = __fuzzgen_counters_end - counters;
    off_t size = count * sizeof *counters;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016llx.counters", variable("GCOV_PREFIX=", DEFAULT_FOLDER),
             (unsigned long long)module_hash);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    if (file < 0)
        return;
    int is_new = lseek(file, 0, SEEK_END) < size;
    if (is_new)
        fchmod(file, 0644); /* whatever the umask */
    if (!is_new || !ftruncate(file, size)) {
        add_early_counts(file, count);
        if (is_new && mode_is("layout"))
            write_layout(path, count);
        mmap(counters, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0);
    }
    close(file);
}

/* The objects' constructors have priority 100. */
__attribute__((constructor(101))) static void start(void) {
    int error = errno;
    if (!mode_is("dump"))
        share_counters();
    errno = error;
}
