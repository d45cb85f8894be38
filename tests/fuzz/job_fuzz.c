/* Reads the input as a job file, which must give a job or an error that explains itself. */
#include "client/jobs/job_file.h"
#include "common/os/file.h"
#include "tests/fuzz/fuzz.h"

/*
 * The linker puts this in place of file_read(), so that no input can make the fuzzer read a real
 * file. Any path with ".cu" in it has one small kernel, and no other file exists.
 */
bool fake_file_read(const char *path, size_t limit, struct bytes *contents,
                    struct error *err) __asm__("__wrap_file_read");

bool fake_file_read(const char *path, size_t limit, struct bytes *contents, struct error *err)
{
    const char kernel[] = "extern \"C\" __global__ void scale(float *x) {}";
    if (!strstr(path, ".cu"))
        return fail(err, TREADLE_NOT_FOUND, "cannot open %s", path);
    return bytes_append(contents, kernel, min_u64(strlen(kernel), limit)) || fail_memory(err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = {0};
    struct job *job = job_file_parse("job.yaml", (struct span){data, size}, &err);
    if (!job)
        insist_explained(&err);
    job_destroy(job);
    return 0;
}
