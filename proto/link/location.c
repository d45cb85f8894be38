/* Reads this process's location from /proc. */
#include "proto/link/location.h"

#include "common/base/bytes.h"
#include "common/os/file.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t inode_at(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

struct location location_of_this_process(void)
{
    struct location location = {
        .network_namespace = inode_at("/proc/self/ns/net"),
        .pid_namespace = inode_at("/proc/self/ns/pid"),
        .uid = geteuid(),
    };
    struct bytes boot_id = {0};
    struct error ignored;
    if (file_read("/proc/sys/kernel/random/boot_id", KIB, &boot_id, &ignored)) {
        snprintf(location.boot_id, sizeof location.boot_id, "%.*s", (int)boot_id.size,
                 boot_id.data);
        bytes_free(&boot_id);
    }
    return location;
}
