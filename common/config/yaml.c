/*
 * Builds the tree from libyaml's events, since its own loader allows cycles, duplicate keys and any
 * depth. An alias shares its anchor's node, but counts against the limits as if it were a copy.
 */
#include "common/config/yaml.h"

#include "common/os/file.h"

#include <search.h>
#include <yaml.h>

/* What a walk meets that follows every alias. */
struct extent {
    size_t nodes, text;
};

/* A node, with what only its making needs. */
struct yaml_storage {
    struct yaml_storage *older;
    struct yaml_node node;
    struct extent extent; /* zero until the node is complete */
    unsigned height;      /* of the lists and maps nested here, itself included */
    bool is_merge_key;
    char text[];
};

struct anchor {
    const char *name;
    struct yaml_storage *target;
};

struct builder {
    struct yaml *yaml;
    yaml_parser_t parser;
    yaml_event_t event; /* the latest */
    struct span input;
    void *anchors; /* a tsearch() tree */
    struct extent total;
    struct error *err;
};

#define fail_at(b, node, ...) fail_at_node((b)->yaml, node, (b)->err, __VA_ARGS__)

static struct yaml_node node_at(yaml_mark_t mark)
{
    return (struct yaml_node){.line = mark.line + 1, .column = mark.column + 1, .text = ""};
}

/* ---- Events ---- */

static yaml_mark_t mark_at(const struct builder *b, size_t offset)
{
    const unsigned char *input = b->input.data;
    size_t width = b->parser.encoding == YAML_UTF8_ENCODING ? 1 : 2;
    size_t end = min_u64(offset, b->input.size);
    yaml_mark_t mark = {0};
    for (size_t i = b->parser.encoding == YAML_UTF16BE_ENCODING; i < end; i += width) {
        if (input[i] == '\n')
            mark = (yaml_mark_t){.line = mark.line + 1};
        else if (width == 2 || (input[i] & 0xc0) != 0x80)
            mark.column++;
    }
    return mark;
}

/* Text pasted from a web page has these, and no one can see why it does not parse. */
static void mention_no_break_space(const struct builder *b)
{
    const char *start = b->input.data;
    const char *space = memmem(start, b->input.size, "\xc2\xa0", 2);
    if (!space)
        return;
    yaml_mark_t mark = mark_at(b, (size_t)(space - start));
    struct error cause = *b->err;
    error_set(b->err, cause.status, "%s; note the no-break space at %zu:%zu", cause.message,
              mark.line + 1, mark.column + 1);
}

/* Some editors allow these in JSON. To YAML they are text, and the trouble shows only later. */
static void mention_json_comment(const struct builder *b)
{
    const char *start = b->input.data;
    const char *comment = *start == '{' ? memmem(start, b->input.size, " //", 3) : NULL;
    if (!comment)
        return;
    struct error cause = *b->err;
    error_set(b->err, cause.status, "%s; note that the // on line %zu is no comment, as # would be",
              cause.message, mark_at(b, (size_t)(comment - start)).line + 1);
}

static bool fail_syntax(const struct builder *b)
{
    const yaml_parser_t *parser = &b->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return fail_memory(b->err);
    if (parser->error == YAML_READER_ERROR) {
        struct yaml_node place = node_at(mark_at(b, parser->problem_offset));
        return fail_at(b, &place, "%s; the file must be text, in UTF-8", parser->problem);
    }

    struct yaml_node place = node_at(parser->problem_mark);
    int culprit = parser->error == YAML_SCANNER_ERROR ? *parser->buffer.pointer : 0;
    if (culprit == '\t')
        return fail_at(b, &place, "found a tab; YAML is indented with spaces");
    if (culprit == '`' || culprit == '@' || culprit == '%')
        return fail_at(b, &place, "found '%c', which YAML allows here only in quotes", culprit);
    if (parser->context)
        error_set(b->err, TREADLE_INVALID, "%s (%s, from line %zu)", parser->problem,
                  parser->context, parser->context_mark.line + 1);
    else
        error_set(b->err, TREADLE_INVALID, "%s", parser->problem);
    mention_no_break_space(b);
    mention_json_comment(b);
    return fail_within_node(b->yaml, &place, b->err);
}

