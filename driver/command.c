/* Reads the command line by the tables in command.h, prints help, and runs the subcommand. */
#include "driver/command.h"

#include "core/support/spelling.h"
#include "driver/startup.h"

#include <ctype.h>
#include <getopt.h>
#include <llvm/Config/llvm-config.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    OptionGroup group;
    char letter;
    const char *name, *value, *help;
} OptionRow;

typedef struct {
    const char *name;
    int (*run)(Command *command);
    int groups;
    size_t least, most;
    const char *operands, *help;
} Subcommand;

#define X(name, ...) [OPTION_##name] = {__VA_ARGS__},
static const OptionRow option_rows[] = {OPTIONS(X)};
#undef X

#define X(name, ...) {#name, command_##name, __VA_ARGS__},
static const Subcommand subcommands[] = {SUBCOMMANDS(X)};
#undef X

/* What getopt_long returns for an operand, and for the first long option. */
enum { OPERAND = 1, FIRST_LONG = 256 };

enum { MOST_COUNT = 10000 };

const char *command_option(const Command *command, Option option) {
    const Strings *values = &command->options[option];
    return values->count ? values->items[values->count - 1] : NULL;
}

const char *command_required(const Command *command, Option option) {
    const char *value = command_option(command, option);
    const OptionRow *row = &option_rows[option];
    if (!value)
        command_misused(command, "'%s' needs %s %s", command->name,
                        row->letter ? text_format(command->arena, "-%c", row->letter)
                                    : text_format(command->arena, "--%s", row->name),
                        row->value);
    return value;
}

int command_count(const Command *command, Option option, int otherwise) {
    const char *value = command_option(command, option);
    char *end = "";
    long count = value ? strtol(value, &end, 10) : otherwise;
    if (*end || count < 1 || count > MOST_COUNT)
        command_misused(command, "--%s is a number from 1 to %d, not '%s'", option_rows[option].name, MOST_COUNT,
                        value);
    return (int)count;
}

const char *command_option_name(Option option) {
    return option_rows[option].name;
}

OptionGroup command_option_group(Option option) {
    return option_rows[option].group;
}

void command_misused(const Command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("tenon: error: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nTry 'tenon %s%s--help'.\n", command->name ? command->name : "", command->name ? " " : "");
    startup_exit(EXIT_USAGE);
}

static void print_overview(FILE *out) {
    fputs(
        "Tenon compiles ONNX models and TVMScript into plain native libraries.\n\nUsage: tenon COMMAND [OPTION...]\n\n",
        out);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (subcommands[i].run == command_split)
            fputs("\nThe steps of a build, for other build systems:\n\n", out);
        fprintf(out, "  %-9s %s\n", subcommands[i].name, subcommands[i].help);
    }
    fputs("\n'tenon COMMAND --help' lists a command's options, and 'tenon --version' prints the version.\n"
          "TENON_CACHE_DIR names the store, and TENON_NUM_THREADS sets a library's threads.\n",
          out);
}

static void print_help(Arena *arena, const Subcommand *subcommand) {
    printf("Usage: tenon %s%s%s\n\n", subcommand->name, *subcommand->operands ? " " : "", subcommand->operands);
    printf("%c%s.\n", toupper(subcommand->help[0]), subcommand->help + 1);
    if (strstr(subcommand->operands, "FILE"))
        puts("A FILE is an .onnx file or a script. FILE:NAME picks one module or function in a script.");
    if (subcommand->groups & TAKES_EMIT)
        puts("ENTRY=FILE renames that file's main.");
    if (strstr(subcommand->operands, "LIB"))
        puts("A LIB is a shared library that Tenon built.");
    if (subcommand->groups & TAKES_CALL)
        puts("An ARG is an .npy file, a number, or a shape such as shape:2,3.");
    if (subcommand->groups & TAKES_PASSES)
        printf("The passes are %s.\n", command_pass_names(arena));
    puts("\nOptions:");
    for (const OptionRow *row = option_rows; row < option_rows + OPTION_COUNT; row++) {
        if (!(row->group & subcommand->groups))
            continue;
        const char *letter = row->letter ? text_format(arena, "-%c,", row->letter) : "";
        const char *spelling = text_format(arena, "%3s --%s %s", letter, row->name, row->value ? row->value : "");
        printf("  %-33s %s\n", spelling, row->help);
    }
    printf("  %-33s %s\n", "-h, --help", "print this");
}

static const Subcommand *find_subcommand(Command *command, const char *name) {
    Suggestion suggestion = {.wanted = name};
    suggestion_consider(&suggestion, "--help");
    suggestion_consider(&suggestion, "--version");
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (!strcmp(subcommands[i].name, name))
            return &subcommands[i];
        suggestion_consider(&suggestion, subcommands[i].name);
    }
    command_misused(command, "unknown command '%s'%s", name, suggestion_text(command->arena, &suggestion));
}

