#include "common/os/file.h"
#include "worker/executor/executor.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* Its inputs are brought to its worker all the same, which is how links are measured. */
static treadle_status nothing(treadle_call *call)
{
    (void)call;
    return TREADLE_OK;
}

/* A buffer of `size` bytes, with whatever they held: something to send over such a link. */
static treadle_status blank(treadle_call *call)
{
    size_t size = (size_t)treadle_arg_int(call, "size", 0);
    return treadle_output(call, 0, size) ? TREADLE_OK : TREADLE_NO_MEMORY;
}

/* ---- Files. Each function has the argument "path", and a `context` as its code. ---- */

struct file_job {
    char path[2 * PATH_MAX];
    mode_t umask;
};

static bool read_file_job(treadle_call *call, struct file_job *job, struct error *err)
{
    const struct code *code = call_of(call)->closure;
    const char *path = treadle_arg_string(call, "path", "");
    struct span encoded = bytes_span(&code->contents);
    struct decoder decoder = {0};
    struct message message;
    bool ok = message_decode(&decoder, &encoded, &message, err) &&
              (message.type == MSG_context || message_unexpected(&message, err));
    if (ok) {
        bool is_absolute = *path == '/';
        snprintf(job->path, sizeof job->path, "%s%s%s", is_absolute ? "" : message.context.folder,
                 is_absolute ? "" : "/", path);
        job->umask = (mode_t)message.context.umask;
    }
    decoder_free(&decoder);
    return ok;
}

static treadle_status conclude(treadle_call *call, bool succeeded, const struct error *err)
{
    return succeeded ? TREADLE_OK : call_fail(call_of(call), TREADLE_FAILED, "%s", err->message);
}

/* The scheduler gives a second run the first one's checksum, as an argument. */
static bool output_checksum(treadle_call *call, struct span contents, const char *path,
                            struct error *err)
{
    if (treadle_output_count(call) < 2)
        return true;
    uint64_t checksum = htole64(XXH3_64bits(contents.data, contents.size));
    struct span earlier;
    earlier.data = treadle_arg_bytes(call, "checksum", &earlier.size);
    if (earlier.data && !span_equal(earlier, (struct span){&checksum, sizeof checksum}))
        return fail(err, TREADLE_FAILED,
                    "%s has changed since the job read it, and what it held then has been lost",
                    path);
    return treadle_output_value(call, 1, &checksum, sizeof checksum) == TREADLE_OK ||
           fail_memory(err);
}

static bool read_into_output(treadle_call *call, int fd, const char *path, struct error *err)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return fail(err, TREADLE_INVALID, "cannot read %s: it is not a regular file", path);
    char *data = treadle_output(call, 0, status.st_size);
    if (!data)
        return fail_memory(err);

    for (off_t done = 0; done < status.st_size;) {
        ssize_t count = read(fd, data + done, status.st_size - done);
        if (count > 0)
            done += count;
        else if (count == 0)
            return fail(err, TREADLE_FAILED, "%s shrank while it was read", path);
        else if (errno != EINTR)
            return fail_errno(err, "cannot read %s", path);
    }
    return output_checksum(call, (struct span){data, status.st_size}, path, err);
}

static treadle_status load(treadle_call *call)
{
    struct file_job job;
    struct error err;
    if (!read_file_job(call, &job, &err))
        return conclude(call, false, &err);
    int fd = open(job.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* or a pipe would hang it */
    bool ok = read_into_output(call, fd, job.path, &err);
    if (fd >= 0)
        close(fd);
    return conclude(call, ok, &err);
}

/* Renaming would put a file in the place of a link, or of a device. */
static bool write_file(const struct file_job *job, struct span contents, struct error *err)
{
    char target[PATH_MAX];
    struct stat status;
    if (!realpath(job->path, target) || stat(target, &status) < 0)
        return file_make_folders(job->path, 0777 & ~job->umask, err) &&
               file_replace(job->path, contents, 0666 & ~job->umask, err);
    if (S_ISREG(status.st_mode))
        return file_replace(target, contents, status.st_mode & 0777, err);
    return strcmp(target, "/dev/null") == 0 ||
           fail(err, TREADLE_INVALID, "cannot write %s: it is not a regular file", job->path);
}

static treadle_status save(treadle_call *call)
{
    struct span contents;
    contents.data = treadle_input(call, 0, &contents.size);
    if (!contents.data)
        return TREADLE_FAILED;
    struct file_job job;
    struct error err;
    return conclude(call, read_file_job(call, &job, &err) && write_file(&job, contents, &err),
                    &err);
}

/* ---- The table ---- */

static const struct {
    const char *name;
    task_function *entry;
} built_ins[] = {
    {"nothing", nothing},
    {"blank", blank},
    {"load", load},
    {"save", save},
};

bool built_in_resolve(struct loaded_function *function, struct error *err)
{
    const char *name = function->definition.message.name;
    for (size_t i = 0; i < COUNT_OF(built_ins); i++)
        if (strcmp(built_ins[i].name, name) == 0)
            function->entry = built_ins[i].entry;
    function->closure = function->definition.code;
    return function->entry ||
           fail(err, TREADLE_UNSUPPORTED, "this worker has no built-in function '%s'", name);
}
