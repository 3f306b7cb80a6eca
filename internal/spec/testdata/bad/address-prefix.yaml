version: 1
vips: [192.0.2.1/24]
