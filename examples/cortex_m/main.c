/* Runs a classifier once. It takes a model with one int8 input and one int8 output. */
#include "board.h"
#include "net.h"

/* All the RAM that the model needs, its input and output included. */
static _Alignas(NET_ARENA_ALIGNMENT) int8_t arena[NET_ARENA_BYTES];
#ifdef NET_STATE_BYTES
static _Alignas(NET_STATE_ALIGNMENT) int8_t state[NET_STATE_BYTES];
#endif

/* Your sensor goes here. A real number x is the byte x / NET_ARG0_SCALE + NET_ARG0_ZERO_POINT. */
static int read_sensor(void *context, size_t offset, size_t bytes, void *into) {
  (void)context;
  for (size_t i = offset; i < offset + bytes; ++i) ((int8_t *)into)[i - offset] = (int8_t)(i * i / 7 % 101 - 50);
  return 0;
}

int main(void) {
#ifdef NET_ARG0_STREAMED /* The model asks for its input as it goes. */
  net_source sensor = {read_sensor, NULL};
  void *args[] = {&sensor};
#else
  void *args[] = {arena + NET_ARG0_OFFSET};
  read_sensor(NULL, 0, net_arg_size(0), args[0]);
#endif
  int8_t *output = arena + NET_RESULT0_OFFSET;
  void *results[] = {output};

#ifdef NET_STATE_BYTES
  net_reset(state); /* Once, and then call after call. */
  int status = net_run(args, results, arena, state);
#else
  int status = net_run(args, results, arena);
#endif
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
