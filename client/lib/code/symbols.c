#include "client/lib/code/symbols.h"

#include "common/text/spelling.h"
#include "proto/codec/code.h"

#include <elf.h>

static bool read_at(struct span file, uint64_t offset, void *out, size_t size)
{
    if (!range_fits(offset, size, file.size))
        return false;
    memcpy(out, (const char *)file.data + offset, size);
    return true;
}

static bool read_section(struct span file, const Elf64_Ehdr *header, size_t index,
                         Elf64_Shdr *section)
{
    return index < header->e_shnum && header->e_shoff <= file.size &&
           read_at(file, header->e_shoff + index * sizeof *section, section, sizeof *section);
}

static bool contents_of(struct span file, const Elf64_Shdr *section, struct span *contents)
{
    if (!range_fits(section->sh_offset, section->sh_size, file.size))
        return false;
    *contents = (struct span){(const char *)file.data + section->sh_offset, section->sh_size};
    return true;
}

bool symbols_open(struct symbols *symbols, struct span file, struct error *err)
{
    Elf64_Ehdr header;
    if (!read_at(file, 0, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_type != ET_DYN)
        return fail(err, TREADLE_INVALID,
                    "it is not a 64-bit shared library; build it with -shared -fPIC");

    *symbols = (struct symbols){0};
    Elf64_Shdr table;
    Elf64_Shdr names;
    for (size_t i = 0; read_section(file, &header, i, &table); i++)
        if (table.sh_type == SHT_DYNSYM && read_section(file, &header, table.sh_link, &names) &&
            contents_of(file, &table, &symbols->table) &&
            contents_of(file, &names, &symbols->names) && symbols->names.size > 0 &&
            ((const char *)symbols->names.data)[symbols->names.size - 1] == '\0')
            return true;
    return fail(err, TREADLE_INVALID, "it has no symbol table; is the file cut short?");
}

const char *symbols_next(struct symbols *symbols)
{
    Elf64_Sym symbol;
    while (read_at(symbols->table, symbols->next++ * sizeof symbol, &symbol, sizeof symbol))
        if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT &&
            symbol.st_name < symbols->names.size)
            return (const char *)symbols->names.data + symbol.st_name;
    return NULL;
}

/* What follows `prefix` in `symbol`, or NULL. */
static const char *after(const char *prefix, const char *symbol)
{
    return starts_with(symbol, prefix) ? symbol + strlen(prefix) : NULL;
}

bool plugin_find_versions(struct span plugin, struct msg_function *function, struct error *err)
{
    struct symbols symbols;
    if (!symbols_open(&symbols, plugin, err))
        return false;
    const char *nearest = NULL;
    function->has_cuda = false;
    function->needs_gpu = true;
    for (const char *symbol; (symbol = symbols_next(&symbols));) {
        const char *for_cuda = after(CUDA_SYMBOL_PREFIX, symbol);
        const char *name = for_cuda ? for_cuda : after(CPU_SYMBOL_PREFIX, symbol);
        if (!name)
            continue;
        nearest = nearest ? nearest_name(function->name, (const char *[]){nearest, name}, 2) : name;
        if (strcmp(name, function->name) != 0)
            continue;
        if (for_cuda)
            function->has_cuda = true;
        else
            function->needs_gpu = false;
    }
    if (!nearest)
        return fail(err, TREADLE_NOT_FOUND,
                    "it has no task function '%s', and none made with TREADLE_CPU or TREADLE_CUDA",
                    function->name);
    return function->has_cuda || !function->needs_gpu ||
           fail(err, TREADLE_NOT_FOUND, "it has no task function '%s'; the nearest is '%s'",
                function->name, nearest);
}
