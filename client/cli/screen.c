/* It changes none of the terminal's modes, so nothing needs to be put back after a signal. */
#include "client/cli/screen.h"

#include "client/cli/output.h"
#include "common/base/must.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define HOME "\033[H"
#define CLEAR_SCREEN "\033[2J"
#define CLEAR_LINE "\033[K"
#define CLEAR_BELOW "\033[J"

FILE *screen_begin(struct screen *screen)
{
    screen->frame = open_memstream(&screen->text, &screen->size);
    must(screen->frame != NULL);
    return screen->frame;
}

/* The bytes of as many characters of a line as fit. UTF-8's continuation bytes take no room. */
static int bytes_that_fit(const char *line, size_t columns)
{
    int size = 0;
    while (line[size] != '\n' && ((line[size] & 0xc0) == 0x80 || columns-- > 0))
        size++;
    return size;
}

static void draw(const struct screen *screen, struct winsize window)
{
    fputs(screen->frame_count ? HOME : HOME CLEAR_SCREEN, stdout);
    size_t row = 0, left_out = 0;
    for (const char *line = screen->text; *line; line = strchr(line, '\n') + 1) {
        if (++row < window.ws_row)
            printf("%.*s" CLEAR_LINE "\n", bytes_that_fit(line, window.ws_col - 1), line);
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
    if (is_terminal(stdout) && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
        draw(screen, window);
    else
        printf("%s%s", screen->frame_count ? "\n" : "", screen->text);
    screen->frame_count++;
    free(screen->text);
    return flush_output(err);
}
