// cxx_client PLUGIN
//
// Shows that the public headers work as strict C++. This file is built twice, as the program and as
// its plugin, and library_test.c runs it.
#include <treadle/task.h>
#include <treadle/treadle.h>

#include <cstdio>
#include <string>

TREADLE_CPU(greet, call)
{
    std::string text = std::string("hello, ") + treadle_arg_string(call, "who", "nobody");
    return treadle_output_value(call, 0, text.c_str(), text.size() + 1);
}

int main(int, char **argv)
{
    treadle_client *client = nullptr;
    treadle_function *greet = nullptr;
    treadle_future *future = nullptr;
    treadle_arg args[] = {TREADLE_STRING("who", "C++"), TREADLE_INT("unused", 1)};
    treadle_task task{};
    task.struct_size = sizeof task;
    task.args = args;
    task.arg_count = 2;

    char text[32];
    bool failed =
        treadle_connect(nullptr, &client) || treadle_load(client, argv[1], "greet", &greet);
    task.fn = greet;
    failed = failed || treadle_submit(client, &task, &future) ||
             treadle_get(client, future, text, sizeof text, TREADLE_FOREVER);
    std::puts(failed ? treadle_error() : text);
    treadle_disconnect(client);
    return failed;
}
