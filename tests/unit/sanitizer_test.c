/* Tests the shim in tests/asan. Without it, ASan crashes here every time, and elsewhere rarely. */
#include "tests/support/main.h"

#include <sys/uio.h>
#include <unistd.h>

START_TEST(a_read_may_overwrite_its_own_iovec)
{
    struct iovec wild;
    memset(&wild, 0xa5, sizeof wild);
    struct iovec local = {&local, sizeof local}, remote = {&wild, sizeof wild};
    ck_assert_int_eq(process_vm_readv(getpid(), &local, 1, &remote, 1, 0), sizeof local);
    ck_assert_mem_eq(&local, &wild, sizeof local);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("sanitizer", TESTS(a_read_may_overwrite_its_own_iovec));
}