static bool next_event(struct builder *b)
{
    yaml_event_delete(&b->event);
    return yaml_parser_parse(&b->parser, &b->event) || fail_syntax(b);
}

/* ---- Nodes and anchors ---- */

static bool within_limits(struct builder *b, const struct yaml_node *place, struct extent added,
                          unsigned depth)
{
    b->total.nodes += added.nodes;
    b->total.text += added.text;
    if (depth > YAML_MAX_DEPTH)
        return fail_at(b, place, "nested more than %d deep", YAML_MAX_DEPTH);
    if (b->total.nodes > YAML_MAX_NODES)
        return fail_at(b, place, "more than %d values, with aliases expanded", YAML_MAX_NODES);
    if (b->total.text > YAML_MAX_TEXT)
        return fail_at(b, place, "more than %d MiB of text, with aliases expanded",
                       YAML_MAX_TEXT >> 20);
    return true;
}

/* Makes the node that the latest event starts. */
static bool new_node(struct builder *b, enum yaml_kind kind, struct span text,
                     struct yaml_storage **made)
{
    struct yaml_storage *storage = calloc(1, sizeof *storage + text.size + 1);
    if (!storage)
        return fail_memory(b->err);
    storage->older = b->yaml->storage;
    storage->node = node_at(b->event.start_mark);
    storage->node.kind = kind;
    storage->node.text = memcpy(storage->text, text.data, text.size);
    *made = b->yaml->storage = storage;
    return true;
}

static int compare_anchors(const void *a, const void *b)
{
    return strcmp(((const struct anchor *)a)->name, ((const struct anchor *)b)->name);
}

static bool define_anchor(struct builder *b, const char *name, struct yaml_storage *target)
{
    size_t size = strlen(name) + 1;
    struct anchor *anchor = malloc(sizeof *anchor + size);
    if (!anchor)
        return fail_memory(b->err);
    anchor->name = memcpy(anchor + 1, name, size);

    struct anchor **slot = tsearch(anchor, &b->anchors, compare_anchors);
    if (!slot || *slot != anchor)
        free(anchor);
    if (!slot)
        return fail_memory(b->err);
    (*slot)->target = target; /* a name may be used again, and the latest holds */
    return true;
}

/* A tag such as !include or !ENV asks for something, so ignoring it would misread the file. */
static bool is_standard_tag(const char *tag)
{
    static const char *const tags[] = {YAML_STR_TAG,  YAML_INT_TAG, YAML_FLOAT_TAG, YAML_BOOL_TAG,
                                       YAML_NULL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG};
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (strcmp(tag, tags[i]) == 0)
            return true;
    return false;
}

static bool apply_properties(struct builder *b, struct yaml_storage *storage,
                             const yaml_char_t *anchor, const yaml_char_t *tag)
{
    if (tag && !is_standard_tag((const char *)tag))
        return fail_at(b, &storage->node, "unknown tag; quote a value that starts with '!'");
    return !anchor || define_anchor(b, (const char *)anchor, storage);
}

/* ---- Building. Each starts at its node's first event, and stops at its last. ---- */

static bool build(struct builder *b, unsigned depth, struct yaml_storage **built);

static bool build_alias(struct builder *b, unsigned depth, struct yaml_storage **built)
{
    struct yaml_node place = node_at(b->event.start_mark);
    struct anchor wanted = {.name = (const char *)b->event.data.alias.anchor};
    struct anchor **slot = tfind(&wanted, &b->anchors, compare_anchors);
    if (!slot)
        return fail_at(b, &place, "this alias has no anchor above it");
    *built = (*slot)->target;
    if ((*built)->extent.nodes == 0)
        return fail_at(b, &place, "this alias is inside its own anchor, which makes a cycle");
    return within_limits(b, &place, (*built)->extent, depth + (*built)->height);
}

static bool spells_null(const char *text)
{
    return !*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0 ||
           strcmp(text, "Null") == 0 || strcmp(text, "NULL") == 0;
}

