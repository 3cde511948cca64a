/*
 * The links' contract, for the example of a user's link.
 * Usage: custom.conformance [LIBRARY SYMBOL], to try the covey_link of that name in its place.
 */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "link/conformance.h"
#include "socket_link.h"

static covey_link tested;

static covey_status ride(const cv_link_config *config, cv_link *carrier, int number, cv_link **link,
                         cv_error *error)
{
    (void)number;
    return cv_custom_create(config, &tested, (cv_link *[CV_CARRIERS]){carrier}, link, error);
}

static unsigned ask_socket(void *pipe)
{
    struct pollfd asked = {socket_link.descriptor(pipe), POLLIN | POLLOUT, 0};
    poll(&asked, 1, 0);
    return (asked.revents & ~POLLOUT ? COVEY_PIPE_READABLE : 0) |
           (asked.revents & POLLOUT ? COVEY_PIPE_WRITABLE : 0);
}

static int try_link(const char *library, const char *symbol)
{
    void *loaded = dlopen(library, RTLD_NOW);
    const covey_link *found = loaded ? dlsym(loaded, symbol) : NULL;
    covey_options *options = NULL;
    bool sound = found && covey_options_create(&options) == COVEY_OK &&
                 covey_options_set_link(options, found) == COVEY_OK;
    covey_options_destroy(options);
    if (!sound) {
        fprintf(stderr, "%s\n", found ? covey_last_error() : dlerror());
        return 1;
    }
    memcpy(&tested, found, cv_min(found->struct_size, sizeof tested));
    return run_conformance(&(link_row){found->name, cv_tcp_create, SOCK_STREAM, .ride = ride});
}

int main(int argc, char **argv)
{
    if (argc == 3)
        return try_link(argv[1], argv[2]) != 0;
    tested = socket_link;
    link_row row = {"socket", cv_tcp_create, SOCK_STREAM, .ride = ride, .slow = true};
    int failures = run_conformance(&row);

    tested.descriptor = NULL;
    tested.ready = ask_socket;
    row.name = "polled";
#if CV_HAVE_QUIC
    row.create = cv_quic_create;
    row.socket_type = SOCK_DGRAM;
#endif
    return failures + run_conformance(&row) != 0;
}
