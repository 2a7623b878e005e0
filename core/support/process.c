#include "core/support/process.h"

#include "core/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_program(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

const char *process_find(Arena *arena, const char *name) {
    if (strchr(name, '/'))
        return is_program(name) ? name : NULL;
    const char *search = getenv("PATH");
    Strings folders = text_split(arena, search ? search : "/usr/local/bin:/usr/bin:/bin", ':');
    LIST_FOR_EACH (folder, &folders) {
        const char *path = path_join(arena, **folder ? *folder : ".", name);
        if (is_program(path))
            return path;
    }
    return NULL;
}

static char *const *environment_with(Arena *arena, const char *setting) {
    if (!setting)
        return environ;
    Strings settings = {0};
    for (char **old = environ; *old; old++)
        if (strncmp(*old, setting, strcspn(setting, "=") + 1) != 0)
            LIST_PUSH(arena, &settings, *old);
    LIST_PUSH(arena, &settings, setting);
    LIST_PUSH(arena, &settings, NULL);
    return (char *const *)settings.items;
}

static bool redirect(const Process *process, int output) {
    if (!process->streams[0])
        return dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        int mode = stream == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_TRUNC;
        int file = open(process->streams[stream], mode | O_CLOEXEC, 0666);
        if (file < 0 || dup2(file, stream) < 0)
            return false;
    }
    return true;
}

/* posix_spawn cannot ask for a signal on the parent's death, and fork would copy the page tables of a large module. */
static pid_t start(const Process *process, const char *program, char *const *environment, int output) {
    pid_t child = vfork(); /* NOLINT(bugprone-unsafe-functions,clang-analyzer-security.insecureAPI.vfork) */
    if (child)
        return child;
    /* NOLINTBEGIN(clang-analyzer-unix.Vfork) */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (redirect(process, output) && !(process->folder && chdir(process->folder)))
        execve(program, (char *const *)process->arguments, environment);
    /* NOLINTEND(clang-analyzer-unix.Vfork) */
    _exit(127);
}

static void take_line(const Process *process, Text *line, Text *printed) {
    if (!process->filter || process->filter(process->state, text_string(line)))
        text_print(printed, "%s\n", text_string(line));
    text_truncate(line, 0);
}

static void read_lines(const Process *process, int input, Text *printed) {
    Text line = {.arena = printed->arena};
    char piece[4096];
    for (ssize_t got; (got = read(input, piece, sizeof piece)) > 0 || (got < 0 && errno == EINTR);) {
        for (ssize_t i = 0; i < got; i++) {
            if (piece[i] == '\n')
                take_line(process, &line, printed);
            else
                text_put(&line, piece[i]);
        }
    }
    if (line.size)
        take_line(process, &line, printed);
}

int process_run(Diagnostics *diagnostics, const Process *process, Text *printed) {
    const char *name = process->arguments[0], *program = process_find(diagnostics->arena, name);
    if (!program)
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot find the program '%s'; install it, or add it to PATH", name);
    program = path_absolute(diagnostics, program);
    char *const *environment = environment_with(diagnostics->arena, process->setting);
    int ends[2], status = 0;
    pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : start(process, program, environment, ends[1]);
    if (child < 0)
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot start %s: %s", name, strerror(errno));
    close(ends[1]);
    read_lines(process, ends[0], printed);
    close(ends[0]);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

const char *process_check(Diagnostics *diagnostics, const char *const *arguments) {
    return process_check_in(diagnostics, NULL, arguments);
}

const char *process_check_in(Diagnostics *diagnostics, const char *folder, const char *const *arguments) {
    Text printed = {.arena = diagnostics->arena};
    int status = process_run(diagnostics, &(Process){.arguments = arguments, .folder = folder}, &printed);
    if (status)
        diagnostics_fail_quoting(diagnostics, NO_LOCATION, text_string(&printed), "%s failed with status %d%s",
                                 arguments[0], status, printed.size ? ":" : "");
    return text_string(&printed);
}
