/*
 * Builds the tree from libyaml's stream of events, by recursive descent. libyaml's own loader is
 * not used, because it allows cycles, duplicate keys and unlimited depth.
 *
 * An alias shares the node of its anchor, but counts against the limits as if it were a copy. This
 * stops a small file of nested aliases from expanding to billions of values.
 */
#include "common/config/yaml.h"

#include "common/os/file.h"
#include "common/text/text.h"

#include <search.h>
#include <yaml.h>

#define NO_BREAK_SPACE "\xc2\xa0" /* in UTF-8 */

/* The size of a tree with every alias expanded. */
struct tree_size {
    size_t nodes;
    size_t text_bytes;
};

/* The allocation that holds one node, along with what is needed only to build the tree. */
struct yaml_storage {
    struct yaml_storage *next; /* in the document's list of allocations */
    struct yaml_node node;
    struct tree_size size; /* of the node and all below it; zero until the node is complete */
    unsigned height;       /* 0 for a scalar; for a list or a map, 1 more than its highest child */
    bool is_merge_key;     /* an unquoted `<<` */
    char text[];
};

struct anchor {
    const char *name; /* lies just after the struct, in the same allocation */
    struct yaml_storage *target;
};

struct builder {
    struct yaml *yaml;
    struct span input;
    yaml_parser_t parser;
    yaml_event_t event;     /* the current event */
    void *anchors;          /* a tsearch() tree of struct anchor */
    struct tree_size total; /* of all that has been built so far */
    struct error *err;
};

/* A map that is being built. */
struct open_map {
    struct yaml_storage *storage;
    void *keys; /* a tsearch() tree of the map's key nodes, for finding duplicates quickly */
};

#define fail_at(builder, node, ...) fail_at_node((builder)->yaml, node, (builder)->err, __VA_ARGS__)

/* Returns an empty node at libyaml's position `mark`. Such a node can also locate an error. */
static struct yaml_node node_at(yaml_mark_t mark)
{
    return (struct yaml_node){.line = mark.line + 1, .column = mark.column + 1, .text = ""};
}

/* ---- Events and syntax errors ---- */

/* Converts a byte offset in the input to a line and a column. */
static yaml_mark_t mark_at_offset(const struct builder *builder, size_t offset)
{
    const unsigned char *input = builder->input.data;
    size_t end = min_u64(offset, builder->input.size);

    /* In UTF-16, only the low byte of each two-byte unit is looked at. */
    bool is_utf8 = builder->parser.encoding == YAML_UTF8_ENCODING;
    size_t first = builder->parser.encoding == YAML_UTF16BE_ENCODING ? 1 : 0;
    size_t step = is_utf8 ? 1 : 2;

    yaml_mark_t mark = {0};
    for (size_t i = first; i < end; i += step) {
        bool is_continuation_byte = is_utf8 && (input[i] & 0xc0) == 0x80;
        if (input[i] == '\n')
            mark = (yaml_mark_t){.line = mark.line + 1};
        else if (!is_continuation_byte)
            mark.column++;
    }
    return mark;
}

/* Finds the first occurrence of `text` in the input. Returns false if there is none. */
static bool find_in_input(const struct builder *builder, const char *text, yaml_mark_t *mark)
{
    const char *input = builder->input.data;
    const char *found = memmem(input, builder->input.size, text, strlen(text));
    if (!found)
        return false;
    *mark = mark_at_offset(builder, (size_t)(found - input));
    return true;
}

/* Appends to a syntax error the likely causes that libyaml's message would not lead a user to. */
static void append_hints(const struct builder *builder)
{
    struct error *err = builder->err;
    yaml_mark_t mark;

    /* Text that is pasted from a web page often has no-break spaces, which look like spaces. */
    if (find_in_input(builder, NO_BREAK_SPACE, &mark))
        text_append(err->message, sizeof err->message, "; note the no-break space at %zu:%zu",
                    mark.line + 1, mark.column + 1);

    /* Some editors allow such comments in JSON. YAML reads them as text, and fails further on. */
    bool looks_like_json = *(const char *)builder->input.data == '{';
    if (looks_like_json && find_in_input(builder, " //", &mark))
        text_append(err->message, sizeof err->message,
                    "; note that the // on line %zu is no comment, as # would be", mark.line + 1);
}

