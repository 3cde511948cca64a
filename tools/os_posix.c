/* The part of os.h that Linux and macOS share. */
#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "os.h"

#ifdef __APPLE__
extern char **environ;
#endif

static void close_unless_kept(int fd, const int *kept, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (kept[i] == fd)
            return;
    if (fd > STDERR_FILENO)
        close(fd);
}

void os_close_all_but(const int *kept, size_t count)
{
    DIR *open_ones = opendir("/dev/fd");
    if (!open_ones) {
        for (long fd = sysconf(_SC_OPEN_MAX); fd > 0; fd--)
            close_unless_kept((int)fd, kept, count);
        return;
    }
    for (struct dirent *entry; (entry = readdir(open_ones));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd != dirfd(open_ones))
            close_unless_kept(fd, kept, count);
    }
    closedir(open_ones);
}

char *const *os_environment(void)
{
    return environ;
}
