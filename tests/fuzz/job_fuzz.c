/* The input is a job file. */
#include "client/jobs/job.h"
#include "common/os/file.h"
#include "tests/fuzz/fuzz.h"

/* The linker puts this in file_read()'s place, so that no input can name a file of this machine. */
bool stand_in_read(const char *path, size_t limit, struct bytes *contents,
                   struct error *err) __asm__("__wrap_file_read");

bool stand_in_read(const char *path, size_t limit, struct bytes *contents, struct error *err)
{
    const char kernel[] = "extern \"C\" __global__ void scale(float *x) {}";
    if (!strstr(path, ".cu"))
        return fail(err, TREADLE_NOT_FOUND, "cannot open %s", path);
    return bytes_append(contents, kernel, min_u64(strlen(kernel), limit)) || fail_memory(err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = {0};
    struct job *job = job_parse("job.yaml", (struct span){data, size}, &err);
    if (!job)
        insist_explained(&err);
    job_destroy(job);
    return 0;
}
