"""The Faust worker, which drives the processor from Kafka.

By itself, Faust schedules each event separately, drops queued events in a rebalance, and commits
offsets even after a send has failed. So the worker does four things its own way:

1. The agent receives each fetch as one message, with a serial number. If a number is missing, the
   worker fetches again from the first record that it has not applied. A hole in the offsets, such
   as a transaction leaves, is not taken for a loss.
2. Faust commits nothing. A checkpoint waits until the broker has all the outputs, stores the state
   that produced them, and then commits the group's offsets, which serve only to show the lag.
3. A partition resumes from its checkpoint's offset. The later records are applied again to the same
   state, and so give the same outputs.
4. On any failure, or when it makes no progress, the worker exits without storing anything more.

`faust_internals.py` holds every use of Faust's and aiokafka's private parts.
"""
