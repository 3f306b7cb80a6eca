version: 1
limits: {loss: 0.5}
