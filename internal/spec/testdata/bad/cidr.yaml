version: 1
networks: [192.0.2.0]
