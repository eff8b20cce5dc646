from . import greedy
from .model import *
EFFORTS = {"low":0,"default":1,"high":2}
def solve(buffers, capacity=None, effort="default", tolerance=0.0):
    best=None; bound=peak(buffers)[0]
    for order in greedy.orders(buffers):
        f=greedy.first_fit(buffers,order); o=[f[i] for i in range(len(buffers))]
        s=Solution(o,height_of(buffers,o),bound)
        if best is None or s.height<best.height: best=s
        if best.optimal: break
    return best
