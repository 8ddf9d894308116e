"""Working on a batch in chunks. Large temporaries leave holes in the heap that little else fits."""

import torch
from torch import Tensor

CHUNK_BYTES = 8 << 20


def in_chunks(batch: Tensor) -> tuple[Tensor, ...]:
    """Split a batch into views of about `CHUNK_BYTES`, with equally many images for each thread."""
    threads = torch.get_num_threads()
    image_bytes = batch[0].nbytes
    images_per_thread = max(CHUNK_BYTES // (image_bytes * threads), 1)
    return batch.split(threads * images_per_thread)
