version: 1
limits: {latency: 100}
