/*
 * Tests how settings are loaded from flags, variables and YAML. Run it from the top of the source
 * tree, because it reads config/ and docs/.
 */
#include "common/config/resource_list.h"
#include "common/config/settings_table.h"
#include "common/daemon/command_line.h"
#include "common/os/file.h"
#include "common/text/text.h"
#include "tests/support/main.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void reset_environment(void)
{
    clearenv();
    setenv("HOME", "/home/u", 1);
}

/* Puts `text` in an in-memory file that lasts as long as the test, for TREADLE_CONFIG. */
static void use_config_file(const char *text)
{
    int fd = memfd_create("config", 0);
    ck_assert(file_write_all(fd, (struct span){text, strlen(text)}));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    setenv("TREADLE_CONFIG", path, 1);
}

/* Loads with one flag, or with none if `value` is NULL. The caller frees the result. */
static struct settings load(enum program program, const char *name, const char *value)
{
    struct settings settings;
    struct error err;
    struct setting_override flag = {name, value};
    ck_assert_msg(settings_load(&settings, program, &flag, 1, &err), "%s", err.message);
    return settings;
}

static void assert_refused(enum program program, const char *name, const char *value,
                           const char *message)
{
    struct settings settings;
    struct error err;
    struct setting_override flag = {name, value};
    ck_assert(!settings_load(&settings, program, &flag, 1, &err));
    ck_assert_msg(strstr(err.message, message), "%s", err.message);
}

START_TEST(has_defaults)
{
    char host[256], path[512];
    ck_assert_int_eq(gethostname(host, sizeof host), 0);
    snprintf(path, sizeof path, "/home/u/.treadle/cluster-%s.yaml", host);

    struct settings settings = load(PROGRAM_WORKER, NULL, NULL);
    ck_assert_str_eq(settings.cluster_file, path);
    ck_assert_str_eq(settings.device, "auto");
    ck_assert(!*settings.config && !*settings.name && !*settings.interface &&
              !*settings.ucx_library && !*settings.listen);
    ck_assert_int_eq(settings.transport, TRANSPORT_AUTO);
    ck_assert_int_eq(settings.log_level, LOG_INFO);
    ck_assert_uint_eq(settings.spin, TIME_AUTO);
    ck_assert_uint_eq(settings.connect_timeout, 600 * SECOND);
    ck_assert_uint_eq(amount_of(settings.memory_limit, GIB), 0);
    ck_assert_uint_eq(settings.memory_timeout, 10 * SECOND);
    ck_assert_uint_eq(settings.idle_timeout, 60 * SECOND);
    ck_assert_uint_eq(settings.max_executors, 4);
    ck_assert_uint_eq(settings.concurrency, 1);
    ck_assert(settings.host_limit.bytes == LIMIT_AUTO && settings.disk_limit.bytes == LIMIT_AUTO);
    ck_assert(!*settings.spill_dir && !*settings.resources);
    settings_free(&settings);

    settings = load(PROGRAM_SCHEDULER, NULL, NULL);
    ck_assert_uint_eq(settings.client_grace, 10 * SECOND);
    ck_assert_uint_eq(settings.worker_grace, 2 * SECOND);
    settings_free(&settings);

    setenv("SLURM_JOB_ID", "42", 1);
    settings = load(PROGRAM_CLIENT, NULL, NULL);
    ck_assert_str_eq(settings.cluster_file, "/home/u/.treadle/cluster-job-42.yaml");
    ck_assert_uint_eq(settings.connect_timeout, 5 * SECOND);
    settings_free(&settings);
}
END_TEST

static uint64_t spin_of(enum program program, const char *flag)
{
    struct settings settings = load(program, "spin", flag);
    uint64_t spin = settings.spin;
    settings_free(&settings);
    return spin;
}

START_TEST(sources_override_in_order)
{
    use_config_file("worker: {spin: 2}\nclient: {spin: ~}\nspin: 1\n");
    ck_assert_uint_eq(spin_of(PROGRAM_SCHEDULER, NULL), 1 * SECOND);
    ck_assert_uint_eq(spin_of(PROGRAM_CLIENT, NULL), 1 * SECOND);
    ck_assert_uint_eq(spin_of(PROGRAM_WORKER, NULL), 2 * SECOND);
    setenv("TREADLE_SPIN", "", 1);
    ck_assert_uint_eq(spin_of(PROGRAM_WORKER, NULL), 2 * SECOND);
    setenv("TREADLE_SPIN", "3", 1);
    ck_assert_uint_eq(spin_of(PROGRAM_WORKER, NULL), 3 * SECOND);
    ck_assert_uint_eq(spin_of(PROGRAM_WORKER, "4"), 4 * SECOND);
}
END_TEST

