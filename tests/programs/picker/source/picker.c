/* picker: chooses lines of a file on a full screen. See MANUAL. */
#include <ctype.h>
#include <curses.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ITEMS 100
#define MAX_TEXT 40

static char items[MAX_ITEMS][MAX_TEXT + 1];
static int marked[MAX_ITEMS];
static int count, current, top, numbered;

static void read_items(const char *path) {
    FILE *file = fopen(path, "r");
    int c, length = 0;
    if (!file) {
        fputs("picker: cannot read the file\n", stderr);
        exit(2);
    }
    while (count < MAX_ITEMS && (c = getc(file)) != EOF) {
        if (c != '\n' && length < MAX_TEXT)
            items[count][length++] = c < ' ' || c > '~' ? '?' : c;
        if (c == '\n' && length) {
            count++;
            length = 0;
        }
    }
    count += length > 0;
    fclose(file);
}

static void draw(void) {
    int rows = LINES - 3, total = 0;
    char text[80];
    erase();
    curs_set(0);
    if (LINES < 5 || COLS < 12) {
        mvaddch(0, 0, '!');
        return;
    }
    if (current < top)
        top = current;
    if (current >= top + rows)
        top = current - rows + 1;
    attrset(A_BOLD);
    mvaddstr(0, 0, "picker");
    attrset(A_NORMAL);
    mvhline(1, 0, ACS_HLINE, COLS);
    for (int item = top; item < count && item < top + rows; item++) {
        char number[16] = "";
        if (numbered)
            sprintf(number, "%d. ", item + 1);
        snprintf(text, sizeof text, "[%c] %s%.40s", marked[item] ? 'x' : ' ', number, items[item]);
        attrset((item == current ? A_REVERSE : 0) | (marked[item] ? COLOR_PAIR(1) : 0));
        mvaddnstr(2 + item - top, 0, text, COLS - 1);
    }
    attrset(A_NORMAL);
    for (int item = 0; item < count; item++)
        total += marked[item];
    sprintf(text, "%d of %d, %d marked", current + 1, count, total);
    mvaddnstr(LINES - 1, 0, text, COLS - 1);
}

static void find(void) {
    draw();
    move(LINES - 1, 0);
    clrtoeol();
    addstr("find: ");
    curs_set(1);
    int key = getch();
    for (int step = 1; key >= ' ' && key <= '~' && step <= count; step++) {
        if (tolower(items[(current + step) % count][0]) == tolower(key)) {
            current = (current + step) % count;
            return;
        }
    }
}

static int choose(void) {
    for (;;) {
        draw();
        switch (getch()) {
        case 'j':
        case KEY_DOWN:
            if (current < count - 1)
                current++;
            break;
        case 'k':
        case KEY_UP:
            current = (current + count - 1) % count;
            break;
        case 'G':
            current = count - 1;
            break;
        case ' ':
            marked[current] = !marked[current];
            break;
        case '/':
            find();
            break;
        case '\n':
            return 1;
        case 'q':
            return 0;
        }
    }
}

int main(int argc, char **argv) {
    numbered = argc > 1 && !strcmp(argv[1], "-n");
    if (argc != 2 + numbered) {
        fputs("usage: picker [-n] FILE\n", stderr);
        return 2;
    }
    read_items(argv[1 + numbered]);
    if (!count) {
        fputs("picker: the file is empty\n", stderr);
        return 2;
    }
    initscr();
    raw();
    noecho();
    keypad(stdscr, TRUE);
    start_color();
    init_pair(1, COLOR_GREEN, COLOR_BLACK);
    int accepted = choose();
    endwin();
    for (int item = 0; accepted && item < count; item++)
        if (marked[item] || item == current)
            printf("picked %s\n", items[item]);
    return accepted ? 0 : 3;
}
