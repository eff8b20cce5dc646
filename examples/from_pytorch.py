"""From a torch.nn.Module, with its weights as constants, to a call on one arena."""

import torch
from torch import nn
from torch_mlir import fx

from bufplan.runtime import jit

model = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(32 * 31 * 31, 10)).eval()
x = torch.randn(1, 3, 64, 64)
main = jit(fx.export_and_import(model, x, output_type="linalg-on-tensors"))
torch.testing.assert_close(torch.from_numpy(main(x.numpy())), model(x), atol=1e-4, rtol=1e-4)
print(f"matches PyTorch, in an arena of {main.arena_bytes:,} bytes")
