all:
  hosts:
    cp1:
