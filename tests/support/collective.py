"""An MPI job for lab hosts. Its ranks exchange a marker and a sum until /tmp/stop appears, and rank 0 logs each step's time."""

import os
import sys
import time

from mpi4py import MPI

# To hold a GPU is what makes its host busy.
os.open("/dev/nvidia0", os.O_RDONLY)
world, marker = MPI.COMM_WORLD, sys.argv[1]
while not world.bcast(os.path.exists("/tmp/stop")):
    assert world.allgather(marker * 400) == [marker * 400] * world.size
    assert world.allreduce(world.rank + 1) == 3
    if world.rank == 0:
        print(time.time(), flush=True)
    time.sleep(0.2)
