version: 2
zones: [a]
