/*
 * Fuzzes the readers of YAML settings and of cluster files, by giving each input to both as a file.
 * The input's size chooses which program the settings are loaded for.
 */
#include "common/config/cluster_file.h"
#include "common/config/settings.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum program programs[] = {PROGRAM_SCHEDULER, PROGRAM_WORKER, PROGRAM_CLIENT};
    struct setting_override config = {"config", as_file(data, size)};
    struct settings settings;
    struct error err = {0};
    if (settings_load(&settings, programs[size % COUNT_OF(programs)], &config, 1, &err))
        settings_free(&settings);
    else
        insist_explained(&err);

    struct cluster_file file;
    if (cluster_file_read(config.value, &file, &err))
        insist(file.epoch > 0 && strlen(file.address) > 0);
    else
        insist_explained(&err);
    return 0;
}
