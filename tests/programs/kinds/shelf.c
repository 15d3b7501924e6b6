/* An HTTP server for files. It can become a daemon, and can be its own client. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void stop(int number) {
    dprintf(1, "stopped by signal %d\n", number);
    _exit(0);
}

static void answer(int connection) {
    FILE *request = fdopen(connection, "r");
    char method[16] = "", path[256] = "/", line[512], body[4096], clock[16];
    if (fgets(line, sizeof line, request)) sscanf(line, "%15s %255s", method, path);
    while (fgets(line, sizeof line, request) && *line != '\r') continue;
    int file = *path == '/' && path[1] != '/' && !strstr(path, "..") ? open(path + 1, O_RDONLY) : -1;
    int size = read(file, body, sizeof body), status = 200;
    if (strcmp(method, "GET")) {
        status = 405;
        size = 0;
    } else if (size < 0) {
        status = 404;
        size = sprintf(body, "there is no %s\n", path);
    }
    time_t now = time(NULL);
    strftime(clock, sizeof clock, "%H:%M:%S", gmtime(&now));
    dprintf(1, "%s %s %d\n", method, path, status);
    dprintf(connection, "HTTP/1.1 %d Done\r\nX-Served-At: %s\r\nContent-Type: text/plain\r\n", status, clock);
    dprintf(connection, "Content-Length: %d\r\nConnection: close\r\n\r\n%.*s", size, size, body);
    close(file);
    fclose(request);
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"port", required_argument, 0, 'p'}, {"bind", required_argument, 0, 'b'},
        {"daemon", no_argument, 0, 'd'},     {"ask", required_argument, 0, 'a'}, {0}};
    struct sockaddr_in address = {AF_INET, htons(8080)};
    const char *asked = NULL;
    int is_daemon = 0;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'p') address.sin_port = htons(atoi(optarg));
        else if (option == 'b') address.sin_addr.s_addr = inet_addr(optarg);
        else if (option == 'd') is_daemon = 1;
        else if (option == 'a') asked = optarg;
        else {
            puts("usage: shelf [OPTIONS]\n  --port PORT     where to listen\n  --bind ADDRESS  the interface\n"
                 "  --daemon        go to the background\n  --ask PATH      print a running shelf's status for PATH");
            return 2;
        }
    }
    int own = socket(AF_INET, SOCK_STREAM, 0), status = 0;
    if (asked) {
        if (connect(own, (struct sockaddr *)&address, sizeof address)) return puts("no shelf is running"), 1;
        dprintf(own, "GET %s HTTP/1.1\r\n\r\n", asked);
        fscanf(fdopen(own, "r"), "HTTP/1.1 %d", &status);
        return printf("%s has status %d\n", asked, status) < 0;
    }
    if (bind(own, (struct sockaddr *)&address, sizeof address) || listen(own, 8)) return puts("cannot listen"), 1;
    dprintf(1, "listening on port %d\n", ntohs(address.sin_port));
    if (is_daemon && fork()) return 0;
    if (is_daemon) setsid();
    signal(SIGTERM, stop);
    signal(SIGPIPE, SIG_IGN);
    for (;;) answer(accept(own, NULL, NULL));
}
