"""Tell nine speakers apart by how they say /ae/, with a left-to-right model of each.

Usage: python examples/japanese_vowels.py ae.train ae.test

The recordings are the Japanese Vowels of the UCI repository (Kudo, Toyama and Shimbo, 1999). A step is 12 cepstral
coefficients. The utterances come speaker by speaker, in the numbers that the data set states.
"""

import sys

import numpy as np
import pandas as pd

import cgpdg

TRAINING_COUNTS, TEST_COUNTS = [30] * 9, [31, 35, 88, 44, 29, 24, 40, 50, 29]
LEFT_TO_RIGHT = {"start": [1, 0, 0], "transition": [[0.8, 0.2, 0], [0, 0.8, 0.2], [0, 0, 1]]}


def read(path):
    """The steps with the number of their utterance. An empty line or a row of ones ends each."""
    steps = pd.read_csv(path, sep=r"\s+", header=None, skip_blank_lines=False).add_prefix("c")
    ends = (steps.fillna(1) == 1).all(axis=1)
    return steps.assign(utterance=ends.cumsum())[~ends]


training, test = read(sys.argv[1]), read(sys.argv[2])
speakers = np.repeat(range(9), TRAINING_COUNTS)[training["utterance"]]
models = [
    cgpdg.learn_hmm(steps, by="utterance", restarts=3, **LEFT_TO_RIGHT) for _, steps in training.groupby(speakers)
]

guesses = np.argmax([hmm.log_prob(test, by="utterance") for hmm in models], axis=0)
print(f"{(guesses == np.repeat(range(9), TEST_COUNTS)).sum()} of {len(guesses)} test utterances get the right speaker")
