// Preloaded under Landlock, whose rules cannot name a process that has yet to start. CUDA names its threads through
// /proc/self/task/N/comm, and does not start if it may not. Here it writes the names to /dev/null instead.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

static const char* redirected(const char* path, bool writing) {
    return writing && path && fnmatch("/proc/*/task/*/comm", path, FNM_PATHNAME) == 0 ? "/dev/null" : path;
}

#define REDIRECT_STREAM(name)                                                        \
    extern "C" FILE* name(const char* path, const char* mode) {                      \
        auto next = (FILE * (*)(const char*, const char*)) dlsym(RTLD_NEXT, #name);  \
        return next(redirected(path, mode[0] != 'r'), mode);                         \
    }

#define REDIRECT_DESCRIPTOR(name)                                                    \
    extern "C" int name(const char* path, int flags, ...) {                          \
        va_list rest;                                                                \
        va_start(rest, flags);                                                       \
        bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;          \
        int mode = creates ? va_arg(rest, int) : 0;                                  \
        va_end(rest);                                                                \
        auto next = (int (*)(const char*, int, ...))dlsym(RTLD_NEXT, #name);         \
        return next(redirected(path, (flags & O_ACCMODE) != O_RDONLY), flags, mode); \
    }

REDIRECT_STREAM(fopen)
REDIRECT_STREAM(fopen64)
REDIRECT_DESCRIPTOR(open)
REDIRECT_DESCRIPTOR(open64)
