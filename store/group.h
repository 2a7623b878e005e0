/* Lets a group share a store, whatever the umask and the primary group of each member. */
#ifndef TENON_STORE_GROUP_H
#define TENON_STORE_GROUP_H

#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    bool may_write;
    gid_t id;
} GroupAccess;

/* The group of a folder. */
GroupAccess group_of(const char *folder);

/* Gives a file or folder of this user's to the group, if that may write. */
void group_admit(GroupAccess group, const char *path);

/* As `folder_create`, and as `open` for reading and writing a file that may be new. Both admit the group. */
bool group_create_folder(GroupAccess group, const char *path);
int group_open_file(GroupAccess group, const char *path);

#endif
