// The intrinsics and PTX instructions that the kernels use, after NVIDIA's PTX manual.
//
// An instruction is named by its opcode, and takes its operands in the order in which the PTX has them. An
// asynchronous one reads early, poisons its destination, and writes only when it is waited for.
#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <map>

#include "threads.h"

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static thread_local

template <typename A, typename B>
auto min(A a, B b) { return a < b ? a : b; }
inline void __syncthreads() { emulator::pause(emulator::State::AT_BLOCK_BARRIER); }
inline void __syncwarp() { emulator::exchange(0); }
inline void __nanosleep(int) { std::this_thread::sleep_for(std::chrono::microseconds(50)); }
template <typename Value>
Value __shfl_sync(unsigned, Value value, int lane, int width = 32) {
  return emulator::exchange(value)[emulator::self->number % 32 / width * width + lane % width];
}
inline unsigned __ballot_sync(unsigned, bool vote) {
  const bool* votes = emulator::exchange(vote);
  unsigned all = 0;
  for (int lane = 0; lane < 32; ++lane) all |= unsigned(votes[lane]) << lane;
  return all;
}
inline int __ffs(unsigned bits) { return bits ? std::countr_zero(bits) + 1 : 0; }
inline int atomicAdd(int* to, int value) { return std::atomic_ref(*to).fetch_add(value); }
inline void atomicMin(int* in_shared, int value) { *in_shared = min(*in_shared, value); }
inline int __clz(unsigned bits) { return std::countl_zero(bits); }
inline double __dsqrt_rn(double x) { return std::sqrt(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
inline unsigned __cvta_generic_to_shared(const void* at) { return static_cast<const unsigned char*>(at) - emulator::shared; }

namespace ptx {
using emulator::require;
using emulator::self;

#define ARITHMETIC(Type, suffix)                                                               \
  inline void add_rn_##suffix(Type& d, Type a, Type b) { d = a + b; }                          \
  inline void mul_rn_##suffix(Type& d, Type a, Type b) { d = a * b; }                          \
  inline void fma_rn_##suffix(Type& d, Type a, Type b, Type c) { d = std::fma(a, b, c); }      \
  inline void neg_##suffix(Type& d, Type a) { d = -a; }                                        \
  inline void sqrt_rn_##suffix(Type& d, Type a) { d = std::sqrt(a); }                          \
  inline void rcp_rn_##suffix(Type& d, Type a) { d = 1 / a; }
ARITHMETIC(float, f32)
ARITHMETIC(double, f64)

inline void mul_rz_f32(float& d, float a, float b) {
  if (d = a * b; std::abs(d) > std::abs(double(a) * b)) d = std::nextafter(d, 0.0f);
}
inline void cvt_rn_f16_f32(unsigned short& d, float a) { d = std::bit_cast<unsigned short>(_Float16(a)); }
inline void cvt_f32_f16(float& d, unsigned short a) { d = std::bit_cast<_Float16>(a); }
inline void ld_acquire_gpu_global_s32(int& d, const int* at) { d = __atomic_load_n(at, __ATOMIC_ACQUIRE); }
inline void st_release_gpu_global_s32(int* at, int value) { __atomic_store_n(at, value, __ATOMIC_RELEASE); }
inline void fence_proxy_async_global() {}
inline void fence_proxy_async_shared_cta() {}

// Copies

inline std::function<void()> start_copy(unsigned to, const void* from, int bytes) {
  const int alignment = min(bytes, 16);
  require(bytes && (to | bytes | reinterpret_cast<size_t>(from)) % alignment == 0, "a misaligned copy");
  unsigned char* target = emulator::shared + int(to);
  memset(target, emulator::POISON, bytes);
  const char* source = static_cast<const char*>(from);
  return [target, read = std::vector(source, source + bytes)] { memcpy(target, read.data(), read.size()); };
}

inline void cp_async_ca_shared_global(unsigned to, const void* from, int bytes) {
  self->copies.back().push_back(start_copy(to, from, bytes));
}
inline void cp_async_cg_shared_global(unsigned to, const void* from) { cp_async_ca_shared_global(to, from, 16); }
inline void cp_async_commit_group() { self->copies.emplace_back(); }
inline void cp_async_wait_group(size_t pending) {
  for (auto& groups = self->copies; groups.size() > pending + 1; groups.erase(groups.begin()))
    for (auto& finish : groups.front()) finish();
}
inline void cp_async_wait_all() { cp_async_commit_group(), cp_async_wait_group(0); }

struct Barrier {  // for one arrival
  int phase = 0, bytes = 0;
  bool arrived = false;
  std::vector<std::function<void()>> copies;
};
inline thread_local std::map<unsigned, Barrier> barriers;

inline void mbarrier_init_shared_cta_b64(unsigned at) { barriers[at] = {}; }
inline void mbarrier_arrive_expect_tx_shared_cta_b64(unsigned at, int bytes) {
  require(!std::exchange(barriers.at(at).arrived, true), "a second arrival at a barrier");
  barriers.at(at).bytes += bytes;
}
inline void cp_async_bulk_shared_cluster_global_mbarrier_complete_tx_bytes(unsigned to, const void* from, int bytes,
                                                                           unsigned at) {
  barriers.at(at).copies.push_back(start_copy(to, from, bytes));
  barriers.at(at).bytes -= bytes;
}
inline void mbarrier_try_wait_parity_shared_cta_b64(unsigned at, int parity, int& complete) {
  Barrier& barrier = barriers.at(at);
  if (barrier.phase == parity && barrier.arrived) {
    require(barrier.bytes == 0, "a barrier expects other bytes than were copied");
    for (auto& finish : barrier.copies) finish();
    barrier = {!barrier.phase};
  }
  if (!(complete = barrier.phase != parity)) emulator::pause(emulator::State::READY);
}

// Tensor cores

inline const std::vector<float> HALVES = [] {
  std::vector<float> values(1 << 16);
  for (int bits = 0; bits < 1 << 16; ++bits) cvt_f32_f16(values[bits], bits);
  return values;
}();

// A model of their sum: the terms are cut off 25 bits below the largest one's first, and the result is truncated.
template <int K>
float dot(float start, const float* a, const float* b) {
  double terms[K], largest = std::abs(start), plain = start;
  for (int k = 0; k < K; ++k) plain += terms[k] = double(a[k]) * b[k], largest = std::max(largest, std::abs(terms[k]));
  if (!std::isfinite(plain) || largest == 0) return plain;
  const double scale = 0x1p25 / __longlong_as_double(__double_as_longlong(largest) >> 52 << 52);
  long long sum = int(start * scale);
  for (int k = 0; k < K; ++k) sum += int(terms[k] * scale);
  return __longlong_as_double(__double_as_longlong(sum / scale) >> 29 << 29);
}

template <int K>
void mma(std::array<float*, 4> d, std::array<unsigned, K / 4> a, std::array<unsigned, K / 8> b, std::array<float, 4> c) {
  const auto* lanes = emulator::exchange(std::pair(a, b));
  const int g = self->number % 32 / 4, t = self->number % 4;
  float rows[2][K], columns[2][K];
  for (int i = 0; i < 2; ++i) {
    for (int k = 0; k < K; ++k) {
      rows[i][k] = HALVES[lanes[4 * g + k % 8 / 2].first[k / 8 * 2 + i] >> k % 2 * 16 & 0xffff];
      columns[i][k] = HALVES[lanes[4 * (2 * t + i) + k % 8 / 2].second[k / 8] >> k % 2 * 16 & 0xffff];
    }
  }
  for (int i = 0; i < 4; ++i) *d[i] = dot<K>(c[i], rows[i / 2], columns[i % 2]);
}

inline void mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32(float& d0, float& d1, float& d2, float& d3, unsigned a0,
                                                              unsigned a1, unsigned a2, unsigned a3, unsigned b0,
                                                              unsigned b1, auto... c) {
  mma<16>({&d0, &d1, &d2, &d3}, {a0, a1, a2, a3}, {b0, b1}, {c...});
}
inline void mma_sync_aligned_m16n8k8_row_col_f32_f16_f16_f32(float& d0, float& d1, float& d2, float& d3, unsigned a0,
                                                             unsigned a1, unsigned b0, auto... c) {
  mma<8>({&d0, &d1, &d2, &d3}, {a0, a1}, {b0}, {c...});
}

inline void mma_sync_aligned_m16n8k8_row_col_f32_tf32_tf32_f32(float& d0, float& d1, float& d2, float& d3, unsigned a0,
                                                               unsigned a1, unsigned a2, unsigned a3, unsigned b0,
                                                               unsigned b1, auto...) {
  const auto* lanes = emulator::exchange(std::array{a0, a1, a2, a3, b0, b1});
  const int g = self->number % 32 / 4, t = self->number % 4;
  float* d[] = {&d0, &d1, &d2, &d3};
  for (int i = 0; i < 4; ++i) {
    float row[8], column[8];
    for (int k = 0; k < 8; ++k) {
      row[k] = __int_as_float(lanes[4 * g + k % 4][k / 4 * 2 + i / 2] & 0xffffe000);
      column[k] = __int_as_float(lanes[4 * (2 * t + i % 2) + k % 4][4 + k / 4] & 0xffffe000);
    }
    *d[i] = dot<8>(*d[i], row, column);
  }
}

// As fused multiply-adds, in the order of k.
inline void mma_sync_aligned_m16n8k4_row_col_f64_f64_f64_f64(double& d0, double& d1, double& d2, double& d3, double a0,
                                                             double a1, double b0, auto...) {
  const auto* lanes = emulator::exchange(std::array{a0, a1, b0});
  const int g = self->number % 32 / 4, t = self->number % 4;
  double* d[] = {&d0, &d1, &d2, &d3};
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 4; ++k) *d[i] = std::fma(lanes[4 * g + k][i / 2], lanes[4 * (2 * t + i % 2) + k][2], *d[i]);
  }
}

// One row of a K-major matrix with no swizzle.
inline std::array<float, 16> described_row(unsigned long long descriptor, int row) {
  require(!(descriptor & ~0x3fff'3fff'3fffull), "a descriptor with a swizzle, or a field that overflows");
  const auto field = [&](int bit) { return 16 * (descriptor >> bit & 0x3fff); };
  const unsigned char* start = emulator::shared + field(0) + row / 8 * field(32) + row % 8 * 16;
  unsigned short bits[16];
  memcpy(bits, start, 16), memcpy(bits + 8, start + field(16), 16);
  std::array<float, 16> values;
  for (int k = 0; k < 16; ++k) values[k] = HALVES[bits[k]];
  return values;
}

inline void wgmma_mma_async_sync_aligned_m64n128k16_f32_f16_f16(auto&&... operands) {
  const std::array<void*, 66> at{&operands...};
  const auto a = *static_cast<unsigned long long*>(at[64]), b = *static_cast<unsigned long long*>(at[65]);
  const int top = self->number % 128 / 32 * 16 + self->number % 32 / 4, left = self->number % 4 * 2;
  self->products.push_back([=] {
    const std::array rows{described_row(a, top), described_row(a, top + 8)};
    for (int i = 0; i < 64; ++i) {
      float& d = *static_cast<float*>(at[i]);
      d = dot<16>(d, rows[i / 2 % 2].data(), described_row(b, left + i / 4 * 8 + i % 2).data());
    }
  });
}
inline void wgmma_fence_sync_aligned() {}
inline void wgmma_commit_group_sync_aligned() {}
inline void wgmma_wait_group_sync_aligned() {
  for (auto& product : std::exchange(self->products, {})) product();
}

}  // namespace ptx
