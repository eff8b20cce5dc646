/* Runs a classifier once. It takes a model with one int8 input and one int8 output. */
#include "board.h"
#include "net.h"

/* All the RAM that the model needs, its input and output included. */
static _Alignas(NET_ARENA_ALIGNMENT) int8_t arena[NET_ARENA_BYTES];

/* Your sensor goes here. A real number x is the byte x / NET_ARG0_SCALE + NET_ARG0_ZERO_POINT. */
static void read_sensor(int8_t *input, size_t count) {
  for (size_t i = 0; i < count; ++i) input[i] = (int8_t)(i * i / 7 % 101 - 50);
}

int main(void) {
  int8_t *input = arena + NET_ARG0_OFFSET, *output = arena + NET_RESULT0_OFFSET;
  void *args[] = {input}, *results[] = {output};

  read_sensor(input, net_arg_size(0));
  int status = net_run(args, results, arena);
  if (status) {
    print(net_error(status));
    return 1;
  }

  size_t best = 0;
  print("output:");
  for (size_t i = 0; i < net_result_size(0); ++i) {
    print(" "), print_number(output[i]);
    if (output[i] > output[best]) best = i;
  }
  float score = NET_RESULT0_SCALE * (output[best] - NET_RESULT0_ZERO_POINT);
  print("\nclass "), print_number(best), print(", with a score of "), print_number(100 * score), print("%\n");
  return 0;
}
