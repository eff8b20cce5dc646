// Uses the header from C and from C++. With x all ones, each element of y is 4 * 8 * 8.
#include "net.h"

alignas(NET_ARENA_ALIGNMENT) static unsigned char arena[NET_ARENA_BYTES + 1];

int main() {
  float x[32], y[16];
  for (float &element : x) element = 1;
  void *args[NET_NUM_ARGS] = {x}, *results[NET_NUM_RESULTS] = {y};
  if (net_run(args, results, arena) != 0 || y[15] != 256) return 1;
  if (net_arg_size(0) != sizeof x || net_result_size(0) != sizeof y) return 2;

  app::Net net;
  net.set_arg0_data(x);
  if (!net.Run() || net.status() != 0 || net.result0(3, 3) != 256 || net.result_y(0, 0) != 256) return 3;
  return net.LookupArgIndex("x") != 0 || net.LookupResultIndex("y") != 0 || app::Net::kNumArgs != 1;
}
