// What is added to the diagonal at each try, starting with 0. jitter.py packs this struct.
#pragma once
#include "layout.cuh"
#include "scalar.cuh"

struct Jitters {
  Index last;
  Real values[66];
};

#define JITTERS const __grid_constant__ Jitters
