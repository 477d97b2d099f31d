options:
  report:
    type: string
    description: The file to write.
