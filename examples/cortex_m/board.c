/* Start-up and output for qemu's boards. On a real one, your vendor's files take this one's place. */
#include "board.h"

#include <stdint.h>
#include <string.h>

enum { WRITE_TEXT = 0x04, EXIT = 0x18, HAS_FINISHED = 0x20026, HAS_FAILED = 0x20023 }; /* Arm's semihosting. */
#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define FLOATS_AND_VECTORS (0xFu << 20)

extern char data_in_flash[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
int main(void);

static void ask_host(uintptr_t request, uintptr_t argument) {
  register uintptr_t r0 __asm__("r0") = request, r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *text) { ask_host(WRITE_TEXT, (uintptr_t)text); }

void print_number(int number) {
  char text[12] = "", *start = text + sizeof text - 1;
  unsigned rest = number < 0 ? -(unsigned)number : (unsigned)number;
  do *--start = '0' + rest % 10;
  while (rest /= 10);
  if (number < 0) *--start = '-';
  print(start);
}

static void on_fault(void) {
  print("the core has faulted\n");
  ask_host(EXIT, HAS_FAILED);
}

void on_reset(void) {
#ifdef __ARM_FP /* Helium is off too until this is done. */
  COPROCESSOR_ACCESS |= FLOATS_AND_VECTORS;
  __asm__ volatile("dsb; isb");
#endif
  memcpy(data_start, data_in_flash, data_end - data_start);
  memset(bss_start, 0, bss_end - bss_start);
  ask_host(EXIT, main() ? HAS_FAILED : HAS_FINISHED);
}

static const struct {
  char *stack;
  void (*handlers[3])(void);
} vectors __attribute__((section(".vectors"), used)) = {stack_top, {on_reset, on_fault, on_fault}};
