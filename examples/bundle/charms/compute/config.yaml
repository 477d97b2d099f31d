options:
  region:
    type: string
    default: default
    description: The region that it is in.
