version: 1
endpoints:
  - {url: "https://admin:12/hunter2@registry.example"}
