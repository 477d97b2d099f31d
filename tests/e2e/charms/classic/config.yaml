options:
  reports:
    type: string
    description: The directory in which each unit writes what it has seen.
  word:
    type: string
    default: first
    description: What the leader tells the others.
