/* Prints the commit of a git repository's main branch. With a name, it also tags that commit. */
#include <stdio.h>
#include <sys/stat.h>

int main(int argc, char **argv) {
    char commit[41] = "", path[256];
    FILE *branch = fopen(".git/refs/heads/main", "r");
    if (!branch || fscanf(branch, "%40s", commit) != 1) return puts("there is no commit on the branch main"), 1;
    printf("the branch is at commit %.7s\n", commit);
    if (argc > 1 && *argv[1] != '-') {
        mkdir(".git/refs/tags", 0755);
        snprintf(path, sizeof path, ".git/refs/tags/%s", argv[1]);
        FILE *tag = fopen(path, "w");
        if (tag) fprintf(tag, "%s\n", commit);
    }
    return 0;
}
