/* Takes the place of main.c in examples/cortex_m. It makes some calls, and with state, the same again after a reset.
   For each it prints the instructions, and the bytes of the first result. It takes two arguments at most. */
#include <string.h>

#include "board.h"
#include "net.h"

#ifdef __riscv
#define SAMPLES 0x80440000
static uint32_t now(void) {
  uint32_t count;
  __asm__ volatile(".insn i 0x73, 2, %0, x0, -1022" : "=r"(count)); /* rdinstret */
  return count;
}
static void start_the_clock(void) {}
static int has_wrapped(void) { return 0; }
#else
#define SAMPLES 0x20040000
enum { ENABLED_ON_THE_CORE_CLOCK = 5, HAS_WRAPPED = 1 << 16, LONGEST = 0xFFFFFF };
static volatile struct { uint32_t control, reload, left; } *const systick = (void *)0xE000E010;
static uint32_t now(void) { return LONGEST - systick->left; }
static int has_wrapped(void) { return systick->control & HAS_WRAPPED; } /* Reading it clears that. */
static void start_the_clock(void) {
  systick->reload = LONGEST, systick->left = 0, systick->control = ENABLED_ON_THE_CORE_CLOCK;
  while (systick->left == 0) continue;
  has_wrapped();
}
#endif

/* qemu loads them, to spare the flash: the count of calls, and then the arguments of each. */
static const struct { uint32_t calls; uint8_t bytes[]; } *const samples = (void *)SAMPLES;
static _Alignas(NET_ARENA_ALIGNMENT) uint8_t arena[NET_ARENA_BYTES];
#ifdef NET_STATE_BYTES
static _Alignas(NET_STATE_ALIGNMENT) uint8_t state[NET_STATE_BYTES];
enum { ROUNDS = 2 };
#define net_run(...) net_run(__VA_ARGS__, state)
#else
enum { ROUNDS = 1 };
#define net_reset(state) (void)0
#endif

#ifdef NET_ARG0_STREAMED
static size_t asked;
static int read_in_order(void *sample, size_t offset, size_t bytes, void *into) {
  if (offset < asked || offset + bytes > net_arg_size(0)) return 1;
  asked = offset + bytes;
  memcpy(into, (uint8_t *)sample + offset, bytes);
  return 0;
}
#endif

static const uint8_t *take(const uint8_t *sample, int position, void **args, size_t offset) {
  args[position] = memcpy(arena + offset, sample, net_arg_size(position));
  return sample + net_arg_size(position);
}

static const uint8_t *take_arguments(const uint8_t *sample, void **args) {
#ifdef NET_ARG0_STREAMED
  static net_source source = {read_in_order, NULL};
  asked = 0, source.context = (void *)sample, args[0] = &source;
  sample += net_arg_size(0);
  (void)take;
#else
  sample = take(sample, 0, args, NET_ARG0_OFFSET);
#endif
#ifdef NET_ARG1_OFFSET
  sample = take(sample, 1, args, NET_ARG1_OFFSET);
#endif
  return sample;
}

int main(void) {
  uint8_t *output = arena + NET_RESULT0_OFFSET;
  void *args[NET_NUM_ARGS], *results[NET_NUM_RESULTS] = {output};
  for (int round = 0; round < ROUNDS; ++round) {
    const uint8_t *sample = samples->bytes;
    net_reset(state);
    for (uint32_t call = 0; call < samples->calls; ++call) {
      memset(arena, 0xA5, sizeof arena);
      sample = take_arguments(sample, args);
      start_the_clock();
      uint32_t before = now();
      int status = net_run(args, results, arena);
      uint32_t after = now();
      if (status || has_wrapped()) {
        print(status ? net_error(status) : "the call is too long for the timer");
        return 1;
      }
      print("ticks: "), print_number(after - before), print("\noutput:");
      for (size_t i = 0; i < net_result_size(0); ++i) print(" "), print_number(output[i]);
      print("\n");
    }
  }
  return 0;
}
