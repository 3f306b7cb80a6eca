version: 1
balancers: [lb.example]
