/* Takes the place of main.c in examples/cortex_m: it times one call, and prints the bytes of the result. */
#include <string.h>

#include "board.h"
#include "net.h"

enum { ENABLED_ON_THE_CORE_CLOCK = 5, HAS_WRAPPED = 1 << 16, LONGEST = 0xFFFFFF };
static volatile struct { uint32_t control, reload, left; } *const systick = (void *)0xE000E010;
static const uint8_t *const ram_end = (void *)0x20080000; /* qemu loads the input just below, to spare the flash. */
static _Alignas(NET_ARENA_ALIGNMENT) uint8_t arena[NET_ARENA_BYTES];

int main(void) {
  uint8_t *input = arena + NET_ARG0_OFFSET, *output = arena + NET_RESULT0_OFFSET;
  void *args[] = {input}, *results[] = {output};
  memcpy(input, ram_end - net_arg_size(0), net_arg_size(0));

  systick->reload = LONGEST;
  systick->control = ENABLED_ON_THE_CORE_CLOCK;
  while (systick->left == 0) continue;
  (void)systick->control; /* Reading it clears HAS_WRAPPED. */
  uint32_t before = systick->left;
  int status = net_run(args, results, arena);
  uint32_t after = systick->left;
  if (status || systick->control & HAS_WRAPPED) {
    print(status ? net_error(status) : "the call is too long for the timer");
    return 1;
  }

  print("ticks: "), print_number(before - after), print("\noutput:");
  for (size_t i = 0; i < net_result_size(0); ++i) print(" "), print_number(output[i]);
  print("\n");
  return 0;
}
