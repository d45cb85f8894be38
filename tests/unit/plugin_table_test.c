/* Tests how an executor's plugins look to another process, such as a debugger. */
#include "common/base/must.h"
#include "common/os/file.h"
#include "tests/support/main.h"
#include "worker/executor/functions/plugin_table.h"

#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

static struct plugin_table table;
static struct code code;

START_TEST(another_process_can_read_a_plugin_by_its_path)
{
    char program[PATH_MAX];
    ck_assert_ptr_nonnull(realpath("/proc/self/exe", program));
    char *plugin = must_format("%.*splugin.so", (int)(basename(program) - program), program);
    struct error err;
    ck_assert(file_read(plugin, 64 * MIB, &code.contents, &err));

    struct definition function = {.message = {.name = "fill"}, .code = &code};
    struct function_entry entry;
    ck_assert_msg(plugin_table_find_entry(&table, &function, false, &entry, &err), "%s",
                  err.message);
    Dl_info library;
    ck_assert(dladdr((void *)entry.run, &library));

    char *compare = must_format("cmp '%s' '%s'", library.dli_fname, plugin);
    ck_assert_int_eq(system(compare), 0);
    free(compare);
    free(plugin);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("plugin_table", TESTS(another_process_can_read_a_plugin_by_its_path));
}
