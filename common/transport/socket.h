/* What a TCP socket needs of the kernel, and libuv does not offer. */
#pragma once

#include "common/base/base.h"

/*
 * A new socket, or -1 with errno. A forked child does not keep it, so the peer sees it close when
 * this process dies. Call socket_forget() before closing it.
 */
int socket_open(int family);
void socket_forget(int fd);

/*
 * Has the kernel probe an idle connection at that interval, and give it up after 90 probes without
 * an answer. It does so even while this process is suspended.
 */
void socket_keep_probing(int fd, uint64_t interval);

/* Changes whenever the peer's host sends anything, a probe or an acknowledgement too. */
uint32_t socket_segments_received(int fd);
