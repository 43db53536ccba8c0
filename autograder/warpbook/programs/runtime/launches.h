// Launches. Each runs in a forked process, where the emulator's runtime starts afresh and ends as it always does.
// session.py reads what that process recorded, and says whether to go on, run it again, or run the remaining blocks.
#pragma once
#include <sys/socket.h>
#include <sys/wait.h>
#include "kernel_accesses.h"
#include "optimised.h"
#include "streams.h"
#include "undoing.h"

namespace emu {

constexpr long MAX_ARGUMENTS = 256, MAX_ARGUMENT_BYTES = 32764;

struct Configuration { int line; uint3 grid, block; size_t shared_bytes; cudaStream_t stream; };
struct Launch {
  Configuration configuration;
  Kernel* kernel;
  void (*call)(void**, void*);
  void (*body)();
  bool cooperative;
  int count;
  struct { int offset, item; } arguments[MAX_ARGUMENTS];
  alignas(64) char values[MAX_ARGUMENT_BYTES + 64 * MAX_ARGUMENTS];  // only the part in use is queued
};

static Entry launched[1];
const Entry* const entries = launched;
void (*kernel_body)();
static Launch current;  // in the program's own data, which a kernel may read
static Region* dynamic_region;

// ---- running ----

static int turn_fd = -1;  // in a cooperative launch, where each block is a process, and they take turns

bool is_cooperative() { return turn_fd >= 0; }

static void wait_for_turn() {
  char token;
  while (read(turn_fd, &token, 1) != 1)
    if (errno != EINTR) _exit(0);
}

void sync_grid(int line) {
  if (!is_cooperative()) begin_mistake("not_cooperative", line, running->name), end_mistake();
  barrier(line, -line, false);
  if (self->id == 0) flush_records(), (void)!write(turn_fd, "w", 1), wait_for_turn();
  barrier(line, -line, false);
}

[[noreturn]] static void become_kernel() {
  Configuration& configuration = current.configuration;
  in_kernel = true, job.parent = getppid(), histories[0] = {};
  job.grid = configuration.grid, job.block = configuration.block, job.dynamic_shared_bytes = configuration.shared_bytes;
  job.trace_block = job.trace_warp = -1;
  for (int bit = 0; bit < FILLINGS; bit++) emu_fillings[bit] = job.varied >> bit & 1 ? job.poison : 0;
  if (dynamic_region) dynamic_region->bytes = configuration.shared_bytes;
  launched[0].call = current.call, kernel_body = current.body;
  if (job.mode == UNCHECKED) kernel_body = (void (*)())optimised_body((void*)kernel_body);
  static void* values[MAX_ARGUMENTS];
  for (int i = 0; i < current.count; i++) values[i] = current.values + current.arguments[i].offset;
  job.arguments.items = values;
  rlimit cpu;  // a launch has a limit of its own, which gives a line
  getrlimit(RLIMIT_CPU, &cpu), cpu.rlim_cur = cpu.rlim_max, setrlimit(RLIMIT_CPU, &cpu);
  catch_signals(), run_grid();
}

// The first run's process takes the launch's record with it unsent, and sends nothing if there is nothing to judge.
static bool holds_launch_record;

static pid_t fork_kernel() {
  if (!holds_launch_record) flush_records();
  pid_t child = fork();
  if (child < 0) refuse("no process can be started");
  return child;
}

static int wait_for(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static int run_cooperatively() {
  struct Block { pid_t process; int fd; };
  List<Block> blocks = {};
  uint3 grid = current.configuration.grid;
  long total = (long)grid.x * grid.y * grid.z;
  for (long id = 0; id < total; id++) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) refuse("no more files can be opened");
    pid_t child = fork_kernel();
    if (!child) {
      for (Block& other : blocks) close(other.fd);
      for (long other = 0; other < total; other++) if (other != id) job.blocks_done.add(other);
      close(ends[0]), turn_fd = ends[1], wait_for_turn(), become_kernel();
    }
    close(ends[1]), blocks.add({child, ends[0]});
  }
  int status = 0;
  for (long waiting = total; waiting == total;) {  // once a block has ended, the others cannot pass another barrier
    waiting = 0;
    for (Block& block : blocks) {
      char token = 'g';
      long got = write(block.fd, &token, 1);
      while (got > 0 && (got = read(block.fd, &token, 1)) < 0 && errno == EINTR) got = 1;
      waiting += got > 0;
    }
    if (waiting && waiting < total) begin_record("grid_deadlock"), end_record();
  }
  for (Block& block : blocks) close(block.fd), status |= wait_for(block.process);
  free(blocks.items);
  return status;
}