START_TEST(reads_other_spellings)
{
    use_config_file("log_level: Warning\ntransport: TCP\nlisten: '[::1]:0'\nmemory_limit: 4g\n"
                    "ucx:\n  settings: {UCX_TLS: 'tcp,sm', net-devices: lo, SEG_SIZE: }\n");
    struct settings settings = load(PROGRAM_SCHEDULER, NULL, NULL);
    ck_assert_int_eq(settings.log_level, LOG_WARNING);
    ck_assert_int_eq(settings.transport, TRANSPORT_TCP);
    ck_assert_str_eq(settings.listen, "[::1]:0");
    ck_assert_uint_eq(settings.memory_limit.bytes, 0);
    ck_assert_uint_eq(settings.ucx.count, 2);
    ck_assert_str_eq(settings.ucx.items[0].name, "TLS");
    ck_assert_str_eq(settings.ucx.items[0].value, "tcp,sm");
    ck_assert_str_eq(settings.ucx.items[1].name, "NET_DEVICES");
    settings_free(&settings);
}
END_TEST

START_TEST(reads_spill_limits)
{
    use_config_file(
        "worker: {host-limit: 0, disk-limit: 25%, spill-dir: ~/spill, concurrency: 16}");
    struct settings settings = load(PROGRAM_WORKER, NULL, NULL);
    ck_assert_uint_eq(amount_of(settings.host_limit, GIB), 0);
    ck_assert_uint_eq(amount_of(settings.disk_limit, 4 * GIB), GIB);
    ck_assert_str_eq(settings.spill_dir, "/home/u/spill");
    ck_assert_uint_eq(settings.concurrency, 16);
    settings_free(&settings);

    settings = load(PROGRAM_WORKER, "disk-limit", "Auto");
    ck_assert(settings.disk_limit.bytes == LIMIT_AUTO && settings.disk_limit.fraction == 0);
    settings_free(&settings);
}
END_TEST

START_TEST(reads_resources)
{
    static const struct resource_setting expected[] = {{"licence", 2}, {"ssd", 1}, {"a.b", 30}};
    struct settings settings = load(PROGRAM_WORKER, "resources", "licence=2, ssd,a.b = 30,");
    const char *list = settings.resources;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        struct resource_setting resource;
        struct error err;
        ck_assert_msg(resource_list_next(&list, &resource, &err), "%s", err.message);
        ck_assert_str_eq(resource.name, expected[i].name);
        ck_assert_uint_eq(resource.amount, expected[i].amount);
    }
    ck_assert_str_eq(list, "");
    settings_free(&settings);
}
END_TEST

START_TEST(limits_resources)
{
    char text[512] = "";
    memset(text, 'x', 65);
    assert_refused(PROGRAM_WORKER, "resources", text, "names of up to 64 bytes");
    struct settings settings = load(PROGRAM_WORKER, "resources", text + 1);
    settings_free(&settings);

    for (size_t i = 0; i < 65; i++)
        snprintf(text + 4 * i, 5, "r%02zu,", i);
    assert_refused(PROGRAM_WORKER, "resources", text, "may offer 64 resources, not 65");
    settings = load(PROGRAM_WORKER, "resources", text + 4);
    settings_free(&settings);
}
END_TEST

START_TEST(reads_the_example)
{
    use_config_file("not the file to read");
    struct settings settings = load(PROGRAM_WORKER, "config", "config/cluster.yaml");
    ck_assert_str_eq(settings.cluster_file, "/home/u/.treadle/cluster.yaml");
    ck_assert_uint_eq(amount_of(settings.memory_limit, 100), 75);
    ck_assert_uint_eq(settings.idle_timeout, 300 * SECOND);
    ck_assert_uint_eq(settings.max_executors, 2);
    ck_assert_uint_eq(settings.connect_timeout, 600 * SECOND);
    settings_free(&settings);
}
END_TEST

