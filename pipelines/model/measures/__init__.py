"""What a job computes for each key. Each file holds a kind of state, and the measures that finish it."""

from pipelines.model.measures.counts import Count
from pipelines.model.measures.extremes import Max, Min
from pipelines.model.measures.measure import Measure
from pipelines.model.measures.occurrences import Distinct, Median, Quantile
from pipelines.model.measures.sums import Mean, Stdev, Sum

__all__ = ["BY_FLAG", "Count", "Distinct", "Max", "Mean", "Measure", "Median", "Min", "Quantile", "Stdev", "Sum"]

# The flags of `tallyflow group`.
BY_FLAG: dict[str, type[Measure]] = {
    kind.__name__.lower(): kind for kind in (Sum, Mean, Min, Max, Median, Distinct, Stdev)
}
