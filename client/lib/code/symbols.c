/*
 * Finds the dynamic symbol table through an ELF file's section headers. Every offset is checked
 * against the file's size, and every struct is copied out, since it may not be aligned.
 */
#include "client/lib/code/symbols.h"

#include "common/text/spelling.h"
#include "proto/codec/code.h"
#include "proto/codec/definition.h"

#include <elf.h>

/* ---- The file. Each reader returns false if what it wants does not lie inside. ---- */

static bool read_at(struct span file, uint64_t offset, void *out, size_t size)
{
    if (!range_fits(offset, size, file.size))
        return false;
    memcpy(out, (const char *)file.data + offset, size);
    return true;
}

static bool read_section_header(struct span file, const Elf64_Ehdr *header, size_t index,
                                Elf64_Shdr *section)
{
    if (index >= header->e_shnum || header->e_shoff > file.size)
        return false;
    return read_at(file, header->e_shoff + index * sizeof *section, section, sizeof *section);
}

static bool read_section(struct span file, const Elf64_Shdr *section, struct span *contents)
{
    if (!range_fits(section->sh_offset, section->sh_size, file.size))
        return false;
    *contents = (struct span){(const char *)file.data + section->sh_offset, section->sh_size};
    return true;
}

static bool is_shared_library(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_type == ET_DYN;
}

static bool ends_with_nul(struct span text)
{
    const char *bytes = text.data;
    return text.size > 0 && bytes[text.size - 1] == '\0';
}

/* Reads a symbol table, and the string table to which it links. */
static bool read_tables(struct span file, const Elf64_Ehdr *header, const Elf64_Shdr *table,
                        struct symbols *symbols)
{
    Elf64_Shdr names;
    if (!read_section_header(file, header, table->sh_link, &names))
        return false;
    if (!read_section(file, table, &symbols->table) || !read_section(file, &names, &symbols->names))
        return false;
    return ends_with_nul(symbols->names); /* so that no name runs past the end */
}

/* ---- The symbols ---- */

bool symbols_open(struct symbols *symbols, struct span file, struct error *err)
{
    Elf64_Ehdr header;
    if (!read_at(file, 0, &header, sizeof header) || !is_shared_library(&header))
        return fail(err, TREADLE_INVALID,
                    "it is not a 64-bit shared library; build it with -shared -fPIC");

    *symbols = (struct symbols){0};
    Elf64_Shdr section;
    for (size_t i = 0; read_section_header(file, &header, i, &section); i++)
        if (section.sh_type == SHT_DYNSYM && read_tables(file, &header, &section, symbols))
            return true;
    return fail(err, TREADLE_INVALID, "it has no symbol table; is the file cut short?");
}

static bool is_defined_function(const Elf64_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT;
}

const char *symbols_next(struct symbols *symbols)
{
    Elf64_Sym symbol;
    while (read_at(symbols->table, symbols->next * sizeof symbol, &symbol, sizeof symbol)) {
        symbols->next++;
        if (is_defined_function(&symbol) && symbol.st_name < symbols->names.size)
            return (const char *)symbols->names.data + symbol.st_name;
    }
    return NULL;
}

/* ---- Task functions ---- */

/* The name of the task function of which `symbol` is a version, or NULL for any other symbol. */
static const char *task_name_of(const char *symbol)
{
    if (starts_with(symbol, CUDA_SYMBOL_PREFIX))
        return symbol + strlen(CUDA_SYMBOL_PREFIX);
    if (starts_with(symbol, CPU_SYMBOL_PREFIX))
        return symbol + strlen(CPU_SYMBOL_PREFIX);
    return NULL;
}

/* Whichever of two names is spelled more like `wanted`. `best` may be NULL. */
static const char *nearer_name(const char *wanted, const char *best, const char *candidate)
{
    if (!best)
        return candidate;
    const char *names[] = {best, candidate};
    return nearest_name(wanted, names, COUNT_OF(names));
}

bool symbols_find_versions(struct span plugin, struct msg_function *function, struct error *err)
{
    struct symbols symbols;
    if (!symbols_open(&symbols, plugin, err))
        return false;

    bool has_cpu = false;
    bool has_cuda = false;
    const char *nearest = NULL;
    for (const char *symbol = symbols_next(&symbols); symbol; symbol = symbols_next(&symbols)) {
        const char *name = task_name_of(symbol);
        if (!name)
            continue;
        nearest = nearer_name(function->name, nearest, name);
        if (strcmp(name, function->name) != 0)
            continue;
        if (starts_with(symbol, CUDA_SYMBOL_PREFIX))
            has_cuda = true;
        else
            has_cpu = true;
    }

    if (!nearest)
        return fail(err, TREADLE_NOT_FOUND,
                    "it has no task function '%s', and none made with TREADLE_CPU or TREADLE_CUDA",
                    function->name);
    if (!has_cpu && !has_cuda)
        return fail(err, TREADLE_NOT_FOUND, "it has no task function '%s'; the nearest is '%s'",
                    function->name, nearest);
    function->has_cuda = has_cuda;
    function->needs_gpu = !has_cpu;
    return true;
}
