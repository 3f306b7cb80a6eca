apiVersion: v1
kind: NodeList
items: []
