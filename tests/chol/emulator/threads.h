// CUDA's threads on a CPU. A resident block is a system thread, and each of its threads a coroutine.
//
// A warp runs as far as it can before the next one starts, and blocks alternate the order of their warps, so
// that a missing barrier changes results.
#include <setjmp.h>
#include <ucontext.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

struct Dimensions {
  unsigned x, y, z;
  unsigned count() const { return x * y * z; }
  Dimensions at(unsigned flat) const { return {flat % x, flat / x % y, flat / x / y}; }
};

inline Dimensions gridDim, blockDim;
inline thread_local Dimensions blockIdx, threadIdx;

namespace emulator {

constexpr int RESIDENT_BLOCKS = 4, STACK = 1 << 16, SHARED = 1 << 18, POISON = 0xff;
alignas(128) inline thread_local unsigned char shared[SHARED];

inline void require(bool holds, const char* fault) {
  if (!holds) fprintf(stderr, "emulator: %s\n", fault), abort();
}

enum class State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };

struct Thread {
  jmp_buf resume;
  State state = State::READY;
  int number = 0, exchanges = 0;
  std::vector<std::vector<std::function<void()>>> copies{1};  // in groups, of which the last is open
  std::vector<std::function<void()>> products;
  std::unique_ptr<char[]> stack{new char[STACK]};
};

inline thread_local jmp_buf scheduler;
inline thread_local Thread* self;
inline std::function<void()> kernel;

[[gnu::noinline]] inline void pause(State state) {
  self->state = state;
  if (!_setjmp(self->resume)) _longjmp(scheduler, 1);
}

[[gnu::noinline]] inline void resume(Thread& thread) {
  self = &thread;
  threadIdx = blockDim.at(thread.number);
  if (!_setjmp(scheduler)) _longjmp(thread.resume, 1);
}

[[gnu::noinline]] inline void start(Thread& thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {thread.stack.get(), 0, STACK};
  makecontext(&context, [] { for (;;) pause(State::DONE), kernel(); }, 0);
  self = &thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

// Every lane of the warp offers a value, and gets all 32.
template <typename Value>
const Value* exchange(const Value& value) {
  static thread_local Value offers[32][2][32];
  Value* all = offers[self->number / 32][self->exchanges++ % 2];
  all[self->number % 32] = value;
  pause(State::AT_WARP_BARRIER);
  return all;
}

inline bool release(Thread* first, Thread* end, State barrier) {
  int waiting = 0, done = 0;
  for (Thread* each = first; each < end; ++each) waiting += each->state == barrier, done += each->state == State::DONE;
  if (!waiting || waiting + done < end - first) return false;
  for (Thread* each = first; each < end; ++each)
    if (each->state == barrier) each->state = State::READY;
  return true;
}

inline void run_block(std::vector<Thread>& threads, bool backwards) {
  const int warps = threads.size() / 32;
  for (Thread& thread : threads) thread.state = State::READY, thread.exchanges = 0;
  for (bool moved = true; std::exchange(moved, false);) {
    for (int warp = 0; warp < warps; ++warp) {
      Thread* lanes = &threads[32 * (backwards ? warps - 1 - warp : warp)];
      do {
        for (int lane = 0; lane < 32; ++lane)
          if (lanes[lane].state == State::READY) moved = true, resume(lanes[lane]);
      } while (release(lanes, lanes + 32, State::AT_WARP_BARRIER));
    }
    release(threads.data(), threads.data() + threads.size(), State::AT_BLOCK_BARRIER);
  }
  for (Thread& thread : threads) require(thread.state == State::DONE, "threads wait at different barriers");
}

template <typename... Parameters, size_t... I>
void set_kernel(void (*function)(Parameters...), void** arguments, std::index_sequence<I...>) {
  kernel = [=] { function(*static_cast<Parameters*>(arguments[I])...); };
}

// `shape` is the grid, the block, and the bytes of dynamic shared memory.
template <typename... Parameters>
void launch(void (*function)(Parameters...), const unsigned* shape, void** arguments) {
  gridDim = {shape[0], shape[1], shape[2]}, blockDim = {shape[3], shape[4], shape[5]};
  set_kernel(function, arguments, std::index_sequence_for<Parameters...>());
  std::atomic<unsigned> next = 0;
  const auto serve = [&] {
    std::vector<Thread> threads(blockDim.count());
    for (unsigned i = 0; i < threads.size(); ++i) threads[i].number = i, start(threads[i]);
    memset(shared, POISON, SHARED);
    for (unsigned block; (block = next++) < gridDim.count();) {
      blockIdx = gridDim.at(block);
      memset(shared, POISON, shape[6]);
      run_block(threads, block % 2);
    }
    for (int i = shape[6]; i < SHARED; ++i) require(shared[i] == POISON, "a write beyond the shared memory");
  };
  std::vector<std::thread> blocks;
  for (int i = 0; i < RESIDENT_BLOCKS; ++i) blocks.emplace_back(serve);
  for (std::thread& block : blocks) block.join();
}

}  // namespace emulator
