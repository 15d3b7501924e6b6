/* tally: sum a plain-text expense ledger. See MANUAL.md. */

#include <getopt.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r"
#define DIGITS "0123456789"
#define MAX_CENTS 99999999999LL /* Times the widest bar, this is still far inside a long long. */

enum { MAX_LINE = 200, MAX_NAME = 24, MAX_GROUPS = 64, MAX_WIDTH = 60 };
enum status { NO_ENTRIES = 1, BAD_USAGE, BAD_LEDGER, BAD_FILE, TOO_LARGE };
enum grouping { BY_CATEGORY, BY_MONTH, BY_YEAR };
enum order { BY_NAME, BY_TOTAL, BY_COUNT };

struct group {
    char name[MAX_NAME + 1];
    long long count, cents;
};

static const char *const GROUPINGS[] = {"category", "month", "year", NULL};
static const char *const ORDERS[] = {"name", "total", "count", NULL};
static const char HELP[] =
    "Usage: tally [OPTION]... [FILE]...\n"
    "Sum the expenses in each FILE, or in standard input.\n\n"
    "  -g, --group KEY      group by category (default), month or year\n"
    "  -c, --category NAME  count only this category\n"
    "  -f, --from DATE      skip entries before DATE (YYYY-MM-DD)\n"
    "  -t, --to DATE        skip entries after DATE\n"
    "  -s, --sort KEY       sort by name (default), total or count\n"
    "  -n, --top N          show only the first N groups\n"
    "  -a, --average        show the average entry in place of the sum\n"
    "  -b, --bars           draw a bar chart\n"
    "  -w, --width N        make the longest bar N wide (default 20)\n"
    "  -x, --csv            write comma-separated values\n"
    "  -o, --output FILE    write the report to FILE\n"
    "  -h, --help           show this help\n"
    "  -V, --version        show the version\n";

static struct {
    enum grouping grouping;
    enum order order;
    const char *category, *from, *to, *output;
    int top, width;
    bool average, bars, csv;
} settings = {.from = "0000-01-01", .to = "9999-12-31", .top = MAX_GROUPS, .width = 20};

static struct group groups[MAX_GROUPS], overall = {"total", 0, 0};
static int group_count;

__attribute__((noreturn, format(printf, 2, 3))) static void fail(enum status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("tally: ", stderr);
    vfprintf(stderr, format, values);
    va_end(values);
    fputs(status == BAD_USAGE ? "\nTry 'tally --help'.\n" : "\n", stderr);
    exit(status);
}

/* Valid dates have a fixed width, so strcmp orders them. */
static bool is_date(const char *text) {
    static const int DAYS[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    if (strlen(text) != 10 || text[4] != '-' || text[7] != '-')
        return false;
    if (strspn(text, DIGITS) != 4 || strspn(text + 5, DIGITS) != 2 || strspn(text + 8, DIGITS) != 2)
        return false;
    int year = atoi(text), month = atoi(text + 5), day = atoi(text + 8);
    if (month < 1 || month > 12)
        return false;
    if (month == 2 && day == 29)
        return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return day >= 1 && day <= DAYS[month - 1];
}

static bool is_category(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < '!' || *c > '~')
            return false;
    return strlen(text) <= MAX_NAME;
}

static bool parse_amount(const char *text, long long *cents) {
    bool refund = *text == '-';
    text += refund;
    size_t digits = strspn(text, DIGITS);
    if (digits < 1 || digits > 9)
        return false;
    *cents = atoll(text) * 100;
    text += digits;
    if (*text == '.') {
        digits = strspn(++text, DIGITS);
        if (digits < 1 || digits > 2)
            return false;
        *cents += atoi(text) * (digits == 1 ? 10 : 1);
        text += digits;
    }
    if (refund)
        *cents = -*cents;
    return *text == '\0';
}

static int choice_option(const char *option, const char *text, const char *const *choices) {
    for (int i = 0; choices[i]; i++)
        if (strcmp(text, choices[i]) == 0)
            return i;
    fail(BAD_USAGE, "cannot %s by '%s'", option, text);
}

static int number_option(const char *option, const char *text, int most) {
    size_t digits = strspn(text, DIGITS);
    int number = digits <= 9 && text[digits] == '\0' ? atoi(text) : 0;
    if (number < 1 || number > most)
        fail(BAD_USAGE, "--%s needs a number from 1 to %d, not '%s'", option, most, text);
    return number;
}

