/* Runs each script as a process of process.h, with the build's bin/ at the front of PATH. */
#include "tests/support/shell.h"

#include <stdio.h>
#include <stdlib.h>

struct process *start_script(const char *script)
{
    char *path;
    ck_assert_int_gt(asprintf(&path, "PATH=%s:%s", built("bin").text, getenv("PATH")), 0);
    struct process *process =
        process_start("sh", ARGS("env", path, "bash", "-o", "pipefail", "-c", script), NULL);
    free(path);
    return process;
}

const char *expect(int exit_code, const char *script)
{
    struct process *process = start_script(script);
    int status = process_wait(process);
    ck_assert_msg(status == exit_code, "\"%s\" ended with %d: %.1500s", script, status,
                  process_log(process));
    return process_log(process);
}

void expect_text(int exit_code, const char *script, const char *part)
{
    const char *output = expect(exit_code, script);
    assert_contains(output, part);
}
