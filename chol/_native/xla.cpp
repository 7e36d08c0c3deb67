// The XLA FFI handler that runs a plan, with no Python and no knowledge of CUDA.
//
// chol/_xla/ flattens a plan into a program: a frame of 64-bit words, patches that add a run's stream,
// buffers or frame address to some of those words, and calls of C functions whose arguments are runs of words.
// Every argument is an integer or a pointer, which the 64-bit calling conventions all pass alike.
//
// XLA shards a computation after chol has lowered it, so one key has a program for each size of shard and device.
//
// XLA's structs are declared here as far as they are read. Its C interface only ever appends to them.
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport)
#else
#define EXPORTED extern "C" __attribute__((visibility("default")))
#endif

namespace {

using Word = std::uint64_t;

namespace xla {

struct Header {
  std::size_t size;
  const void* extension;
};
struct Version {
  Header header;
  int major_version, minor_version;
};
struct Metadata {
  std::size_t size;
  Version version;
  std::uint32_t traits;
};
struct MetadataExtension {
  std::size_t size;
  int type;
  const void* next;
  Metadata* metadata;
};
struct ErrorArguments {
  Header header;
  const char* message;
  int code;
};
struct StreamArguments {
  Header header;
  void* context;
  void* stream;
};
struct Api {
  Header header;
  Version version;
  const void* internal;
  void* (*create_error)(ErrorArguments*);
  const void *describe_error, *destroy_error, *register_handler;
  void* (*get_stream)(StreamArguments*);
};
struct Buffer {
  Header header;
  int dtype;
  void* data;
  std::int64_t rank;
  const std::int64_t* shape;
};
struct Buffers {
  Header header;
  std::int64_t count;
  const int* types;
  Buffer** items;
};
struct Scalar {
  int dtype;
  const void* value;
};
struct Attributes {
  Header header;
  std::int64_t count;
  const int* types;
  const void* names;
  Scalar** items;
};
struct CallFrame {
  Header header;
  const Api* api;
  void* context;
  int stage;
  Buffers operands, results;
  Attributes attributes;
};

constexpr int METADATA = 1, SCALAR = 3, INT64 = 5, INTERNAL_ERROR = 13;

}  // namespace xla

enum Base : Word { FRAME, STREAM, FIRST_BUFFER };
constexpr Word MOST_ARGUMENTS = 14;

struct Patch {
  Word word, base;
};
struct Call {
  Word function, name, first, count;  // the name and the arguments are positions in the frame
};

// Followed in memory by its frame, its patches and its calls.
struct Program {
  const Program* older;
  Word key, buffers, uses_stream;
  Word lock;  // 0, or the number that it shares with the programs that use the same library handles
  Word elements;         // 0, or how many the first operand must have
  Word locate, context;  // 0, or a function that tells the current context, and what it must tell
  Word words, patches, calls;