static const char *date_option(const char *option, const char *text) {
    if (!is_date(text))
        fail(BAD_USAGE, "--%s needs a date, not '%s'", option, text);
    return text;
}

static void parse_options(int argc, char **argv) {
    static const struct option OPTIONS[] = {
        {"group", required_argument, NULL, 'g'},  {"category", required_argument, NULL, 'c'},
        {"from", required_argument, NULL, 'f'},   {"to", required_argument, NULL, 't'},
        {"sort", required_argument, NULL, 's'},   {"top", required_argument, NULL, 'n'},
        {"average", no_argument, NULL, 'a'},      {"bars", no_argument, NULL, 'b'},
        {"width", required_argument, NULL, 'w'},  {"csv", no_argument, NULL, 'x'},
        {"output", required_argument, NULL, 'o'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},      {NULL, 0, NULL, 0},
    };
    opterr = 0;
    for (int letter; (letter = getopt_long(argc, argv, ":g:c:f:t:s:n:abw:xo:hV", OPTIONS, NULL)) != -1;) {
        switch (letter) {
        case 'g': settings.grouping = choice_option("group", optarg, GROUPINGS); break;
        case 'c': settings.category = optarg; break;
        case 'f': settings.from = date_option("from", optarg); break;
        case 't': settings.to = date_option("to", optarg); break;
        case 's': settings.order = choice_option("sort", optarg, ORDERS); break;
        case 'n': settings.top = number_option("top", optarg, MAX_GROUPS); break;
        case 'a': settings.average = true; break;
        case 'b': settings.bars = true; break;
        case 'w': settings.width = number_option("width", optarg, MAX_WIDTH); break;
        case 'x': settings.csv = true; break;
        case 'o': settings.output = optarg; break;
        case 'h': fputs(HELP, stdout); exit(EXIT_SUCCESS);
        case 'V': puts("tally 1.0"); exit(EXIT_SUCCESS);
        case ':': fail(BAD_USAGE, "option '%s' needs a value", argv[optind - 1]);
        default:
            if (optopt == 0)
                fail(BAD_USAGE, "unknown or ambiguous option '%s'", argv[optind - 1]);
            if (strchr("abxhV", optopt)) /* A known letter is refused only as --flag=value. */
                fail(BAD_USAGE, "option '%s' takes no value", argv[optind - 1]);
            fail(BAD_USAGE, "unknown option '-%c'", optopt);
        }
    }
    if (settings.bars && settings.csv)
        fail(BAD_USAGE, "--bars and --csv cannot be combined");
    if (strcmp(settings.from, settings.to) > 0)
        fail(BAD_USAGE, "--from is later than --to");
}

static struct group *group_named(const char *name) {
    for (int i = 0; i < group_count; i++)
        if (strcmp(groups[i].name, name) == 0)
            return &groups[i];
    if (group_count == MAX_GROUPS)
        fail(TOO_LARGE, "more than %d groups", MAX_GROUPS);
    strcpy(groups[group_count].name, name);
    return &groups[group_count++];
}

static void add(struct group *group, long long cents) {
    group->count++;
    group->cents += cents;
    if (llabs(group->cents) > MAX_CENTS)
        fail(TOO_LARGE, "the sum of '%s' is too large", group->name);
}

static void read_entry(char *line, const char *path, long long number) {
    line[strcspn(line, "#")] = '\0';
    char *date = strtok(line, BLANKS);
    if (!date)
        return;
    char *category = strtok(NULL, BLANKS);
    char *amount = strtok(NULL, BLANKS);
    long long cents;
    if (!amount)
        fail(BAD_LEDGER, "%s:%lld: expected DATE CATEGORY AMOUNT", path, number);
    if (!is_date(date))
        fail(BAD_LEDGER, "%s:%lld: bad date '%s'", path, number, date);
    if (!is_category(category))
        fail(BAD_LEDGER, "%s:%lld: bad category '%s'", path, number, category);
    if (!parse_amount(amount, &cents))
        fail(BAD_LEDGER, "%s:%lld: bad amount '%s'", path, number, amount);

    if (strcmp(date, settings.from) < 0 || strcmp(date, settings.to) > 0)
        return;
    if (settings.category && strcmp(category, settings.category) != 0)
        return;
    date[settings.grouping == BY_YEAR ? 4 : 7] = '\0';
    add(group_named(settings.grouping == BY_CATEGORY ? category : date), cents);
    add(&overall, cents);
}

