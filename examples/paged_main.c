/* Runs a model whose weights lie in a file. docs/weights.md has the commands that build it.
 * On a device, read_card would ask an SD card or an external flash chip. */
#include <stdio.h>

#include "paged.h"

static unsigned char arena[PAGED_ARENA_BYTES] __attribute__((aligned(PAGED_ARENA_ALIGNMENT)));

static int read_card(void *card, size_t offset, size_t bytes, void *into) {
  return fseek(card, (long)offset, SEEK_SET) != 0 || fread(into, 1, bytes, card) != bytes;
}

int main(int argc, char **argv) {
  paged_source weights = {read_card, argc > 1 ? fopen(argv[1], "rb") : NULL};
  void *args[PAGED_WEIGHTS_ARG + 1], *results[] = {arena + PAGED_RESULT0_OFFSET};
  int code;

  if (!weights.context) {
    fputs("give the path of paged.weights\n", stderr);
    return 2;
  }
  args[0] = arena + PAGED_ARG0_OFFSET; /* Its zeros stand in for a sensor. */
  args[PAGED_WEIGHTS_ARG] = &weights;
  if ((code = paged_run(args, results, arena)) != 0) {
    fprintf(stderr, "%s\n", paged_error(code));
    return 1;
  }
  printf("%d bytes of weights went through an arena of %d bytes\n", PAGED_WEIGHTS_BYTES, PAGED_ARENA_BYTES);
  return 0;
}
