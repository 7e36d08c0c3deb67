// Products of float64 numbers on the tensor cores of sm_90.
//
// They add their terms one after another, each as an IEEE fused multiply-add, and so give the bits of plain code.
#pragma once

// Adds a b^T, for a of 16 x 4 and b of 8 x 4. Lane 4 g + t gives column t of rows g and g + 8 of a, and of row g of
// b. It holds columns 2 t and 2 t + 1 of the sum's rows g, in `upper`, and g + 8.
__device__ inline void multiply(double (&upper)[2], double (&lower)[2], double a0, double a1, double b) {
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
      : "d"(a0), "d"(a1), "d"(b));
}
