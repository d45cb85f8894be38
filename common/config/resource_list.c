/* Blanks may surround any part of an entry, and the list may end with a comma. */
#include "common/config/resource_list.h"

#include "common/text/units.h"

#include <stdio.h>

static bool fail_not_a_list(const char *text, struct error *err)
{
    return fail(err, TREADLE_INVALID,
                "'%.80s' is not a list like 'licence=2, ssd', with names of up to 64 bytes", text);
}

bool resource_list_next(const char **list, struct resource_setting *resource, struct error *err)
{
    const char *rest = *list;
    int length = 0;
    if (sscanf(rest, " %64[^=, \t] %n", resource->name, &length) != 1)
        return fail_not_a_list(*list, err);
    rest += length;

    char amount[32] = "1";
    if (sscanf(rest, "= %31[^, \t] %n", amount, &length) == 1)
        rest += length;
    if (*rest && *rest != ',')
        return fail_not_a_list(*list, err);

    *list = rest + strspn(rest, ", \t");
    if (!parse_count(amount, &resource->amount, err))
        return fail_within(err, "%s", resource->name);
    return true;
}
