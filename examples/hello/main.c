/* Uploads three numbers, doubles them twice on the cluster, and fetches the result. */
#include <err.h>
#include <stdio.h>
#include <treadle/treadle.h>

static void check(treadle_status status)
{
    if (status != TREADLE_OK)
        errx(1, "%s", treadle_error());
}

int main(int argc, char **argv)
{
    treadle_client *client;
    treadle_function *twice;
    treadle_future *x, *y, *z;
    float data[] = {1, 2, 3};

    check(treadle_connect(NULL, &client));
    check(treadle_load(client, argc > 1 ? argv[1] : "hello.so", "twice", &twice));
    check(treadle_put(client, data, sizeof data, &x)); /* host or GPU memory */
    check(treadle_submit(client, &TREADLE_TASK(.fn = twice, .inputs = &x, .input_count = 1), &y));
    check(treadle_submit(client, &TREADLE_TASK(.fn = twice, .inputs = &y, .input_count = 1), &z));
    check(treadle_get(client, z, data, sizeof data, TREADLE_FOREVER));

    printf("%g %g %g\n", data[0], data[1], data[2]); /* 4 8 12 */
    treadle_disconnect(client);
    return 0;
}
