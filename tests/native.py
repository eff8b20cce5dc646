"""Compiles a program ahead of time, links it for a target, and runs it under qemu-user."""

import subprocess
from dataclasses import dataclass

import numpy as np
from support import require, tool

# It needs no start-up code, so it runs on Linux and on a bare-metal toolchain alike. The data is as misaligned as its
# elements allow. Input: for each argument, and then for the dynamic dimensions, a byte count and the bytes.
DRIVER = r"""
#include "net.h"
#ifdef __linux__
#include <unistd.h>
#define get(p, n) read(0, p, n)
#define put(p, n) write(1, p, n)
#define leave _exit
#define START int main(void)
#else
static int call(int number, int a, const void *p, int n) {
  register int r0 __asm__("r0") = a, r2 __asm__("r2") = n;
  register const void *r1 __asm__("r1") = p;
  register int r3 __asm__("r3") = number;
  __asm__ volatile("push {r7}; mov r7, r3; svc 0; pop {r7}" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3) : "memory");
  return r0;
}
#define get(p, n) call(3, 0, p, n)
#define put(p, n) call(4, 1, p, n)
#define leave(code) call(1, code, 0, 0)
#define START void _start(void)
#endif
static _Alignas(256) char memory[1 << 24];
static char *next = memory;
static char *take(size_t bytes, size_t shift) {
  char *start = next;
  next += (bytes + shift + 255) / 256 * 256;
  return start + shift;
}
#ifdef NET_ARG0_STREAMED
/* It fails a read that is out of order or out of bounds. */
static struct { char *data; size_t size, asked; } stream;
static int read_stream(void *context, size_t offset, size_t bytes, void *into) {
  if (offset < stream.asked || offset + bytes > stream.size) return 1;
  stream.asked = offset + bytes;
  __builtin_memcpy(into, stream.data + offset, bytes);
  return 0;
}
static net_source source = {read_stream, 0};
#endif
START {
  void *args[NET_NUM_ARGS + 1], *results[NET_NUM_RESULTS + 1];
  size_t sizes[NET_NUM_RESULTS + 1], arena;
  int i, code = 0;
  for (i = 0; i <= NET_NUM_ARGS; ++i) {
    uint32_t size;
    get(&size, 4);
    get(args[i] = take(size, 8), size);
#ifdef NET_ARG0_STREAMED
    if (i == 0) stream.data = args[0], stream.size = size, args[0] = &source;
#endif
  }
  for (i = 0; i < NET_NUM_RESULTS; ++i) sizes[i] = net_result_size(i);
#if DYNAMIC
  code = net_arena_bytes(args, &arena) || net_result_bytes(args, sizes);
#else
  arena = NET_ARENA_BYTES;
#endif
  sizes[NET_NUM_RESULTS] = 256;
  for (i = 0; i <= NET_NUM_RESULTS; ++i) results[i] = take(sizes[i], 8);
  if (!code) code = net_run(args, results, take(arena, 0));
  for (i = 0; i < NET_NUM_RESULTS && !code; ++i) put(results[i], sizes[i]);
  for (const char *c = net_error(code); c && *c; ++c) put(c, 1);
  leave(code != 0);
}
"""


@dataclass(frozen=True)
class Platform:
    options: str
    """Of `bufplan-compile`."""
    compiler: str
    emulator: str
    index: type = np.int32


STRICT = ["-Wall", "-Wextra", "-Werror"]
BARE = "arm-none-eabi-gcc -nostartfiles --specs=nosys.specs"
PLATFORMS = {
    "host": Platform("", "cc", "", np.int64),
    "x86-64": Platform("--cpu x86-64", "cc", "", np.int64),
    "aarch64": Platform("--target aarch64-linux-gnu", "aarch64-linux-gnu-gcc -static", "qemu-aarch64", np.int64),
    "x87": Platform("--target i686-linux-gnu", "i686-linux-gnu-gcc -static", "qemu-i386"),
    "armv6": Platform("--target arm-linux-gnueabihf", "arm-linux-gnueabihf-gcc -static", "qemu-arm"),
    "neon": Platform("--target armv7-linux-gnueabihf --cpu cortex-a9", "arm-linux-gnueabihf-gcc -static", "qemu-arm"),
    "cortex-m0": Platform("--target thumbv6m-none-eabi", f"{BARE} -mcpu=cortex-m0", "qemu-arm"),
    "cortex-m4": Platform("--target thumbv7em-none-eabihf", f"{BARE} -mcpu=cortex-m4 -mfloat-abi=hard", "qemu-arm"),
}


class CallFailed(Exception):
    """With the text of `net_error`."""


class Native:
    def __init__(self, text, platform, folder, *options):
        self.platform, self.folder = PLATFORMS[platform], folder
        compiler = self.platform.compiler.split()
        require(compiler[0], *self.platform.emulator.split())
        self.said = self.compile(text, "--out-dir", folder, *self.platform.options.split(), *options)
        (folder / "main.c").write_text(DRIVER)
        dynamic = "net_result_bytes" in (folder / "net.h").read_text()
        command = [*compiler, "-O1", "-w", f"-DDYNAMIC={int(dynamic)}", "main.c", "net.o", "-lm", "-o", "main"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def compile(self, text, *options):
        return tool("compile", "-", *options, stdin=text).stdout

    def __call__(self, arguments, like, dimensions=()):
        """The results, as arrays of the shapes and dtypes of those in `like`."""
        parts = [np.asarray(argument).tobytes() for argument in (*arguments, np.array(dimensions, np.int64))]
        (self.folder / "input").write_bytes(b"".join(np.uint32(len(part)).tobytes() + part for part in parts))
        with open(self.folder / "input") as stream:
            done = subprocess.run(
                [*self.platform.emulator.split(), self.folder / "main"], stdin=stream, capture_output=True
            )
        if done.returncode == 1:
            raise CallFailed(done.stdout.decode())
        assert done.returncode == 0 and len(done.stdout) == sum(array.nbytes for array in like), done.stderr
        starts = np.cumsum([0, *(array.nbytes for array in like)])
        return [np.frombuffer(done.stdout, a.dtype, a.size, at).reshape(a.shape) for a, at in zip(like, starts)]


def build(folder, compiler, source, *rest):
    path = folder / ("main.cc" if compiler == "c++" else "main.c")
    path.write_text(source)
    standard = ["-std=c++11"] if compiler == "c++" else ["-std=c99", "-pedantic", "-D_POSIX_C_SOURCE=200112L"]
    subprocess.run(
        [compiler, *standard, *STRICT, path, *sorted(folder.glob("*.o")), *rest, "-lm", "-o", folder / "main"],
        check=True,
    )
    return folder / "main"
