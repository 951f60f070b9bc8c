"""Opening a saved model."""

import os

from trialfuse.api.boundary import Boundary
from trialfuse.api.fit import Fit
from trialfuse.files import paths_among
from trialfuse.saving.fits import read_fit


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` wrote. It predicts, prints and reports as the fit did; what
    needs the rows raises `InputError`.

    Parameters
    ----------
    path
        The model's file, such as "model.tfz".

    Examples
    --------
    >>> model = tf.load("model.tfz")
    >>> model.predict("new_patients.csv", do="yes")
    """
    summaries, searched = read_fit(path)
    record, inputs = summaries.record, paths_among(path)
    return Fit(record, Boundary(record.boundary, searched, inputs=inputs), summaries, inputs=inputs)
