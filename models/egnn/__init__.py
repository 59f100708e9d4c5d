"""The evolving granular neural network of Leite, Costa and Gomide (2010).

The paper is "Redes neurais granulares para aprendizagem incremental semi-supervisionada", and
section numbers (§) in this package refer to it.

A granule has a class and, for each feature, a trapezoidal membership function and a weight. The
most strongly activated granule gives the prediction, or the nearest one if none is activated. In
learning, the most strongly activated granule of the right class widens its core to include the
event, or a new granule is made. Granules of other classes that were activated more strongly shrink
away from the event. Nearby granules merge, and idle ones decay until they are pruned.

Where the paper is ambiguous, we read it like this:

- Distances are measured in the unit cube. Dividing the paper's data by 10 (`span = 10`) reproduces
  its granule counts.
- An interval's membership is the trapezoid's highest value over that interval. A missing value
  matches every granule.
- By default the neutral element is used only in learning, and grows only for granules of the
  event's class.
- The width is adjusted, and isolated granules are dropped, every H steps. A class's last granule
  is never dropped for being isolated.
- A granule is idle unless an event of its own class activates it. Its weight δ decays every
  `idle_steps` idle steps, so the `paper` preset prunes a granule after 32.
- Only granules of the same class merge, and the result is centred on their combined support. A
  pair is checked when one of them is made or moves, but not when the spans change.
- Past `class_cap`, the newer of the two closest classes becomes an alias of the older.

Two defaults differ from the paper's for the sake of real streams. χ is 0, because otherwise one
matching feature lets a granule absorb an event, which leaves about one granule for each class when
there are many features. `pre_label` is `uncontested`, because labelling every unlabelled event
reinforces errors. Under every preset, an unlabelled event that is far from every class is
predicted, but is never learned.
"""
