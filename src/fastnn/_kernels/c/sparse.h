/* Products whose A is about half zeros or more, as after a ReLU or in its gradient.
 *
 * A tile is one row of C by many vectors, and visits only that row's nonzero values. It needs a
 * load for every multiply-add, so B is taken in blocks that stay in L1. Since 0·inf is skipped and
 * not NaN, only callers whose operands are finite may ask for this. */
#pragma once

#include "product.h"

enum {
    SPARSE_DEPTH = 64, /* a row's nonzero values in one block are the bits of a word */
    SPARSE_VECTORS = VECTOR_BYTES == 64 ? 7 : 13,
    SPARSE_ROWS = 128,
    MOST_SPARSE_BLOCKS = 128,
    KEPT_COPIES = 128 / REAL_BYTES,
};

typedef struct {
    real a[SPARSE_DEPTH * SPARSE_ROWS];
    real b[SPARSE_DEPTH * SPARSE_VECTORS * LANES];
    real c[SPARSE_ROWS * SPARSE_VECTORS * LANES];
    real flipped_c[SPARSE_ROWS * SPARSE_VECTORS * LANES];
    /* Blocks of A take these places in turn, and each place has the number of its block. */
    real copies[KEPT_COPIES][SPARSE_ROWS * SPARSE_DEPTH];
    uint64_t nonzero[MOST_SPARSE_BLOCKS][SPARSE_ROWS];
    isize copied[KEPT_COPIES], marked[MOST_SPARSE_BLOCKS];
} sparse_scratch;

_Static_assert(sizeof(sparse_scratch) <= SCRATCH_BYTES, "the blocks must fit the scratch");

/* The share of nonzero values in a sample of A (m × k), or 1 if the shapes do not suit the tile.
 * The optional `index` names its contiguous lines. */
static real sparse_density(matrix a, const int64_t *index, isize m, isize k, isize n) {
    enum { SAMPLES = 32 };
    const isize lines = a.column_step == 1 ? m : k, length = a.column_step == 1 ? k : m;
    const isize step = a.column_step == 1 ? a.row_step : a.column_step;
    /* Any deeper, and each strip would mark the zeros again. */
    if (n < 6 * LANES || m < 16 || k < 32 || k > MOST_SPARSE_BLOCKS * SPARSE_DEPTH) return 1;
    vec count = {0};
    for (isize i = 0; i < SAMPLES; i++) {
        const isize line = lines * (i * 13 % SAMPLES) / SAMPLES;
        const isize at = (index ? index[line] : line) * step + (length - LANES) * i / (SAMPLES - 1);
        count += keep(load(a.data + at) != 0, splat(1));
    }
    return lane_sum(count)[0] / (SAMPLES * LANES);
}

/* Below this density the tile beats the dense one. NEON has half the loads for its arithmetic. */
static const real SPARSE_ENOUGH = VECTOR_BYTES == 16 ? 0.35 : VECTOR_BYTES == 32 ? 0.62 : 0.56;

/* Marks the nonzero values in `rows` rows of one block of A, which are contiguous. */
static void mark_nonzero(matrix a, isize rows, isize depth, uint64_t *marks) {
    const isize rest = depth % LANES, full = depth - rest;
    for (isize i = 0; i < rows; i++, a.data += a.row_step) {
        uint64_t bits = rest ? lane_bits(load_some(a.data + full, rest) != 0) << full : 0;
        FOR_UNROLLED (int k = 0; k < SPARSE_DEPTH; k += LANES)
            if (k < full) bits |= lane_bits(load(a.data + k) != 0) << k;
        marks[i] = bits;
    }
}

/* c = a·b over one block, or += if `add`. a's rows are contiguous, and b's and c's are `vectors`
 * vectors long. */
INLINE void sparse_tiles(const int vectors, matrix a, isize rows, const uint64_t *marks,
                         const real *b, real *c, bool add) {
    for (isize i = 0; i < rows; i++, a.data += a.row_step, c += vectors * LANES) {
        if (add && !marks[i]) continue;
        vec sums[SPARSE_VECTORS] = {0};
        for (uint64_t bits = marks[i]; bits; bits &= bits - 1) {
            const isize k = __builtin_ctzll(bits);
            const real *row = b + k * vectors * LANES;
            const vec left = splat(a.data[k]);
            PIN(row);
            FOR_UNROLLED (int j = 0; j < vectors; j++)
                sums[j] = mul_add(left, load(row + j * LANES), sums[j]);
        }
        if (add)
            FOR_UNROLLED (int j = 0; j < vectors; j++) sums[j] += load(c + j * LANES);
        FOR_UNROLLED (int j = 0; j < vectors; j++) store(c + j * LANES, sums[j]);
    }
}

static __attribute__((noinline)) void sparse_block(isize width, matrix a, isize rows,
                                                   const uint64_t *marks, const real *b, real *c,
                                                   bool add) {
    FOR_UNROLLED (int vectors = 1; vectors <= SPARSE_VECTORS; vectors++) {
        if (width == vectors * LANES) sparse_tiles(vectors, a, rows, marks, b, c, add);
    }
}

/* Copies `count` lines of `length` values, in order or as the optional `index` names them, to
 * places `width` apart. */
static void copy_lines(const real *from, const int64_t *index, isize step, isize count,
                       isize length, real *to, isize width) {
    for (isize i = 0; i < count; i++, to += width) {
        const real *line = from + (index ? index[i] : i) * step;
        EACH_VECTOR(j, n, 0, length, store(to + j, load_some(line + j, n)));
    }
}

