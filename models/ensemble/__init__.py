"""An additive model, boosted trees and granules, in a mix that follows how well each does.

docs/explanation/the-default-model.md gives the outline, and `steps.py` has the path of one event.
The design is our own. Several granule sizes, centroids and a learned combiner come from E-CFMM, and
feature weights, ageing and pruning from eGNN. The trees are Friedman's gradient boosting, on bins
as in LightGBM.

These choices each replaced a more obvious one that did worse:

- The members' weights sum to 1, and there is one sharpness. Free weights and a learned intercept
  wander, which blurs the ranking of a rare class. For the same reason, the likeliest class's
  probability is not recalibrated where one class dominates.
- An incumbent's probability is averaged in, with a cautious weight. Recalibrating it shifts its
  level over time, and a weight that follows the loss alone overrates a young model.
- Bins crowd towards the ends, as a rare class is often in the last half per cent of the values.
- Only categories with many values have statistics. The others have a bin for each value, and there
  statistics hurt more often than they help.
- Automatic aggregates wait for a test. Used from the start, useless ones cost up to 2 AUC points.
- An entity's earlier scores are used only after three label delays. A young model's scores mean
  something else than a mature one's, and learning from them inflates the probabilities.
- After a drift, the window is forgotten in steps. Dropping it at once is costly after a passing
  disturbance, and on streams whose concepts return.
- Granules come in several sizes, since the best size differs between streams and over time.
- Distance is to a granule's centroid and not to its box, which is more accurate and reads a third
  as much memory. It is a capped Manhattan distance, as heavy tails dominate a Euclidean one.
- A standard deviation is at least a tenth of the span, or a flag that is seldom set would outweigh
  every other column.
- Two regressions vote beside the granules, which need many events to approximate a hyperplane. The
  slow one is precise, and the fast one keeps up with drift.
- Self-labels come from the class centres. A model that trains on its own predictions reinforces its
  mistakes, until one class takes over another.
- Previous labels are not a feature. They inflate the scores on benchmarks whose labels come in
  runs, and fail when labels come late.
- Granules are float32, relative to an origin for each column. That halves their size, and
  timestamps keep their precision.
"""
