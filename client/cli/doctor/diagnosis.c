/* The problems are kept only in the document, from which the text for people is made too. */
#include "client/cli/doctor/diagnosis.h"

#include "client/cli/ui/print.h"
#include "common/text/safe_text.h"

bool diagnosis_init(struct diagnosis *diagnosis, const struct cli *cli, struct error *err)
{
    *diagnosis = (struct diagnosis){.wants_json = cli->wants_json, .document = json_object()};
    diagnosis_set(diagnosis, "cluster", json_null()); /* unless links are measured */
    diagnosis->problems = diagnosis_add_list(diagnosis, "problems");
    return cli_load_settings(cli, PROGRAM_SCHEDULER, &diagnosis->scheduler_settings, err) &&
           cli_load_settings(cli, PROGRAM_WORKER, &diagnosis->worker_settings, err);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    json_decref(diagnosis->document);
    settings_free(&diagnosis->scheduler_settings);
    settings_free(&diagnosis->worker_settings);
}

bool diagnosis_expects_tcp(const struct diagnosis *diagnosis)
{
    return diagnosis->scheduler_settings.transport == TRANSPORT_TCP ||
           diagnosis->scheduler_settings.encrypt == ENCRYPT_EVERYTHING ||
           diagnosis->worker_settings.transport == TRANSPORT_TCP;
}

void diagnosis_print(const struct diagnosis *diagnosis, const char *format, ...)
{
    if (diagnosis->wants_json)
        return;
    va_list arguments;
    va_start(arguments, format);
    print_vline(stdout, format, arguments);
    va_end(arguments);
}

void diagnosis_print_empty_line(const struct diagnosis *diagnosis)
{
    if (!diagnosis->wants_json)
        putchar('\n');
}

void diagnosis_set(struct diagnosis *diagnosis, const char *key, json_t *value)
{
    json_object_set_new(diagnosis->document, key, value);
}

json_t *diagnosis_add_list(struct diagnosis *diagnosis, const char *key)
{
    json_t *list = json_array();
    diagnosis_set(diagnosis, key, list);
    return list;
}

void diagnosis_add_problem(struct diagnosis *diagnosis, const char *cure, const char *format, ...)
{
    struct error problem;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&problem, TREADLE_FAILED, format, arguments);
    va_end(arguments);

    json_t *entry = json_object();
    json_object_set_new(entry, "problem", json_text(problem.message));
    json_object_set_new(entry, "cure", json_text(cure));
    json_array_append_new(diagnosis->problems, entry);
}

bool diagnosis_has_problems(const struct diagnosis *diagnosis)
{
    return json_array_size(diagnosis->problems) > 0;
}

void diagnosis_print_conclusion(const struct diagnosis *diagnosis)
{
    if (diagnosis->wants_json) {
        print_json(json_incref(diagnosis->document));
        return;
    }
    size_t count = json_array_size(diagnosis->problems);
    if (count == 0) {
        puts("\nNo problem found.");
        return;
    }
    printf("\n%zu problem%s:\n", count, plural(count));
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(diagnosis->problems, i);
        print_line(stdout, "  - %s", json_string_value(json_object_get(entry, "problem")));
        print_line(stdout, "    Cure: %s", json_string_value(json_object_get(entry, "cure")));
    }
}
