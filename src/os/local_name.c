#include "os/local_name.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "os/descriptor.h"
#include "os/platform.h"

#define DIGITS (2 * sizeof((cv_address *)0)->bytes)

static const char *const purposes[] = {[CV_LOCAL_LINK] = "link", [CV_LOCAL_BELL] = "bell"};

static void write_digits(const cv_address *address, char digits[DIGITS + 1])
{
    for (size_t i = 0; i < sizeof address->bytes; i++)
        snprintf(digits + 2 * i, 3, "%02x", address->bytes[i]);
}

#if CV_PORTABLE

/* Not $TMPDIR, which may differ between ranks. Addresses are random, so nobody can take a name
 * first. */
#define FOLDER "/tmp"
#define PREFIX "covey-"

/* A name that is younger may be in the middle of its bind. */
#define SETTLED_SECONDS 10

static socklen_t name_for(const char *digits, cv_local_purpose purpose, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(name->sun_path, sizeof name->sun_path, FOLDER "/" PREFIX "%.*s.%s", (int)DIGITS,
             digits, purposes[purpose]);
    return sizeof *name;
}

/* Connecting a datagram socket sends nothing, and is refused only if nobody is there. */
static int probe_bell(const char *digits)
{
    struct sockaddr_un name;
    socklen_t length = name_for(digits, CV_LOCAL_BELL, &name);
    int fd = cv_descriptor_socket(AF_UNIX, SOCK_DGRAM);
    int code = fd >= 0 && connect(fd, (struct sockaddr *)&name, length) == 0 ? 0 : errno;
    cv_descriptor_close(fd);
    return code;
}

static void remove_if_abandoned(const char *digits)
{
    struct sockaddr_un link, bell;
    name_for(digits, CV_LOCAL_LINK, &link);
    name_for(digits, CV_LOCAL_BELL, &bell);
    struct stat facts;
    if (lstat(bell.sun_path, &facts) != 0 || !S_ISSOCK(facts.st_mode) ||
        facts.st_uid != geteuid() || time(NULL) - facts.st_mtime < SETTLED_SECONDS ||
        probe_bell(digits) != ECONNREFUSED)
        return;
    unlink(link.sun_path);
    unlink(bell.sun_path);
}

static void sweep(void)
{
    DIR *folder = opendir(FOLDER);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0)
            continue;
        const char *digits = entry->d_name + strlen(PREFIX);
        if (strspn(digits, "0123456789abcdef") == DIGITS && strcmp(digits + DIGITS, ".bell") == 0)
            remove_if_abandoned(digits);
    }
    closedir(folder);
}

static int claim(int fd, const struct sockaddr_un *name, cv_local_purpose purpose)
{
    cv_descriptor_own_path(fd);
    if (purpose == CV_LOCAL_BELL)
        sweep();
    /* As with an abstract name, whatever the umask: the link checks who calls, and tells why. */
    return chmod(name->sun_path, 0666) == 0 ? 0 : errno;
}

/* BSD also refuses a caller when the backlog is full, which must not pass for an exit. */
int cv_local_explain_refusal(const cv_address *address, int code)
{
    char digits[DIGITS + 1];
    write_digits(address, digits);
    if (code == ECONNREFUSED && probe_bell(digits) == 0)
        return EAGAIN;
    return code == ENOENT ? ECONNREFUSED : code;
}

#else

/* The leading zero byte makes the name abstract. */
static socklen_t name_for(const char *digits, cv_local_purpose purpose, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    char *text = name->sun_path + 1;
    snprintf(text, sizeof name->sun_path - 1, "covey/%s/%s", digits, purposes[purpose]);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text));
}

static int claim(int fd, const struct sockaddr_un *name, cv_local_purpose purpose)
{
    (void)fd, (void)name, (void)purpose;
    return 0;
}

int cv_local_explain_refusal(const cv_address *address, int code)
{
    (void)address;
    return code;
}

#endif

socklen_t cv_local_name(const cv_address *address, cv_local_purpose purpose,
                        struct sockaddr_un *name)
{
    char digits[DIGITS + 1];
    write_digits(address, digits);
    return name_for(digits, purpose, name);
}

int cv_local_bind(int fd, const cv_address *address, cv_local_purpose purpose)
{
    struct sockaddr_un name;
    socklen_t length = cv_local_name(address, purpose, &name);
    return bind(fd, (struct sockaddr *)&name, length) == 0 ? claim(fd, &name, purpose) : errno;
}