static bool is_uneventful() {
  const char start[] = "\n{\"is\":\"";
  records[records_used] = 0;
  if (!holds_launch_record || strncmp(records + strlen(start), "launch\"", 7) || strstr(records, "\"sample\":")) return false;
  for (const char* kind = records + 1; (kind = strstr(kind, start));) {
    kind += strlen(start);
    if (strncmp(kind, "count\"", 6) && strncmp(kind, "array\"", 6) && strncmp(kind, "done\"", 5)) return false;
  }
  return true;
}

static void end_launch() {
  end_record();
  if (is_uneventful()) saved->uneventful = true, _exit(0);
  leave();
}

// Returns whether the session has anything to judge.
static bool run_once() {
  saved->count = 0, saved->overflowed = saved->uneventful = false;
  saving = job.mode != UNCHECKED && !current.cooperative;
  int status;
  if (current.cooperative) job.mode = job.mode == UNCHECKED ? UNCHECKED : WHOLE, status = run_cooperatively();
  else if (pid_t child = fork_kernel()) status = wait_for(child);
  else become_kernel();
  holds_launch_record = false;
  if (saved->uneventful) return records_used = 0, false;  // otherwise it goes again, in case a crash lost it
  begin_record("ran"), field("status", status), field("undoable", saving && !saved->overflowed), end_record();
  return true;
}

static int raced_loads_file() {
  static FILE* file = tmpfile();
  if (!file || (job.raced_loads == SURVEY && ftruncate(fileno(file), 0))) refuse("no temporary file can be made");
  return fileno(file);
}

enum Command { GO_ON, RUN, UNDO, LOAD_OPTIMISED };  // as in launches.py
constexpr int FULLY_CHECKED_LAUNCHES = 8;
static bool exiting;

static void run_launch(Work& work, void* details) {
  memcpy(&current, details, work.details_bytes);
  auto [line, grid, block, shared_bytes, stream] = current.configuration;
  flush_records(), holds_launch_record = !settings.logged && !current.cooperative;
  begin_record("launch"), field("work", work.id), field("line", line), text_field("name", work.name);
  emit(",\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u]", grid.x, grid.y, grid.z, block.x, block.y, block.z);
  field("shared_bytes", shared_bytes), field("exiting", exiting), text_field("parameters", current.kernel->parameters);
  emit(",\"pointers\":[");
  const char* comma = "";
  for (int i = 0; i < current.count; i++) {
    if (!current.arguments[i].item) continue;
    char* pointer = *(char**)(current.values + current.arguments[i].offset);
    Region* region = allocated_at(pointer);
    emit("%s[%d,%d,%ld,%ld]", comma, i, current.arguments[i].item, region ? region - regions : -1,
         region ? pointer - region->base : (long)pointer), comma = ",";
  }
  // A kernel that is launched over and over gets a smaller sample. Bounds are checked in every block regardless.
  job.budget = settings.budget / (current.kernel->launches++ < FULLY_CHECKED_LAUNCHES ? 1 : 32);
  emit("]"), field("budget", job.budget), end_record();

  job.mode = (Mode)settings.mode, job.poison = 0xff, job.cpu_microseconds = settings.cpu_microseconds;
  job.varied = -1, job.raced_loads = REPORT, job.raced_fd = -1, job.blocks_done.size = 0;
  if (!run_once()) return;
  for (long command; (command = ask()) != GO_ON;) {
    if (command == UNDO) {
      begin_record("undone"), field("hash", undo()), end_record();
      continue;
    }
    if (command == LOAD_OPTIMISED) {
      List<char> path = {};
      for (long n = read_reply(); n > 0; n--) path.add(read_reply());
      path.add(0), load_optimised(path.items), free(path.items);
      continue;
    }
    job.mode = (Mode)read_reply(), job.poison = read_reply(), job.cpu_microseconds = read_reply();
    job.varied = read_reply(), job.raced_loads = read_reply(), job.substitute = read_reply();
    job.raced_fd = read_reply() ? raced_loads_file() : -1, job.blocks_done.size = 0;
    for (long n = read_reply(); n > 0; n--) job.blocks_done.add(read_reply());
    run_once();
  }
  static List<char> printed;  // read whole first, or a full pipe could leave both sides waiting
  for (long n = read_reply(); n > 0; n--) printed.add(read_byte());
  fwrite(printed.items, 1, printed.size, stdout), printed.size = 0;
}

