/* Saves the fork server's memory, and puts it back after a child has run in it. fork_server.c includes this file.
 *
 * A child of vfork shares its parent's memory, so it pays for no page tables and for few page faults. That is most of
 * the cost of a short run. It has its own descriptors, signals and working folder, like any other process.
 */

#define MAX_MAPPINGS 512
#define MAX_SNAPSHOT (4 << 20) /* Copying more than this takes longer than a fork. */
#define MAX_MAPS_TEXT (256 << 10)

struct mapping {
    char *start, *end;
    int is_saved; /* private and writable */
};

struct mappings {
    int count; /* 0 if there are too many */
    struct mapping list[MAX_MAPPINGS];
};

struct snapshot {
    struct mappings saved; /* the program's own */
    struct mappings kept;  /* those, and the server's buffers */
    char *heap_end, *bytes;
};

extern void *__libc_malloc(size_t);
extern void __libc_free(void *);

/* Lists the mappings below the stack, in ascending order. */
static void list_mappings(struct mappings *found) {
    char text[MAX_MAPS_TEXT];
    size_t size = 0;
    int file = open("/proc/self/maps", O_RDONLY);
    for (ssize_t done; (done = read(file, text + size, sizeof text - 1 - size)) > 0;)
        size += done;
    close(file);
    text[size] = '\0';
    found->count = 0;
    for (char *line = text; strchr(line, '\n') && found->count < MAX_MAPPINGS; line = strchr(line, '\n') + 1) {
        struct mapping *mapping = found->list + found->count;
        mapping->start = (char *)strtoul(line, &line, 16);
        mapping->end = (char *)strtoul(line + 1, &line, 16);
        mapping->is_saved = line[2] == 'w' && line[4] == 'p';
        if (mapping->end > text)
            return;
        found->count++;
    }
    found->count = 0;
}

/* Call it before the server allocates its buffers, which must not be put back. */
static void plan_snapshot(struct snapshot *snapshot) {
    __libc_free(__libc_malloc(1)); /* or each child would fault the first pages of the heap in again */
    list_mappings(&snapshot->saved);
}

static void copy_saved(const struct snapshot *snapshot, int is_restoring) {
    char *copy = snapshot->bytes;
    for (int at = 0; at < snapshot->saved.count; at++) {
        const struct mapping *mapping = snapshot->saved.list + at;
        size_t size = mapping->is_saved ? mapping->end - mapping->start : 0;
        memcpy(is_restoring ? mapping->start : copy, is_restoring ? copy : mapping->start, size);
        copy += size;
    }
}

/* Returns 0 if the program has too much memory. `bytes` has room for MAX_SNAPSHOT. */
static int take_snapshot(struct snapshot *snapshot, char *bytes) {
    size_t size = 0;
    for (int at = 0; at < snapshot->saved.count; at++)
        if (snapshot->saved.list[at].is_saved)
            size += snapshot->saved.list[at].end - snapshot->saved.list[at].start;
    list_mappings(&snapshot->kept);
    if (!size || size > MAX_SNAPSHOT || !snapshot->kept.count)
        return 0;
    snapshot->heap_end = (char *)syscall(SYS_brk, 0);
    snapshot->bytes = bytes;
    copy_saved(snapshot, 0);
    return !mprotect(bytes, MAX_SNAPSHOT, PROT_READ);
}

/* Unmaps all that a child has mapped, and undoes its writes. Only the stack stays as the child left it.
 * If a child has removed or protected one of the saved mappings, the server dies here. */
static void restore_snapshot(const struct snapshot *snapshot) {
    syscall(SYS_brk, snapshot->heap_end);
    for (int at = 0; at < snapshot->kept.count; at++) {
        char *gap = at ? snapshot->kept.list[at - 1].end : NULL;
        if (gap < snapshot->kept.list[at].start)
            munmap(gap, snapshot->kept.list[at].start - gap);
    }
    copy_saved(snapshot, 1);
}
