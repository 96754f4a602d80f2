import numpy as np


def cumsum(x):
    return np.cumsum(x)
