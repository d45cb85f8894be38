/*
 * Draws each frame over the last with escape sequences. None of the terminal's modes is changed, so
 * nothing needs to be restored when a signal ends the process.
 */
#include "client/cli/ui/screen.h"

#include "client/cli/ui/console.h"
#include "client/cli/ui/print.h"
#include "common/base/must.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define CURSOR_HOME "\033[H"
#define CLEAR_SCREEN "\033[2J"
#define CLEAR_REST_OF_LINE "\033[K"
#define CLEAR_BELOW "\033[J"

FILE *screen_begin(struct screen *screen)
{
    screen->frame = open_memstream(&screen->text, &screen->size);
    must(screen->frame != NULL);
    return screen->frame;
}

/* How many bytes of a line, which ends with a newline, fit in so many columns. */
static int bytes_that_fit(const char *line, size_t columns)
{
    int size = 0;
    for (; line[size] != '\n'; size++) {
        if (!console_takes_column(line[size]))
            continue;
        if (columns == 0)
            break;
        columns--;
    }
    return size;
}

/* No line reaches the window's last column or ends in its last row, so nothing wraps or scrolls. */
static void draw_frame(const struct screen *screen, struct winsize window)
{
    fputs(screen->has_shown_frame ? CURSOR_HOME : CURSOR_HOME CLEAR_SCREEN, stdout);
    size_t row = 0, left_out = 0;
    for (const char *line = screen->text; *line; line = strchr(line, '\n') + 1) {
        row++;
        if (row < window.ws_row)
            printf("%.*s" CLEAR_REST_OF_LINE "\n", bytes_that_fit(line, window.ws_col - 1), line);
        else
            left_out++;
    }
    fputs(CLEAR_BELOW, stdout);
    if (left_out > 0)
        printf("... and %zu more lines", left_out);
}

bool screen_show(struct screen *screen, struct error *err)
{
    must(fclose(screen->frame) == 0);
    struct winsize window = {0};
    if (console_is_terminal(stdout))
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    if (window.ws_col > 0)
        draw_frame(screen, window);
    else
        printf("%s%s", screen->has_shown_frame ? "\n" : "", screen->text);
    screen->has_shown_frame = true;
    free(screen->text);
    return print_flush(err);
}