static void read_ledger(const char *path) {
    FILE *in = strcmp(path, "-") == 0 ? stdin : fopen(path, "r");
    if (!in)
        fail(BAD_FILE, "cannot read '%s'", path);
    for (long long number = 1; !feof(in); number++) {
        char line[MAX_LINE + 1];
        size_t length = 0;
        for (int c; (c = getc(in)) != EOF && c != '\n';) {
            if (c == '\0' || length == MAX_LINE)
                fail(BAD_LEDGER, "%s:%lld: not text, or longer than %d bytes", path, number, MAX_LINE);
            line[length++] = (char)c;
        }
        if (ferror(in))
            fail(BAD_FILE, "cannot read '%s'", path);
        line[length] = '\0';
        read_entry(line, path, number);
    }
    if (in != stdin)
        fclose(in);
}

/* The amount that the report shows for a group. An average rounds half away from zero. */
static long long figure(const struct group *group) {
    if (!settings.average)
        return group->cents;
    long long mean = group->cents / group->count;
    if (2 * llabs(group->cents % group->count) >= group->count)
        mean += group->cents < 0 ? -1 : 1;
    return mean;
}

/* Names are unique, so the order is total and does not depend on qsort's algorithm. */
static int compare_groups(const void *left, const void *right) {
    const struct group *a = left, *b = right;
    if (settings.order == BY_NAME)
        return strcmp(a->name, b->name);
    long long lead = settings.order == BY_TOTAL ? a->cents - b->cents : a->count - b->count;
    if (lead == 0)
        return strcmp(a->name, b->name);
    return lead > 0 ? -1 : 1;
}

static const char *money(long long cents, const char *symbol) {
    static char text[40];
    snprintf(text, sizeof text, "%s%.4s%lld.%02lld", cents < 0 ? "-" : "", symbol, llabs(cents) / 100,
             llabs(cents) % 100);
    return text;
}

static void write_csv(FILE *out, int shown) {
    fprintf(out, "%s,count,%s\n", GROUPINGS[settings.grouping], settings.average ? "average" : "total");
    for (const struct group *group = groups; group < groups + shown; group++) {
        const char *quote = strpbrk(group->name, ",\"") ? "\"" : "";
        fputs(quote, out);
        for (const char *c = group->name; *c; c++) {
            if (*c == '"')
                putc('"', out);
            putc(*c, out);
        }
        fprintf(out, "%s,%lld,%s\n", quote, group->count, money(figure(group), ""));
    }
}

static void write_row(FILE *out, const struct group *group, int name_width, long long bar) {
    const char *symbol = getenv("TALLY_CURRENCY");
    long long cents = figure(group);
    fprintf(out, "%-*s %4lld %12s", name_width, group->name, group->count, money(cents, symbol ? symbol : ""));
    if (bar > 0)
        fputs("  ", out);
    while (bar-- > 0)
        putc(cents < 0 ? '-' : '#', out);
    putc('\n', out);
}

static void write_table(FILE *out, int shown) {
    int name_width = (int)strlen(overall.name);
    long long peak = 1;
    for (int i = 0; i < shown; i++) {
        if ((int)strlen(groups[i].name) > name_width)
            name_width = (int)strlen(groups[i].name);
        if (llabs(figure(&groups[i])) > peak)
            peak = llabs(figure(&groups[i]));
    }
    for (int i = 0; i < shown; i++)
        write_row(out, &groups[i], name_width, settings.bars ? llabs(figure(&groups[i])) * settings.width / peak : 0);
    if (shown < group_count)
        fprintf(out, "(%d more)\n", group_count - shown);
    write_row(out, &overall, name_width, 0);
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    if (optind == argc)
        read_ledger("-");
    for (int i = optind; i < argc; i++)
        read_ledger(argv[i]);
    if (group_count == 0)
        fail(NO_ENTRIES, "no entries");
    qsort(groups, (size_t)group_count, sizeof *groups, compare_groups);

    /* Opened last, so that a bad ledger never destroys an earlier report. */
    FILE *out = settings.output ? fopen(settings.output, "w") : stdout;
    if (out)
        (settings.csv ? write_csv : write_table)(out, settings.top < group_count ? settings.top : group_count);
    if (!out || fflush(out) != 0 || ferror(out))
        fail(BAD_FILE, "cannot write '%s'", settings.output ? settings.output : "-");
    return EXIT_SUCCESS;
}
