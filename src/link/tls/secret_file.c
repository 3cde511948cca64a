#include "link/tls/secret_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int cv_secret_file_open(const char *path)
{
    return open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

int cv_secret_file_read(int descriptor, char *content, size_t capacity, size_t *length)
{
    for (*length = 0; *length < capacity;) {
        ssize_t got = read(descriptor, content + *length, capacity - *length);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return errno;
        *length += got > 0 ? (size_t)got : 0;
    }
    return EFBIG;
}

static int make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int code = mkdir(path, 0700) == 0 ? 0 : errno;
        if (code != 0 && access(path, F_OK) == 0)
            code = 0;
        *slash = '/';
        if (code != 0)
            return code;
    }
    return 0;
}

static int write_all(int descriptor, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t written = write(descriptor, text, left);
        if (written < 0 && errno != EINTR)
            return errno;
        if (written > 0) {
            text += written;
            left -= (size_t)written;
        }
    }
    return 0;
}

static int fill_draft(int descriptor, const char *text)
{
    int code = fchmod(descriptor, 0600) == 0 ? write_all(descriptor, text) : errno;
    if (code == 0)
        code = write_all(descriptor, "\n");
    if (code == 0 && fsync(descriptor) != 0)
        code = errno;
    return code;
}

/* The text goes into a draft that then takes the file's name. link() never replaces. */
static int publish(const char *path, const char *text, bool replace)
{
    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%s.XXXXXX", path) >= (int)sizeof draft)
        return ENAMETOOLONG;
    int code = make_folders(draft);
    if (code != 0)
        return code;
    int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0)
        return errno;

    code = fill_draft(descriptor, text);
    close(descriptor);
    if (code == 0 && replace && rename(draft, path) == 0)
        return 0;
    if (code == 0 && (replace || link(draft, path) != 0))
        code = errno;
    unlink(draft);
    return code;
}

int cv_secret_file_write(const char *path, const char *text, bool replace)
{
    char target[PATH_MAX];
    return publish(realpath(path, target) ? target : path, text, replace);
}
