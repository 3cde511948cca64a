/* Reading and writing a small file that holds a secret. Any thread may call these. Each returns an
 * errno value, or 0. */
#ifndef CV_LINK_TLS_SECRET_FILE_H
#define CV_LINK_TLS_SECRET_FILE_H

#include <stdbool.h>
#include <stddef.h>

/* A descriptor, or -1 with errno set. It does not wait for the writer of a FIFO. */
int cv_secret_file_open(const char *path);

/* EFBIG unless the file is shorter than `capacity`. The caller wipes `content` in any case. */
int cv_secret_file_read(int descriptor, char *content, size_t capacity, size_t *length);

/*
 * Writes `text` and a newline with mode 0600, and makes the folders on the way. No reader sees half
 * of it. Without `replace`, one of those who race to create the file wins, on NFS too, and the
 * others get EEXIST. A symbolic link stays, and its target gets the text.
 */
int cv_secret_file_write(const char *path, const char *text, bool replace);

#endif
