"""Model consecutive eruptions of Old Faithful, and forecast the next one.

Usage: python examples/old_faithful.py geyser.csv

The table is `geyser` of the R package MASS (Azzalini and Bowman, 1990): the `waiting` time before each eruption
and its `duration`, in minutes.
"""

import sys

import cgpdg

eruptions = cgpdg.read_table(sys.argv[1])
hmm = cgpdg.learn_hmm(eruptions, states=3)
print(f"{len(eruptions)} eruptions, log likelihood {hmm.report.scores['log_likelihood']:.2f}")
print("The mean eruption of each state:", eruptions.groupby(hmm.decode(eruptions).path).mean().round(1), sep="\n")
print("Transitions:", hmm.transition.round(2), sep="\n")

forecast = hmm.forecast(eruptions)
for name in hmm.variables:
    low, high = forecast[name].quantile([0.05, 0.95])[0]
    print(f"Next {name}: {forecast[name].mean[0]:.1f} minutes, and from {low:.1f} to {high:.1f} nine times in ten")
