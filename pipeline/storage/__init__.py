"""Snapshots, checkpoints, saved files and migrations.

Stored state has these layers:

- An envelope (`envelope.py`) is `GRNL`, the format's version, a CRC-32 and the payload.
- A snapshot (`snapshots.py`) is one stream, in named parts. `main` has all that it has learned, and
  `place` has its key, its clock and its early labels. The other parts are segments of its events.
  A segment is written once, and a label that joins changes only its small part of marks.
- A saved file (`model_files.py`) is a snapshot's parts in one envelope, without the key, the pause
  and the counters. An earlier version, or a file of formats 1 and 2, is `main` alone.
- The journal (`journal.py`) has the records that streams have taken since their snapshots. Loading
  a stream applies them again, under the settings of that time, and publishes nothing. A stream gets
  a new snapshot in spare time, and at the latest when its entries outweigh the last (`changes.py`).
- A checkpoint (`checkpoints.py`, `writer.py`) is a partition's snapshots and journal at one offset,
  as compressed chunks, an index and a manifest. It has the quota's totals, so that a new owner can
  serve before it has unpacked the streams (`unpacking.py`).

A checkpoint covers a whole partition, because some limits do, and they must decide the same way in
a replay. Each chunk has two slots. A changed chunk goes to the slot that is not in use, and the
manifest is written last, so a crash leaves the previous checkpoint whole.

Each owner of a partition writes under an epoch above any that it found, and only the highest epoch
counts. So a worker that wakes after a takeover can do no harm. The price is that a new owner's
first checkpoint writes the partition's whole state.

Kernels don't check bounds, so loading checks every array's type, shape and indices.
"""
