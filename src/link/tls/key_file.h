/* Key files: where the per-user one lies, and how one is read and written. Any thread may call
 * these, and many processes may work on one file at once. */
#ifndef CV_LINK_TLS_KEY_FILE_H
#define CV_LINK_TLS_KEY_FILE_H

#include "base/settings.h"

typedef struct cv_key_file {
    char path[CV_PATH_CAPACITY];
    bool per_user; /* Covey chose the path, so it makes the file and checks who can read it */
} cv_key_file;

/* The `key_file` setting, else the per-user file. */
CV_MUST_USE covey_status cv_key_file_locate(const cv_settings *settings, cv_key_file *file,
                                            cv_error *error);

/* Creates a missing per-user file. Processes that race to do so all get the winner's key. */
CV_MUST_USE covey_status cv_key_file_read(const cv_key_file *file, char text[COVEY_KEY_CAPACITY],
                                          cv_error *error);

/* `text` is a checked key. A file that holds anything else is an error, unless `replace`. */
CV_MUST_USE covey_status cv_key_file_write(const cv_key_file *file, const char *text, bool replace,
                                           cv_error *error);

#endif
