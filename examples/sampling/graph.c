/* Builds edge lists and vertex lists. Vertices are renumbered by sorting their ids. */
#include "graph.h"

#include "../common/must.h"

struct edge *edge_list_extend(struct edge_list *list, size_t extra)
{
    size_t start = list->count;
    list->count += extra;
    if (!list->items || list->count > list->capacity) {
        list->capacity = start + list->count;
        list->items = must_resize(list->items, list->capacity, sizeof *list->items);
    }
    return list->items + start;
}

static int compare_vertices(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* Sorts the list, and removes duplicates. */
static void sort_distinct(struct vertex_list *list)
{
    qsort(list->items, list->count, sizeof *list->items, compare_vertices);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (kept == 0 || list->items[i] != list->items[kept - 1])
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Returns the position of `id` in the sorted list `ids`, which must contain it. */
static uint32_t rank_of(uint32_t id, const struct vertex_list *ids)
{
    const uint32_t *found = bsearch(&id, ids->items, ids->count, sizeof id, compare_vertices);
    return (uint32_t)(found - ids->items);
}

struct graph graph_from_edges(struct edge_list edges)
{
    struct vertex_list ids = {.items = must_allocate(2 * edges.count, sizeof *ids.items)};
    for (size_t i = 0; i < edges.count; i++) {
        ids.items[ids.count++] = edges.items[i].source;
        ids.items[ids.count++] = edges.items[i].target;
    }
    sort_distinct(&ids);

    for (size_t i = 0; i < edges.count; i++) {
        edges.items[i].source = rank_of(edges.items[i].source, &ids);
        edges.items[i].target = rank_of(edges.items[i].target, &ids);
    }
    free(ids.items);
    return (struct graph){.vertex_count = ids.count, .edges = edges};
}

struct vertex_list graph_first_sources(const struct graph *graph, size_t edge_count)
{
    struct vertex_list sources;
    sources.count = edge_count < graph->edges.count ? edge_count : graph->edges.count;
    sources.items = must_allocate(sources.count, sizeof *sources.items);
    for (size_t i = 0; i < sources.count; i++)
        sources.items[i] = graph->edges.items[i].source;
    sort_distinct(&sources);
    return sources;
}