  const Word* frame() const { return reinterpret_cast<const Word*>(this + 1); }
  const Patch* first_patch() const { return reinterpret_cast<const Patch*>(frame() + words); }
  const Call* first_call() const { return reinterpret_cast<const Call*>(first_patch() + patches); }
};

// Programs are never removed, since XLA does not say when it has finished with one. The newest for a key wins.
constexpr Word BUCKETS = 1024, LOCKS = 64;
std::atomic<const Program*> programs[BUCKETS];
std::atomic<bool> locks[LOCKS];

#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
bool serves(const Program& program, const xla::CallFrame& call) {
  if (program.buffers != static_cast<Word>(call.operands.count + call.results.count)) return false;
  if (program.elements) {
    const xla::Buffer& first = *call.operands.items[0];
    Word elements = 1;
    for (std::int64_t axis = 0; axis < first.rank; ++axis) elements *= static_cast<Word>(first.shape[axis]);
    if (elements != program.elements) return false;
  }
  if (!program.locate) return true;
  Word context = 0;
  return !reinterpret_cast<int (*)(Word*)>(program.locate)(&context) && context == program.context;
}

const Program* find(const xla::CallFrame& call) {
  const xla::Attributes& attributes = call.attributes;
  if (attributes.count != 1 || attributes.types[0] != xla::SCALAR || attributes.items[0]->dtype != xla::INT64)
    return nullptr;
  Word key;
  std::memcpy(&key, attributes.items[0]->value, sizeof key);
  const Program* program = programs[key % BUCKETS].load();
  while (program && !(program->key == key && serves(*program, call))) program = program->older;
  return program;
}

void* failure(const xla::CallFrame& call, const char* message) {
  xla::ErrorArguments arguments{{sizeof arguments, nullptr}, message, xla::INTERNAL_ERROR};
  return call.api->create_error(&arguments);
}

Word address(const xla::CallFrame& call, Word buffer) {
  const Word operands = static_cast<Word>(call.operands.count);
  const xla::Buffer* found = buffer < operands ? call.operands.items[buffer] : call.results.items[buffer - operands];
  return reinterpret_cast<Word>(found->data);
}

#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
int invoke(const Call& call, const Word* frame) {
  Word a[MOST_ARGUMENTS] = {};
  for (Word i = 0; i < call.count; ++i) a[i] = frame[call.first + i];
  using Function = int (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
  return reinterpret_cast<Function>(call.function)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9],
                                                   a[10], a[11], a[12], a[13]);
}

void* run(const Program& program, const xla::CallFrame& call, Word stream, Word* frame) {
  std::memcpy(frame, program.frame(), program.words * sizeof(Word));
  for (Word i = 0; i < program.patches; ++i) {
    const auto [word, base] = program.first_patch()[i];
    if (base == FRAME) frame[word] += reinterpret_cast<Word>(frame);
    else frame[word] += base == STREAM ? stream : address(call, base - FIRST_BUFFER);
  }
  for (Word i = 0; i < program.calls; ++i) {
    const Call& step = program.first_call()[i];
    if (const int status = invoke(step, frame)) {
      char message[256];
      std::snprintf(message, sizeof message, "chol: %s returned status %d.%s",
                    reinterpret_cast<const char*>(frame + step.name), status,
                    program.uses_stream ? " Run `chol info` to check the GPU." : "");
      return failure(call, message);
    }
  }
  return nullptr;
}

}  // namespace

// Copies a program of `size` bytes. Returns 0 if there is no memory for it.
EXPORTED int chol_xla_register(const void* image, std::size_t size) {
  auto* program = static_cast<Program*>(std::malloc(size));
  if (!program) return 0;
  std::memcpy(program, image, size);
  auto& newest = programs[program->key % BUCKETS];
  program->older = newest.load();
  while (!newest.compare_exchange_weak(program->older, program)) continue;
  return 1;
}

// Returns null, or an error of XLA's.
EXPORTED void* chol_xla_handler(const void* call_frame) {
  const auto& call = *static_cast<const xla::CallFrame*>(call_frame);
  const auto* extension = static_cast<const xla::MetadataExtension*>(call.header.extension);
  if (extension && extension->type == xla::METADATA) {
    // XLA refuses a handler that is newer than itself, so this claims the first version.
    extension->metadata->version = {{sizeof(xla::Version), nullptr}, 0, 1};
    extension->metadata->traits = 0;
    return nullptr;
  }

  const Program* program = find(call);
  if (!program) return failure(call, "chol: this computation's plan was made by another process. Trace it again here.");
  xla::StreamArguments stream{{sizeof stream, nullptr}, call.context, nullptr};
  if (program->uses_stream)
    if (void* error = call.api->get_stream(&stream)) return error;
  auto* frame = static_cast<Word*>(std::malloc((program->words + 1) * sizeof(Word)));
  if (!frame) return failure(call, "chol: the host is out of memory.");

  auto& lock = locks[program->lock % LOCKS];
  while (program->lock && lock.exchange(true)) std::this_thread::yield();
  void* error = run(*program, call, reinterpret_cast<Word>(stream.stream), frame);
  if (program->lock) lock.store(false);
  std::free(frame);
  return error;
}