/* Returns the UCX pairs that a scheduler would send out, as "NAME=value NAME=value". */
static const char *ucx_settings_of(const char *config)
{
    static char text[256];
    struct settings settings = load(PROGRAM_SCHEDULER, "config", config);
    *text = '\0';
    vec_each(pair, &settings.ucx)
        text_append(text, sizeof text, "%s%s=%s", *text ? " " : "", pair->name, pair->value);
    settings_free(&settings);
    return text;
}

START_TEST(reads_the_ucx_section)
{
    use_config_file("ucx-tcp: auto\nucx:\n  NVLink: True\n  infiniband: off\n  rdmacm: 0\n"
                    "  net_devices: [mlx5_0:1, eth0]\n  library: /opt/libucp.so.0\n"
                    "  settings: {TLS: [rc, sm], MEMTYPE_CACHE: false}\n");
    ck_assert_str_eq(ucx_settings_of(NULL), "TLS=rc,sm MEMTYPE_CACHE=n nvlink=yes infiniband=no "
                                            "rdmacm=no NET_DEVICES=mlx5_0:1,eth0");
    struct settings settings = load(PROGRAM_CLIENT, NULL, NULL);
    ck_assert_str_eq(settings.ucx_library, "/opt/libucp.so.0");
    settings_free(&settings);

    use_config_file("ucx: {nvlink: yes, net-devices: ' a , b,'}");
    setenv("TREADLE_UCX_NVLINK", "auto", 1);
    ck_assert_str_eq(ucx_settings_of(NULL), "NET_DEVICES=a,b");
}
END_TEST

START_TEST(refuses_ucx_settings_that_contradict)
{
    use_config_file("ucx: {infiniband: yes}");
    assert_refused(PROGRAM_SCHEDULER, "transport", "tcp",
                   "ucx-infiniband is set to yes, but 'transport: tcp' turns UCX off");
    assert_refused(PROGRAM_SCHEDULER, "encrypt", "on", "but 'encrypt: yes' turns UCX off");
    use_config_file("\nucx: {net-devices: a, settings: {NET_DEVICES: b}}");
    assert_refused(PROGRAM_SCHEDULER, NULL, NULL, ":2: UCX_NET_DEVICES is also set by");
}
END_TEST

START_TEST(reads_every_example)
{
    ck_assert_str_eq(ucx_settings_of("config/one-machine.yaml"), "");
    ck_assert_str_eq(ucx_settings_of("config/nvlink-node.yaml"), "nvlink=yes infiniband=no");
    ck_assert_str_eq(ucx_settings_of("config/infiniband-cluster.yaml"), "infiniband=yes");
    struct settings settings = load(PROGRAM_WORKER, "config", "config/tcp-only.yaml");
    ck_assert_int_eq(settings.transport, TRANSPORT_TCP);
    settings_free(&settings);
    settings = load(PROGRAM_WORKER, "config", "config/one-machine.yaml");
    ck_assert_uint_eq(amount_of(settings.memory_limit, 100), 50);
    settings_free(&settings);
}
END_TEST

START_TEST(reads_anchors_and_lists)
{
    use_config_file("x-common: &common {resources: {licence: 2, ssd: 1}}\nworker: {<<: *common}");
    struct settings settings = load(PROGRAM_WORKER, NULL, NULL);
    ck_assert_str_eq(settings.resources, "licence=2,ssd=1");
    settings_free(&settings);
}
END_TEST

static const struct {
    const char *name, *typed, *shown;
} spellings[] = {
    {"memory-limit", "4g", "4 GiB"},    {"memory-limit", "4GB", "4000 MB"},
    {"memory-limit", "1025", "1025 B"}, {"memory-limit", "12.5 %", "12.5%"},
    {"memory-limit", "", ""},           {"host-limit", "AUTO", "auto"},
    {"spin", "90", "1.5 min"},          {"spin", "1.234s", "1234 ms"},
    {"spin", "never", "never"},         {"affinity", "OFF", "no"},
    {"transport", "TCP", "tcp"},        {"spill-dir", "~/x", "/home/u/x"},
};

