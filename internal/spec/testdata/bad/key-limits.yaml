version: 1
limits: {clock_skew: 1s}
