options:
  word:
    type: string
    description: What the benchmark changes.
    default: first
  port:
    type: int
    description: Stays as it is.
    default: 8080
