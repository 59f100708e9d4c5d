"""E-CFMM (Chen, Zhao and Yu 2021, §2.5): a random forest over what five CFMMs say of a sample.

A fit splits the labelled events into two halves.

1. Five CFMMs, the members, train on the first half, with box sizes 0.1, 0.3, 0.5, 0.7 and 0.9. They
   take turns. Each gets the events that the one before it got wrong, topped up at random to a third
   of that half.
2. Each member gives ten integer descriptors for each event of the second half, such as its
   prediction, the winning box's count and accuracy, and the classes of nearby boxes.
3. scikit-learn's random forest is trained on the descriptors whose information gain or dependency
   degree is above zero. It is then stored and evaluated as plain arrays.

The paper fits once. On a stream, we fit from scratch on the last `window` labelled events, first
after `first_fit` of them and then after every `refit_every`. The members' majority vote predicts
before the first fit, and whenever it names a class that the forest has not seen. It has no
confidence. The same seed gives the same fit, with the same versions of numpy and scikit-learn.

Where the paper is ambiguous, we read it like this:

- The split into halves is stratified by class.
- In its turn, a member trains on its whole batch. There are at most 50 rounds of turns.
- Counts in the descriptors are rounded up, and a box that wins no event has an accuracy of 0.
- The forest's input is not standardised, because that would not change any split.
"""
