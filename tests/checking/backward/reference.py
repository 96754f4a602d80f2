def gated(x, w, z):
    return x * x * w + z
