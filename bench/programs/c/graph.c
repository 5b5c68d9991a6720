/* Graphs: shortest paths by Dijkstra and by Bellman and Ford, a spanning forest, and strong components.
   held out
   run(24) => 0x660e734efda9ca35 */
#include "bench.h"

enum { NODES = 2000, EDGES = 4 * NODES, WEIGHTS = 256, FAR = 1 << 30 };

typedef struct Edge { int from, to, weight; struct Edge *next, *same_weight; } Edge;
typedef struct { int distance, node; } Entry;
typedef struct { Edge *edges; int distance, parent, rank, number, lowest, on_stack; } Node;

static Node nodes[NODES];
static Edge edges[EDGES], *by_weight[WEIGHTS];
static Entry queue[EDGES + 1];
static int queued, stack[NODES], depth, visited;

static void build(u32 *seed) {
    memset(by_weight, 0, sizeof by_weight);
    for (int i = 0; i < NODES; i++) nodes[i] = (Node){.distance = FAR, .parent = i};
    for (Edge *edge = edges; edge < edges + EDGES; edge++) { /* most edges are short, as on a map */
        u32 r = next_random(seed), from = r % NODES, reach = r >> 28 ? 40 : NODES;
        u32 to = (from + NODES - 20 + next_random(seed) % reach) % NODES, weight = (r >> 12) % WEIGHTS;
        *edge = (Edge){(int)from, (int)to, (int)weight, nodes[from].edges, by_weight[weight]};
        nodes[from].edges = by_weight[weight] = edge;
    }
}

static void push(Entry entry) {
    int at = queued++;
    for (; at && queue[(at - 1) / 2].distance > entry.distance; at = (at - 1) / 2) queue[at] = queue[(at - 1) / 2];
    queue[at] = entry;
}

static Entry pop(void) {
    Entry least = queue[0], last = queue[--queued];
    int at = 0;
    for (int child; (child = 2 * at + 1) < queued; at = child) {
        child += child + 1 < queued && queue[child + 1].distance < queue[child].distance;
        if (last.distance <= queue[child].distance) break;
        queue[at] = queue[child];
    }
    queue[at] = last;
    return least;
}

static void dijkstra(int source) {
    nodes[source].distance = 0;
    for (push((Entry){0, source}); queued;) {
        Entry entry = pop();
        if (entry.distance > nodes[entry.node].distance) continue;
        for (const Edge *edge = nodes[entry.node].edges; edge; edge = edge->next) {
            int distance = entry.distance + edge->weight;
            if (distance < nodes[edge->to].distance) push((Entry){nodes[edge->to].distance = distance, edge->to});
        }
    }
}

static int bellman_ford_agrees(int source) {
    static int distances[NODES];
    for (int i = 0; i < NODES; i++) distances[i] = i == source ? 0 : FAR;
    for (int changed = 1; changed--;)
        for (const Edge *edge = edges; edge < edges + EDGES; edge++)
            if (distances[edge->from] + edge->weight < distances[edge->to])
                distances[edge->to] = distances[edge->from] + edge->weight, changed = 1;
    for (int i = 0; i < NODES; i++)
        if (distances[i] != nodes[i].distance) return 0;
    return 1;
}

static int root_of(int node) {
    while (nodes[node].parent != node) node = nodes[node].parent = nodes[nodes[node].parent].parent;
    return node;
}

static u32 spanning_weight(void) {
    u32 total = 0;
    for (int weight = 0; weight < WEIGHTS; weight++)
        for (const Edge *edge = by_weight[weight]; edge; edge = edge->same_weight) {
            int a = root_of(edge->from), b = root_of(edge->to);
            if (a == b) continue;
            if (nodes[a].rank < nodes[b].rank) nodes[a].parent = b;
            else nodes[b].parent = a, nodes[a].rank += nodes[a].rank == nodes[b].rank;
            total += (u32)weight;
        }
    return total;
}

/* Tarjan's algorithm: the number of components that are completed from here. */
static u32 components_from(int index) {
    Node *node = nodes + index;
    u32 found = 0;
    node->number = node->lowest = ++visited;
    node->on_stack = 1, stack[depth++] = index;
    for (const Edge *edge = node->edges; edge; edge = edge->next) {
        const Node *next = nodes + edge->to;
        if (!next->number) found += components_from(edge->to);
        if (next->on_stack && next->lowest < node->lowest) node->lowest = next->lowest;
    }
    if (node->lowest != node->number) return found;
    do nodes[stack[--depth]].on_stack = 0;
    while (stack[depth] != index);
    return found + 1;
}

u64 run(u32 rounds) {
    u32 seed = 37;
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++) {
        u32 components = 0;
        build(&seed);
        dijkstra(edges[0].from);
        if (!bellman_ford_agrees(edges[0].from)) return 0;
        visited = 0;
        for (int i = 0; i < NODES; i++) {
            if (!nodes[i].number) components += components_from(i);
            sum += (u32)nodes[i].distance;
        }
        sum = mix(mix(sum, components), spanning_weight());
    }
    return sum;
}
