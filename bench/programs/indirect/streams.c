/* Layered output streams behind one interface, a byte at a time: text passes through line counting,
   escaping and a checksum into a buffer. The layers are stacked at run time. run(40) => 0x9b0b2fa4fe940843 */
#include "../c/bench.h"

enum { SIZE = 1 << 15 };

typedef struct Stream Stream;
typedef struct {
    void (*put)(Stream *, u8);
    u64 (*close)(Stream *);
} StreamType;
struct Stream {
    const StreamType *type;
    Stream *next;
    u32 a, b;
};

static u8 text[SIZE], output[2 * SIZE];

static void put(Stream *stream, u8 byte) { stream->type->put(stream, byte); }
static u64 close_layer(Stream *self) { return mix(self->next->type->close(self->next), (u64)self->a << 32 | self->b); }

static void buffer_put(Stream *self, u8 byte) {
    if (self->a < sizeof output) output[self->a++] = byte;
}
static u64 buffer_close(Stream *self) { return mix(self->a, output[self->a / 2]); }

/* Fletcher's sums. */
static void checksum_put(Stream *self, u8 byte) {
    self->a += byte;
    self->b += self->a;
    put(self->next, byte);
}

/* As in a JSON string. */
static void escape_put(Stream *self, u8 byte) {
    if (byte == '\n' || byte == '"' || byte == '\\') {
        put(self->next, '\\');
        byte = byte == '\n' ? 'n' : byte;
        self->a++;
    }
    put(self->next, byte);
}

/* The line and the column. */
static void position_put(Stream *self, u8 byte) {
    self->a += byte == '\n';
    self->b = byte == '\n' ? 0 : self->b + 1;
    put(self->next, byte);
}

static const StreamType types[] = {
    {buffer_put, buffer_close}, {checksum_put, close_layer}, {escape_put, close_layer}, {position_put, close_layer},
};
static Stream layers[8];

/* Each digit names a layer, from the bottom up. */
static Stream *open_streams(u32 recipe) {
    Stream *top = layers;
    *top = (Stream){&types[0], 0, 0, 0};
    for (; recipe; recipe /= 10, top++) top[1] = (Stream){&types[recipe % 10], top, 0, 0};
    return top;
}

u64 run(u32 rounds) {
    make_text(text, SIZE, 12345);
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++) {
        Stream *stream = open_streams(round % 8 == 7 ? 31 : 321);
        for (u32 i = round; i < SIZE; i++) put(stream, text[i]);
        sum = mix(sum, stream->type->close(stream));
    }
    return sum;
}
