#include "store/group.h"

#include "core/support/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A folder such as /tmp is open to everyone, and says nothing about its group. */
GroupAccess group_of(const char *folder) {
    struct stat status;
    if (stat(folder, &status))
        return (GroupAccess){0};
    bool is_public = (status.st_mode & S_ISVTX) && (status.st_mode & S_IWOTH);
    return (GroupAccess){(status.st_mode & S_IWGRP) && !is_public, status.st_gid};
}

/* A folder passes its group on, so what SQLite and the steps make in it is the group's too. */
void group_admit(GroupAccess group, const char *path) {
    struct stat status;
    if (!group.may_write || lstat(path, &status) || S_ISLNK(status.st_mode) || status.st_uid != geteuid())
        return;
    if (status.st_gid != group.id && lchown(path, (uid_t)-1, group.id))
        return;
    mode_t needed = S_ISDIR(status.st_mode) ? S_IRWXG | S_ISGID : S_IRGRP | S_IWGRP;
    if ((status.st_mode & needed) != needed)
        chmod(path, (status.st_mode & ALLPERMS) | needed);
}

/* What is made is open to the group from the start, since another member may need it at once. Returns the old mask. */
static mode_t unmask(GroupAccess group) {
    mode_t mask = umask(S_IRWXG | S_IRWXO);
    umask(group.may_write ? mask & ~(mode_t)S_IRWXG : mask);
    return mask;
}

bool group_create_folder(GroupAccess group, const char *path) {
    mode_t mask = unmask(group);
    bool exists = folder_create(path);
    umask(mask);
    if (exists)
        group_admit(group, path);
    return exists;
}

int group_open_file(GroupAccess group, const char *path) {
    mode_t mask = unmask(group);
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    umask(mask);
    if (descriptor >= 0)
        group_admit(group, path);
    return descriptor;
}