START_TEST(shows_values_exactly)
{
    struct settings settings = load(PROGRAM_WORKER, spellings[_i].name, spellings[_i].typed);
    struct short_text buffer;
    ck_assert_str_eq(
        setting_show(&settings, setting_find(spellings[_i].name, PROGRAM_WORKER), &buffer),
        spellings[_i].shown);
    settings_free(&settings);
}
END_TEST

/* YAML files that are wrong, each with a part of the error that it must give. */
static const struct {
    const char *text, *message;
} mistakes[] = {
    {"memory-limt: 1G", ":1:1: unknown key 'memory-limt'; the nearest valid one is 'memory-limit'"},
    {"workers: {}", "the nearest valid one is 'worker'"},
    {"ucx: {setings: {}}", ":1:7: unknown key 'setings'; the nearest valid one is 'settings'"},
    {"worker:\n  memory-limit: lots", ":2:17: memory-limit: 'lots' is not a size"},
    {"memory-limit: 0%", "memory-limit: must be more than 0"},
    {"memory-limit: 101%", "is over 100%"},
    {"max-executors: 0", "max-executors: must be at least 1"},
    {"concurrency: 0", "concurrency: must be at least 1"},
    {"concurrency: 17", "concurrency: must be at most 16"},
    {"host-limit: lots", "host-limit: 'lots' is not a size"},
    {"disk-limit: 101%", "is over 100%"},
    {"resources: a b", "'a b' is not a list like"},
    {"resources: =2", "'=2' is not a list like"},
    {"resources: a=", "'a=' is not a list like"},
    {"resources: a=-1", "resources: a: '-1'"},
    {"transport: ib", "'ib' is not one of auto|ucx|tcp"},
    {"listen: 7000", "expected HOST:PORT"},
    {"listen: host:65536", "expected HOST:PORT"},
    {"listen: ::1", "expected HOST:PORT"},
    {"name: \"a\\nb\"", "control characters"},
    {"client: {device: cpu}", ":1:10: 'device' is not a setting of the client"},
    {"worker: {ucx: {}}", "belongs at the top level"},
    {"config: other.yaml", "only as a flag or a variable"},
    {"log-level: info\nlog_level: debug", ":2:1: duplicate key 'log_level'"},
    {"ucx: {settings: {TLS: a, UCX_TLS: b}}", ":1:26: UCX_TLS is set twice"},
    {"ucx: {settings: {TLS=tcp: a}}", "not the name of a UCX setting"},
    {"ucx: {nvlink: maybe}", ":1:15: ucx-nvlink: 'maybe' is not one of auto|yes|no"},
    {"ucx: {infinband: yes}", "the nearest valid one is 'infiniband'"},
    {"ucx: {UCX_TLS: tcp}", "such as 'UCX_TLS', go under 'settings:'"},
    {"ucx-tcp: no\nucx: {tcp: yes}", ":2:7: duplicate key 'tcp', given as 'ucx-tcp' on line 1"},
    {"ucx: {net-devices: [[a]]}", ":1:21: expected a single value, found a list"},
    {"encrypt: 2", "encrypt: '2' is not one of auto|yes|no"},
    {"device: [0, 1]", ":1:9: expected a single value, found a list"},
    {"worker: cpu", ":1:9: expected 'key: value' pairs"},
    {"device=cpu", ":1:1: expected 'key: value' pairs"},
};

START_TEST(every_program_checks_the_whole_file)
{
    use_config_file(mistakes[_i].text);
    assert_refused(PROGRAM_SCHEDULER, NULL, NULL, mistakes[_i].message);
    assert_refused(PROGRAM_WORKER, NULL, NULL, mistakes[_i].message);
    assert_refused(PROGRAM_CLIENT, NULL, NULL, mistakes[_i].message);
}
END_TEST

START_TEST(errors_name_the_source_of_the_value)
{
    char name[66] = "";
    memset(name, 'x', 65);
    assert_refused(PROGRAM_WORKER, "name", name, "--name: a name has at most 64 bytes");
    assert_refused(PROGRAM_CLIENT, "connect-timeout", "x", "option connect-timeout: 'x' is not");
    assert_refused(PROGRAM_CLIENT, "config", "missing.yaml", "cannot open missing.yaml");
    setenv("TREADLE_MEMORY_LIMIT", "0", 1);
    assert_refused(PROGRAM_WORKER, NULL, NULL, "TREADLE_MEMORY_LIMIT: must be more than 0");
    ck_assert_uint_eq(spin_of(PROGRAM_CLIENT, NULL), TIME_AUTO);
}
END_TEST

