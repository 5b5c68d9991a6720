/* A query engine in the iterator style: a scan, a filter and an aggregate pull rows from one another
   through vtables, and evaluate expression trees whose nodes have vtables too. The plan is built
   at run time. run(60) => 0xd4f77e15f797e8df */
#include "../c/bench.h"

enum { ROWS = 8192, COLUMNS = 5, GROUPS = 16 };
enum { QUANTITY, PRICE, DISCOUNT, DAY, REGION };

typedef struct Expression Expression;
typedef struct {
    int64_t (*evaluate)(const Expression *, const int32_t *row);
} ExpressionType;
struct Expression {
    const ExpressionType *type;
    const Expression *left, *right;
    int32_t value;
};

static int64_t evaluate(const Expression *e, const int32_t *row) { return e->type->evaluate(e, row); }
static int64_t column(const Expression *e, const int32_t *row) { return row[e->value]; }
static int64_t literal(const Expression *e, const int32_t *row) { return (void)row, e->value; }

#define BINARY(name, operator)                                                                       \
    static int64_t name(const Expression *e, const int32_t *row) {                                   \
        int64_t left = evaluate(e->left, row);                                                       \
        return left operator evaluate(e->right, row);                                                \
    }
BINARY(minus, -)
BINARY(times, *)
BINARY(less, <)
BINARY(both, &&)

enum { COLUMN, LITERAL, MINUS, TIMES, LESS, BOTH };
static const ExpressionType types[] = {{column}, {literal}, {minus}, {times}, {less}, {both}};
static const unsigned char arity[] = {0, 0, 2, 2, 2, 2};

typedef struct Operator Operator;
typedef struct {
    void (*open)(Operator *);
    const int32_t *(*next)(Operator *);
} OperatorType;
struct Operator {
    const OperatorType *type;
    Operator *input;
    const Expression *predicate;
    u32 position;
};

static int32_t table[ROWS][COLUMNS];

static void scan_open(Operator *self) { self->position = 0; }
static const int32_t *scan_next(Operator *self) { return self->position < ROWS ? table[self->position++] : 0; }
static void filter_open(Operator *self) { self->input->type->open(self->input); }
static const int32_t *filter_next(Operator *self) {
    const int32_t *row;
    do row = self->input->type->next(self->input);
    while (row && !evaluate(self->predicate, row));
    return row;
}
static const OperatorType scan = {scan_open, scan_next}, filter = {filter_open, filter_next};

static Expression nodes[32];
static Operator operators[2];

/* From postfix code: a kind and a value for each node. */
static const Expression *parse(const int32_t *code, u32 count, u32 *used) {
    const Expression *stack[8];
    u32 depth = 0;
    for (u32 i = 0; i < count; i++, code += 2) {
        Expression *node = &nodes[(*used)++];
        *node = (Expression){&types[code[0]], 0, 0, code[1]};
        if (arity[code[0]]) node->right = stack[--depth], node->left = stack[--depth];
        stack[depth++] = node;
    }
    return stack[0];
}

static u64 aggregate(Operator *input, const Expression *key, const Expression *measure, u64 sum) {
    int64_t totals[GROUPS] = {0};
    input->type->open(input);
    for (const int32_t *row; (row = input->type->next(input));) {
        int64_t group = evaluate(key, row);
        totals[group % GROUPS] += evaluate(measure, row);
    }
    for (u32 i = 0; i < GROUPS; i++) sum = mix(sum, (u64)totals[i]);
    return sum;
}

u64 run(u32 rounds) {
    u32 seed = 2463534242u;
    for (u32 i = 0; i < ROWS; i++) {
        table[i][QUANTITY] = (int32_t)(1 + next_random(&seed) % 50);
        table[i][PRICE] = (int32_t)(900 + next_random(&seed) % 100000);
        table[i][DISCOUNT] = (int32_t)(next_random(&seed) % 11);
        table[i][DAY] = (int32_t)(next_random(&seed) % 2500);
        table[i][REGION] = (int32_t)(next_random(&seed) % GROUPS);
    }
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++) {
        /* select region, sum(price * (100 - discount)) where day < D and quantity < 50 group by region */
        int32_t day = (int32_t)(2380 + round % 60);
        const int32_t where[] = {COLUMN, DAY, LITERAL, day, LESS, 0, COLUMN, QUANTITY, LITERAL, 50, LESS, 0, BOTH, 0};
        const int32_t revenue[] = {COLUMN, PRICE, LITERAL, 100, COLUMN, DISCOUNT, MINUS, 0, TIMES, 0};
        const int32_t region[] = {COLUMN, REGION};
        u32 used = 0;
        operators[0] = (Operator){&scan, 0, 0, 0};
        operators[1] = (Operator){&filter, &operators[0], parse(where, 7, &used), 0};
        const Expression *key = parse(region, 1, &used), *measure = parse(revenue, 5, &used);
        sum = aggregate(&operators[round % 8 != 7], key, measure, sum);
    }
    return sum;
}
