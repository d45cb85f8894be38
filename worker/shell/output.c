/*
 * A command writes only to pipes, even when its output goes to files. Many programs ignore a write
 * that fails, and exit with 0, so this process does the writing and sees each failure itself.
 */
#include "worker/shell/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* ---- Opening ---- */

void output_init(struct output *output)
{
    *output = (struct output){0};
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        output->outlets[stream] = (struct outlet){.pipe = -1, .file = -1};
}

static void print(struct output *output, enum stream stream, struct span text)
{
    tail_add(&output->tail, text);
    feed_add(&output->feed, stream, text);
}

void output_remark(struct output *output, const char *line)
{
    print(output, STREAM_STDERR, (struct span){line, strlen(line)});
}

static bool open_file(struct output *output, const struct recipe *recipe, enum stream stream,
                      struct error *err)
{
    struct outlet *outlet = &output->outlets[stream];
    char *earlier = NULL;
    outlet->path = must_copy_text(recipe->paths[stream]);
    bool ok = file_open_for_try(outlet->path, recipe->try, &outlet->file, &earlier, err);
    if (ok && earlier) {
        char *line = must_format("treadle: what was in %s is now in %s\n", outlet->path, earlier);
        output_remark(output, line);
        free(line);
    }
    free(earlier);
    return ok;
}

static bool open_outlet(struct output *output, const struct recipe *recipe, enum stream stream,
                        int *command_end, struct error *err)
{
    const char *path = recipe->paths[stream];
    if (path && strcmp(path, "/dev/null") == 0) {
        *command_end = open(path, O_WRONLY | O_CLOEXEC);
        return *command_end >= 0 || fail_errno(err, "cannot write to %s", path);
    }
    int ends[2];
    if (path && !open_file(output, recipe, stream, err))
        return false;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot capture its output");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    output->outlets[stream].pipe = ends[0];
    *command_end = ends[1];
    return true;
}

/* Streams that go to one place share a pipe, which keeps them in order. Stdout is open already. */
static bool go_together(const struct output *output, const struct recipe *recipe)
{
    const char *path = recipe->paths[STREAM_STDERR];
    struct stat out, errors;
    if (!path)
        return !recipe->paths[STREAM_STDOUT] && recipe->following != FOLLOW_APART;
    return strcmp(path, "/dev/stdout") == 0 ||
           (fstat(output->outlets[STREAM_STDOUT].file, &out) == 0 && stat(path, &errors) == 0 &&
            is_same_file(&out, &errors));
}

bool output_open(struct output *output, const struct recipe *recipe, uint64_t launch,
                 int ends[static STREAM_COUNT], struct error *err)
{
    if (recipe->following != FOLLOW_NOTHING)
        feed_open(&output->feed, launch);
    if (!open_outlet(output, recipe, STREAM_STDOUT, &ends[STREAM_STDOUT], err))
        return false;
    if (!go_together(output, recipe))
        return open_outlet(output, recipe, STREAM_STDERR, &ends[STREAM_STDERR], err);
    ends[STREAM_STDERR] = fcntl(ends[STREAM_STDOUT], F_DUPFD_CLOEXEC, 0);
    return ends[STREAM_STDERR] >= 0 || fail_errno(err, "cannot capture its output");
}

/* ---- Moving ---- */

static void note_failure(struct output *output, const struct outlet *outlet)
{
    if (!output->failure.status)
        (void)fail_errno(&output->failure, "cannot write to %s", outlet->path);
}

static void write_to_file(struct output *output, struct outlet *outlet)
{
    while (outlet->unwritten.size > 0) {
        ssize_t count = write(outlet->file, outlet->unwritten.data, outlet->unwritten.size);
        if (count < 0 && errno == EAGAIN)
            return;
        if (count < 0)
            note_failure(output, outlet);
        bytes_consume(&outlet->unwritten, count < 0 ? outlet->unwritten.size : (size_t)count);
    }
}

/* Takes some of what is waiting in a pipe, and says how much. */
static size_t read_pipe(struct output *output, enum stream stream)
{
    struct outlet *outlet = &output->outlets[stream];
    char text[PIECE_LIMIT];
    ssize_t count = read(outlet->pipe, text, sizeof text);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        close_once(&outlet->pipe);
    if (count <= 0)
        return 0;
    if (outlet->file < 0) {
        print(output, stream, (struct span){text, count});
    } else if (!output->failure.status) { /* a file that has lost a part gets no later one */
        must(bytes_append(&outlet->unwritten, text, count));
        write_to_file(output, outlet);
    }
    return count;
}

struct pollfd output_interest(const struct output *output, enum stream stream)
{
    const struct outlet *outlet = &output->outlets[stream];
    if (outlet->unwritten.size > 0)
        return (struct pollfd){.fd = outlet->file, .events = POLLOUT};
    bool is_held_back = outlet->file < 0 && feed_is_full(&output->feed);
    return (struct pollfd){.fd = is_held_back ? -1 : outlet->pipe, .events = POLLIN};
}

void output_move(struct output *output, enum stream stream)
{
    if (output->outlets[stream].unwritten.size > 0)
        write_to_file(output, &output->outlets[stream]);
    else
        read_pipe(output, stream);
}

/* ---- Ending ---- */

/* No more than a pipe can hold, since a process that could not be killed may write for ever. */
void output_drain(struct output *output)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        int *pipe = &output->outlets[stream].pipe;
        ssize_t left = *pipe < 0 ? 0 : fcntl(*pipe, F_GETPIPE_SZ);
        for (size_t count; left > 0 && (count = read_pipe(output, stream)) > 0;)
            left -= (ssize_t)count;
        close_once(pipe);
    }
}

bool output_is_delivered(const struct output *output)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        if (output->outlets[stream].unwritten.size > 0)
            return false;
    return feed_is_empty(&output->feed);
}

/* A network's file system may tell only at the close that it had no room. */
bool output_close(struct output *output, struct error *err)
{
    for (struct outlet *outlet = output->outlets; outlet < output->outlets + STREAM_COUNT;
         outlet++) {
        if (outlet->file >= 0 && !output->failure.status)
            file_check_kept(outlet->path, outlet->file, &output->failure);
        if (outlet->file >= 0 && close(outlet->file) < 0)
            note_failure(output, outlet);
        close_once(&outlet->pipe);
        bytes_free(&outlet->unwritten);
        free(outlet->path);
    }
    bytes_free(&output->tail.text);
    feed_close(&output->feed);
    bool ok = !output->failure.status;
    if (!ok)
        *err = output->failure;
    output_init(output);
    return ok;
}