// ---- from <<<>>> to the queue ----

static thread_local List<Configuration> configurations;  // an argument of one launch may make another

// To learn about a kernel from its address, the runtime calls it with no arguments, and it calls `launch` as usual.
static thread_local struct Inquiry { Call* call; void** arguments; bool cooperative, launches; Kernel* kernel; }* inquiry;

static Kernel* inquire(const void* address, Inquiry question) {
  if (address < image_start || address >= variables_start) return nullptr;
  inquiry = &question, ((void (*)())address)(), inquiry = nullptr;
  return question.kernel;
}

static int resident_blocks(long threads, long shared_bytes) {
  if (threads < 1 || threads > MAX_THREADS) return 0;
  long by_threads = 64 / ((threads + 31) / 32), by_shared = (card.shared_bytes + 1024) / (shared_bytes + 1024);
  long blocks = by_threads < by_shared ? by_threads : by_shared;
  return blocks < 32 ? blocks : 32;
}

static cudaError_t check_configuration(const Configuration& given, const Kernel& kernel, bool cooperative) {
  uint3 grid = given.grid, block = given.block;
  if (block.x > 1024 || block.y > 1024 || block.z > 64) return cudaErrorInvalidConfiguration;
  long threads = block.x * block.y * block.z;
  if (!threads || threads > MAX_THREADS || !grid.x || !grid.y || !grid.z) return cudaErrorInvalidConfiguration;
  if (grid.x >> 31 || grid.y > 65535 || grid.z > 65535) return cudaErrorInvalidConfiguration;
  if (given.shared_bytes > (size_t)kernel.max_dynamic_bytes) return cudaErrorInvalidValue;
  if (kernel.max_threads && threads > kernel.max_threads) return cudaErrorInvalidValue;
  if (cooperative && (long)grid.x * grid.y * grid.z > card.multiprocessors * resident_blocks(threads, given.shared_bytes))
    return cudaErrorCooperativeLaunchTooLarge;
  return cudaSuccess;
}

void configure(int line, uint3 grid, uint3 block, size_t shared_bytes, cudaStream_t stream) {
  if (in_kernel) not_emulated(line, "launches from device code");
  configurations.add({with_calls(line), grid, block, shared_bytes, stream});
}

static void queue_launch(Call& call, Launch& launch, const Argument* arguments, void** given) {
  Stream* stream = find_stream(call, launch.configuration.stream);
  call.kernel = launch.kernel->name;
  if (call.fail(check_configuration(launch.configuration, *launch.kernel, launch.cooperative))) return;
  long used = 0;
  for (int i = 0; i < launch.count; i++) {
    long bytes = arguments[i].bytes, alignment = (bytes | 64) & -(bytes | 64);
    used = (used + alignment - 1) / alignment * alignment;
    if (i == MAX_ARGUMENTS || used + bytes > MAX_ARGUMENT_BYTES) return (void)call.fail(cudaErrorInvalidValue);
    memcpy(launch.values + used, given ? given[i] : arguments[i].value, bytes);
    launch.arguments[i] = {(int)used, (int)arguments[i].item};
    // A kernel has to read the program's own data, so a pointer to a global variable could not be caught later.
    char* pointer = arguments[i].item ? *(char**)(launch.values + used) : nullptr;
    if (pointer >= image_start && pointer < image_end) {
      begin_mistake("host_argument", call.line, call.kernel), text_field("parameters", launch.kernel->parameters);
      field("position", i), end_mistake();
    }
    used += bytes;
  }
  submit(call, *stream, {run_launch, call.kernel, call.line, true}, &launch, offsetof(Launch, values) + used);
}

