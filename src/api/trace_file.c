#include "api/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/span.h"

#define LONGEST_LINE (4 * CV_KIB)

/* Rows are threads, whose ids a viewer takes to be unique in the whole trace. */
#define IDS_PER_MEMBER 100

/* Times are microseconds. Whole numbers are formatted alike in every locale. */
#define MICROS "%" PRIu64 ".%03u"
#define IN_MICROS(time) (time) / CV_MICROSECOND, (unsigned)((time) % CV_MICROSECOND)

static void give_up(cv_trace_file *file, int code)
{
    file->failure = code;
    cv_trace_file_close(file);
}

void cv_trace_file_flush(cv_trace_file *file)
{
    /* One write, so that the lines of several ranks do not mix. */
    ssize_t written =
        file->fd < 0 || file->used == 0 ? 0 : write(file->fd, file->lines, file->used);
    if (file->fd >= 0 && (size_t)written != file->used)
        give_up(file, written < 0 ? errno : ENOSPC);
    file->used = 0;
}

void cv_trace_file_close(cv_trace_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

CV_PRINTF(2, 3) static void put(cv_trace_file *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    file->used += (size_t)vsnprintf(file->lines + file->used, sizeof file->lines - file->used,
                                    format, arguments);
    va_end(arguments);
}

/* Printable text needs no other escapes than these two. */
static void put_string(cv_trace_file *file, const char *text)
{
    char printable[CV_ERROR_CAPACITY];
    snprintf(printable, sizeof printable, "%s", text);
    cv_make_printable(printable);
    file->lines[file->used++] = '"';
    for (const char *at = printable; *at; at++) {
        if (*at == '"' || *at == '\\')
            file->lines[file->used++] = '\\';
        file->lines[file->used++] = *at;
    }
    file->lines[file->used++] = '"';
}

/* Leaves the event's object open. */
static void begin_line(cv_trace_file *file, const char *name, const char *phase, size_t row)
{
    if (sizeof file->lines - file->used < LONGEST_LINE)
        cv_trace_file_flush(file);
    put(file, "{\"name\":\"%s\",\"ph\":\"%s\",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64, name, phase,
        file->process, file->process + row);
}

static void introduce(cv_trace_file *file, const cv_engine *engine)
{
    const cv_card *self = &engine->self;
    begin_line(file, "covey_trace", "M", 0);
    put(file,
        ",\"args\":{\"version\":%d,\"member\":%" PRIu32 ",\"rank\":%d,\"job\":", CV_TRACE_VERSION,
        self->member.incarnation, self->rank);
    put_string(file, engine->settings->job);
    put(file, "}},\n");
    begin_line(file, "process_name", "M", 0);
    put(file, ",\"args\":{\"name\":");
    put_string(file, cv_card_name(self).text);
    put(file, "}},\n");
}

void cv_trace_file_init(cv_trace_file *file, const cv_engine *engine)
{
    /* A file for each machine, since appends from several to a shared disk would collide. */
    uint64_t founding = engine->job_id ? engine->job_id : engine->self.nonce;
    snprintf(file->path, sizeof file->path, "%s/covey-%016" PRIx64 "-%016" PRIx64 ".json",
             engine->settings->trace, founding, engine->self.host.machine);
    file->fd = -1;
    file->process = ((uint64_t)engine->self.member.incarnation + 1) * IDS_PER_MEMBER;
    introduce(file, engine);
}

void cv_trace_file_open(cv_trace_file *file)
{
    /* Not in the record of descriptors: every socket needs its lock, which a stalled open or close
     * would keep. A forked child's copy does no harm. */
    file->fd = open(file->path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);

    /* Every rank writes the same first line, so it does not matter which is first. */
    ssize_t written = file->fd < 0 ? -1 : pwrite(file->fd, "[\n", 2, 0);
    if (written != 2)
        give_up(file, written < 0 ? errno : ENOSPC);
    else if (fcntl(file->fd, F_SETFL, O_APPEND) != 0)
        give_up(file, errno);
    cv_trace_file_flush(file);
}

static void put_arguments(cv_trace_file *file, const cv_trace_event *event)
{
    const cv_operation *operation = &event->operation;
    put(file, ",\"args\":{\"call\":");
    put_string(file, cv_operation_words(operation).text);
    if (cv_operation_is_collective(operation))
        put(file, ",\"sequence\":%" PRIu64, operation->number);
    else if (cv_operation_has_peer(operation))
        put(file, ",\"peer\":%d,\"bytes\":%" PRIu64, operation->peer, operation->amount);
    if (event->failure) {
        put(file, ",\"status\":\"%s\",\"error\":", cv_status_name(operation->status));
        put_string(file, event->failure);
    }
    put(file, "}},\n");
}

void cv_trace_file_add(cv_trace_file *file, const cv_trace_event *event)
{
    const char *name = cv_operation_name(&event->operation);
    cv_time ended = event->began + event->lasted;
    size_t row = 0;
    while (row < CV_TRACE_ROWS && file->rows_end[row] > event->began)
        row++;
    if (row < CV_TRACE_ROWS) {
        file->rows_end[row] = ended;
        begin_line(file, name, "X", row);
        put(file, ",\"ts\":" MICROS ",\"dur\":" MICROS, IN_MICROS(event->began),
            IN_MICROS(event->lasted));
        put_arguments(file, event);
        return;
    }
    uint64_t id = ++file->overflows;
    for (int side = 0; side < 2; side++) {
        begin_line(file, name, side ? "e" : "b", 0);
        put(file, ",\"cat\":\"covey\",\"id2\":{\"local\":\"%" PRIx64 "\"},\"ts\":" MICROS, id,
            IN_MICROS(side ? ended : event->began));
        put_arguments(file, event);
    }
}

void cv_trace_file_add_gap(cv_trace_file *file, uint64_t dropped)
{
    cv_time latest = 0;
    for (size_t row = 0; row < CV_TRACE_ROWS; row++)
        latest = cv_max(latest, file->rows_end[row]);
    begin_line(file, "dropped", "i", 0);
    put(file, ",\"s\":\"p\",\"ts\":" MICROS ",\"args\":{\"operations\":%" PRIu64 "}},\n",
        IN_MICROS(latest), dropped);
}