START_TEST(documents_every_setting)
{
    struct bytes page = {0};
    struct error err;
    ck_assert_msg(file_read("docs/configuration.md", MIB, &page, &err), "%s", err.message);
    for (size_t i = 0; i < setting_count; i++) {
        char row[64];
        snprintf(row, sizeof row, "| `%s` |", setting_table[i].name);
        ck_assert_msg(memmem(page.data, page.size, row, strlen(row)), "no row %s", row);
    }
    bytes_free(&page);
}
END_TEST

START_TEST(reads_flags)
{
    char *argv[] = {"w", "--memory-limit=4GB", "--device", "cpu", NULL};
    struct settings settings;
    int exit_code;
    ck_assert(command_line_load(&settings, PROGRAM_WORKER, COUNT_OF(argv) - 1, argv, &exit_code));
    ck_assert_str_eq(settings.device, "cpu");
    ck_assert_uint_eq(settings.memory_limit.bytes, 4000000000);
    settings_free(&settings);
}
END_TEST

/* Arguments that make a worker exit, each with the exit code and a part of what is printed. */
static const struct {
    char *argument;
    int exit_code;
    const char *output;
} exits[] = {
    {"--help", 0, "  --connect-timeout TIME  (default: 10m)\n"},
    {"--version", 0, "treadle-worker " TREADLE_VERSION "\n"},
    {"--memory_limit=1G", 2, "option '--memory_limit'; the nearest valid one is '--memory-limit'"},
    {"--listen=a:1", 2, "treadle-worker: unknown option '--listen'"},
    {"-x", 2, "treadle-worker: unknown option '-x'"},
    {"--help=x", 2, "treadle-worker: '--help=x' takes no value"},
    {"--spin", 2, "treadle-worker: --spin needs a value: auto|TIME"},
    {"--spin=x", 2, "treadle-worker: --spin: 'x' is not a duration"},
    {"cpu", 2, "treadle-worker: unexpected argument 'cpu'"},
};

START_TEST(prints_and_asks_to_exit)
{
    int stream = exits[_i].exit_code ? STDERR_FILENO : STDOUT_FILENO;
    int saved = dup(stream), capture = memfd_create("output", 0);
    dup2(capture, stream);
    char *argv[] = {"w", exits[_i].argument, NULL};
    struct settings settings;
    int exit_code;
    bool loaded = command_line_load(&settings, PROGRAM_WORKER, 2, argv, &exit_code);
    fflush(stdout);
    dup2(saved, stream);

    char output[8192] = "";
    ck_assert(!loaded);
    ck_assert_int_eq(exit_code, exits[_i].exit_code);
    ck_assert_int_gt(pread(capture, output, sizeof output - 1, 0), 0);
    ck_assert_msg(strstr(output, exits[_i].output), "%.500s", output);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("settings");
    tcase_add_checked_fixture(tests, reset_environment, NULL);
    tcase_add_test(tests, has_defaults);
    tcase_add_test(tests, sources_override_in_order);
    tcase_add_test(tests, reads_other_spellings);
    tcase_add_test(tests, reads_spill_limits);
    tcase_add_test(tests, reads_resources);
    tcase_add_test(tests, limits_resources);
    tcase_add_test(tests, reads_the_example);
    tcase_add_test(tests, reads_every_example);
    tcase_add_test(tests, reads_the_ucx_section);
    tcase_add_test(tests, refuses_ucx_settings_that_contradict);
    tcase_add_test(tests, reads_anchors_and_lists);
    tcase_add_loop_test(tests, shows_values_exactly, 0, COUNT_OF(spellings));
    tcase_add_loop_test(tests, every_program_checks_the_whole_file, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, errors_name_the_source_of_the_value);
    tcase_add_test(tests, documents_every_setting);
    tcase_add_test(tests, reads_flags);
    tcase_add_loop_test(tests, prints_and_asks_to_exit, 0, COUNT_OF(exits));

    Suite *suite = suite_create("settings");
    suite_add_tcase(suite, tests);
    return suite;
}
