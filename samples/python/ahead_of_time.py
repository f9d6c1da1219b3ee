"""Builds ReLU(X W) from a device profile, as a machine with no GPU can, and runs the saved plan without compiling."""

import torch
from _common import HAS_GPU, check, randn, stop_without_gpu, workspace

import cudnn

X, W, Y = 1, 2, 3  # A loaded plan knows its tensors by uid.

# Once, on the GPU that will run the plan. The profile is a line of JSON.
profile = cudnn.create_device_properties(0).serialize() if HAS_GPU else cudnn.device_profile("h100")

# On the build machine.
graph = cudnn.pygraph(
    io_data_type=torch.bfloat16,
    intermediate_data_type=torch.float32,
    compute_data_type=torch.float32,
    device_property=cudnn.create_device_properties(profile),
)
product = graph.matmul(graph.tensor([1, 64, 128], uid=X), graph.tensor([1, 128, 256], uid=W))
graph.relu(product).set_output(True).set_uid(Y)
graph.build([cudnn.heur_mode.A])
blob = bytes(graph.serialize())
print(f"The plan takes {len(blob)} bytes")
stop_without_gpu(graph)

# On the machine with the GPU, which needs only those bytes and the same version of cuDNN.
loaded = cudnn.pygraph()
loaded.deserialize(blob)
x, w, y = randn(1, 64, 128), randn(1, 128, 256), randn(1, 64, 256)
loaded.execute({X: x, W: w, Y: y}, workspace(loaded))
check("Y", y, (x.double() @ w.double()).relu())
