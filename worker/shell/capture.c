/*
 * A command writes to pipes even when its output is meant for files. Many programs ignore a write
 * that fails and still exit with 0, so this process does the writing, and sees every failure.
 */
#include "worker/shell/capture.h"

#include "common/base/must.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

void capture_init(struct capture *capture)
{
    *capture = (struct capture){0};
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        capture->streams[stream] = (struct captured_stream){.pipe = -1, .file = NO_OUTPUT_FILE};
}

static void close_pipe(struct captured_stream *captured)
{
    if (captured->pipe >= 0)
        close(captured->pipe);
    captured->pipe = -1;
}

static void add_to_tail_and_feed(struct capture *capture, enum stream stream, struct span text)
{
    log_tail_add(&capture->tail, text);
    feed_add(&capture->feed, stream, text);
}

void capture_add_notice(struct capture *capture, const char *line)
{
    add_to_tail_and_feed(capture, STREAM_STDERR, (struct span){line, strlen(line)});
}

/* ---- Opening ---- */

static bool open_file(struct capture *capture, const struct command_spec *spec, enum stream stream,
                      struct error *err)
{
    const char *path = spec->output_paths[stream];
    char *earlier_path;
    bool ok = output_file_open(&capture->streams[stream].file, path, spec->attempt_number,
                               &earlier_path, err);
    if (ok && earlier_path) {
        char *line = must_format("treadle: what was in %s is now in %s\n", path, earlier_path);
        capture_add_notice(capture, line);
        free(line);
    }
    free(earlier_path);
    return ok;
}

static bool open_stream(struct capture *capture, const struct command_spec *spec,
                        enum stream stream, int *command_fd, struct error *err)
{
    /* No write to /dev/null can fail, so the command is given it directly. */
    const char *path = spec->output_paths[stream];
    if (path && strcmp(path, "/dev/null") == 0) {
        *command_fd = open(path, O_WRONLY | O_CLOEXEC);
        if (*command_fd < 0)
            return fail_errno(err, "cannot write to %s", path);
        return true;
    }

    if (path && !open_file(capture, spec, stream, err))
        return false;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot capture its output");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    capture->streams[stream].pipe = ends[0];
    *command_fd = ends[1];
    return true;
}

/* Whether stderr goes to the same place as stdout, which must have been opened already. */
static bool stderr_joins_stdout(const struct capture *capture, const struct command_spec *spec)
{
    const char *stderr_path = spec->output_paths[STREAM_STDERR];
    if (!stderr_path)
        return !spec->output_paths[STREAM_STDOUT] && spec->following != FOLLOW_APART;
    if (strcmp(stderr_path, "/dev/stdout") == 0)
        return true;
    return output_file_is_at(&capture->streams[STREAM_STDOUT].file, stderr_path);
}

bool capture_open(struct capture *capture, const struct command_spec *spec, uint64_t launch_id,
                  int command_fds[static STREAM_COUNT], struct error *err)
{
    if (spec->following != FOLLOW_NOTHING)
        feed_open(&capture->feed, launch_id);
    if (!open_stream(capture, spec, STREAM_STDOUT, &command_fds[STREAM_STDOUT], err))
        return false;
    if (!stderr_joins_stdout(capture, spec))
        return open_stream(capture, spec, STREAM_STDERR, &command_fds[STREAM_STDERR], err);

    /* The two streams share one pipe, which keeps their lines in the order they were written. */
    command_fds[STREAM_STDERR] = fcntl(command_fds[STREAM_STDOUT], F_DUPFD_CLOEXEC, 0);
    if (command_fds[STREAM_STDERR] < 0)
        return fail_errno(err, "cannot capture its output");
    return true;
}

/* ---- Moving output ---- */

/* Writes what the file has room for. If the file fails, the unwritten output is dropped. */
static void write_to_file(struct capture *capture, struct captured_stream *captured)
{
    struct bytes *unwritten = &captured->unwritten;
    while (unwritten->size > 0) {
        ssize_t count = write(captured->file.fd, unwritten->data, unwritten->size);
        if (count >= 0) {
            bytes_consume(unwritten, count);
        } else if (errno == EAGAIN) {
            return;
        } else {
            if (!capture_has_failed(capture))
                error_set_errno(&capture->failure, "cannot write to %s", captured->file.path);
            bytes_clear(unwritten);
        }
    }
}

/* Reads up to one piece from a stream's pipe, and passes it on. Returns the number of bytes. */
static size_t read_pipe(struct capture *capture, enum stream stream)
{
    struct captured_stream *captured = &capture->streams[stream];
    char text[PIECE_LIMIT];
    ssize_t count = read(captured->pipe, text, sizeof text);
    if (count < 0 && errno == EAGAIN)
        return 0;
    if (count <= 0) {
        close_pipe(captured);
        return 0;
    }

    if (!output_file_is_open(&captured->file)) {
        add_to_tail_and_feed(capture, stream, (struct span){text, count});
    } else if (!capture_has_failed(capture)) { /* A file must not go on after a gap. */
        must(bytes_append(&captured->unwritten, text, count));
        write_to_file(capture, captured);
    }
    return count;
}

struct pollfd capture_pollfd(const struct capture *capture, enum stream stream)
{
    const struct captured_stream *captured = &capture->streams[stream];
    if (captured->unwritten.size > 0)
        return (struct pollfd){.fd = captured->file.fd, .events = POLLOUT};
    bool awaits_follower = !output_file_is_open(&captured->file) && feed_is_full(&capture->feed);
    if (awaits_follower)
        return (struct pollfd){.fd = -1};
    return (struct pollfd){.fd = captured->pipe, .events = POLLIN};
}

void capture_on_ready(struct capture *capture, enum stream stream)
{
    struct captured_stream *captured = &capture->streams[stream];
    if (captured->unwritten.size > 0)
        write_to_file(capture, captured);
    else
        read_pipe(capture, stream);
}

/* ---- Ending ---- */

void capture_read_rest(struct capture *capture)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        struct captured_stream *captured = &capture->streams[stream];
        if (captured->pipe < 0)
            continue;

        /* A process that could not be killed may write for ever, so one pipeful is the limit. */
        ssize_t allowance = fcntl(captured->pipe, F_GETPIPE_SZ);
        while (allowance > 0) {
            size_t count = read_pipe(capture, stream);
            if (count == 0)
                break;
            allowance -= (ssize_t)count;
        }
        close_pipe(captured);
    }
}

bool capture_is_delivered(const struct capture *capture)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        if (capture->streams[stream].unwritten.size > 0)
            return false;
    return feed_is_empty(&capture->feed);
}

bool capture_close(struct capture *capture, struct error *err)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        struct captured_stream *captured = &capture->streams[stream];
        struct error cause;
        if (!output_file_close(&captured->file, &cause) && !capture_has_failed(capture))
            capture->failure = cause;
        close_pipe(captured);
        bytes_free(&captured->unwritten);
    }
    log_tail_free(&capture->tail);
    feed_close(&capture->feed);

    bool ok = !capture_has_failed(capture);
    if (!ok)
        *err = capture->failure;
    capture_init(capture);
    return ok;
}
