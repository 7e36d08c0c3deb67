// The relay: substitution on a large triangle, spread over the whole card.
//
// Thread mapping: a block is one warp, and takes one band of WIDTH right-hand sides of one matrix. It subtracts
// the share of each earlier band as that band's solution appears, solves its own, and posts that in turn.
// Blocks draw their bands by ticket, in order, so a block waits only for blocks that are already running.
//
// Memory plan: the band stays in registers. Its squares of the factor alternate between two shared buffers, one
// arriving while the other is in use. Solutions are posted in global memory that starts with every bit set. No
// posted word has that value, so each word is its own flag, and no fence is needed.
//
// Accuracy: each band's share is summed apart and added with Kahan's compensation. Taken term by term, like
// terms round the same way, and the error grows with n.
#pragma once
constexpr int UNROLL = 32;
#include "band.cuh"

template <int BYTES> struct Unsigned { using Type = unsigned; };
template <> struct Unsigned<8> { using Type = unsigned long long; };
using Word = Unsigned<sizeof(Real)>::Type;

constexpr Word VACANT = ~Word(0);  // a NaN, as is VACANT / 2
constexpr int WORDS = sizeof(Row) / sizeof(Word);

// The n posted rows of one run of right-hand sides, word by word.
struct Board {
  volatile Word* words;
  Index n;

  __device__ void post(int i, Row row) const {
    Word bits[WORDS];
    memcpy(bits, &row, sizeof row);
#pragma unroll
    for (int w = 0; w < WORDS; ++w) words[w * n + i] = bits[w] == VACANT ? VACANT / 2 : bits[w];
  }

  // Waits until the row has been posted.
  __device__ Row read(int i) const {
    Word bits[WORDS];
    for (bool complete = false; !complete;) {
      complete = true;
#pragma unroll
      for (int w = 0; w < WORDS; ++w) bits[w] = words[w * n + i];
#pragma unroll
      for (int w = 0; w < WORDS; ++w) complete &= bits[w] != VACANT;
    }
    Row row;
    memcpy(&row, bits, sizeof row);
    return row;
  }
};

// What this block drew: a band, and a run of right-hand sides, counted through the whole batch.
struct Task {
  int top;
  Index run, member, first;

  // The counter starts with every bit set, like the boards.
  __device__ Task(unsigned* tickets, Index count, Index columns) {
    const unsigned ticket = __shfl_sync(~0u, threadIdx.x ? 0 : atomicAdd(tickets, 1) + 1, 0);
    const unsigned runs = (columns + WIDTH - 1) / WIDTH, all = count * runs;
    top = ticket / all * BAND;
    run = ticket % all;
    member = ticket % all / runs;
    first = ticket % runs * WIDTH;
  }

  __device__ Board board(Word* boards, Index n) const { return {boards + run * WORDS * n, n}; }
};

template <typename System>
__device__ Row relay(const System triangle, int top, Row own, const Board board) {
  __shared__ Square squares[2];
  __shared__ Row solved[BAND];
  triangle.fetch(squares[0], top, 0);
  int turn = 0;
  Row lost{};
  for (int left = 0; left < top; left += BAND, turn ^= 1) {
    triangle.await();
    triangle.fetch(squares[turn ^ 1], top, left + BAND);
    solved[threadIdx.x] = board.read(left + threadIdx.x);
    __syncwarp();
    const Row share = triangle.subtract(squares[turn], lost, solved, 1);
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) {
      const Scalar sum = plus(own.at[c], share.at[c]);
      lost.at[c] = minus(share.at[c], minus(sum, own.at[c]));
      own.at[c] = sum;
    }
  }
  triangle.await();
  own = triangle.divide(squares[turn], own, top);
  if (top + threadIdx.x < triangle.n) board.post(top + threadIdx.x, own);
  return own;
}