void launch(Kernel& kernel, void (*call)(void**, void*), void (*body)(), const Argument* arguments, int count) {
  if (inquiry && (inquiry->kernel = &kernel, !inquiry->launches)) return;
  if (in_kernel || !configurations.size) {
    void* frames[8];
    int line = in_kernel ? history->position.line : 0;
    for (int i = 0, seen = 0, depth = in_kernel ? 0 : backtrace(frames, 8); i < depth && seen < 2; i++)
      if (int found = line_of_call(frames[i])) line = found, seen++;  // the first is the kernel's own
    begin_mistake("plain_call", line, kernel.name), end_mistake();
  }
  static thread_local Launch made;
  made.configuration = configurations[--configurations.size], made.kernel = &kernel, made.call = call;
  made.body = body, made.count = count, made.cooperative = inquiry && inquiry->cooperative;
  if (Inquiry* asked = inquiry) return inquiry = nullptr, queue_launch(*asked->call, made, arguments, asked->arguments);
  Call chevrons("<<<>>>", made.configuration.line);
  queue_launch(chevrons, made, arguments, nullptr);
}

cudaError_t launch_by_address(const char* name, const void* kernel, uint3 grid, uint3 block, void** arguments,
                              size_t shared_bytes, cudaStream_t stream, bool cooperative) {
  Call call(name);
  configure(call.line, grid, block, shared_bytes, stream);
  if (inquire(kernel, {&call, arguments, cooperative, true})) return call.error;
  return configurations.size--, call.fail(cudaErrorInvalidDeviceFunction);
}

}  // namespace emu

cudaError_t cudaFuncSetAttribute(const void* address, cudaFuncAttribute attribute, int value) {
  emu::Call call(__func__);
  emu::Kernel* kernel = emu::inquire(address, {});
  if (!kernel) return call.fail(cudaErrorInvalidDeviceFunction);
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (value < 0 || value > emu::card.shared_bytes) return call.fail(cudaErrorInvalidValue);
  return kernel->max_dynamic_bytes = value, cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* address, int threads, size_t shared) {
  emu::Call call(__func__);
  emu::Kernel* kernel = emu::inquire(address, {});
  if (!kernel) return call.fail(cudaErrorInvalidDeviceFunction);
  if (!blocks || threads < 1) return call.fail(cudaErrorInvalidValue);
  emu::begin_record("occupancy"), emu::field("line", call.line), emu::end_record();
  return *blocks = shared > (size_t)kernel->max_dynamic_bytes ? 0 : emu::resident_blocks(threads, shared), cudaSuccess;
}

cudaError_t cudaOccupancyMaxPotentialBlockSize(int* grid, int* threads, const void* address, size_t shared, int most) {
  emu::Call call(__func__);
  emu::Kernel* kernel = emu::inquire(address, {});
  if (!kernel) return call.fail(cudaErrorInvalidDeviceFunction);
  if (!grid || !threads) return call.fail(cudaErrorInvalidValue);
  int limit = kernel->max_threads ? kernel->max_threads : emu::MAX_THREADS, best = 0;
  if (most > 0 && most < limit) limit = most;
  *grid = *threads = 0;
  for (int size = limit; size > 0; size = (size - 1) / 32 * 32)
    if (int blocks = emu::resident_blocks(size, shared); blocks * size > best)
      best = blocks * size, *threads = size, *grid = blocks * emu::card.multiprocessors;
  emu::begin_record("occupancy"), emu::field("line", call.line), emu::end_record();
  return cudaSuccess;
}
