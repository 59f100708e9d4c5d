"""A table's labels given late to the Python API, in the order of River's delayed evaluation."""

import numpy as np
import pandas as pd
from river.stream import simulate_qa

from granulo.api.classifier import Classifier
from granulo.models.arrays import Floats


def late_learn_one(table: pd.DataFrame, delay: str) -> Floats:
    """Return the probability of label 1 for each row."""
    model, chances = Classifier(), []
    pairs = zip(table.drop(columns="label").to_dict("records"), table.label, strict=True)
    for _, x, y, *_ in simulate_qa(pairs, "time", pd.Timedelta(delay.replace("d", "D"))):
        if y is None:
            chances.append(model.predict_proba_one(x).get(1, 0))
        else:
            model.learn_one(x, y)
    return np.array(chances)
