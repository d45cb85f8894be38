/* Socket addresses, and their spelling as HOST:PORT or [IPV6]:PORT. */
#pragma once

#include "common/base/error.h"

#include <netinet/in.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address_text {
    char text[64];
};

/* HOST is an address, a network interface, or a host name, which it blocks to look up. */
bool address_parse(const char *text, union address *address, struct error *err);

struct address_text address_format(const union address *address);

/*
 * The address, with port 0, of the network interface `name`, or of the first that leads off this
 * machine if `name` is NULL. It is of `family` if the interface has one.
 */
bool address_of_interface(const char *name, int family, union address *address, struct error *err);

bool address_is_loopback(const union address *address);
bool address_is_wildcard(const union address *address);

/* Whether they differ at most in their ports. */
bool address_same_host(const union address *one, const union address *other);

/* A socket of both families shows an IPv4 address inside an IPv6 one. This takes it out. */
union address address_unmapped(union address address);

uint16_t address_port(const union address *address);
void address_set_port(union address *address, uint16_t port);
