// What a program checks of a kernel's accesses, before the emulator's own checks.
#pragma once
#include "optimised.h"
#include "streams.h"
#include "undoing.h"

#ifdef __APPLE__
#include <mach-o/getsect.h>
#include <mach-o/ldsyms.h>
#else
extern "C" char __executable_start[], __data_start[], _end[];
#endif

namespace emu {

static char *image_start, *variables_start, *image_end;

static void find_image() {
#ifdef __APPLE__
  unsigned long bytes;
  image_start = (char*)&_mh_execute_header;
  variables_start = (char*)getsegmentdata(&_mh_execute_header, "__DATA", &bytes), image_end = variables_start + bytes;
#else
  image_start = __executable_start, variables_start = __data_start, image_end = _end;
#endif
}

static bool in_atomic, declaring;

// Memory of which an unchecked block may use any byte with no more ado, apart from marking what it writes.
struct Cleared { char* base; unsigned long bytes; Origin* origins; };
static Cleared cleared[SLOTS];

__attribute__((noinline)) static void open_to_kernel(Region& region, long offset, long bytes, Op op, int line) {
  Allocation& allocation = allocation_of(region);
  if (!region.base) begin_fault("wild", line), end_last_record();
  if (!allocation.live || allocation.kind == ARGUMENT)
    memory_mistake(allocation.live ? "host_memory" : "freed", line, running->name, region, offset, bytes, !reads_only(op));
  if (!holds(region, offset, bytes)) bad_access("outside", region, offset, bytes, op, line);
  set_open(region, allocation.opened = true);
  if (job.mode == UNCHECKED && !tracking)
    cleared[&region - regions] = {region.base, (unsigned long)region.bytes, allocation.origins};
}

__attribute__((noinline)) static void read_unwritten(Region& region, long offset, long bytes, int line) {
  for (long at = offset; at < offset + bytes; at += 4)
    if (allocation_of(region).origins[at / 4]) return;  // a struct's padding may never be written
  if (first_time("never_written", line))
    begin_record("never_written"), field("line", line), place_fields(region, offset), end_record();
}

HOT void on_kernel_access(Region& region, char* pointer, long bytes, Op op, void* caller) {
  if (&region < regions + FIRST_SLOT) {
    if (!checking && region.base && !holds(region, pointer - region.base, bytes))
      bad_access("outside", region, pointer - region.base, bytes, op, user_line(caller));
    if (job.mode == UNCHECKED) cleared[&region - regions] = {region.base, (unsigned long)region.bytes};
    return;
  }
  Allocation& allocation = allocation_of(region);
  long offset = pointer - region.base;
  if (!allocation.opened || !holds(region, offset, bytes)) open_to_kernel(region, offset, bytes, op, user_line(caller));
  if (reads_only(op)) {
    if (checking | in_atomic && allocation.kind == DEVICE && !allocation.origins[offset / 4])
      read_unwritten(region, offset, bytes, user_line(caller));
  } else {
    if (saving) save_pages(region, offset, bytes);
    for (long word = offset >> 2; word <= (offset + bytes - 1) >> 2; word++) allocation.origins[word] = FROM_KERNEL;
  }
  if (tracking) note_use(region, offset, bytes, !reads_only(op), in_atomic || op == VOLATILE_LOAD || op == VOLATILE_STORE);
}

// Optimised code has our headers' functions inlined, so no call of one has told the runtime its line.
HOT void note_line(const void* caller) { history->position.line = user_line(caller); }

static void on_unhooked_access(const volatile void* pointer, long bytes, Op op) {
  if (Region* region = region_at(pointer); region && bytes && in_kernel)
    on_kernel_access(*region, (char*)pointer, bytes, op, nullptr);
}

HOT bool in_image(const char* pointer) {
  return (pointer >= library_start && pointer < library_end) || (pointer >= image_start && pointer < image_end);
}

// Outside the slots, a kernel may use its own stack, and read the program's constants.
HOT void on_other_access(char* pointer, Op op, void* caller) {
  if ((uintptr_t)(pointer - self->fiber->stack) < (uintptr_t)STACK_BYTES) return;
  if (in_image(pointer)) {
    if (reads_only(op)) return;
    if (declaring) return (void)(declaring = false);  // the reference that stands for a __shared__ array
  }
  if ((uintptr_t)pointer < 1ul << 32) begin_fault("wild", user_line(caller)), end_last_record();
  begin_mistake("host_memory", user_line(caller), running->name), field("address", (long)pointer);
  field("writes", !reads_only(op)), end_mistake();
}

void before_printing(const volatile void* pointer) { on_unhooked_access(pointer, 1, LOAD); }

}  // namespace emu
