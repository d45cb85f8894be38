/*
 * Keeps ASan from crashing on a probe of UCX's. This file is linked into the programs that run
 * under ASan.
 *
 * UCX 1.16 to 1.22 tests its access to a peer with an iovec that points at itself. If the peer
 * happens to have that address mapped, the call overwrites the iovec. That harms nothing, but ASan
 * reads the iovec after the call, to see what has been written. So ASan is given a copy.
 */
#include <dlfcn.h>
#include <sys/uio.h>

static __typeof__(process_vm_readv) *asan_readv;

__attribute__((constructor)) static void find_asan_readv(void)
{
    asan_readv = dlsym(RTLD_NEXT, "process_vm_readv");
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
__attribute__((visibility("default"))) ssize_t
process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                 const struct iovec *remote, unsigned long remote_count, unsigned long flags)
{
    if (local_count != 1)
        return asan_readv(pid, local, local_count, remote, remote_count, flags);
    struct iovec copy = *local;
    return asan_readv(pid, &copy, 1, remote, remote_count, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
