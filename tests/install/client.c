/*
 * client PLUGIN VERSION
 *
 * A client that test_make_install.py builds against an installed Treadle. It scales an array with
 * the manual's plugin. The array is too large to travel in a message, so it takes a real transfer.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <treadle/treadle.h>

enum {
    COUNT = 100000
};

int main(int argc, char **argv)
{
    if (argc != 3 || strcmp(argv[2], treadle_version()) != 0)
        errx(2, "needs a plugin, and the version %s", treadle_version());

    static float data[COUNT];
    for (int i = 0; i < COUNT; i++)
        data[i] = (float)i;

    treadle_client *client;
    treadle_function *scale;
    treadle_future *x, *y;
    if (treadle_connect(NULL, &client) || treadle_load(client, argv[1], "scale", &scale) ||
        treadle_put(client, data, sizeof data, &x))
        errx(1, "%s", treadle_error());
    treadle_arg factor = TREADLE_FLOAT("factor", 3);
    treadle_task task =
        TREADLE_TASK(.fn = scale, .inputs = &x, .input_count = 1, .args = &factor, .arg_count = 1);
    if (treadle_submit(client, &task, &y) ||
        treadle_get(client, y, data, sizeof data, TREADLE_FOREVER))
        errx(1, "%s", treadle_error());
    treadle_disconnect(client);

    int scaled = 0;
    for (int i = 0; i < COUNT; i++)
        if (data[i] == 3 * (float)i)
            scaled++;
    printf("%d of %d were scaled\n", scaled, COUNT);
    return 0;
}
