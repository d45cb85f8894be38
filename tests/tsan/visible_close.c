/*
 * Linked into the programs that run under TSan. libuv closes descriptors by syscall(), which TSan
 * does not watch. It would miss a race with such a close, and report one when another thread is
 * given the same number.
 */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

static long (*libc_syscall)(long number, ...);

__attribute__((constructor)) static void find_libc_syscall(void)
{
    libc_syscall = dlsym(RTLD_NEXT, "syscall");
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's name is reserved */
__attribute__((visibility("default"))) long syscall(long number, ...)
{
    long a[6]; /* as many as any call has */
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);
    return number == SYS_close ? close((int)a[0])
                               : libc_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
