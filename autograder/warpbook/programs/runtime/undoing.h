// Puts back the memory that a launch wrote, so that it can be run again.
#pragma once
#include "memory.h"

namespace emu {

constexpr long SAVED_BYTES = 1024, MAX_SAVED = 1 << 18;
struct SavedPage { Region* region; long offset, bytes; char contents[SAVED_BYTES]; };
static struct Saved { long count; bool overflowed, uneventful; SavedPage pages[MAX_SAVED]; }* saved;
static bool saving;

__attribute__((noinline)) static void save_pages(Region& region, long offset, long bytes) {
  bool*& flags = allocation_of(region).saved;
  if (!flags) flags = (bool*)calloc(region.bytes / SAVED_BYTES + 1, 1);
  for (long at = offset / SAVED_BYTES * SAVED_BYTES; at < offset + bytes; at += SAVED_BYTES) {
    if (flags[at / SAVED_BYTES]) continue;
    if (saved->count == MAX_SAVED) return (void)(saved->overflowed = true, saving = false);
    SavedPage& page = saved->pages[saved->count++];
    page.region = &region, page.offset = at, page.bytes = region.bytes - at < SAVED_BYTES ? region.bytes - at : SAVED_BYTES;
    memcpy(page.contents, region.base + at, page.bytes), flags[at / SAVED_BYTES] = true;
  }
}

// Undoes the last run, and returns a hash of what it had changed.
static long undo() {
  uint64_t sum = 0;
  for (SavedPage* page = saved->pages; page < saved->pages + saved->count; page++) set_open(*page->region, true);
  for (SavedPage* page = saved->pages; page < saved->pages + saved->count; page++) {
    char* at = page->region->base + page->offset;
    for (long i = 0; i < page->bytes; i++)
      if (at[i] != page->contents[i]) sum += mix(mix(0, (uintptr_t)(at + i)), at[i]), at[i] = page->contents[i];
  }
  for (SavedPage* page = saved->pages; page < saved->pages + saved->count; page++) set_open(*page->region, false);
  return sum;
}

}  // namespace emu