/* `rows` × `depth` of the product's A, from (top, k). Lines that an index names go to `room`. */
INLINE matrix block_of_a(const product *p, isize top, isize rows, isize k, isize depth,
                         real *room) {
    const walk *down = &p->a_rows, *along = &p->a_depth;
    if (down->index) {
        copy_lines(p->a + k, down->index + top, down->inner_step, rows, depth, room, SPARSE_DEPTH);
        return (matrix){room, SPARSE_DEPTH, 1};
    }
    if (along->index) {
        const isize width = ceil_div(rows, LANES) * LANES;
        copy_lines(p->a + top, along->index + k, along->inner_step, depth, rows, room, width);
        return (matrix){room, 1, width};
    }
    return from_corner((matrix){p->a, down->inner_step, along->inner_step}, top, k);
}

/* Brings `depth` × `columns` of B to `room`, with rows `width` apart. */
static void copy_block(matrix b, isize depth, isize columns, isize width, real *room) {
    if (b.column_step != 1) {
        EACH_VECTOR(j, count, 0, columns,
                    copy_columns(from_corner(b, 0, j), depth, count, room + j, width));
    } else if (b.data != room) {
        copy_lines(b.data, NULL, b.row_step, depth, columns, room, width);
    }
}

/* The same, or where it lies if it is so already. */
INLINE const real *compact_block(matrix b, isize depth, isize columns, isize width, real *room) {
    const bool aligned = (uintptr_t)b.data % VECTOR_BYTES == 0;
    if (b.column_step == 1 && b.row_step == width && columns == width && aligned) return b.data;
    copy_block(b, depth, columns, width, room);
    return room;
}

/* Gives block `number` its turn at one of `count` places, and tells whether it is new there. */
INLINE bool takes_place(isize *holders, isize count, isize number) {
    const isize last = holders[number % count];
    holders[number % count] = number;
    return last != number;
}

/* Block `number` of the operand with the zeros, from (top, k), in contiguous rows. Any that must be
 * copied to be so is kept for the next strip. */
INLINE matrix sparse_rows(const product *p, bool flipped, isize number, isize top, isize rows,
                          isize k, isize depth, sparse_scratch *scratch) {
    if (!flipped && p->a_depth.inner_step == 1 && !p->a_rows.index && !p->a_depth.index)
        return block_of_a(p, top, rows, k, depth, NULL);
    real *copy = scratch->copies[number % KEPT_COPIES];
    if (takes_place(scratch->copied, KEPT_COPIES, number)) {
        real *room = p->a_rows.index ? copy : scratch->a;
        const matrix from = flipped ? transposed(from_corner(p->b, k, top))
                                    : block_of_a(p, top, rows, k, depth, room);
        copy_block(from, rows, depth, SPARSE_DEPTH, copy);
    }
    return (matrix){copy, SPARSE_DEPTH, 1};
}

/* Piece `part` of a plain product. If `flipped`, the zeros are in B, and it computes Cᵀ = Bᵀ·Aᵀ. */
static void multiply_sparse(const product *p, bool flipped, isize part, isize parts,
                            sparse_scratch *scratch) {
    const piece own = piece_of(p, part, parts);
    const isize first_row = own.rows.begin, first_column = own.columns.begin;
    const isize own_rows = own.rows.end - first_row, own_columns = own.columns.end - first_column;
    if (!own_rows) return;
    const isize m = flipped ? own_columns : own_rows, n = flipped ? own_rows : own_columns;
    /* A cell is a band of rows by a strip of columns. */
    const isize vectors = ceil_div(n, LANES),
                height = even_block(ceil_div(m, LANES), SPARSE_ROWS / LANES) * LANES;
    const isize strips = ceil_div(vectors, SPARSE_VECTORS), bands = ceil_div(m, height);
    const isize deepest = even_block(ceil_div(p->k, LANES), SPARSE_DEPTH / LANES) * LANES;
    const isize blocks = ceil_div(p->k, deepest);
    const isize first = flipped ? first_column : first_row;
    for (isize i = 0; i < min(bands * blocks, MOST_SPARSE_BLOCKS); i++)
        scratch->marked[i] = scratch->copied[i % KEPT_COPIES] = -1;
    for (isize number = 0; number < bands * strips; number++) {
        /* Go along C's rows, so as to stay within a few pages. */
        const isize band = flipped ? number % bands : number / strips;
        const isize top = band * height, rows = min(height, m - top);
        const range strip = split(vectors, flipped ? number / bands : number % strips, strips);
        const isize left = strip.begin * LANES, width = (strip.end - strip.begin) * LANES;
        const isize columns = min(width, n - left);
        for (isize k = 0, at = band * blocks; k < p->k; k += deepest, at++) {
            const isize depth = min(deepest, p->k - k);
            const matrix a = sparse_rows(p, flipped, at, first + top, rows, k, depth, scratch);
            uint64_t *marks = scratch->nonzero[at % MOST_SPARSE_BLOCKS];
            if (takes_place(scratch->marked, MOST_SPARSE_BLOCKS, at))
                mark_nonzero(a, rows, depth, marks);
            const matrix b =
                flipped ? transposed(block_of_a(p, first_row + left, columns, k, depth, scratch->b))
                        : from_corner(p->b, k, first_column + left);
            const real *block = compact_block(b, depth, columns, width, scratch->b);
            sparse_block(width, a, rows, marks, block, scratch->c, k > 0);
        }
        if (flipped) {
            store_transposed(scratch->c, rows, columns, width, scratch->flipped_c, rows, false);
            finish_cell(p, (cell){scratch->flipped_c, rows, first_row + left, first_column + top,
                                  columns, rows});
        } else {
            finish_cell(
                p, (cell){scratch->c, width, first_row + top, first_column + left, rows, columns});
        }
    }
}