/* Turns libyaml's error into ours. */
static bool fail_syntax(const struct builder *builder)
{
    const yaml_parser_t *parser = &builder->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return fail_memory(builder->err);
    if (parser->error == YAML_READER_ERROR) {
        struct yaml_node location = node_at(mark_at_offset(builder, parser->problem_offset));
        return fail_at(builder, &location, "%s; the file must be text, in UTF-8", parser->problem);
    }

    struct yaml_node location = node_at(parser->problem_mark);
    if (parser->error == YAML_SCANNER_ERROR) {
        int found = *parser->buffer.pointer;
        if (found == '\t')
            return fail_at(builder, &location, "found a tab; YAML is indented with spaces");
        if (found == '`' || found == '@' || found == '%')
            return fail_at(builder, &location, "found '%c', which YAML allows here only in quotes",
                           found);
    }
    if (parser->context)
        error_set(builder->err, TREADLE_INVALID, "%s (%s, from line %zu)", parser->problem,
                  parser->context, parser->context_mark.line + 1);
    else
        error_set(builder->err, TREADLE_INVALID, "%s", parser->problem);
    append_hints(builder);
    return fail_within_node(builder->yaml, &location, builder->err);
}

/* Replaces the current event with the next, which frees the strings of the current one. */
static bool next_event(struct builder *builder)
{
    yaml_event_delete(&builder->event);
    if (!yaml_parser_parse(&builder->parser, &builder->event))
        return fail_syntax(builder);
    return true;
}

/* ---- Nodes, anchors and tags ---- */

/* Adds to the size of the tree. Fails at `location` if that size or `depth` is over a limit. */
static bool count_against_limits(struct builder *builder, const struct yaml_node *location,
                                 struct tree_size added, unsigned depth)
{
    builder->total.nodes += added.nodes;
    builder->total.text_bytes += added.text_bytes;
    if (depth > YAML_MAX_DEPTH)
        return fail_at(builder, location, "nested more than %d deep", YAML_MAX_DEPTH);
    if (builder->total.nodes > YAML_MAX_NODES)
        return fail_at(builder, location, "more than %d values, with aliases expanded",
                       YAML_MAX_NODES);
    if (builder->total.text_bytes > YAML_MAX_TEXT)
        return fail_at(builder, location, "more than %d MiB of text, with aliases expanded",
                       (int)(YAML_MAX_TEXT / MIB));
    return true;
}

/* Allocates a node at the position of the current event. The document owns the node at once. */
static bool allocate_node(struct builder *builder, enum yaml_kind kind, struct span text,
                          struct yaml_storage **result)
{
    struct yaml_storage *storage = calloc(1, sizeof *storage + text.size + 1);
    if (!storage)
        return fail_memory(builder->err);
    memcpy(storage->text, text.data, text.size);
    storage->node = node_at(builder->event.start_mark);
    storage->node.kind = kind;
    storage->node.text = storage->text;

    storage->next = builder->yaml->storage;
    builder->yaml->storage = storage;
    *result = storage;
    return true;
}

static int compare_anchors(const void *a, const void *b)
{
    return strcmp(((const struct anchor *)a)->name, ((const struct anchor *)b)->name);
}

/* YAML allows a name to be defined again, and an alias then refers to the latest definition. */
static bool define_anchor(struct builder *builder, const char *name, struct yaml_storage *target)
{
    size_t name_size = strlen(name) + 1;
    struct anchor *anchor = malloc(sizeof *anchor + name_size);
    if (!anchor)
        return fail_memory(builder->err);
    anchor->name = memcpy(anchor + 1, name, name_size);

    struct anchor **slot = tsearch(anchor, &builder->anchors, compare_anchors);
    if (!slot) {
        free(anchor);
        return fail_memory(builder->err);
    }
    (*slot)->target = target;
    if (*slot != anchor)
        free(anchor); /* the tree had this name already */
    return true;
}

static bool is_standard_tag(const char *tag)
{
    static const char *const tags[] = {YAML_STR_TAG,  YAML_INT_TAG, YAML_FLOAT_TAG, YAML_BOOL_TAG,
                                       YAML_NULL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG};
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (strcmp(tag, tags[i]) == 0)
            return true;
    return false;
}

/* `anchor` and `tag` are NULL if the node has none. */
static bool apply_anchor_and_tag(struct builder *builder, struct yaml_storage *storage,
                                 const yaml_char_t *anchor, const yaml_char_t *tag)
{
    /* A tag such as !include or !ENV changes the meaning, so ignoring it would misread the file. */
    if (tag && !is_standard_tag((const char *)tag))
        return fail_at(builder, &storage->node, "unknown tag; quote a value that starts with '!'");
    if (!anchor)
        return true;
    return define_anchor(builder, (const char *)anchor, storage);
}

/* ---- Building nodes ---- */

/*
 * Builds the node that starts at the current event, and stops at that node's last event. `depth` is
 * the number of lists and maps around the node. The other build_*() functions work the same way.
 */
static bool build_node(struct builder *builder, unsigned depth, struct yaml_storage **result);

