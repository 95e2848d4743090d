apiVersion: 1
providers:
  - {name: usher, type: file, options: {path: /etc/usher}}
