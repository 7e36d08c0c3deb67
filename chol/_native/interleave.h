// Moves a group between the caller's arrays and scratch memory.
//
// Where an axis is contiguous, 16 bytes of each member move at a time, and are transposed in registers. A chunk
// that would pass the end of its line is moved back, so it may cross the diagonal but never leaves the matrix.
#pragma once

#include "entries.h"

namespace chol {
namespace {

enum Direction { IN, OUT };
enum Part { WHOLE, LOWER, UPPER };

// The members in the lanes. A short group repeats its last member.
template <class E>
struct Group {
    char *member[E::LANES];
};

template <class E>
INLINED Group<E> group_at(const Stack &stack, Index first, Index end) {
    Group<E> group;
    if (stack.axes == 1 && first + E::LANES <= end) {
        char *start = stack.data + first * stack.stride[0];
        UNROLLED for (int lane = 0; lane < E::LANES; ++lane) group.member[lane] = start + lane * stack.stride[0];
    } else {
        for (int lane = 0; lane < E::LANES; ++lane) {
            group.member[lane] = stack.member(lesser(first + lane, end - 1));
        }
    }
    return group;
}

// Within each 16 bytes of the vectors.
INLINED void transpose(Doubles (&v)[2]) {
    const Doubles low = zip_low(v[0], v[1]);
    v[1] = zip_high(v[0], v[1]);
    v[0] = low;
}

INLINED void transpose(Floats (&v)[4]) {
    const Floats a = zip_low(v[0], v[2]), b = zip_low(v[1], v[3]);
    const Floats c = zip_high(v[0], v[2]), d = zip_high(v[1], v[3]);
    v[0] = zip_low(a, b);
    v[1] = zip_high(a, b);
    v[2] = zip_low(c, d);
    v[3] = zip_high(c, d);
}

template <Direction D, class E, Order O>
INLINED void move_chunk(const Group<E> &group, Index offset, Matrix<E, O> line) {
    using Vector = typename E::Vector;
    constexpr int REALS = 16 / sizeof(typename E::Real);
    Vector v[REALS];
    if constexpr (D == IN) {
        UNROLLED for (int i = 0; i < REALS; ++i) v[i] = Vector(load_chunks(group.member + i, REALS, offset));
        transpose(v);
        UNROLLED for (int i = 0; i < REALS; ++i) line(0, i / E::PARTS).part[i % E::PARTS] = v[i];
    } else {
        UNROLLED for (int i = 0; i < REALS; ++i) v[i] = line(0, i / E::PARTS).part[i % E::PARTS];
        transpose(v);
        UNROLLED for (int i = 0; i < REALS; ++i) store_chunks(group.member + i, REALS, offset, Floats(v[i]));
    }
}

template <Direction D, class E>
INLINED void move_entry(const Group<E> &group, Index offset, E &entry) {
    typename E::Real value;
    for (int p = 0; p < E::PARTS; ++p, offset += sizeof value) {
        typename E::Vector lanes = {};
        if constexpr (D == OUT) lanes = entry.part[p];
        UNROLLED for (int lane = 0; lane < E::LANES; ++lane) {
            if constexpr (D == IN) {
                std::memcpy(&value, group.member[lane] + offset, sizeof value);
                lanes[lane] = value;
            } else {
                value = lanes[lane];
                std::memcpy(group.member[lane] + offset, &value, sizeof value);
            }
        }
        if constexpr (D == IN) entry.part[p] = lanes;
    }
}

// Line by line: `count` lines of `length` entries, at `offset` in each member.
struct Lines {
    Index offset, count, length, line_stride, entry_stride;
    Part part;
};

// How the rows x columns block at `offset` is best moved. Its lines are its columns if `transposed`.
struct Route {
    Lines lines;
    bool transposed, chunks;
};

template <class E>
INLINED Route route(Index offset, Index rows, Index columns, Index row_stride, Index column_stride, Part part) {
    if (column_stride == E::BYTES && columns >= greater(E::PER_CHUNK, 2)) {
        return {{offset, rows, columns, row_stride, column_stride, part}, false, true};
    }
    const bool chunks = row_stride == E::BYTES && rows >= E::PER_CHUNK;
    return {{offset, columns, rows, column_stride, row_stride, part == LOWER ? UPPER : WHOLE}, true, chunks};
}

template <Direction D, class E, Order O>
void move_chunks(const Group<E> &members, const Lines &given, Matrix<E, O> scratch) {
    const Group<E> group = members;  // copies that no store can alias stay in registers
    const Lines lines = given;
    const Index last = lines.length - E::PER_CHUNK;
    for (Index i = 0, offset = lines.offset; i < lines.count; ++i, offset += lines.line_stride) {
        const Index end = lines.part == LOWER ? i + 1 : lines.length, whole = lesser(end, last + 1);
        Index j = lines.part == UPPER ? i : 0;
        for (; j < whole; j += E::PER_CHUNK) move_chunk<D>(group, offset + j * E::BYTES, scratch.from(i, j));
        if (j < end) move_chunk<D>(group, offset + last * E::BYTES, scratch.from(i, last));
    }
}

template <Direction D, class E>
void move_entries(const Group<E> &members, const Lines &given, Matrix<E, COLUMN_MAJOR> scratch) {
    const Group<E> group = members;
    const Lines lines = given;
    for (Index i = 0, offset = lines.offset; i < lines.count; ++i, offset += lines.line_stride) {
        const Index end = lines.part == LOWER ? i + 1 : lines.length;
        for (Index j = lines.part == UPPER ? i : 0; j < end; ++j) {
            move_entry<D>(group, offset + j * lines.entry_stride, scratch(i, j));
        }
    }
}

template <Direction D, class E>
INLINED void move(const Group<E> &group, const Route &route, Matrix<E> scratch) {
    const Matrix<E, COLUMN_MAJOR> by_columns = {scratch.data, scratch.step};
    if (!route.chunks) {
        move_entries<D>(group, route.lines, by_columns);
    } else if (route.transposed) {
        move_chunks<D>(group, route.lines, by_columns);
    } else {
        move_chunks<D>(group, route.lines, scratch);
    }
}

}  // namespace
}  // namespace chol