static bool build_scalar(struct builder *b, unsigned depth, struct yaml_storage **built)
{
    const yaml_event_t *event = &b->event;
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    size_t length = event->data.scalar.length;
    bool is_plain = event->data.scalar.plain_implicit;
    bool is_null = tag ? strcmp(tag, YAML_NULL_TAG) == 0 : is_plain && spells_null(text);
    if (!new_node(b, is_null ? YAML_NULL : YAML_SCALAR, (struct span){text, length}, built))
        return false;

    struct yaml_storage *scalar = *built;
    scalar->extent = (struct extent){1, length};
    scalar->node.is_quoted = tag ? strcmp(tag, YAML_STR_TAG) == 0 : !is_plain;
    scalar->node.is_literal = event->data.scalar.style == YAML_LITERAL_SCALAR_STYLE;
    scalar->is_merge_key = is_plain && strcmp(text, "<<") == 0;
    if (strlen(text) != length)
        return fail_at(b, &scalar->node, "text cannot contain a NUL character");
    return apply_properties(b, scalar, event->data.scalar.anchor, event->data.scalar.tag) &&
           within_limits(b, &scalar->node, scalar->extent, depth);
}

static bool build_child(struct builder *b, struct yaml_storage *parent, unsigned depth,
                        struct yaml_storage **child)
{
    if (!build(b, depth, child))
        return false;
    parent->height = max_u64(parent->height, (*child)->height + 1);
    return true;
}

static bool fill_list(struct builder *b, struct yaml_storage *list, unsigned depth)
{
    while (next_event(b)) {
        if (b->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        struct yaml_storage *item;
        if (!build_child(b, list, depth, &item))
            return false;
        if (!vec_push(&list->node.list, &item->node))
            return fail_memory(b->err);
    }
    return false;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct yaml_node *)a)->text, ((const struct yaml_node *)b)->text);
}

/* Adds what `source` has and `map` lacks. `keys` is a tsearch() tree of those that `map` has. */
static bool merge_map(struct builder *b, struct yaml_node *map, void **keys,
                      const struct yaml_node *source)
{
    if (source->kind != YAML_MAP)
        return fail_at(b, source, "'<<' can merge only a map, or a list of maps");
    for (size_t i = 0; i < source->map.count; i++) {
        const struct yaml_pair *pair = &source->map.items[i];
        if (!tfind(pair->key, keys, compare_keys) &&
            !(tsearch(pair->key, keys, compare_keys) && vec_push(&map->map, *pair)))
            return fail_memory(b->err);
    }
    return true;
}

static bool merge(struct builder *b, struct yaml_node *map, void **keys,
                  const struct yaml_node *sources)
{
    if (sources->kind != YAML_LIST)
        return merge_map(b, map, keys, sources);
    for (size_t i = 0; i < sources->list.count; i++)
        if (!merge_map(b, map, keys, sources->list.items[i]))
            return false;
    return true;
}

static bool build_key(struct builder *b, struct yaml_storage *map, void **keys, unsigned depth,
                      struct yaml_storage **built)
{
    struct yaml_node place = node_at(b->event.start_mark);
    if (!build_child(b, map, depth, built))
        return false;
    const struct yaml_node *key = &(*built)->node;
    if (key->kind == YAML_LIST || key->kind == YAML_MAP)
        return fail_at(b, &place, "a key cannot be a list or a map");
    const struct yaml_node **first = tfind(key, keys, compare_keys);
    if (first)
        return fail_at(b, &place, "duplicate key '%.64s', first on line %u", key->text,
                       (*first)->line);
    return tsearch(key, keys, compare_keys) || fail_memory(b->err);
}

static bool fill_map_with(struct builder *b, struct yaml_storage *map, void **keys, unsigned depth)
{
    /* Merged last, since the map's own keys win wherever they stand. */
    const struct yaml_node *sources = NULL;
    while (next_event(b)) {
        if (b->event.type == YAML_MAPPING_END_EVENT)
            return !sources || merge(b, &map->node, keys, sources);
        struct yaml_storage *key, *value;
        if (!build_key(b, map, keys, depth, &key) || !next_event(b) ||
            !build_child(b, map, depth, &value))
            return false;
        if (key->is_merge_key)
            sources = &value->node;
        else if (!vec_push(&map->node.map, (struct yaml_pair){&key->node, &value->node}))
            return fail_memory(b->err);
    }
    return false;
}

