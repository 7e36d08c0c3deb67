// The order in which a factorization's squares are taken, and how one waits for others.
//
// Blocks take their squares by ticket, column by column through the whole batch. A square depends only on earlier
// tickets, whose blocks are running or done, so waiting cannot deadlock however few blocks are resident. Later
// columns start while earlier ones finish, which is all the look-ahead that is needed.
#pragma once
#include "flags.cuh"
#include "layout.cuh"

// Which square of which matrix a ticket stands for. Diagonal squares go first: the rest of a column waits on them.
struct Job {
  Index member;
  int down, across = 0;

  __device__ Job(Index ticket, Index count, int squares) {
    for (; ticket >= count * (squares - across); ++across) ticket -= count * (squares - across);
    const int below = squares - across - 1;
    member = ticket < count ? ticket : (ticket - count) / below;
    down = ticket < count ? across : across + 1 + (ticket - count) % below;
  }
};

// Waits until both rows of squares have at least `wanted` finished, and returns how many they both have.
__device__ inline int await(const int* first, const int* second, int wanted) {
  __shared__ int seen;
  if (threadIdx.x == 0) {
    int finished;
    while ((finished = min(acquire(first), acquire(second))) < wanted) __nanosleep(32);
    seen = finished;
  }
  __syncthreads();
  return seen;
}
