/* Run-length encoding: a signature, and then pairs of a count and a byte. A run may be split anywhere. */
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    char signature[4];
    if (argc < 2 || (argc > 2 && !freopen(argv[2], "r", stdin)) || (argc > 3 && !freopen(argv[3], "w", stdout)))
        return fputs("usage: pack -c|-d [IN [OUT]]\n", stderr), 2;
    if (!strcmp(argv[1], "-d")) {
        if (fread(signature, 1, 4, stdin) != 4 || memcmp(signature, "RLE", 4)) return fputs("not packed\n", stderr), 1;
        for (int count, byte; (count = getchar()) != EOF && (byte = getchar()) != EOF;)
            while (count--) putchar(byte);
        return 0;
    }
    fwrite("RLE", 1, 4, stdout);
    for (int byte = getchar(), next, count; byte != EOF; byte = next) {
        for (count = 1; (next = getchar()) == byte && count < 255; count++) continue;
        printf("%c%c", count, byte);
    }
    return 0;
}
