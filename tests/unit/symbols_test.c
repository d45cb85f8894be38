/*
 * Tests the reader of plugins' symbols on a tiny library that is built by hand, and on the real
 * libc. However a file is damaged, nothing outside it may be read.
 */
#include "client/lib/code/symbols.h"
#include "common/base/must.h"
#include "common/os/file.h"
#include "tests/unit/require.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

/* The string table. A symbol's `st_name` is the offset of its name in here. */
#define NAMES "\0defined\0imported\0variable\0last"

/* The section headers come first, so that truncation cuts the tables that they describe. */
struct library {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    Elf64_Sym symbols[5];
    char names[sizeof NAMES];
};

#define GLOBAL_FUNCTION ELF64_ST_INFO(STB_GLOBAL, STT_FUNC)
#define EXTENT_OF(member) \
    .sh_offset = offsetof(struct library, member), .sh_size = sizeof tiny_library.member

static struct library tiny_library = {
    .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
               .e_type = ET_DYN,
               .e_shoff = offsetof(struct library, sections),
               .e_shnum = 3},
    .sections = {[1] = {.sh_type = SHT_DYNSYM, .sh_link = 2, EXTENT_OF(symbols)},
                 [2] = {.sh_type = SHT_STRTAB, EXTENT_OF(names)}},
    .symbols = {[1] = {.st_name = 1, .st_info = GLOBAL_FUNCTION, .st_shndx = 1},
                [2] = {.st_name = 9, .st_info = GLOBAL_FUNCTION, .st_shndx = SHN_UNDEF},
                [3] = {.st_name = 18,
                       .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                       .st_shndx = 1},
                [4] = {.st_name = 27, .st_info = GLOBAL_FUNCTION, .st_shndx = 1}},
    .names = NAMES,
};
static const struct span tiny_file = {&tiny_library,
                                      offsetof(struct library, names) + sizeof NAMES};

static struct error err;

static bool lies_in(struct span file, struct span part)
{
    return range_fits((uintptr_t)part.data - (uintptr_t)file.data, part.size, file.size);
}

/* Returns whether a file exports `wanted`, and asserts that all its symbols lie inside it. */
static bool exports(struct span file, const char *wanted)
{
    struct symbols symbols;
    if (!symbols_open(&symbols, file, &err)) {
        require(err.status == TREADLE_INVALID);
        return false;
    }
    require(lies_in(file, symbols.table) && lies_in(file, symbols.names));
    bool found = false;
    for (const char *name = symbols_next(&symbols); name; name = symbols_next(&symbols)) {
        require(lies_in(symbols.names, (struct span){name, strlen(name) + 1}));
        if (strcmp(name, wanted) == 0)
            found = true;
    }
    return found;
}

/*
 * Returns libc's contents, which the caller frees. The allocation has exactly their size, so that a
 * sanitizer sees any read past the end.
 */
static struct span read_libc(void)
{
    const struct link_map *libc = dlopen("libc.so.6", RTLD_LAZY);
    ck_assert_ptr_nonnull(libc);
    struct bytes contents = {0};
    ck_assert_msg(file_read(libc->l_name, 64 * MIB, &contents, &err), "%s", err.message);
    struct span file = must_copy(bytes_span(&contents));
    bytes_free(&contents);
    return file;
}

START_TEST(only_defined_functions_are_listed)
{
    struct symbols symbols;
    ck_assert_msg(symbols_open(&symbols, tiny_file, &err), "%s", err.message);
    ck_assert_pstr_eq(symbols_next(&symbols), "defined");
    ck_assert_pstr_eq(symbols_next(&symbols), "last");
    ck_assert_ptr_null(symbols_next(&symbols));

    struct span libc = read_libc();
    ck_assert(exports(libc, "malloc") && !exports(libc, "stdout"));
    span_free(libc);
}
END_TEST

START_TEST(other_kinds_of_file_are_refused)
{
    tiny_library.header.e_type = ET_REL;
    ck_assert(!exports(tiny_file, "defined"));
    assert_contains(err.message, "build it with -shared -fPIC");
    tiny_library.header.e_type = ET_DYN;
    tiny_library.header.e_ident[EI_CLASS] = ELFCLASS32;
    ck_assert(!exports(tiny_file, "defined"));
    tiny_library.header.e_ident[EI_CLASS] = ELFCLASS64;
    tiny_library.names[sizeof NAMES - 1] = 'x';
    ck_assert(!exports(tiny_file, "defined"));
    assert_contains(err.message, "no symbol table");
}
END_TEST

START_TEST(every_truncation_is_refused)
{
    for (size_t size = 0; size < tiny_file.size; size++) {
        struct span cut = must_copy((struct span){&tiny_library, size});
        require(!exports(cut, "defined"));
        require(
            strstr(err.message, size < sizeof tiny_library.header ? "not a 64-bit" : "cut short"));
        span_free(cut);
    }
}
END_TEST

/*
 * In each round, overwrites a few words of `part`, which lies in `file`, with values that are
 * likely to cause an overflow. It then reads the file, and restores the words.
 */
static void mutate_and_read(struct span file, struct span part, int rounds)
{
    struct span original = must_copy(part);
    uint64_t seed = 1;
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i <= round % 8; i++) {
            uint64_t margin = random_below(&seed, 128);
            const uint64_t values[] = {margin, -margin, file.size - margin,
                                       random_below(&seed, UINT64_MAX)};
            size_t width = (size_t)1 << random_below(&seed, 4);
            uint64_t value = values[random_below(&seed, COUNT_OF(values))];
            size_t offset = width * random_below(&seed, part.size / width);
            memcpy((char *)part.data + offset, &value, width);
        }
        exports(file, "");
        memcpy((char *)part.data, original.data, part.size);
    }
    span_free(original);
}

START_TEST(mutated_files_are_never_read_out_of_bounds)
{
    struct span file = must_copy(tiny_file);
    mutate_and_read(file, file, 50000);
    span_free(file);

    file = read_libc();
    const Elf64_Ehdr *header = file.data;
    struct span sections = {(const char *)file.data + header->e_shoff,
                            header->e_shnum * sizeof(Elf64_Shdr)};
    mutate_and_read(file, (struct span){header, sizeof *header}, 200);
    mutate_and_read(file, sections, 500);
    span_free(file);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("symbols",
                    TESTS(only_defined_functions_are_listed, other_kinds_of_file_are_refused,
                          every_truncation_is_refused, mutated_files_are_never_read_out_of_bounds));
}
