/* Output for qemu's RISC-V board, which picolibc starts. */
#include <stdio.h>

#include "board.h"

void print(const char *text) { fputs(text, stdout); }

void print_number(int number) { printf("%d", number); }
