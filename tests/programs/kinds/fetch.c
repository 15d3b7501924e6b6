/* An HTTP client. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int fetch(const char *host, int port, const char *path, const char *data, int redirects) {
    struct sockaddr_in address = {AF_INET, htons(port), {inet_addr(host)}};
    int connection = socket(AF_INET, SOCK_STREAM, 0), status = 0, chunked = 0;
    if (connect(connection, (struct sockaddr *)&address, sizeof address)) return puts("cannot connect"), 7;
    dprintf(connection, "%s %s HTTP/1.1\r\nUser-Agent: fetch/1\r\nHost: %s:%d\r\n", data ? "POST" : "GET", path, host, port);
    dprintf(connection, "Content-Length: %zu\r\n\r\n%s", data ? strlen(data) : 0, data ? data : "");
    FILE *reply = fdopen(connection, "r");
    char line[512], location[512] = "";
    long size = 0;
    if (!fgets(line, sizeof line, reply) || sscanf(line, "HTTP/1.1 %d", &status) != 1) return puts("no reply"), 8;
    while (fgets(line, sizeof line, reply) && *line != '\r') {
        sscanf(line, "Content-Length: %ld", &size);
        sscanf(line, "Location: %511s", location);
        chunked |= !strncmp(line, "Transfer-Encoding: chunked", 26);
    }
    if (*location == '/' && redirects) return fetch(host, port, location, NULL, redirects - 1);
    printf("status %d\n", status);
    do {
        if (chunked && (fscanf(reply, "%lx", &size) != 1 || !fgets(line, sizeof line, reply))) break;
        for (long at = 0, byte; at < size && (byte = getc(reply)) != EOF; at++) putchar(byte);
    } while (chunked && size);
    return status >= 400;
}

int main(int argc, char **argv) {
    const char *data = NULL;
    char host[64], path[256] = "/";
    int redirects = 0, port = 80;
    for (int option; (option = getopt(argc, argv, "+Ld:")) != -1;) {
        if (option == 'L') redirects = 3;
        else if (option == 'd') data = optarg;
        else optind = argc;
    }
    if (optind >= argc || sscanf(argv[optind], "http://%63[^:/]:%d%255s", host, &port, path) < 1) {
        puts("usage: fetch [-L] [-d DATA] URL\n  -L       follow redirects\n  -d DATA  post DATA");
        return 2;
    }
    return fetch(host, port, path, data, redirects);
}
