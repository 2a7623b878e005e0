/* One line on a terminal, redrawn, that says what a build is doing. Nothing is written to a file or a pipe. */
#ifndef TENON_DRIVER_PROGRESS_H
#define TENON_DRIVER_PROGRESS_H

/* `name` may come from a user's file. It is cut short, and cannot steer the terminal. */
void progress_show(const char *doing, const char *name);
void progress_clear(void);

#endif
