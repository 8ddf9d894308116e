"""The parts of a training run. `launch` starts one; `trainer` is the loop; `step` is one batch."""