static void keep(void *key)
{
    (void)key;
}

static bool fill_map(struct builder *b, struct yaml_storage *map, unsigned depth)
{
    void *keys = NULL;
    bool ok = fill_map_with(b, map, &keys, depth);
    tdestroy(keys, keep);
    return ok;
}

static bool build_collection(struct builder *b, enum yaml_kind kind, const yaml_char_t *anchor,
                             const yaml_char_t *tag, unsigned depth, struct yaml_storage **built)
{
    struct extent before = b->total;
    if (!new_node(b, kind, (struct span){"", 0}, built))
        return false;
    struct yaml_storage *storage = *built;
    storage->height = 1;
    if (!apply_properties(b, storage, anchor, tag) ||
        !within_limits(b, &storage->node, (struct extent){.nodes = 1}, depth + 1) ||
        !(kind == YAML_LIST ? fill_list : fill_map)(b, storage, depth + 1))
        return false;
    storage->extent = (struct extent){b->total.nodes - before.nodes, b->total.text - before.text};
    return true;
}

/* `depth` counts the lists and maps around the node. */
static bool build(struct builder *b, unsigned depth, struct yaml_storage **built)
{
    const yaml_event_t *event = &b->event;
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return build_alias(b, depth, built);
    case YAML_SEQUENCE_START_EVENT:
        return build_collection(b, YAML_LIST, event->data.sequence_start.anchor,
                                event->data.sequence_start.tag, depth, built);
    case YAML_MAPPING_START_EVENT:
        return build_collection(b, YAML_MAP, event->data.mapping_start.anchor,
                                event->data.mapping_start.tag, depth, built);
    default:
        return build_scalar(b, depth, built);
    }
}

/* Empty documents are let by, since a stray "---" makes one. */
static bool build_stream(struct builder *b)
{
    while (next_event(b)) {
        if (b->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (b->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct yaml_node place = node_at(b->event.start_mark);
        struct yaml_storage *root;
        if (!next_event(b) || !build(b, 0, &root))
            return false;
        if (root->node.kind == YAML_NULL)
            continue;
        if (b->yaml->root->kind != YAML_NULL)
            return fail_at(b, &place, "a second document starts here; a file holds only one");
        b->yaml->root = &root->node;
    }
    return false;
}

bool yaml_parse(struct yaml *yaml, const char *path, struct span text, struct error *err)
{
    static const struct yaml_node nothing = {.line = 1, .column = 1, .text = ""};
    *yaml = (struct yaml){.path = path, .root = &nothing};
    if (text.size == 0)
        return true;

    struct builder b = {.yaml = yaml, .input = text, .err = err};
    if (!yaml_parser_initialize(&b.parser))
        return fail_memory(err);
    /* The encoding is left unset: only then does libyaml honour a byte order mark. */
    yaml_parser_set_input_string(&b.parser, text.data, text.size);
    bool ok = build_stream(&b);
    tdestroy(b.anchors, free);
    yaml_event_delete(&b.event);
    yaml_parser_delete(&b.parser);
    if (!ok)
        yaml_destroy(yaml);
    return ok;
}

bool yaml_read(struct yaml *yaml, const char *path, size_t limit, struct error *err)
{
    struct bytes text = {0};
    if (!file_read(path, limit, &text, err))
        return false;
    bool ok = yaml_parse(yaml, path, bytes_span(&text), err);
    bytes_free(&text);
    return ok;
}

void yaml_destroy(struct yaml *yaml)
{
    while (yaml->storage) {
        struct yaml_storage *storage = yaml->storage;
        yaml->storage = storage->older;
        free(storage->node.list.items);
        free(storage->node.map.items);
        free(storage);
    }
    yaml->root = NULL;
}
