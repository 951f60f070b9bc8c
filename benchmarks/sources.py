"""How the time of a whole fit grows with the number of sources."""

import numpy as np
from timing import begin, median_seconds, row, seeded_parser, table

import trialfuse as tf
from trialfuse.studies.designs.trials import COVARIATES, Layout, registry, trial


def main():
    parser = seeded_parser(__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="of each source")
    parser.add_argument("--sources", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    arguments = parser.parse_args()
    begin(arguments.seed)
    rng = np.random.default_rng(arguments.seed)
    people = trial("binary", Layout(400), rng)[0]
    every = [registry("binary", rng, arguments.rows) for _ in range(max(arguments.sources))]

    def seconds(tables):
        roles = {"treatment": "t", "outcome": "y", "covariates": COVARIATES}
        return median_seconds(lambda: tf.fit(dict(enumerate(tables)), people, **roles))

    table("A fit's time", ["Sources", "CPU seconds", "Over that of as many fits with one"])
    one = np.mean([seconds([each]) for each in every[:4]])
    for count in arguments.sources:
        row(str(count), taken := seconds(every[:count]), taken / (count * one))


if __name__ == "__main__":
    main()
