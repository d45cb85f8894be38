/*
 * Lets TSan see libuv's closes. This file is linked into the programs that run under TSan.
 *
 * libuv closes descriptors with syscall(), which TSan does not watch. TSan would therefore miss a
 * race with such a close, and would report a false one when another thread is given the same
 * descriptor. This replacement for syscall() turns those calls into close().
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
    long a[6]; /* no system call has more arguments */
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_close)
        return close((int)a[0]);
    return libc_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
