/* Which system calls this layer uses. */
#ifndef CV_OS_PLATFORM_H
#define CV_OS_PLATFORM_H

/* 1: POSIX calls in place of Linux's own. Linux can be built this way too, to test them. */
#ifndef CV_PORTABLE
#ifdef __linux__
#define CV_PORTABLE 0
#else
#define CV_PORTABLE 1
#endif
#endif

#ifdef __APPLE__
#define CV_SHARED_LIBRARY(name, version) "lib" name "." version ".dylib"
#else
#define CV_SHARED_LIBRARY(name, version) "lib" name ".so." version
#endif

#endif
