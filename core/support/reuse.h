/* Writing a file that has a large part in common with an older one, without copying that part. */
#ifndef TENON_CORE_SUPPORT_REUSE_H
#define TENON_CORE_SUPPORT_REUSE_H

#include "core/support/file.h"

/* As `output_pieces`, where one of the pieces is a range of the file `old`. The two files share its blocks if the file
 * system can do that. If `old` is spare, it may instead become the output: that needs the range to stay where it is,
 * and the file to have no other name and no user. Its name is then gone. */
void output_reusing(Output *output, const Pieces *pieces, const char *old, bool is_spare);

#endif
