from trialfuse.analyses.summaries import Summaries as Summaries
