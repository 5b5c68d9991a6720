/* N bodies under gravity: leapfrog steps, with forces summed over all pairs and by a Barnes-Hut octree.
   run(34) => 0x557c9155bd4badfd */
#include "bench.h"

enum { BODIES = 160, CELLS = 16 * BODIES };

typedef struct { double x, y, z; } Vector;
typedef struct { Vector at, speed, pull; double mass; } Body;
typedef struct Cell { Vector middle, weighted; double half, mass; const Body *body; struct Cell *parts[8]; } Cell;

static const double SOFTENING = 1e-3, STEP = 1e-3, OPENING = 0.5;
static Body bodies[BODIES];
static Cell cells[CELLS];
static int cells_used;

static Vector plus(Vector a, Vector b) { return (Vector){a.x + b.x, a.y + b.y, a.z + b.z}; }
static Vector minus(Vector a, Vector b) { return (Vector){a.x - b.x, a.y - b.y, a.z - b.z}; }
static Vector times(Vector a, double k) { return (Vector){a.x * k, a.y * k, a.z * k}; }
static double dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

static Vector random_vector(u32 *seed) {
    double x = (int)next_random(seed), y = (int)next_random(seed), z = (int)next_random(seed);
    return times((Vector){x, y, z}, 1 / 2147483648.0);
}

static Vector attraction(Vector apart) {
    double squared = dot(apart, apart) + SOFTENING;
    return times(apart, 1 / (squared * __builtin_sqrt(squared)));
}

static void pull_by_pairs(void) {
    for (int i = 0; i < BODIES; i++) bodies[i].pull = (Vector){0, 0, 0};
    for (Body *a = bodies; a < bodies + BODIES; a++)
        for (Body *b = a + 1; b < bodies + BODIES; b++) {
            Vector force = attraction(minus(b->at, a->at));
            a->pull = plus(a->pull, times(force, b->mass));
            b->pull = minus(b->pull, times(force, a->mass));
        }
}

static Cell *new_cell(Vector middle, double half) {
    cells[cells_used] = (Cell){.middle = middle, .half = half};
    return cells + cells_used++;
}

static Cell *part_for(Cell *cell, const Body *body) {
    int x = body->at.x > cell->middle.x, y = body->at.y > cell->middle.y, z = body->at.z > cell->middle.z;
    Cell **part = cell->parts + (x | y << 1 | z << 2);
    if (!*part) *part = new_cell(plus(cell->middle, times((Vector){x - 0.5, y - 0.5, z - 0.5}, cell->half)), cell->half / 2);
    return *part;
}

static void insert(Cell *cell, const Body *body) {
    if (cell->mass == 0) {
        cell->body = body;
    } else {
        if (cell->body) insert(part_for(cell, cell->body), cell->body);
        cell->body = NULL;
        insert(part_for(cell, body), body);
    }
    cell->mass += body->mass;
    cell->weighted = plus(cell->weighted, times(body->at, body->mass));
}

static void pull_toward(Body *body, const Cell *cell) {
    if (cell->body == body) return;
    Vector apart = minus(times(cell->weighted, 1 / cell->mass), body->at);
    if (cell->body || 4 * cell->half * cell->half < OPENING * dot(apart, apart)) {
        body->pull = plus(body->pull, times(attraction(apart), cell->mass));
        return;
    }
    for (int i = 0; i < 8; i++)
        if (cell->parts[i]) pull_toward(body, cell->parts[i]);
}

static void pull_by_tree(void) {
    cells_used = 0;
    Cell *root = new_cell((Vector){0, 0, 0}, 4);
    for (int i = 0; i < BODIES; i++) insert(root, bodies + i);
    for (int i = 0; i < BODIES; i++) {
        bodies[i].pull = (Vector){0, 0, 0};
        pull_toward(bodies + i, root);
    }
}

static double energy(void) {
    double total = 0;
    for (int i = 0; i < BODIES; i++) {
        total += bodies[i].mass * dot(bodies[i].speed, bodies[i].speed) / 2;
        for (int j = 0; j < i; j++) {
            Vector apart = minus(bodies[i].at, bodies[j].at);
            total -= bodies[i].mass * bodies[j].mass / __builtin_sqrt(dot(apart, apart) + SOFTENING);
        }
    }
    return total;
}

u64 run(u32 rounds) {
    u32 seed = 19;
    for (int i = 0; i < BODIES; i++) {
        bodies[i].at = random_vector(&seed);
        bodies[i].speed = times(random_vector(&seed), 0.2);
        bodies[i].mass = (1 + i % 3) * 0.5 / BODIES;
    }
    double before = energy();
    for (u32 step = 0; step < 4 * rounds; step++) {
        for (Body *b = bodies; b < bodies + BODIES; b++) b->at = plus(b->at, times(b->speed, STEP / 2));
        if (step % 4) pull_by_pairs();
        else pull_by_tree();
        for (Body *b = bodies; b < bodies + BODIES; b++) {
            b->speed = plus(b->speed, times(b->pull, STEP));
            b->at = plus(b->at, times(b->speed, STEP / 2));
        }
    }
    double after = energy();
    return __builtin_fabs(after / before - 1) < 0.01 ? mix_double(1, after) : 0;
}
