/* Runs mlp.mlir with no heap. docs/aot.md has the commands that build it. */
#include <stdio.h>

#include "mlp.h"

static float x[32][16], w1[16][256], w2[256][256], w3[256][4], y[32][4];
static unsigned char arena[MLP_ARENA_BYTES] __attribute__((aligned(MLP_ARENA_ALIGNMENT)));

int main(void) {
  void *args[MLP_NUM_ARGS] = {x, w1, w2, w3};
  void *results[MLP_NUM_RESULTS] = {y};
  int code;

  x[0][0] = 2;
  w1[0][7] = 3;
  w2[7][200] = 5;
  w3[200][1] = 7;
  if ((code = mlp_run(args, results, arena)) != 0) {
    fprintf(stderr, "mlp failed with code %d\n", code);
    return 1;
  }
  printf("y[0][1] = %g, in an arena of %d bytes\n", y[0][1], MLP_ARENA_BYTES);
  return y[0][1] != 2 * 3 * 5 * 7;
}