static bool build_alias(struct builder *builder, unsigned depth, struct yaml_storage **result)
{
    struct yaml_node location = node_at(builder->event.start_mark);
    struct anchor wanted = {.name = (const char *)builder->event.data.alias.anchor};
    struct anchor **slot = tfind(&wanted, &builder->anchors, compare_anchors);
    if (!slot)
        return fail_at(builder, &location, "this alias has no anchor above it");

    struct yaml_storage *target = (*slot)->target;
    bool is_complete = target->size.nodes > 0;
    if (!is_complete)
        return fail_at(builder, &location,
                       "this alias is inside its own anchor, which makes a cycle");
    *result = target;
    return count_against_limits(builder, &location, target->size, depth + target->height);
}

static bool spells_null(const char *text)
{
    return !*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0 ||
           strcmp(text, "Null") == 0 || strcmp(text, "NULL") == 0;
}

static bool build_scalar(struct builder *builder, unsigned depth, struct yaml_storage **result)
{
    const yaml_event_t *event = &builder->event;
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    size_t length = event->data.scalar.length;
    bool is_plain = event->data.scalar.plain_implicit; /* not quoted, not a block, and not tagged */
    bool is_null = tag ? strcmp(tag, YAML_NULL_TAG) == 0 : is_plain && spells_null(text);
    enum yaml_kind kind = is_null ? YAML_NULL : YAML_SCALAR;
    if (!allocate_node(builder, kind, (struct span){text, length}, result))
        return false;

    struct yaml_storage *scalar = *result;
    scalar->size = (struct tree_size){.nodes = 1, .text_bytes = length};
    scalar->node.is_quoted = tag ? strcmp(tag, YAML_STR_TAG) == 0 : !is_plain;
    scalar->node.is_literal = event->data.scalar.style == YAML_LITERAL_SCALAR_STYLE;
    scalar->is_merge_key = is_plain && strcmp(text, "<<") == 0;
    if (strlen(text) != length)
        return fail_at(builder, &scalar->node, "text cannot contain a NUL character");
    if (!apply_anchor_and_tag(builder, scalar, event->data.scalar.anchor, event->data.scalar.tag))
        return false;
    return count_against_limits(builder, &scalar->node, scalar->size, depth);
}

/* Builds a node that is inside `parent`, and updates the parent's height. */
static bool build_child(struct builder *builder, struct yaml_storage *parent, unsigned depth,
                        struct yaml_storage **child)
{
    if (!build_node(builder, depth, child))
        return false;
    parent->height = max_u64(parent->height, (*child)->height + 1);
    return true;
}

static bool fill_list(struct builder *builder, struct yaml_storage *list, unsigned depth)
{
    while (next_event(builder)) {
        if (builder->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        struct yaml_storage *item;
        if (!build_child(builder, list, depth, &item))
            return false;
        if (!vec_push(&list->node.list, &item->node))
            return fail_memory(builder->err);
    }
    return false;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct yaml_node *)a)->text, ((const struct yaml_node *)b)->text);
}

/* Adds to `map` each pair of `source` whose key `map` does not have yet. */
static bool merge_map(struct builder *builder, struct open_map *map, const struct yaml_node *source)
{
    if (source->kind != YAML_MAP)
        return fail_at(builder, source, "'<<' can merge only a map, or a list of maps");
    vec_each(pair, &source->map) {
        if (tfind(pair->key, &map->keys, compare_keys))
            continue;
        if (!tsearch(pair->key, &map->keys, compare_keys))
            return fail_memory(builder->err);
        if (!vec_push(&map->storage->node.map, *pair))
            return fail_memory(builder->err);
    }
    return true;
}

/* `value` is the value of the merge key: a map, or a list of maps of which the earlier ones win. */
static bool apply_merge_key(struct builder *builder, struct open_map *map,
                            const struct yaml_node *value)
{
    if (value->kind != YAML_LIST)
        return merge_map(builder, map, value);
    vec_each(source, &value->list)
        if (!merge_map(builder, map, *source))
            return false;
    return true;
}

static bool build_key(struct builder *builder, struct open_map *map, unsigned depth,
                      struct yaml_storage **result)
{
    /* The key may be an alias, whose node has the position of its anchor. */
    struct yaml_node location = node_at(builder->event.start_mark);
    if (!build_child(builder, map->storage, depth, result))
        return false;

    const struct yaml_node *key = &(*result)->node;
    if (key->kind == YAML_LIST || key->kind == YAML_MAP)
        return fail_at(builder, &location, "a key cannot be a list or a map");
    const struct yaml_node **earlier = tfind(key, &map->keys, compare_keys);
    if (earlier)
        return fail_at(builder, &location, "duplicate key '%.64s', first on line %u", key->text,
                       (*earlier)->line);
    if (!tsearch(key, &map->keys, compare_keys))
        return fail_memory(builder->err);
    return true;
}

