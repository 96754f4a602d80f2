def advance(bodies):
    assert (bodies["mass"] >= 5).all() and (abs(bodies["at"]["y"]) <= 1).all()
    bodies["steps"] += 1
    bodies["mass"] *= 2
    return bodies


def swap_and_scale(x, scales):
    return x.reshape(-1, 2)[:, ::-1].ravel(), x[::2] * scales
