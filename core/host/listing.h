/* A program's steps as text, for people. */
#ifndef TENON_CORE_HOST_LISTING_H
#define TENON_CORE_HOST_LISTING_H

#include "core/host/program.h"

/* Appends each function's runs (steps.h) as Python comments, with a line for each step. */
void program_list_steps(Text *text, const Program *program);

#endif