static bool add_pairs(struct builder *builder, struct open_map *map, unsigned depth)
{
    /* The merge key is applied last, because the map's own keys win wherever they stand. */
    const struct yaml_node *to_merge = NULL;
    while (next_event(builder)) {
        if (builder->event.type == YAML_MAPPING_END_EVENT)
            return to_merge ? apply_merge_key(builder, map, to_merge) : true;

        struct yaml_storage *key, *value;
        if (!build_key(builder, map, depth, &key))
            return false;
        if (!next_event(builder) || !build_child(builder, map->storage, depth, &value))
            return false;
        struct yaml_pair pair = {&key->node, &value->node};
        if (key->is_merge_key)
            to_merge = pair.value;
        else if (!vec_push(&map->storage->node.map, pair))
            return fail_memory(builder->err);
    }
    return false;
}

/* For tdestroy(). The keys are nodes, which the document owns. */
static void free_nothing(void *key)
{
    (void)key;
}

static bool fill_map(struct builder *builder, struct yaml_storage *storage, unsigned depth)
{
    struct open_map map = {.storage = storage};
    bool ok = add_pairs(builder, &map, depth);
    tdestroy(map.keys, free_nothing);
    return ok;
}

/* Builds a list or a map. */
static bool build_collection(struct builder *builder, enum yaml_kind kind,
                             const yaml_char_t *anchor, const yaml_char_t *tag, unsigned depth,
                             struct yaml_storage **result)
{
    struct tree_size before = builder->total;
    if (!allocate_node(builder, kind, (struct span){"", 0}, result))
        return false;
    struct yaml_storage *storage = *result;
    storage->height = 1;
    if (!apply_anchor_and_tag(builder, storage, anchor, tag))
        return false;
    if (!count_against_limits(builder, &storage->node, (struct tree_size){.nodes = 1}, depth + 1))
        return false;

    bool ok = kind == YAML_LIST ? fill_list(builder, storage, depth + 1)
                                : fill_map(builder, storage, depth + 1);
    if (!ok)
        return false;
    storage->size = (struct tree_size){
        .nodes = builder->total.nodes - before.nodes,
        .text_bytes = builder->total.text_bytes - before.text_bytes,
    };
    return true;
}

static bool build_node(struct builder *builder, unsigned depth, struct yaml_storage **result)
{
    const yaml_event_t *event = &builder->event;
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return build_alias(builder, depth, result);
    case YAML_SEQUENCE_START_EVENT:
        return build_collection(builder, YAML_LIST, event->data.sequence_start.anchor,
                                event->data.sequence_start.tag, depth, result);
    case YAML_MAPPING_START_EVENT:
        return build_collection(builder, YAML_MAP, event->data.mapping_start.anchor,
                                event->data.mapping_start.tag, depth, result);
    default:
        return build_scalar(builder, depth, result);
    }
}

/* ---- Documents ---- */

/* The input may hold only one document. Empty ones do not count, since a stray "---" makes one. */
static bool read_documents(struct builder *builder)
{
    while (next_event(builder)) {
        if (builder->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (builder->event.type != YAML_DOCUMENT_START_EVENT)
            continue;

        struct yaml_node location = node_at(builder->event.start_mark);
        struct yaml_storage *root;
        if (!next_event(builder) || !build_node(builder, 0, &root))
            return false;
        if (root->node.kind == YAML_NULL)
            continue;
        if (builder->yaml->root->kind != YAML_NULL)
            return fail_at(builder, &location,
                           "a second document starts here; a file holds only one");
        builder->yaml->root = &root->node;
    }
    return false;
}

bool yaml_parse(struct yaml *yaml, const char *path, struct span text, struct error *err)
{
    static const struct yaml_node empty = {.kind = YAML_NULL, .line = 1, .column = 1, .text = ""};
    *yaml = (struct yaml){.path = path, .root = &empty};
    if (text.size == 0)
        return true;

    struct builder builder = {.yaml = yaml, .input = text, .err = err};
    if (!yaml_parser_initialize(&builder.parser))
        return fail_memory(err);
    /* The encoding is left unset, because only then does libyaml honour a byte order mark. */
    yaml_parser_set_input_string(&builder.parser, text.data, text.size);
    bool ok = read_documents(&builder);
    tdestroy(builder.anchors, free);
    yaml_event_delete(&builder.event);
    yaml_parser_delete(&builder.parser);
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
        yaml->storage = storage->next;
        free(storage->node.list.items);
        free(storage->node.map.items);
        free(storage);
    }
    yaml->root = NULL;
}