static _Noreturn void refuse_option(Command *command, const struct option *known, const char *word) {
    Suggestion suggestion = {.wanted = arena_copy(command->arena, word, strcspn(word, "="))};
    for (; known->name; known++)
        suggestion_consider(&suggestion, text_format(command->arena, "--%s", known->name));
    if (suggestion.best && !strcmp(suggestion.best, suggestion.wanted))
        command_misused(command, "'%s' takes no value", suggestion.wanted);
    command_misused(command, "'%s' has no option '%s'%s", command->name, suggestion.wanted,
                    suggestion_text(command->arena, &suggestion));
}

/* Fills getopt_long's two descriptions of a subcommand's options. */
static void describe_options(const Subcommand *subcommand, Text *letters, struct option *longs) {
    text_append(letters, "-:h"); /* Operands come in their turn, and a missing value is told from an unknown option. */
    *longs++ = (struct option){"help", no_argument, NULL, 'h'};
    for (int i = 0; i < OPTION_COUNT; i++) {
        const OptionRow *row = &option_rows[i];
        if (!(row->group & subcommand->groups))
            continue;
        *longs++ = (struct option){row->name, row->value ? required_argument : no_argument, NULL, FIRST_LONG + i};
        if (row->letter)
            text_print(letters, "%c%s", row->letter, row->value ? ":" : "");
    }
}

static Option option_of(int code) {
    for (int i = 0; i < OPTION_COUNT; i++)
        if (option_rows[i].letter == code)
            return i;
    return code - FIRST_LONG;
}

/* An empty value is mostly a shell variable that was not set. As a folder, it would lead to the root. */
static void add_option(Command *command, Option option, const char *value) {
    if (value && !value[strspn(value, " ")])
        command_misused(command, "'--%s' needs a value, not an empty word", option_rows[option].name);
    LIST_PUSH(command->arena, &command->options[option], value ? value : "");
}

bool word_number(const char *word, double *number) {
    char *end;
    *number = strtod(word, &end);
    return end != word && !*end;
}

bool word_has_suffix(const char *word, const char *suffix) {
    const char *own = strrchr(word, '.');
    return own && !strcasecmp(own, suffix);
}

/* False if help is asked for. `words` starts with the subcommand's name. */
static bool read_words(Command *command, const Subcommand *subcommand, int count, char **words) {
    Text letters = {.arena = command->arena};
    struct option longs[OPTION_COUNT + 2] = {0};
    describe_options(subcommand, &letters, longs);
    for (int code = OPERAND; code != -1 && optind < count;) {
        const char *word = words[optind];
        if (*word == '-' && word_number(word, &(double){0}))
            LIST_PUSH(command->arena, &command->operands, words[optind++]);
        else if ((code = getopt_long(count, words, letters.data, longs, NULL)) == OPERAND)
            LIST_PUSH(command->arena, &command->operands, optarg);
        else if (code == 'h')
            return false;
        else if (code == '?')
            refuse_option(command, longs, word);
        else if (code == ':')
            command_misused(command, "'%s' needs a value", word);
        else if (code != -1)
            add_option(command, option_of(code), optarg);
    }
    while (optind < count)
        LIST_PUSH(command->arena, &command->operands, words[optind++]);
    return true;
}

typedef struct {
    Command *command;
    const Subcommand *subcommand;
    int status;
} SubcommandRun;

static void run_subcommand(void *state) {
    SubcommandRun *run = state;
    run->status = run->subcommand->run(run->command);
}

static int dispatch(Command *command, int count, char **words) {
    const Subcommand *subcommand = find_subcommand(command, words[0]);
    command->name = subcommand->name;
    if (!read_words(command, subcommand, count, words)) {
        print_help(command->arena, subcommand);
        return EXIT_SUCCESS;
    }
    if (command->operands.count < subcommand->least || command->operands.count > subcommand->most)
        command_misused(command, "usage: tenon %s %s", subcommand->name, subcommand->operands);
    SubcommandRun run = {command, subcommand, EXIT_FAILURE};
    return diagnostics_protect(command->diagnostics, run_subcommand, &run) ? run.status : EXIT_FAILURE;
}

static int respond(Command *command, int count, char **words) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (!strcmp(words[1], "help") && count > 2 && strcmp(words[2], "help") != 0)
        print_help(command->arena, find_subcommand(command, words[2]));
    else if (!strcmp(words[1], "--help") || !strcmp(words[1], "-h") || !strcmp(words[1], "help"))
        print_overview(stdout);
    else if (!strcmp(words[1], "--version"))
        puts("tenon " TENON_VERSION " (LLVM " LLVM_VERSION_STRING ")");
    else
        return dispatch(command, count - 1, words + 1);
    return EXIT_SUCCESS;
}

void command_open(Command *command) {
    command->arena = arena_create();
    command->outputs = (Map){.arena = command->arena};
    command->diagnostics = diagnostics_create(command->arena);
    command->context = context_create(command->diagnostics);
}

int command_main(int count, char **words) {
    Command command = {0};
    command_open(&command);
    int status = respond(&command, count, words);
    if (fflush(stdout) || ferror(stdout)) {
        perror("tenon: error: cannot write to standard output");
        status = EXIT_FAILURE;
    }
    fputs(text_string(&command.diagnostics->messages), stderr);
    arena_destroy(command.arena);
    return status;
}
