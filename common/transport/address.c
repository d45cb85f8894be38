#include "common/transport/address.h"

#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= 5 && !text[digits] && strtol(text, NULL, 10) <= UINT16_MAX;
}

static bool is_link_local(const union address *address)
{
    return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

/* A machine's own name often has a loopback or link-local address first, of no use to others. */
static bool look_up(const char *host, union address *address, struct error *err)
{
    struct addrinfo *found;
    int code = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code != 0)
        return fail(err, TREADLE_UNREACHABLE, "cannot resolve '%s': %s", host, gai_strerror(code));
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next) {
        union address candidate = {0};
        memcpy(&candidate, entry->ai_addr, min_u64(entry->ai_addrlen, sizeof candidate));
        bool leads_out = !address_is_loopback(&candidate) && !is_link_local(&candidate);
        if (entry == found || leads_out)
            *address = candidate;
        if (leads_out)
            break;
    }
    freeaddrinfo(found);
    return true;
}

bool address_parse(const char *text, union address *address, struct error *err)
{
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text || !is_port(colon + 1))
        return fail(err, TREADLE_INVALID, "'%s' is not HOST:PORT, with a port up to 65535", text);

    int brackets = text[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);

    if (if_nametoindex(host) != 0 ? !address_of_interface(host, AF_INET, address, err)
                                  : !look_up(host, address, err))
        return false;
    address_set_port(address, (uint16_t)strtol(colon + 1, NULL, 10));
    return !is_link_local(address) ||
           fail(err, TREADLE_INVALID,
                "'%s' is link-local, so it cannot be told to other machines; use another address",
                host);
}

struct address_text address_format(const union address *address)
{
    char host[INET6_ADDRSTRLEN] = "?";
    uv_ip_name(&address->any, host, sizeof host);
    struct address_text result;
    snprintf(result.text, sizeof result.text,
             address->any.sa_family == AF_INET6 ? "[%s]:%u" : "%s:%u", host, address_port(address));
    return result;
}

bool address_of_interface(const char *name, int family, union address *address, struct error *err)
{
    uv_interface_address_t *interfaces;
    int count;
    int code = uv_interface_addresses(&interfaces, &count);
    if (code < 0)
        return fail(err, TREADLE_SYSTEM, "cannot list network interfaces: %s", uv_strerror(code));

    bool found = false;
    for (int i = 0; i < count && !(found && address->any.sa_family == family); i++) {
        union address candidate = {.v6 = interfaces[i].address.address6};
        bool is_wanted = name ? strcmp(interfaces[i].name, name) == 0 : !interfaces[i].is_internal;
        if (is_wanted && !is_link_local(&candidate) &&
            (!found || candidate.any.sa_family == family)) {
            *address = candidate;
            found = true;
        }
    }
    uv_free_interface_addresses(interfaces, count);
    return found || fail(err, TREADLE_NOT_FOUND, "no network interface%s%s is up with an address",
                         name ? " named " : "", name ? name : "");
}

bool address_is_loopback(const union address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool address_is_wildcard(const union address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
    return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
}

bool address_same_host(const union address *one, const union address *other)
{
    if (one->any.sa_family != other->any.sa_family)
        return false;
    if (one->any.sa_family == AF_INET6)
        return IN6_ARE_ADDR_EQUAL(&one->v6.sin6_addr, &other->v6.sin6_addr);
    return one->v4.sin_addr.s_addr == other->v4.sin_addr.s_addr;
}

union address address_unmapped(union address address)
{
    if (address.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
        return address;
    return (union address){.v4 = {.sin_family = AF_INET,
                                  .sin_port = address.v6.sin6_port,
                                  .sin_addr = {address.v6.sin6_addr.s6_addr32[3]}}};
}

/* Both families keep the port in the same place. */

uint16_t address_port(const union address *address)
{
    return ntohs(address->v4.sin_port);
}

void address_set_port(union address *address, uint16_t port)
{
    address->v4.sin_port = htons(port);
}
