"""Chain the stages: spec, plan, render, compile through the cache, lower, write the bundle."""
